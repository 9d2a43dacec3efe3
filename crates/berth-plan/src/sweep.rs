//! Benchmark cases, each simulated on the deployment that `plan` would use.

use std::sync::Arc;

use berth_files::thousands;
use berth_fit::{Case, CaseRow, Figures, Launched, Load, Stat};
use berth_physics::{DEFAULT_CONFIDENCE, Evidence, Profile};
use berth_sim::Rng;
use berth_traffic::{Request, Trace};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::deployment::{Deployment, Group, StartedFleet};
use crate::distribution::Percentiles;
use crate::error::{Error, Result};
use crate::features::{Features, Speculation};
use crate::replay::{ReplayOptions, replay_started};
use crate::workload::Workload;

/// The most tokens, prompts and outputs together, that one case may ask for.
const MAX_CASE_TOKENS: f64 = 1e10;
const SEED: u64 = 1;

/// What `sweep` adds to a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    #[serde(flatten)]
    pub figures: Figures,
    /// The p99s with steps at the slow end, as `plan` simulates them for a verdict of `passes`.
    pub slow_ttft_p99_ms: Option<f64>,
    pub slow_tpot_p99_ms: Option<f64>,
    /// The 80% error band of each figure.
    pub ttft_band_ms: Option<[f64; 2]>,
    pub tpot_band_ms: Option<[f64; 2]>,
    pub output_band_tok_s: Option<[f64; 2]>,
    /// Real runs cover the deployment, with nothing extrapolated.
    pub measured: bool,
    /// Why there is no prediction, or what it assumes.
    pub note: String,
}

/// One prediction for each row, in order. `done` is called as each is made.
pub fn sweep(
    rows: &[CaseRow],
    profile: &Profile,
    confidence: f64,
    done: &(dyn Fn() + Sync),
) -> Result<Vec<Prediction>> {
    Features { confidence, ..Features::default() }.check()?;
    let profile = Arc::new(profile.clone());
    let predict = |row: &CaseRow| {
        let case = row.case.as_ref().map_err(Error::new);
        let mut prediction = (case.and_then(|case| simulate_case(case, &profile, confidence)))
            .unwrap_or_else(|error| Prediction { note: error.to_string(), ..Prediction::default() });
        let notes: Vec<_> =
            row.note.iter().chain([&prediction.note]).filter(|note| !note.is_empty()).cloned().collect();
        prediction.note = notes.join("; ");
        done();
        prediction
    };
    Ok(rows.par_iter().map(predict).collect())
}

/// The simulator as the fitter takes it: none for a case that cannot run.
pub fn simulate_cases(cases: &[Case], profile: &Profile) -> Vec<Option<Figures>> {
    simulate_each(cases, profile, |_| 1.0)
}

/// As [`simulate_cases`], at each case's slow end.
pub fn simulate_slow_ends(cases: &[Case], profile: &Profile) -> Vec<Option<Figures>> {
    simulate_each(cases, profile, Evidence::slowdown)
}

fn simulate_each(cases: &[Case], profile: &Profile, slowdown: fn(&Evidence) -> f64) -> Vec<Option<Figures>> {
    let profile = Arc::new(profile.clone());
    let simulate = |case| {
        let bench = Bench::new(case, &profile, DEFAULT_CONFIDENCE).ok()?;
        bench.figures(slowdown(&bench.started.evidence)).ok()
    };
    cases.par_iter().map(simulate).collect()
}

/// The result depends on nothing but the arguments, so cases may run anywhere and in any order.
pub fn simulate_case(case: &Case, profile: &Arc<Profile>, confidence: f64) -> Result<Prediction> {
    let bench = Bench::new(case, profile, confidence)?;
    let (evidence, context) = (&bench.started.evidence, case.model.context_tokens);
    let (figures, slow) = (bench.figures(1.0)?, bench.figures(evidence.slowdown())?);
    let mut notes = bench.notes.clone();
    notes.extend(evidence.unmeasured.iter().map(|gap| format!("no measurement covers {gap}")));
    if case.prompt_tokens + case.output_tokens > f64::from(context) {
        notes.push(format!("requests are longer than the model's context of {}", thousands(context.into())));
    }
    Ok(Prediction {
        figures,
        slow_ttft_p99_ms: slow.ttft_p99_ms,
        slow_tpot_p99_ms: slow.tpot_p99_ms,
        ttft_band_ms: figures.ttft_ms.map(|ms| evidence.bands.ttft.around(ms)),
        tpot_band_ms: figures.tpot_ms.map(|ms| evidence.bands.tpot.around(ms)),
        output_band_tok_s: figures.output_tok_s.map(|rate| evidence.bands.throughput.around(rate)),
        measured: evidence.is_measured(),
        note: notes.join("; "),
    })
}

