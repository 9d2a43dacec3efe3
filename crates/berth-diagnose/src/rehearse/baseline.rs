//! Whether the simulator reproduces what was seen. One number is fitted, the steps' pace; the rest is tested.

use berth_files::{Error, Result};
use berth_physics::Replica;
use berth_plan::{Deployment, Replay, ReplayOptions, replay};

use super::load::RebuiltLoad;
use crate::figures::Figures;
use crate::rehearsal::Check;
use crate::scrape::Scrapes;
use crate::simulated::scrapes_between;
use crate::stats::ratio;
use crate::trace::SourceKind;
use crate::window::Window;
use crate::words::percent;

/// Steps may be this much slower or faster than predicted, or as far off as the error band if that is wider.
const MAX_PACE_FACTOR: f64 = 1.5;
const FIT_ROUNDS: usize = 6;
const FIT_PRECISION: f64 = 0.02;
/// Slower steps also make larger batches, so a token gap moves more than the pace does.
const GAP_DAMPING: f64 = 0.7;
const SAMPLES: f64 = 40.0;
/// A steady run is judged after this share of its requests has arrived.
const WARM_UP: f64 = 0.25;
/// Few completions widen each tolerance by 1/√n, up to this.
const MAX_COUNTING_NOISE: f64 = 0.3;

