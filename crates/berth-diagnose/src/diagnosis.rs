//! The answer of `diagnose`, as plain data. The module `judge` computes it.

use serde::Serialize;

use crate::figures::Figures;
use crate::finding::{Class, Finding};
use crate::pace::SlowTokens;
use crate::physics::Physics;
use crate::rehearsal::Rehearsal;
use crate::targets::TargetCheck;
use crate::trace::{NeutralTrace, SourceKind};
use crate::window::Window;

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
    /// One plain sentence, after one on the targets if there are any.
    pub summary: String,
    /// Whether each latency target is met in the period that was judged.
    pub targets: Vec<TargetCheck>,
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
    /// Set if the worst replica's tokens come so slowly that it cannot be healthy.
    pub slow_tokens: Option<SlowTokens>,
    /// One for each class: the worst replica's, unless another supports it.
    pub findings: Vec<Finding>,
    /// Worst first.
    pub replicas: Vec<ReplicaDiagnosis>,
    /// If the model and the accelerator were given.
    pub rehearsal: Option<Rehearsal>,
    pub notes: Vec<String>,
}

/// The part of the trace that was judged: all of it, or its worst episode.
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
    pub slow_tokens: Option<SlowTokens>,
    pub findings: Vec<Finding>,
    /// What limits the trust in these findings. The worst replica's are among the diagnosis' notes.
    #[serde(skip)]
    pub(crate) caveats: Vec<String>,
}

/// One point of a chart: the figures since the point before.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub t_s: f64,
    pub figures: Figures,
}

impl Diagnosis {
    /// The windows behind `figures`.
    pub(crate) fn windows<'a>(&self, trace: &'a NeutralTrace) -> Vec<Window<'a>> {
        Window::of_pool(trace, self.replicas[0].index, self.period.start_s, self.period.end_s)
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
                let windows = Window::of_pool(trace, worst, times_s[from], times_s[to]);
                Point { t_s: times_s[to], figures: Figures::of(&windows) }
            })
            .collect()
    }
}
