//! One fleet on one trace.

mod judge;
mod samples;
mod served;
mod summary;

use std::ops::ControlFlow;

use berth_lang::program::Program;
use berth_sim::{Answer, Keep, Observer, Report, Run, Snapshot};
use serde::{Deserialize, Serialize};

use crate::deployment::{Deployment, Running};
use crate::error::{Error, Result, within};
use crate::fleet::Fleet;
use crate::program::{CHOSEN_REPLICA, Source};
use crate::workload::Workload;
use judge::Judge;
use samples::Rows;
pub use samples::{ReplicaSample, Sample};
pub use served::{Served, write_requests_csv};
pub use summary::Summary;

/// The most samples of a replay, counting each replica's.
const MAX_REPLICA_SAMPLES: usize = 2_000_000;
/// Enough to draw a line across a page.
const TIMELINE_SAMPLES: f64 = 200.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplayOptions {
    /// Multiplies every step's time.
    pub slowdown: f64,
    /// Take a [`Sample`] this often, from time 0.
    pub sample_interval_s: Option<f64>,
    /// Stop at this time, with whatever requests are unanswered.
    pub horizon_s: Option<f64>,
}

impl Default for ReplayOptions {
    fn default() -> Self {
        Self { slowdown: 1.0, sample_interval_s: None, horizon_s: None }
    }
}

impl ReplayOptions {
    /// With enough samples to draw a replay that lasts about this long, as [`Summary::duration_s`] tells.
    pub fn with_timeline(self, duration_s: f64) -> Self {
        Self { sample_interval_s: Some((duration_s / TIMELINE_SAMPLES).max(1e-3)), ..self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Replay {
    #[serde(flatten)]
    pub fleet: Fleet,
    pub slowdown: f64,
    #[serde(flatten)]
    pub summary: Summary,
    /// The answered requests, in the order of the trace.
    #[serde(skip)]
    pub served: Vec<Served>,
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

pub fn replay(deployment: &Deployment, workload: &Workload, options: &ReplayOptions) -> Result<Replay> {
    workload.check()?;
    replay_running(deployment, &deployment.start(workload)?, workload, options)
}

pub(crate) fn replay_running(
    deployment: &Deployment,
    running: &Running,
    workload: &Workload,
    options: &ReplayOptions,
) -> Result<Replay> {
    let ReplayOptions { slowdown, sample_interval_s, horizon_s } = *options;
    sample_interval_s
        .map_or(Ok(()), |interval_s| within("the seconds between samples", interval_s, 1e-3..=1e9))?;
    let program = compile(&Source { deployment, running, workload, slowdown }, horizon_s)?;
    let replicas =
        deployment.serving.replicas + deployment.prefill.as_ref().map_or(0, |group| group.replicas);
    let mut recorder = Recorder {
        workload,
        chosen: program
            .attributes
            .iter()
            .position(|name| name == CHOSEN_REPLICA)
            .expect("the program routes"),
        served: vec![Served::default(); workload.trace.requests.len()],
        sample_interval_s,
        most_snapshots: MAX_REPLICA_SAMPLES / replicas as usize,
        snapshots: Vec::new(),
    };
    let report = run(&program, workload, &mut recorder)?;
    let Recorder { mut served, snapshots, most_snapshots, .. } = recorder;
    if report.stopped {
        let most = berth_files::thousands(most_snapshots as u64);
        return Err(Error::new(format!("the replay needs more than {most} samples; take them less often")));
    }
    served.retain(Served::is_answered);

    let serving = Rows::serving(&report, running.serving.pool.capacity);
    let prefill =
        Rows::prefill(&report, running.prefill.as_ref().map_or(0.0, |replica| replica.pool.capacity));
    let sample =
        |at: Snapshot| Sample { time_s: at.time, replicas: serving.read(&at), prefill: prefill.read(&at) };
    let fleet = Fleet::new(deployment, running, workload);
    let summary = Summary::new(&served, workload, &report, &serving).priced(fleet.price_hr);
    Ok(Replay { fleet, slowdown, summary, served, samples: snapshots.into_iter().map(sample).collect() })
}

/// How a fleet fared against the targets.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Held {
    pub(crate) passed: bool,
    /// The share of the requests that it answered before a target was lost.
    pub(crate) survived: f64,
    /// Its last replica never got a request, so any larger fleet would have run just the same.
    pub(crate) had_idle_replica: bool,
}

/// Runs with steps at the slow end of the error band, and stops once a target is lost.
pub(crate) fn at_slow_end(deployment: &Deployment, workload: &Workload) -> Result<Held> {
    let running = deployment.start(workload)?;
    let source = Source { deployment, running: &running, workload, slowdown: running.evidence.slowdown() };
    let mut judge = Judge::new(workload);
    let report = run(&compile(&source, None)?, workload, &mut judge)?;
    let seats = Rows::serving(&report, running.serving.pool.capacity).seats;
    let requests = workload.trace.requests.len();
    Ok(Held {
        passed: !judge.lost && judge.answered == requests,
        survived: judge.answered as f64 / requests as f64,
        had_idle_replica: seats.last().is_some_and(|&row| report.pools[row].admissions == 0),
    })
}

fn compile(source: &Source, horizon: Option<f64>) -> Result<Program> {
    let options = berth_lang::Options { horizon, ..Default::default() };
    berth_lang::compile(&source.text("", None)?, &options).map_err(Error::new)
}

fn run(program: &Program, workload: &Workload, observer: &mut dyn Observer) -> Result<Report> {
    let interrupt = || workload.interrupt.is_some_and(|interrupted| interrupted());
    let run =
        Run::new(program).trace(&workload.trace).keep(Keep::Nothing).observer(observer).interrupt(&interrupt);
    run.run().map_err(|error| if error.interrupted { Error::Interrupted } else { Error::new(error.message) })
}

struct Recorder<'a> {
    workload: &'a Workload<'a>,
    /// The attribute that holds the replica's index.
    chosen: usize,
    served: Vec<Served>,
    sample_interval_s: Option<f64>,
    most_snapshots: usize,
    snapshots: Vec<Snapshot>,
}

impl Observer for Recorder<'_> {
    fn answered(&mut self, answer: &Answer<'_>) -> ControlFlow<()> {
        self.served[answer.serial as usize] =
            Served::new(answer, &self.workload.trace, answer.attributes[self.chosen] as u16);
        ControlFlow::Continue(())
    }

    fn interval(&self) -> Option<f64> {
        self.sample_interval_s
    }

    fn snapshot(&mut self, snapshot: &Snapshot) -> ControlFlow<()> {
        if self.snapshots.len() == self.most_snapshots {
            return ControlFlow::Break(());
        }
        self.snapshots.push(snapshot.clone());
        ControlFlow::Continue(())
    }
}
