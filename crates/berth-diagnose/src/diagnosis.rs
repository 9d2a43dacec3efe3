//! From a trace to an answer: each replica's findings, and the ones that speak for the whole.

use berth_physics::Replica as Hardware;
use serde::Serialize;

use crate::headline;
use crate::physics::Physics;
use crate::rehearse::Rehearsal;
use crate::rules::{Class, Evidence, Finding, Verdict};
use crate::scrape::Adapter;
use crate::thresholds::Thresholds;
use crate::trace::{NeutralTrace, Replica, SCHEMA_VERSION, Sample, SourceKind};
use crate::window::{Figures, Window, worst_episode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Healthy,
    Inconclusive,
    Pressure,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Inconclusive => "inconclusive",
            Self::Pressure => "pressure",
        }
    }
}

/// Hypotheses, not proof.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub schema_version: u32,
    /// One plain sentence.
    pub summary: String,
    /// The worst replica's, like `primary` and `physics`.
    pub status: Status,
    /// The deepest supported cause.
    pub primary: Option<Class>,
    pub engine: Option<String>,
    pub source: SourceKind,
    pub period: Period,
    /// Of the replicas that serve the worst one's model in its role.
    pub figures: Figures,
    pub physics: Option<Physics>,
    /// One for each class: the worst replica's, unless another supports it.
    pub findings: Vec<Finding>,
    /// Worst first.
    pub replicas: Vec<ReplicaDiagnosis>,
    /// If the model and the accelerator were given.
    pub rehearsal: Option<Rehearsal>,
    pub notes: Vec<String>,
}

/// The part of the trace that was judged: all of it, or the episode in which requests waited most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period {
    /// On the trace's clock.
    pub start_s: f64,
    pub end_s: f64,
    pub start_unix_s: Option<f64>,
    pub samples: usize,
    /// In the whole trace.
    pub trace_samples: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReplicaDiagnosis {
    pub name: String,
    /// Its place in the trace.
    #[serde(skip)]
    pub index: usize,
    pub summary: String,
    pub status: Status,
    pub primary: Option<Class>,
    pub restarts: usize,
    pub figures: Figures,
    pub physics: Option<Physics>,
    pub findings: Vec<Finding>,
}

/// One point of a chart: the figures since the point before.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub t_s: f64,
    pub figures: Figures,
}

