//! The search for the autoscaled fleet with the lowest bill that passes.
//!
//! It starts from the fixed fleets that pass. A `forecast` ranks their layouts, each with several choices of the
//! least replicas. For the best of those, simulations find the highest threshold that passes: first on `stretches`
//! of long traffic, and then on all of it. A curve that is too large to draw is judged on its stretches alone.

mod forecast;
mod stretches;
mod survey;

use std::ops::RangeInclusive;

use berth_files::thousands;
use serde::Serialize;

use super::break_even::BreakEven;
use super::candidate::{Candidate, Verdict};
use super::headroom::Headroom;
use super::judge::Rigour;
use super::least::least;
use super::sizing::Sizing;
use super::trial::Progress;
use super::{Plan, cost_against};
use crate::autoscale::policy::{ScalingPolicy, ScalingSignal};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::features::Features;
use crate::target::Target;
use forecast::{Forecast, LoadProfile};
use stretches::{Fidelity, Stretches};
pub(super) use survey::Survey;
pub use survey::WorstHour;

/// A twelfth of a year.
pub const HOURS_A_MONTH: f64 = 730.0;
/// A smaller saving than this is not worth an autoscaler.
const LEAST_SAVING: f64 = 0.02;

/// The least replicas that are forecast, as shares of the most.
const LEAST_REPLICA_SHARES: [f64; 9] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85];
/// Two forecasts of one layout within this factor are the same bill, and the one with more replicas is safer.
const SAME_BILL: f64 = 1.01;
const MOST_TRIED_OF_A_LAYOUT: usize = 3;
/// A choice whose forecast is this many times the best one's is not simulated.
const HOPELESS_BILL: f64 = 1.15;
/// Traffic of up to this many requests is searched whole, and with more choices.
const SHORT_TRAFFIC_REQUESTS: usize = 150_000;
const CHOICES_FOR_SHORT_TRAFFIC: usize = 6;
const CHOICES_FOR_LONG_TRAFFIC: usize = 2;

/// Thresholds are rungs of a ladder that goes down by this factor.
const THRESHOLD_STEP: f64 = 1.07;
const THRESHOLD_RUNGS: u32 = 65;
/// A policy that passes at the slow end can still miss as predicted, where the same threshold buys fewer replicas.
/// This many rungs are then tried below it.
const RUNGS_AFTER_A_MISS: u32 = 3;
/// A queue this long on every replica misses any target.
const HIGHEST_QUEUE_THRESHOLD: f64 = 16.0;

/// What is stated of the policy. The search chooses the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicySearch {
    /// The least and the most replicas lie within this.
    pub replicas: Option<RangeInclusive<u32>>,
    pub signal: ScalingSignal,
    pub threshold: Option<f64>,
    pub cold_start_s: Option<f64>,
}

/// The cheapest fixed fleet beside the cheapest autoscaled one.
#[derive(Clone, Debug, Serialize)]
pub struct FixedOrAutoscaled {
    pub fixed: Bill,
    /// None if no policy was found that passes.
    pub autoscaled: Option<Bill>,
    /// The autoscaled fleet is the pick.
    pub autoscaling_wins: bool,
    /// The share of the fixed fleet's bill that the pick saves.
    pub saving: f64,
    /// Why autoscaling saves nothing, and how the answer was found, in sentences.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bill {
    pub fleet: String,
    pub policy: Option<ScalingPolicy>,
    pub price_hr: f64,
    pub price_month: f64,
    pub worst_hour: WorstHour,
}

impl Bill {
    fn new(candidate: &Candidate, worst_hour: WorstHour) -> Self {
        let (fleet, price_hr) = (&candidate.fleet, candidate.price_hr());
        let policy = fleet.features.autoscale;
        Self { fleet: fleet.label(), policy, price_hr, price_month: price_hr * HOURS_A_MONTH, worst_hour }
    }
}

impl PolicySearch {
    pub(super) fn check(&self, features: &Features) -> Result<()> {
        let policy = self.policy(self.replicas.as_ref().unwrap_or(&(1..=1)), 1.0);
        Features { autoscale: Some(policy), ..features.clone() }.check()
    }

    fn policy(&self, replicas: &RangeInclusive<u32>, searched_threshold: f64) -> ScalingPolicy {
        ScalingPolicy {
            min_replicas: *replicas.start(),
            max_replicas: *replicas.end(),
            signal: self.signal,
            threshold: self.threshold.unwrap_or(searched_threshold),
            cold_start_s: self.cold_start_s,
        }
    }
}

/// A layout with its least and most replicas, for which a threshold is still to be found.
#[derive(Clone)]
struct Choice<'a> {
    fixed: &'a Candidate,
    forecast: Forecast<'a>,
    forecast_price_hr: f64,
}

