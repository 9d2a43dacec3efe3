//! The most traffic that a given number of accelerators can serve. It is the search for a fleet with the rate as
//! its unknown.

use std::ops::RangeInclusive;

use berth_traffic::Traffic;
use serde::Serialize;

use super::batch_limits::{BatchLimits, LimitChoices};
use super::branch_and_bound::{BranchAndBound, Passing};
use super::candidate::Candidate;
use super::demand::Demand;
use super::job::{PlanJob, Skipped};
use super::judge::Rigour;
use super::ladder::{Cost, Ladder, ReplicaCount};
use super::sizing::{Sizing, usual_router};
use super::testbed::{Testbed, TrialTraffic};
use super::trial::{Runner, Trial};
use crate::deployment::{Deployment, MAX_REPLICAS};
use crate::error::{Error, Result};
use crate::target::Target;
use crate::workload::Workload;

/// Rung 0 is this many times the traffic that the bounds expect the best layout to carry, and each rung has 1%
/// less, down to about a thousandth of it.
const TOP_SCALE: f64 = 3.0;
const RUNG_FACTOR: f64 = 1.01;
const RUNGS: u32 = 800;
/// The rates that traffic can have.
const RATES_RPS: RangeInclusive<f64> = 1e-4..=1e5;
const OTHER_LAYOUTS: usize = 3;
/// The limit that binds is read from a run with this much more traffic than even the predicted fleet should bear.
const OVERLOAD: f64 = 1.15;

/// What is to be loaded.
#[derive(Clone, Debug)]
pub enum Hardware {
    /// This many of each of the job's accelerators in turn, in whatever layout serves most.
    Chips(u32),
    /// One fleet, as it is.
    Fleet(Box<Deployment>),
}

#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    pub model: String,
    pub gpus: u32,
    pub targets: Vec<Target>,
    /// The highest rate at which the pick passes. None if nothing passes at any rate.
    pub max_rate_rps: Option<f64>,
    /// How many users that is, each of whom sends a request, waits for its answer and pauses as the traffic says.
    pub users: Option<f64>,
    /// What gives way under more traffic, or without a pick under any.
    pub limit: String,
    /// The traffic at that rate, and the fleet with its figures under it.
    pub traffic: berth_traffic::Summary,
    pub pick: Option<Candidate>,
    /// The next best layouts, sized on a sample.
    pub alternatives: Vec<LayoutCapacity>,
    pub warnings: Vec<String>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LayoutCapacity {
    pub fleet: String,
    pub max_rate_rps: f64,
}

/// The unknown is how far the traffic must fall for one fleet to pass.
#[derive(Clone)]
struct TrafficScale<'a> {
    sized: ReplicaCount<'a>,
    replicas: u32,
    demand: &'a Demand,
    /// The multiple of the traffic that the fleet would carry if it arrived perfectly evenly.
    even_scale: f64,
}

fn scale_at(rung: u32) -> f64 {
    TOP_SCALE / RUNG_FACTOR.powi(rung as i32)
}

fn rung_at(scale: f64) -> u32 {
    (TOP_SCALE / scale).log(RUNG_FACTOR).ceil() as u32
}

impl<'a> TrafficScale<'a> {
    fn new(sized: ReplicaCount<'a>, replicas: u32, demand: &'a Demand) -> Self {
        let serving = f64::from(replicas - sized.family.template().features.spare);
        Self { even_scale: serving / sized.for_even_load, sized, replicas, demand }
    }

    fn fleet(&self, limits: BatchLimits) -> Deployment {
        self.sized.family.fleet(self.replicas, limits)
    }
}

impl Ladder for TrafficScale<'_> {
    fn rungs(&self) -> RangeInclusive<u32> {
        let bounds = self.sized.family.bounds(self.demand, Rigour::SlowEnd);
        let least = rung_at(self.even_scale / bounds.least_replicas(1.0));
        least.max(1)..=if self.sized.idle_overrun <= 1.0 { RUNGS } else { 0 }
    }

    fn cost(&self, rung: u32) -> Cost {
        Cost::new(rung.into(), &self.fleet(self.sized.stated_limits()), &self.sized.family)
    }

    fn expected_rung(&self, overhead: f64) -> u32 {
        rung_at(self.even_scale / overhead)
    }

    fn overhead_at(&self, rung: u32) -> f64 {
        self.even_scale / scale_at(rung)
    }

    fn rungs_for(&self, percent: u32, _from: u32) -> u32 {
        percent
    }

    fn trial(&self, rung: u32, hint: Option<BatchLimits>, traffic: &TrialTraffic) -> Option<Trial> {
        let (fleet, family) = (self.fleet(self.sized.stated_limits()), &self.sized.family);
        let serving = f64::from(self.replicas - fleet.features.spare);
        let choices = family.limits.viable(
            &family.bounds(self.demand, Rigour::SlowEnd),
            serving / scale_at(rung),
            hint,
        )?;
        Some(traffic.judging(fleet, choices, Rigour::SlowEnd, scale_at(rung)))
    }
}