/// Judges a trace. `hardware` describes one replica, and lets the cost model give evidence.
pub fn diagnose(trace: &NeutralTrace, thresholds: &Thresholds, hardware: Option<&Hardware>) -> Diagnosis {
    let (start_s, end_s) = worst_episode(trace, thresholds).unwrap_or_else(|| extent(trace));
    let adapter = trace.source.adapter.as_deref().and_then(|name| Adapter::engine(name).ok());
    let mut replicas = Vec::new();
    let mut notes = Vec::new();
    for (index, replica) in trace.replicas.iter().enumerate() {
        let Some(window) = between(replica, start_s, end_s) else { continue };
        let figures = Figures::of(&[&window]);
        let physics = hardware.and_then(|hardware| Physics::of(&window, &figures, hardware));
        let fixed_slots = adapter.is_some_and(|adapter| adapter.fixed_slots);
        let evidence = Evidence {
            window: &window,
            figures: &figures,
            physics: physics.as_ref(),
            thresholds,
            fixed_slots,
        };
        let findings = Class::ALL.map(|class| class.judge(&evidence));
        let supported =
            |class: &Class| findings.iter().any(|it| it.class == *class && it.verdict == Verdict::Supported);
        let primary = Class::DEEPEST_FIRST.into_iter().find(supported);
        let (status, summary) = match findings.iter().find(|finding| Some(finding.class) == primary) {
            Some(finding) => (Status::Pressure, headline::of_cause(finding, &findings)),
            None => headline::without_cause(&evidence),
        };
        notes.push(headline::caveats(&evidence, hardware));
        let (name, restarts, findings) = (replica.name(), window.restarts, findings.into());
        replicas.push(ReplicaDiagnosis {
            name,
            index,
            summary,
            status,
            primary,
            restarts,
            figures,
            physics,
            findings,
        });
    }
    let mut replicas: Vec<_> = replicas.into_iter().zip(notes).collect();
    let waiting = |replica: &ReplicaDiagnosis| replica.figures.waiting.unwrap_or(-1.0);
    replicas.sort_by(|(a, _), (b, _)| b.status.cmp(&a.status).then(waiting(b).total_cmp(&waiting(a))));
    let caveats = replicas[0].1.clone();
    let replicas: Vec<_> = replicas.into_iter().map(|(replica, _)| replica).collect();

    let worst = &replicas[0];
    let windows = pool(trace, worst.index, start_s, end_s);
    let period = Period {
        start_s,
        end_s,
        start_unix_s: trace.source.start_unix_s.map(|unix_s| unix_s + start_s),
        samples: windows.iter().map(|window| window.samples.len()).max().unwrap_or(0),
        trace_samples: trace.replicas.iter().map(|replica| replica.samples.len()).max().unwrap_or(0),
    };
    let findings = worst.findings.iter().enumerate().map(|(class, own)| {
        let mut all = replicas.iter().map(|replica| &replica.findings[class]);
        all.find(|finding| finding.verdict == Verdict::Supported).unwrap_or(own).clone()
    });
    Diagnosis {
        schema_version: SCHEMA_VERSION,
        summary: headline::of_fleet(&replicas),
        status: worst.status,
        primary: worst.primary,
        engine: trace.source.adapter.clone(),
        source: trace.source.kind,
        period,
        figures: Figures::of(&windows.iter().collect::<Vec<_>>()),
        physics: worst.physics.clone(),
        findings: findings.collect(),
        rehearsal: None,
        notes: [trace.source.notes.clone(), headline::fleet_caveats(trace, &replicas), caveats].concat(),
        replicas,
    }
}

impl Diagnosis {
    /// The windows behind `figures`.
    pub(crate) fn windows<'a>(&self, trace: &'a NeutralTrace) -> Vec<Window<'a>> {
        pool(trace, self.replicas[0].index, self.period.start_s, self.period.end_s)
    }

    /// The whole trace, of the replicas behind `figures`, in at most this many points.
    pub fn timeline(&self, trace: &NeutralTrace, most_points: usize) -> Vec<Point> {
        let worst = self.replicas[0].index;
        let times_s: Vec<_> = trace.replicas[worst].samples.iter().map(|sample| sample.t_s).collect();
        let stride = times_s.len().div_ceil(most_points.max(1));
        let spans =
            (0..times_s.len() - 1).step_by(stride).map(|at| (at, (at + stride).min(times_s.len() - 1)));
        spans
            .map(|(from, to)| {
                let windows = pool(trace, worst, times_s[from], times_s[to]);
                Point { t_s: times_s[to], figures: Figures::of(&windows.iter().collect::<Vec<_>>()) }
            })
            .collect()
    }
}

fn extent(trace: &NeutralTrace) -> (f64, f64) {
    let times_s = trace.replicas.iter().flat_map(|replica| &replica.samples).map(|sample| sample.t_s);
    times_s.fold((f64::MAX, 0.0), |(start, end), t_s| (t_s.min(start), t_s.max(end)))
}

pub(crate) fn between(replica: &Replica, start_s: f64, end_s: f64) -> Option<Window<'_>> {
    let before = |t_s: f64| replica.samples.partition_point(|sample: &Sample| sample.t_s < t_s);
    let samples = &replica.samples[before(start_s)..before(end_s.next_up())];
    (!samples.is_empty()).then(|| Window::new(samples))
}

/// A request passes through both a prefill and a decode server, so only one pool's figures are added.
fn pool(trace: &NeutralTrace, member: usize, start_s: f64, end_s: f64) -> Vec<Window<'_>> {
    let alike = trace.replicas.iter().filter(|replica| replica.pool() == trace.replicas[member].pool());
    alike.filter_map(|replica| between(replica, start_s, end_s)).collect()
}