/// An autoscaled fleet that passes.
struct PassingPolicy {
    candidate: Candidate,
    worst_hour: WorstHour,
    /// How many stretches stood for the traffic, if it was not replayed whole.
    stretches: Option<usize>,
}

impl Choice<'_> {
    /// The highest threshold, and the rung at which to start.
    fn ladder(&self, signal: ScalingSignal) -> (f64, u32) {
        let peak = &self.fixed.summary;
        let (highest, likely) = match signal {
            ScalingSignal::InFlight => {
                (2.0 * f64::from(peak.peak_running.max(1)), 0.6 * f64::from(peak.peak_running))
            }
            ScalingSignal::Queue => (HIGHEST_QUEUE_THRESHOLD, 1.0),
            ScalingSignal::Kv => (1.0, 0.6 * peak.peak_kv_usage),
        };
        (highest, (highest / likely).log(THRESHOLD_STEP) as u32)
    }

    fn fleet(&self, search: &PolicySearch, rung: u32) -> Deployment {
        let threshold = self.ladder(search.signal).0 / THRESHOLD_STEP.powi(rung as i32);
        let two_digits: f64 = format!("{threshold:.1e}").parse().unwrap_or(threshold);
        let policy = search.policy(&self.forecast.replicas, two_digits);
        let mut fleet = self.fixed.deployment.with_replicas(policy.max_replicas);
        fleet.features.autoscale = Some(policy);
        fleet
    }
}

