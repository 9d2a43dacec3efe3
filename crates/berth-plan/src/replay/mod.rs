//! One fleet on one trace.

mod cache;
mod pace;
mod samples;
mod served;
mod summary;

use std::ops::ControlFlow;

use berth_lang::program::Program;
use berth_sim::{Answer, Keep, Observer, Report, Run, Snapshot};
use berth_traffic::Prefixes;
use serde::Serialize;

use crate::autoscale::{Autoscaling, ReplicaCounts};
use crate::deployment::{Deployment, StartedFleet};
use crate::error::{Error, Result, within};
use crate::features::Routing;
use crate::fleet::Fleet;
use crate::program::{CHOSEN_PREFILLER, CHOSEN_REPLICA, Offload, Source};
use crate::workload::Workload;
pub use cache::{CacheCurve, CachePoint, CacheSummary};
use cache::{CacheHistory, Lookup};
pub(crate) use pace::Pace;
use samples::Rows;
pub use samples::{ReplicaSample, Sample};
pub use served::{Served, write_requests_csv};
pub use summary::Summary;

/// The most requests of a replay. With its trace, one takes about 100 bytes, or 350 where prompts share prefixes,
/// so that a replay stays under 2 GB.
const MAX_REQUESTS: usize = 15_000_000;
const MAX_SHARING_REQUESTS: usize = 5_000_000;
/// The most samples of a replay, counting each replica's.
const MAX_REPLICA_SAMPLES: usize = 2_000_000;
/// The KV cache counts as full above this share.
pub(crate) const FULL_KV: f64 = 0.97;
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
    /// With enough samples to draw a replay that lasts about this long, as [`Summary::end_s`] tells.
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
    /// The answered requests that count, in the order of the trace.
    #[serde(skip)]
    pub served: Vec<Served>,
    #[serde(skip)]
    pub samples: Vec<Sample>,
    /// Worked out for a replay that takes samples, if it has a prefix cache.
    #[serde(skip)]
    pub cache_curve: Option<CacheCurve>,
}

pub fn replay(deployment: &Deployment, workload: &Workload, options: &ReplayOptions) -> Result<Replay> {
    workload.check()?;
    replay_started(deployment, &deployment.start(workload)?, workload, options)
}

/// Refuses more requests than a replay has memory for.
pub fn check_replay_size(requests: u64, shares_prefixes: bool) -> Result<()> {
    let most = if shares_prefixes { MAX_SHARING_REQUESTS } else { MAX_REQUESTS } as u64;
    if requests <= most {
        return Ok(());
    }
    let [requests, most] = [requests, most].map(berth_files::thousands);
    let kind = if shares_prefixes { " that share prefixes" } else { "" };
    Err(Error::new(format!(
        "a replay takes at most {most} requests{kind}, not {requests}; lower --requests, or cut the trace with \
         --window, as in --window busiest:1h"
    )))
}