/// A figure's name, its reader, and the relative and absolute difference of which the larger is tolerated.
type Compared = (&'static str, fn(&Figures) -> Option<f64>, f64, f64);

const COMPARED: [Compared; 7] = [
    ("running", |f| f.running, 0.2, 1.0),
    ("waiting", |f| f.waiting, 0.3, 2.0),
    ("kv_usage", |f| f.kv_usage, 0.2, 0.05),
    ("prefill_tok_s", |f| f.prefill_tok_s, 0.15, 0.0),
    ("output_tok_s", |f| f.output_tok_s, 0.15, 0.0),
    ("ttft_ms", |f| f.streaming_ttft_ms.or(f.ttft_ms), 0.4, 50.0),
    ("token_gap_ms", |f| f.token_gap_ms, 0.25, 0.0),
];

pub(super) struct Baseline {
    pub(super) slowdown: f64,
    pub(super) checks: Vec<Check>,
    /// The pace that the observations ask for, if it is beyond belief. `checks` are then at the predicted pace.
    implausible: Option<f64>,
}

impl Baseline {
    pub(super) fn fit(
        deployment: &Deployment,
        rebuilt: &RebuiltLoad,
        seen: &Figures,
        hardware: &Replica,
        fixed_slots: bool,
    ) -> Result<Self> {
        // How much slower the real server is than a simulated one.
        let pace_ratio = |simulated: &Figures| {
            let tokens = |f: &Figures| Some(f.output_tok_s? + f.prefill_tok_s.unwrap_or(0.0));
            let gap = |f: &Figures| f.token_gap_ms.or(f.tpot_ms);
            let pace_ratio = match rebuilt.saturated {
                // llama.cpp counts tokens in lumps, and steps as they happen.
                true if fixed_slots => ratio(simulated.steps_per_s, seen.steps_per_s),
                true => ratio(tokens(simulated), tokens(seen)),
                false => ratio(gap(seen), gap(simulated)).map(|pace_ratio| pace_ratio.powf(GAP_DAMPING)),
            };
            pace_ratio.filter(|pace_ratio| *pace_ratio > 0.0).unwrap_or(1.0)
        };
        let limit = MAX_PACE_FACTOR.max(hardware.evidence.slowdown());
        let predicted = simulate(deployment, rebuilt, 1.0)?;
        let (mut slowdown, mut simulated) = (1.0, predicted.clone());
        for _ in 0..FIT_ROUNDS {
            if (pace_ratio(&simulated) - 1.0).abs() <= FIT_PRECISION {
                break;
            }
            let wanted = slowdown * pace_ratio(&simulated);
            let next = wanted.clamp(1.0 / limit, limit);
            if next == slowdown {
                return Ok(Self {
                    slowdown: 1.0,
                    checks: checks(seen, &predicted, rebuilt),
                    implausible: Some(wanted),
                });
            }
            (slowdown, simulated) = (next, simulate(deployment, rebuilt, next)?);
        }
        Ok(Self { slowdown, checks: checks(seen, &simulated, rebuilt), implausible: None })
    }

    /// How closely it was reproduced, or why it was not.
    pub(super) fn verdict(&self) -> Result<String> {
        let not_reproduced = "the simulator does not reproduce what was seen";
        if let Some(slowdown) = self.implausible {
            let pace = if slowdown > 1.0 { "slower" } else { "faster" };
            let factor = slowdown.max(1.0 / slowdown);
            return Err(Error::new(format!(
                "{not_reproduced}: the server is about {factor:.1}× {pace} than predicted"
            ))
            .remedy("check the layout flags, or give a --profile from `berth calibrate`"));
        }
        let missed: Vec<_> =
            self.checks.iter().filter(|check| !check.matches).map(|check| check.metric).collect();
        if !missed.is_empty() {
            return Err(Error::new(format!("{not_reproduced} ({})", missed.join(", ")))
                .remedy("check the layout flags, or sample a steadier stretch"));
        }
        Ok(format!(
            "The simulator reproduces what was seen, with steps that take {} of the predicted time.",
            percent((self.slowdown * 100.0).round() / 100.0)
        ))
    }
}

fn checks(seen: &Figures, simulated: &Figures, rebuilt: &RebuiltLoad) -> Vec<Check> {
    let noise = rebuilt.completed.sqrt().recip().min(MAX_COUNTING_NOISE);
    let checks = COMPARED.iter().filter_map(|&(metric, read, relative, absolute)| {
        let (observed, simulated) = (read(seen)?, read(simulated).unwrap_or(0.0));
        let tolerance = ((relative + noise) * observed.max(simulated)).max(absolute);
        Some(Check {
            metric,
            observed,
            simulated,
            tolerance,
            matches: (observed - simulated).abs() <= tolerance,
        })
    });
    checks.collect()
}

/// The figures of a simulated run, read from its scrapes just as the real ones were.
fn simulate(deployment: &Deployment, rebuilt: &RebuiltLoad, slowdown: f64) -> Result<Figures> {
    let expected_s = rebuilt.load.requests as f64 / rebuilt.completion_rps;
    let judged_s = rebuilt.watched_s.map_or(expected_s, |(start_s, end_s)| end_s - start_s);
    let sample_interval_s = Some((judged_s / SAMPLES / 4.0).max(1e-3));
    let options = ReplayOptions { slowdown, sample_interval_s, ..ReplayOptions::default() };
    let run = replay(deployment, &rebuilt.workload(), &options).map_err(Error::new)?;
    let (start_s, end_s) = rebuilt.watched_s.unwrap_or_else(|| steady_period_s(&run));
    let mut scrapes = Scrapes::new(SourceKind::File);
    let mut run = run;
    // An odd stride does not fall in step with waves of equal requests.
    let stride = (run.samples.iter().filter(|it| (start_s..=end_s).contains(&it.time_s)).count()
        / SAMPLES as usize)
        | 1;
    run.samples = run.samples.into_iter().step_by(stride).collect();
    scrapes_between(&run, start_s, end_s).try_for_each(|(_, text)| scrapes.push(&text))?;
    let trace = scrapes.into_trace(None, None)?;
    let windows: Vec<_> = trace
        .replicas
        .iter()
        .filter(|it| !it.samples.is_empty())
        .map(|it| Window::new(&it.samples))
        .collect();
    Ok(Figures::of(&windows))
}

/// From the end of the warm-up to the last arrival.
pub(super) fn steady_period_s(run: &Replay) -> (f64, f64) {
    let arrival_s = |share: f64| {
        let at = (share * run.served.len() as f64) as usize;
        run.served.get(at).or(run.served.last()).map_or(0.0, |request| request.arrival_s)
    };
    (arrival_s(WARM_UP), arrival_s(1.0))
}