/// Finds the highest rate of the workload's requests at which the hardware passes.
pub fn capacity(
    job: &PlanJob,
    hardware: &Hardware,
    workload: &Workload,
    runner: &dyn Runner,
) -> Result<Capacity> {
    job.check()?;
    let own_rate =
        workload.synthetic.as_ref().and_then(|traffic| traffic.rate).or(workload.trace.summary().rate_rps);
    let own_rate = own_rate.filter(|_| workload.concurrency.is_none()).ok_or_else(|| {
        Error::new("capacity finds a rate and its users, so it needs requests that arrive over time; leave out --concurrency")
    })?;
    let at_rate = |rate_rps: f64| with_rate(workload, own_rate, rate_rps, job.context_tokens());

    // The bounds and the length of a steady draw hold near one rate, so the traffic is first brought close to it.
    let first = Testbed::new(workload, job.context_tokens())?;
    let (layouts, skipped) = layouts(job, hardware, &first)?;
    let demand = &Demand::new(&first.searched, &job.features);
    let sizing = Sizing { job, testbed: &first, demand, runner, floor_hr: 0.0 };
    let even_scale =
        ladders(&sizing, hardware, &layouts).iter().map(|ladder| ladder.even_scale).fold(0.0, f64::max);
    let base_rate = (own_rate * even_scale).clamp(*RATES_RPS.start(), *RATES_RPS.end());
    let base = at_rate(base_rate)?;

    let testbed = &Testbed::new(&base, job.context_tokens())?;
    let demand = &Demand::new(&testbed.searched, &job.features);
    let sizing = Sizing { job, testbed, demand, runner, floor_hr: 0.0 };
    let mut search = BranchAndBound::new(ladders(&sizing, hardware, &layouts), &testbed.searched, runner);
    let found = search.cheapest(Cost::UNLIMITED)?;
    let verified =
        found.map(|found| search.again_on(&testbed.whole, found, Cost::UNLIMITED)).transpose()?.flatten();
    let mut capacity = Capacity {
        model: job.model.name.clone(),
        gpus: hardware.chips(),
        targets: testbed.given.workload.targets.clone(),
        max_rate_rps: None,
        users: None,
        limit: String::new(),
        traffic: workload.trace.summary(),
        pick: None,
        alternatives: Vec::new(),
        warnings: Vec::new(),
        skipped,
    };
    let Some(Passing { bracket, rung, judgement, .. }) = verified else {
        let ladders = search.brackets.iter().map(|bracket| &bracket.ladder);
        capacity.limit = match ladders.min_by(|a, b| a.sized.idle_overrun.total_cmp(&b.sized.idle_overrun)) {
            Some(fastest) => limit(&sizing, &fastest.fleet(fastest.sized.stated_limits()), scale_at(RUNGS))?,
            None => {
                format!("no layout of at most {} chips holds this model and these requests", hardware.chips())
            }
        };
        return Ok(capacity);
    };

    let fleet = search.brackets.remove(bracket).ladder.fleet(judgement.limits);
    let max_rate_rps = rounded_down(base_rate * scale_at(rung));
    capacity.limit =
        limit(&sizing, &fleet, scale_at(rung) * fleet.start(&base)?.evidence.slowdown() * OVERLOAD)?;
    capacity.alternatives = other_layouts(search, &sizing, base_rate, max_rate_rps)?;

    let at_most = at_rate(max_rate_rps)?;
    let shown = &Testbed::new(&at_most, job.context_tokens())?;
    let sizing = Sizing { testbed: shown, ..sizing };
    let measured = shown.given.measure_all(std::slice::from_ref(&fleet), runner)?.remove(0);
    let pick = sizing.candidate(fleet, measured, true, &shown.given)?;
    let answer_s = pick.summary.e2e_ms.map_or(0.0, |e2e| e2e.mean / 1e3);
    capacity.users = Some(max_rate_rps * (answer_s + at_most.mean_pause_s()));
    capacity.max_rate_rps = Some(max_rate_rps);
    capacity.traffic = at_most.trace.summary();
    capacity.warnings = sizing.warnings(&pick);
    capacity.pick = Some(pick);
    Ok(capacity)
}

impl Hardware {
    fn chips(&self) -> u32 {
        match self {
            Self::Chips(chips) => *chips,
            Self::Fleet(fleet) => fleet.chips(),
        }
    }
}