pub(crate) fn replay_started(
    deployment: &Deployment,
    started: &StartedFleet,
    workload: &Workload,
    options: &ReplayOptions,
) -> Result<Replay> {
    let ReplayOptions { slowdown, sample_interval_s, horizon_s } = *options;
    sample_interval_s
        .map_or(Ok(()), |interval_s| within("the seconds between samples", interval_s, 1e-3..=1e9))?;
    let requests = workload.trace.requests.len();
    check_replay_size(requests as u64, workload.shares_prefixes())?;
    let program = compile(&Source { deployment, started, workload, slowdown }, horizon_s)?;
    let prefixes = started.caches_prefixes.then(|| workload.prefixes()).flatten();
    let replicas =
        deployment.serving.replicas + deployment.prefill.as_ref().map_or(0, |group| group.replicas);
    let attribute = |name: &str| program.attributes.iter().position(|other| other == name);
    let chosen = attribute(CHOSEN_REPLICA).expect("the program routes");
    let mut recorder = Recorder {
        workload,
        chosen,
        chosen_for_prompt: attribute(CHOSEN_PREFILLER).unwrap_or(chosen),
        served: vec![Served::default(); requests],
        lookups: vec![Lookup::default(); if prefixes.is_some() { requests } else { 0 }],
        sample_interval_s,
        most_snapshots: MAX_REPLICA_SAMPLES / replicas as usize,
        snapshots: Vec::new(),
        timeline: Vec::new(),
        has_seen_all: false,
    };
    let report = run(&program, workload, prefixes.as_ref(), &mut recorder)?;
    let Recorder { mut served, lookups, snapshots, most_snapshots, timeline, .. } = recorder;
    if report.stopped {
        let most = berth_files::thousands(most_snapshots as u64);
        return Err(Error::new(format!("the replay needs more than {most} samples; take them less often")));
    }
    served.retain(Served::is_answered);

    let serving = Rows::serving(&report, started.serving.pool.capacity);
    let prefill =
        Rows::prefill(&report, started.prefill.as_ref().map_or(0.0, |replica| replica.pool.capacity));
    let sample =
        |at: Snapshot| Sample { time_s: at.time, replicas: serving.read(&at), prefill: prefill.read(&at) };
    let mut fleet = Fleet::new(deployment, started, workload);
    let mut summary = Summary::new(&served, workload, &report, &serving);
    if let Some(policy) = deployment.features.autoscale {
        let span_s = summary.warmup_s..summary.end_s();
        let autoscaling =
            Autoscaling::new(timeline, span_s.clone(), policy.cold_start_s_of(&started.serving));
        fleet.price_hr = autoscaling.price_hr(deployment, span_s);
        summary = summary.autoscaled(autoscaling, policy.max_replicas);
    }
    let mut summary = summary.priced(fleet.price_hr);
    if summary.requests == 0 && horizon_s.is_none() {
        // An overloaded fleet is still warming up when the last session opens, so its warm-up is all there is to show.
        if workload.trace.playback.skips_fade_out && workload.trace.playback.warmup_requests > 0 {
            let mut from_the_start = workload.clone();
            from_the_start.trace.to_mut().playback.warmup_requests = 0;
            return replay_started(deployment, started, &from_the_start, options);
        }
        let end_s = report.end;
        return Err(Error::new(format!(
            "no request is sent after the warm-up, as the replay ends at {end_s:.0}s; shorten --warmup or raise --requests"
        )));
    }
    fleet.assumptions.extend(pace::held_back_note(&served, workload));
    let mut cache_curve = None;
    if let Some(prefixes) = &prefixes {
        let (pool, keeps_outputs) =
            (&started.prefill.as_ref().unwrap_or(&started.serving).pool, started.prefill.is_none());
        let history = CacheHistory {
            workload,
            prefixes,
            served: &served,
            lookups: &lookups,
            block_tokens: pool.block,
            keeps_outputs,
        };
        summary.prefix_cache = Some(history.summary());
        // CPU memory repeats what the accelerator holds, and a cached token takes no room in sliding layers.
        let units = Offload::of(deployment, started)
            .map_or(pool.capacity, |offload| offload.capacity.max(pool.capacity));
        let tokens = if pool.window_share < 1.0 { units / (1.0 - pool.window_share) } else { units };
        let caches =
            deployment.prefill.as_ref().unwrap_or(&deployment.serving).replicas - deployment.features.spare;
        cache_curve = sample_interval_s.map(|_| history.curve(tokens, caches));
    }
    served.retain(|served| served.counts);
    Ok(Replay {
        fleet,
        slowdown,
        summary,
        served,
        samples: snapshots.into_iter().map(sample).collect(),
        cache_curve,
    })
}

/// What a run made of the replicas that decode.
pub(crate) struct Usage {
    pub(crate) peak_running: u32,
    pub(crate) ran_out_of_kv: bool,
    /// The last replica never got a request, so any larger fleet would have run just the same.
    pub(crate) had_idle_replica: bool,
}