impl Sizing<'_> {
    /// If the job asks for it, compares the pick with an autoscaled fleet, and makes the cheaper one the pick.
    pub(super) fn consider_autoscaling(&self, plan: &mut Plan) -> Result<()> {
        let (Some(search), Some(fixed)) = (&self.job.autoscale, &plan.pick) else { return Ok(()) };
        self.runner.progress(Progress::Stage { name: "searching the autoscaler's policy", done: 4 });
        let given = &self.testbed.given;
        let is_steady = self.testbed.is_endless() || given.workload.concurrency.is_some();
        let is_free = fixed.price_hr() == 0.0;
        let profile = LoadProfile::of(&given.workload);
        let passing = plan.alternatives.iter().filter(|other| other.verdict == Verdict::Passes);
        let choices = if is_steady || is_free {
            Vec::new()
        } else {
            self.choices(search, &profile, [fixed].into_iter().chain(passing))?
        };
        let found = self.cheapest_policy(search, &choices)?;

        let saving_of = |found: &PassingPolicy| 1.0 - found.candidate.price_hr() / fixed.price_hr();
        let saving = found.as_ref().map(saving_of).filter(|&saving| saving >= LEAST_SAVING);
        let reason = match &found {
            _ if saving.is_some() => None,
            _ if is_free => Some("The fixed fleet costs nothing."),
            _ if is_steady => Some("The load is steady; give a day's trace or curve with --trace."),
            Some(_) => Some("The policy that passes keeps as many replicas as the fixed fleet, or nearly."),
            None if choices.is_empty() => Some("The fleet has no replica that it could do without."),
            None => Some("No policy that was tried passes, as the load rises faster than replicas start."),
        };
        let mut notes = Vec::from_iter(reason.map(String::from));
        notes.extend(opening_note(&profile, &choices).filter(|_| given.workload.undrawn_curve.is_none()));
        if let Some((stretches, curve)) =
            found.as_ref().and_then(|it| it.stretches).zip(given.workload.undrawn_curve)
        {
            notes.push(format!(
                "The curve's {} requests were not all drawn. The policy's verdict and bill are estimates from \
                 {stretches} stretches of ten minutes, the hardest among them, on scale models if the fleet is large.",
                thousands(curve.requests())
            ));
        }
        let fixed_worst_hour = match given.workload.undrawn_curve {
            Some(_) => WorstHour { start_s: None, targets: fixed.summary.targets.clone() },
            None => given.survey(&fixed.deployment, Rigour::AsPredicted, self.runner)?.worst_hour,
        };
        plan.autoscaling = Some(FixedOrAutoscaled {
            fixed: Bill::new(fixed, fixed_worst_hour),
            autoscaled: found.as_ref().map(|found| Bill::new(&found.candidate, found.worst_hour.clone())),
            autoscaling_wins: saving.is_some(),
            saving: saving.unwrap_or(0.0),
            notes,
        });
        if let Some(found) = found.filter(|_| saving.is_some()) {
            self.replace_pick(plan, found.candidate);
        }
        Ok(())
    }

    /// The fixed pick joins the alternatives, and what was worked out for it alone is dropped.
    fn replace_pick(&self, plan: &mut Plan, autoscaled: Candidate) {
        plan.alternatives.extend(plan.pick.take());
        plan.alternatives.sort_by(|a, b| a.price_hr().total_cmp(&b.price_hr()));
        for passing in plan.alternatives.iter_mut().filter(|other| other.verdict == Verdict::Passes) {
            passing.reason = cost_against(passing.price_hr(), autoscaled.price_hr());
        }
        (plan.headroom, plan.doubt, plan.offload, plan.full_context) = (None, None, None, None);
        // The plan's traffic is only the busiest stretch of a curve that is not drawn whole.
        let api_price = self.job.api_price.filter(|_| !autoscaled.sampled);
        let no_headroom = Headroom { rate_scale: 1.0, at_least: false };
        plan.break_even =
            api_price.and_then(|api| BreakEven::new(api, &plan.traffic, &autoscaled, no_headroom, false));
        plan.pick = Some(autoscaled);
    }

    /// What is worth simulating, by rising forecast of its bill.
    fn choices<'a>(
        &self,
        search: &PolicySearch,
        profile: &'a LoadProfile,
        fixed_fleets: impl Iterator<Item = &'a Candidate>,
    ) -> Result<Vec<Choice<'a>>> {
        let workload = &self.testbed.given.workload;
        let (allowed, bounds) = (rarest_allowed_share(&workload.targets), self.replica_bounds(search));
        let mut choices = Vec::new();
        // A split has two sides to scale, so it has no scale model, without which a large curve cannot be judged.
        for fixed in
            fixed_fleets.filter(|it| it.deployment.prefill.is_none() || workload.undrawn_curve.is_none())
        {
            let peak_replicas = fixed.deployment.serving.replicas;
            let most = peak_replicas.clamp(*bounds.start(), *bounds.end());
            let cold_start_s =
                search.policy(&bounds, 1.0).cold_start_s_of(&fixed.deployment.start(workload)?.serving);
            let mut of_layout: Vec<Choice> = Vec::new();
            for share in LEAST_REPLICA_SHARES.into_iter().rev() {
                let fewest = ((share * f64::from(most)).round() as u32).max(*bounds.start());
                let forecast = Forecast::new(profile, peak_replicas, fewest..=most, cold_start_s, allowed);
                let forecast_price_hr =
                    mean_price_hr(&fixed.deployment, forecast.mean_paid()).unwrap_or(f64::INFINITY);
                let is_new = |other: &Choice| {
                    (other.forecast_price_hr / forecast_price_hr).ln().abs() > SAME_BILL.ln()
                };
                if fewest < most && of_layout.iter().all(is_new) {
                    of_layout.push(Choice { fixed, forecast, forecast_price_hr });
                }
            }
            sort_by_promise(&mut of_layout, allowed);
            choices.extend(of_layout.into_iter().take(MOST_TRIED_OF_A_LAYOUT));
        }
        sort_by_promise(&mut choices, allowed);
        Ok(choices)
    }

    fn replica_bounds(&self, search: &PolicySearch) -> RangeInclusive<u32> {
        search.replicas.clone().unwrap_or(1..=self.job.limits.max_replicas)
    }

    fn cheapest_policy(&self, search: &PolicySearch, choices: &[Choice]) -> Result<Option<PassingPolicy>> {
        let given = &self.testbed.given;
        let is_short = given.requests() <= SHORT_TRAFFIC_REQUESTS && given.workload.undrawn_curve.is_none();
        let wanted = match given.workload.undrawn_curve {
            Some(_) => 1,
            None if is_short => CHOICES_FOR_SHORT_TRAFFIC,
            None => CHOICES_FOR_LONG_TRAFFIC,
        };
        let mut best: Option<(PassingPolicy, &Choice)> = None;
        let mut tried = 0;
        for choice in choices {
            match &best {
                // One choice more is tried if none has passed.
                None if tried > wanted => break,
                Some(_) if tried >= wanted => break,
                Some((_, chosen)) if choice.forecast_price_hr > HOPELESS_BILL * chosen.forecast_price_hr => {
                    continue;
                }
                // On long traffic, other least replicas of the same layout save too little for the time they take.
                Some((_, chosen)) if !is_short && std::ptr::eq(choice.fixed, chosen.fixed) => continue,
                _ => tried += 1,
            }
            let price_to_beat = best.as_ref().map_or(f64::INFINITY, |(found, _)| found.candidate.price_hr());
            let found = self.highest_threshold(search, choice, is_short)?;
            if let Some(found) = found.filter(|found| found.candidate.price_hr() < price_to_beat) {
                best = Some((found, choice));
            }
        }
        let Some((found, choice)) = best else { return Ok(None) };

        // More replicas at the peak leave more of the allowed misses to the rises, which may pay for them.
        let (fewest, most) = choice.forecast.replicas.clone().into_inner();
        let mut roomier = choice.clone();
        roomier.forecast.replicas =
            fewest..=(most + most.div_ceil(10)).min(*self.replica_bounds(search).end());
        if !is_short || roomier.forecast.replicas == choice.forecast.replicas {
            return Ok(Some(found));
        }
        let other = self.highest_threshold(search, &roomier, is_short)?;
        Ok(other.filter(|other| other.candidate.price_hr() < found.candidate.price_hr()).or(Some(found)))
    }

    /// The fleet with the highest threshold that passes, which is the cheapest of this choice.
    fn highest_threshold(
        &self,
        search: &PolicySearch,
        choice: &Choice,
        is_short: bool,
    ) -> Result<Option<PassingPolicy>> {
        let given = &self.testbed.given;
        let is_sampled = given.workload.undrawn_curve.is_some();
        let stretches = Stretches::new(&given.workload, &choice.forecast, self.runner);
        let last_rung = if search.threshold.is_some() { 0 } else { THRESHOLD_RUNGS };
        let fleet = |rung| choice.fleet(search, rung);
        let passes_on_stretches = |rung, fidelity| {
            let keeps_targets = |rigour| stretches.keeps_targets(&fleet(rung), rigour, fidelity);
            Ok(keeps_targets(Rigour::AsPredicted)? && keeps_targets(Rigour::SlowEnd)?)
        };
        let passes = |rung| match is_sampled {
            true => passes_on_stretches(rung, Fidelity::CLOSE),
            false => given.passes(&fleet(rung), 1.0, self.runner),
        };
        let mut guess = choice.ladder(search.signal).1;
        if !is_short {
            let roughly = least(0..=last_rung, guess, |rung| passes_on_stretches(rung, Fidelity::ROUGH))?;
            guess = roughly.unwrap_or(guess);
        }
        // A curve's stretches are too costly to look above a threshold that passed roughly.
        let first_rung = if is_sampled { guess.min(last_rung) } else { 0 };
        let Some(first) = least(first_rung..=last_rung, guess, passes)? else { return Ok(None) };
        for rung in first..=last_rung.min(first + RUNGS_AFTER_A_MISS) {
            if rung > first && !passes(rung)? {
                continue;
            }
            let deployment = fleet(rung);
            let survey = match is_sampled {
                true => stretches.survey_all(&deployment)?,
                false => given.survey(&deployment, Rigour::AsPredicted, self.runner)?,
            };
            if survey.summary.meets_targets() {
                let mut fleet = deployment.fleet(&given.workload)?;
                fleet.price_hr = survey.price_hr;
                let (summary, reason) = (survey.summary.priced(survey.price_hr), String::new());
                let candidate = Candidate {
                    verdict: Verdict::Passes,
                    reason,
                    fleet,
                    summary,
                    sampled: is_sampled,
                    total_cost: None,
                    deployment,
                };
                let stretches = is_sampled.then(|| stretches.count());
                return Ok(Some(PassingPolicy { candidate, worst_hour: survey.worst_hour, stretches }));
            }
        }
        Ok(None)
    }
}