/// A case as a deployment and its requests.
struct Bench<'a> {
    case: &'a Case,
    trace: Trace,
    deployment: Deployment,
    started: StartedFleet,
    notes: Vec<String>,
}

impl<'a> Bench<'a> {
    fn new(case: &'a Case, profile: &Arc<Profile>, confidence: f64) -> Result<Self> {
        case.check().map_err(Error::new)?;
        if f64::from(case.requests()) * (case.prompt_tokens + case.output_tokens) > MAX_CASE_TOKENS {
            let most = thousands(MAX_CASE_TOKENS as u64);
            return Err(Error::new(format!("the case has more than {most} tokens; lower num_requests")));
        }
        let Launched { layout, serving, prefill, notes } = case.launched(profile).map_err(Error::new)?;
        let group = |layout, replicas| Group::new(case.silicon.clone(), layout, replicas);
        let mut deployment =
            Deployment::new(case.model.clone(), group(layout, case.replicas), profile.clone());
        deployment.prefill = case.prefill.map(|prefill| group(prefill.layout, prefill.replicas));
        deployment.features.confidence = confidence;
        deployment.features.speculation = case.draft.map(|draft| Speculation {
            draft_tokens: draft.tokens,
            acceptance_rate: draft.acceptance_rate,
            draft_cost: Speculation::DEFAULT_DRAFT_COST,
            draft_model: None,
        });
        deployment.features.check()?;
        let trace = requests(case);
        let started = StartedFleet::new(serving, prefill, &deployment.features, &Workload::new(&trace));
        Ok(Self { case, trace, deployment, started, notes })
    }

    fn figures(&self, slowdown: f64) -> Result<Figures> {
        let case = self.case;
        let mut workload = Workload::new(&self.trace);
        if let Load::Closed { concurrency } = case.load {
            workload.concurrency = Some(concurrency.min(case.requests()));
        }
        let options = ReplayOptions { slowdown, ..ReplayOptions::default() };
        let summary = replay_started(&self.deployment, &self.started, &workload, &options)?.summary;
        if summary.completed < summary.requests {
            return Err(Error::new("some requests do not fit in the KV cache"));
        }
        let centre = |values: Percentiles| if case.stat == Stat::Median { values.p50 } else { values.mean };
        Ok(Figures {
            ttft_ms: summary
                .ttft_ms
                .map(|values| if case.stat == Stat::Tail { values.max } else { centre(values) }),
            tpot_ms: summary.tpot_ms.map(centre),
            output_tok_s: Some(summary.output_tok_s),
            ttft_p99_ms: summary.ttft_ms.map(|values| values.p99),
            tpot_p99_ms: summary.tpot_ms.map(|values| values.p99),
        })
    }
}

/// Lengths and gaps are evenly spaced quantiles in a seeded order, so a short run has the stated means.
fn requests(case: &Case) -> Trace {
    let mut rng = Rng::new(SEED);
    let [prompts, outputs, gaps] = [(); 3].map(|()| shuffled_quantiles(case.requests(), &mut rng));
    let length = |mean: f64, quantile: f64| (mean * case.lengths().at(quantile)).round().max(1.0) as u32;
    let mut now_s = 0.0;
    let requests = prompts.into_iter().zip(outputs).zip(gaps).map(|((prompt, output), gap)| {
        let arrival_s = now_s;
        now_s += match case.load {
            Load::Poisson { rate_rps } => -gap.ln() / rate_rps,
            Load::Constant { rate_rps } => 1.0 / rate_rps,
            Load::Burst { .. } | Load::Closed { .. } => 0.0,
        };
        let (prompt_tokens, output_tokens) =
            (length(case.prompt_tokens, prompt), length(case.output_tokens, output));
        Request { arrival_s, prompt_tokens, output_tokens }
    });
    Trace { requests: requests.collect(), ..Trace::default() }
}

fn shuffled_quantiles(count: u32, rng: &mut Rng) -> Vec<f64> {
    let mut keyed: Vec<_> = (0..count).map(|rank| (rng.next_u64(), rank)).collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(_, rank)| (f64::from(rank) + 0.5) / f64::from(count)).collect()
}