/// Runs a fleet for an observer that keeps what it needs and may stop the run.
pub(crate) fn observe(
    deployment: &Deployment,
    started: &StartedFleet,
    workload: &Workload,
    slowdown: f64,
    observer: &mut dyn Observer,
) -> Result<Usage> {
    let program = compile(&Source { deployment, started, workload, slowdown }, None)?;
    let prefixes = started.caches_prefixes.then(|| workload.prefixes()).flatten();
    let report = run(&program, workload, prefixes.as_ref(), observer)?;
    let rows = Rows::serving(&report, started.serving.pool.capacity);
    let seats = || rows.seats.iter().map(|&row| &report.pools[row]);
    let peak_kv = rows.kv.iter().map(|&row| report.pools[row].peak_used).fold(0.0, f64::max);
    // A hash of the session may pass a replica over however busy the others are.
    let takes_any_idle_replica = deployment.features.routing != Routing::Session;
    Ok(Usage {
        peak_running: seats().map(|pool| pool.peak_used).fold(0.0, f64::max) as u32,
        ran_out_of_kv: peak_kv > FULL_KV * rows.kv_capacity,
        had_idle_replica: takes_any_idle_replica
            && seats().next_back().is_some_and(|pool| pool.admissions == 0),
    })
}

fn compile(source: &Source, horizon: Option<f64>) -> Result<Program> {
    let options = berth_lang::Options { horizon, ..Default::default() };
    berth_lang::compile(&source.text("", None)?, &options).map_err(Error::new)
}

fn run(
    program: &Program,
    workload: &Workload,
    prefixes: Option<&Prefixes>,
    observer: &mut dyn Observer,
) -> Result<Report> {
    let interrupt = || workload.interrupt.is_some_and(|interrupted| interrupted());
    let run = Run::new(program)
        .trace(&workload.trace)
        .prefixes(prefixes)
        .keep(Keep::Nothing)
        .observer(observer)
        .interrupt(&interrupt);
    run.run().map_err(|error| if error.interrupted { Error::Interrupted } else { Error::new(error.message) })
}

struct Recorder<'a> {
    workload: &'a Workload<'a>,
    /// The attribute that holds the replica's index.
    chosen: usize,
    /// The same for the replica that computes the prompt, which in a split is another.
    chosen_for_prompt: usize,
    served: Vec<Served>,
    /// Empty without a prefix cache.
    lookups: Vec<Lookup>,
    sample_interval_s: Option<f64>,
    most_snapshots: usize,
    snapshots: Vec<Snapshot>,
    /// Empty without an autoscaler.
    timeline: Vec<ReplicaCounts>,
    /// Only the fade-out is left, of which no samples are kept.
    has_seen_all: bool,
}

impl Observer for Recorder<'_> {
    fn answered(&mut self, answer: &Answer<'_>) -> ControlFlow<()> {
        self.served[answer.serial as usize] =
            Served::new(answer, &self.workload.trace, answer.attributes[self.chosen] as u16);
        if let Some(lookup) = self.lookups.get_mut(answer.serial as usize) {
            *lookup = Lookup::new(answer.attributes[self.chosen_for_prompt] as u32, answer.cache_use);
        }
        ControlFlow::Continue(())
    }

    fn counting_ended(&mut self) -> ControlFlow<()> {
        self.has_seen_all = true;
        ControlFlow::Continue(())
    }

    fn scaled(&mut self, _scaler: usize, time_s: f64, ready: usize, paid: usize) -> ControlFlow<()> {
        self.timeline.push(ReplicaCounts { time_s, ready: ready as u32, paid: paid as u32 });
        ControlFlow::Continue(())
    }

    fn interval(&self) -> Option<f64> {
        self.sample_interval_s
    }

    fn snapshot(&mut self, snapshot: &Snapshot) -> ControlFlow<()> {
        if self.has_seen_all {
            return ControlFlow::Continue(());
        } else if self.snapshots.len() == self.most_snapshots {
            return ControlFlow::Break(());
        }
        self.snapshots.push(snapshot.clone());
        ControlFlow::Continue(())
    }
}
