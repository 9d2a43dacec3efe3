//! From a trace to an answer: each replica's findings, and the ones that speak for the whole.

use berth_physics::Replica as Hardware;
use berth_plan::Target;

use crate::diagnosis::{Diagnosis, Period, ReplicaDiagnosis, Status};
use crate::episode::longest_wait;
use crate::figures::Figures;
use crate::finding::{Class, Finding, Verdict};
use crate::pace::Pace;
use crate::physics::Physics;
use crate::rules::{self, Evidence};
use crate::thresholds::Thresholds;
use crate::trace::{NeutralTrace, SCHEMA_VERSION, count_observations};
use crate::window::Window;
use crate::{headline, targets};

/// Judges a trace. `hardware` describes one replica, and lets the cost model give evidence.
///
/// A mean over a day would hide a bad half hour, so the episode in which requests waited most is judged if
/// there is one. If the result is healthy, an episode of very slow tokens is looked for too.
pub fn diagnose(trace: &NeutralTrace, thresholds: &Thresholds, hardware: Option<&Hardware>) -> Diagnosis {
    let judge = Judge { trace, thresholds, hardware };
    let diagnosis = judge.period(longest_wait(trace, thresholds).unwrap_or_else(|| whole_period(trace)));
    if diagnosis.status != Status::Healthy {
        return diagnosis;
    }
    match Pace::new(&trace.source, thresholds).longest_slow_episode(trace).map(|period| judge.period(period))
    {
        Some(episode) if episode.status != Status::Healthy => episode,
        _ => diagnosis,
    }
}

/// Says whether each target is met, and puts that first in the summary. `trace` is the one that was diagnosed.
pub fn check_targets(
    diagnosis: &mut Diagnosis,
    trace: &NeutralTrace,
    thresholds: &Thresholds,
    targets: &[Target],
) {
    let windows = diagnosis.windows(trace);
    let pace = Pace::new(&trace.source, thresholds);
    diagnosis.targets =
        targets.iter().map(|&target| targets::check(target, &windows, &diagnosis.figures, &pace)).collect();
    if let Some(sentence) = targets::summary_of_targets(&diagnosis.targets) {
        diagnosis.summary = format!("{sentence} {}", diagnosis.summary);
    }
    if diagnosis.status == Status::Healthy && diagnosis.targets.iter().any(|check| check.met == Some(false)) {
        // Something is wrong, and no rule says what.
        diagnosis.status = Status::Inconclusive;
    }
}

fn whole_period(trace: &NeutralTrace) -> (f64, f64) {
    let times_s = trace.replicas.iter().flat_map(|replica| &replica.samples).map(|sample| sample.t_s);
    times_s.fold((f64::MAX, 0.0), |(start, end), t_s| (t_s.min(start), t_s.max(end)))
}

struct Judge<'a> {
    trace: &'a NeutralTrace,
    thresholds: &'a Thresholds,
    hardware: Option<&'a Hardware>,
}

impl Judge<'_> {
    /// The diagnosis of the samples from `start_s` to `end_s`, of which there is at least one.
    fn period(&self, (start_s, end_s): (f64, f64)) -> Diagnosis {
        let trace = self.trace;
        let windows = trace.replicas.iter().map(|replica| Window::between(replica, start_s, end_s));
        let mut replicas: Vec<_> =
            windows.enumerate().filter_map(|(index, window)| Some(self.replica(index, &window?))).collect();
        let waiting = |replica: &ReplicaDiagnosis| replica.figures.waiting.unwrap_or(-1.0);
        replicas.sort_by(|a, b| b.status.cmp(&a.status).then(waiting(b).total_cmp(&waiting(a))));

        let worst = &replicas[0];
        let pool = Window::of_pool(trace, worst.index, start_s, end_s);
        let period = Period {
            start_s,
            end_s,
            start_unix_s: trace.source.start_unix_s.map(|unix_s| unix_s + start_s),
            samples: pool.iter().map(|window| count_observations(window.samples)).max().unwrap_or(0),
            trace_samples: trace.replicas.iter().map(|it| count_observations(&it.samples)).max().unwrap_or(0),
        };
        let notes =
            [trace.source.notes.clone(), headline::fleet_caveats(trace, &replicas), worst.caveats.clone()];
        Diagnosis {
            schema_version: SCHEMA_VERSION,
            summary: headline::of_fleet(&replicas),
            targets: Vec::new(),
            status: worst.status,
            primary: worst.primary,
            engine: trace.source.adapter.clone(),
            source: trace.source.kind,
            period,
            figures: Figures::of(&pool),
            physics: worst.physics.clone(),
            slow_tokens: worst.slow_tokens,
            findings: findings_of_fleet(&replicas),
            rehearsal: None,
            notes: notes.concat(),
            replicas,
        }
    }

    fn replica(&self, index: usize, window: &Window) -> ReplicaDiagnosis {
        let figures = Figures::of(std::slice::from_ref(window));
        let physics = self.hardware.and_then(|hardware| Physics::of(window, &figures, hardware));
        let evidence = Evidence::new(window, &figures, physics.as_ref(), self.thresholds, &self.trace.source);
        let findings = rules::apply_all(&evidence);
        let deepest_cause = Class::DEEPEST_FIRST.into_iter().find_map(|class| {
            findings.iter().find(|finding| finding.class == class && finding.verdict == Verdict::Supported)
        });
        let (status, summary) = match deepest_cause {
            Some(cause) => (Status::Pressure, headline::of_cause(cause, &findings, evidence.slow_tokens)),
            None => headline::without_cause(&evidence),
        };
        ReplicaDiagnosis {
            name: self.trace.replicas[index].name(),
            index,
            summary,
            status,
            primary: deepest_cause.map(|cause| cause.class),
            restarts: window.restarts,
            slow_tokens: evidence.slow_tokens,
            caveats: headline::caveats(&evidence, self.hardware),
            figures,
            physics,
            findings,
        }
    }
}

/// For each class, the finding of the worst replica that supports it, or else of the worst replica.
fn findings_of_fleet(worst_first: &[ReplicaDiagnosis]) -> Vec<Finding> {
    let of_class = |(class, of_worst): (usize, &Finding)| {
        let mut all = worst_first.iter().map(|replica| &replica.findings[class]);
        all.find(|finding| finding.verdict == Verdict::Supported).unwrap_or(of_worst).clone()
    };
    worst_first[0].findings.iter().enumerate().map(of_class).collect()
}