/// The workload's requests at another rate, as `--rate` gives them. Sessions of a trace get more users instead.
fn with_rate<'a>(
    workload: &Workload<'a>,
    own_rate: f64,
    rate_rps: f64,
    context_tokens: u32,
) -> Result<Workload<'a>> {
    let Some(stated) = &workload.synthetic else { return workload.scaled(rate_rps / own_rate) };
    let traffic = Traffic { rate: Some(rate_rps), rate_scale: None, grow: None, ..stated.clone() };
    let clipped =
        Traffic { too_long: traffic.too_long.or(Some(berth_traffic::TooLong::Clip)), ..traffic.clone() };
    let trace = clipped.load(Some(context_tokens)).map_err(Error::new)?.trace;
    Ok(Workload { synthetic: Some(traffic), ..workload.with_trace(trace, None) })
}

/// Each layout with as many replicas as the hardware holds.
fn layouts(job: &PlanJob, hardware: &Hardware, testbed: &Testbed) -> Result<(Vec<Deployment>, Vec<Skipped>)> {
    let chips = match hardware {
        Hardware::Fleet(fleet) => return Ok((vec![Deployment::clone(fleet)], Vec::new())),
        Hardware::Chips(chips) => *chips,
    };
    let (mut layouts, skipped) =
        PlanJob { needs_prices: false, ..job.clone() }.deployments(testbed.longest_tokens)?;
    for layout in &mut layouts {
        layout.serving.replicas = (chips / layout.serving.layout.chips()).min(MAX_REPLICAS);
        if job.chooses_router(&testbed.whole.workload) && layout.serving.replicas > 1 {
            layout.features.routing = usual_router(&testbed.whole.workload);
        }
    }
    layouts.retain(|layout| layout.serving.replicas > layout.features.spare);
    Ok((layouts, skipped))
}

fn ladders<'a>(sizing: &Sizing<'a>, hardware: &Hardware, layouts: &[Deployment]) -> Vec<TrafficScale<'a>> {
    let ladder = |mut sized: ReplicaCount<'a>| {
        if let Hardware::Fleet(_) = hardware {
            sized.family.limits = LimitChoices::only(sized.stated_limits());
        }
        let replicas = sized.family.template().serving.replicas;
        TrafficScale::new(sized, replicas, sizing.demand)
    };
    sizing.ladders(layouts.to_vec()).into_iter().map(ladder).collect()
}

/// The target that a fleet comes closest to missing under this multiple of the traffic, and why.
fn limit(sizing: &Sizing, fleet: &Deployment, load_scale: f64) -> Result<String> {
    let preview = &sizing.testbed.preview;
    let overloaded = TrialTraffic { workload: preview.workload.scaled(load_scale)?, ..*preview };
    let measured = overloaded.measure_all(std::slice::from_ref(fleet), sizing.runner)?.remove(0);
    let started = fleet.start(&overloaded.workload)?;
    let bounds = super::bounds::Bounds {
        started: &started,
        demand: sizing.demand,
        slowdown: started.evidence.slowdown(),
    };
    Ok(match measured.summary.tightest().filter(|tightest| !tightest.met || !measured.falls_behind) {
        Some(tightest) => {
            format!(
                "{}: {}",
                tightest.target.label(),
                super::candidate::binding_limit(tightest, &measured.summary, &bounds)
            )
        }
        None => "throughput: the queue grows without end".into(),
    })
}

fn other_layouts(
    search: BranchAndBound<TrafficScale>,
    sizing: &Sizing,
    base_rate: f64,
    most_rps: f64,
) -> Result<Vec<LayoutCapacity>> {
    let mut brackets: Vec<_> = search.brackets.iter().filter(|bracket| bracket.is_open()).collect();
    brackets.sort_by_key(|bracket| bracket.guess(search.overhead));
    let mut others = Vec::new();
    for known in brackets.into_iter().take(OTHER_LAYOUTS) {
        let mut alone = BranchAndBound::new([known.ladder.clone()], &sizing.testbed.preview, sizing.runner);
        alone.overhead = search.overhead;
        (alone.brackets[0].least, alone.brackets[0].hint) = (known.least, known.hint);
        if let Some(found) = alone.cheapest(Cost::UNLIMITED)? {
            let fleet =
                known.ladder.fleet(found.judgement.limits).fleet(&sizing.testbed.given.workload)?.label();
            others.push(LayoutCapacity {
                fleet,
                max_rate_rps: rounded_down(base_rate * scale_at(found.rung)).min(most_rps),
            });
        }
    }
    others.sort_by(|a, b| b.max_rate_rps.total_cmp(&a.max_rate_rps));
    Ok(others)
}

/// To three digits, so that the rate can be typed again.
fn rounded_down(rate_rps: f64) -> f64 {
    let decimals = 2 - rate_rps.log10().floor() as i32;
    let digits = (rate_rps * 10_f64.powi(decimals)).floor();
    let rounded =
        if decimals >= 0 { digits / 10_f64.powi(decimals) } else { digits * 10_f64.powi(-decimals) };
    rounded.clamp(*RATES_RPS.start(), *RATES_RPS.end())
}