/// The price of a mean number of replicas, between those of the whole numbers around it.
fn mean_price_hr(fleet: &Deployment, replicas: f64) -> Option<f64> {
    let price_hr = |replicas: f64| fleet.with_replicas((replicas as u32).max(1)).price_hr();
    Some(
        price_hr(replicas.floor())? * (1.0 - replicas.fract())
            + price_hr(replicas.ceil())? * replicas.fract(),
    )
}

/// The choices that are forecast to pass come first, and the cheaper of them before the dearer.
fn sort_by_promise(choices: &mut [Choice], allowed_share: f64) {
    choices.sort_by_cached_key(|choice| {
        // The bits of a price order as the price does, since it is not negative.
        (choice.forecast.missed_share() > allowed_share, choice.forecast_price_hr.to_bits())
    });
}

/// A replay starts with the least replicas, so a trace that opens in a busy hour holds them up all night.
fn opening_note(profile: &LoadProfile, choices: &[Choice]) -> Option<String> {
    const BUSY_OPENING: f64 = 1.5;
    let (opening, quietest) = (profile.load[0], profile.load.iter().copied().fold(1.0, f64::min));
    let forecast = &choices.first()?.forecast;
    let counts = profile.request_shares[0] > 0.0;
    (counts && opening > BUSY_OPENING * quietest && forecast.needed(0) > BUSY_OPENING).then(|| {
        format!(
            "The traffic opens at {:.0}% of its peak, and a replay starts with the least replicas. With --warmup 30m \
             they may be fewer.",
            opening * 100.0
        )
    })
}

/// The share of the requests that may miss a target.
fn allowed_share(target: &Target) -> f64 {
    1.0 - target.percentile / 100.0
}

/// That of the strictest target, but above 0.
fn rarest_allowed_share(targets: &[Target]) -> f64 {
    targets.iter().map(allowed_share).fold(1.0, f64::min).max(1e-4)
}
