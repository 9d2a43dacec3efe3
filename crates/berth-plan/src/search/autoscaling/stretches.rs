//! Long traffic, stood for by a few stretches of it.
//!
//! The traffic is cut into slots of ten minutes, which are ranked by how hard they are for an autoscaler. Each band
//! of that ranking is stood for by its hardest slot, so misses are overstated. The bill comes from other slots, at
//! even steps from the quietest to the busiest. A large fleet runs each slot as a scale model.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use berth_traffic::Margins;
use rayon::prelude::*;

use super::forecast::Forecast;
use super::survey::{METRICS, Survey, WorstHour, attainment};
use super::{allowed_share, mean_price_hr, rarest_allowed_share};
use crate::autoscale::Autoscaling;
use crate::autoscale::policy::{SCALE_DOWN_WINDOW_S, ScalingPolicy};
use crate::deployment::Deployment;
use crate::distribution::Distribution;
use crate::error::{Error, Result};
use crate::search::judge::Rigour;
use crate::search::scale_model;
use crate::search::testbed::{Timeline, TrialTraffic};
use crate::search::trial::Runner;
use crate::target::Metric;
use crate::workload::Workload;

const SLOT_S: f64 = 600.0;
/// Traffic goes on for this long after a slot, so that its last requests do not have the fleet to themselves.
const LEAD_OUT_S: f64 = 30.0;
/// The bands start after these shares of the requests, as multiples of the share that may miss a target.
const BAND_STARTS: [f64; 6] = [0.0, 0.3, 0.7, 1.5, 4.0, 15.0];
const BILLED_SLOTS: usize = 6;
/// The slots are a sample, so they may use only this part of the misses that a target allows.
const USABLE_ALLOWANCE: f64 = 0.9;
/// No stretch is drawn with more requests than this, which bounds the memory.
const MOST_REQUESTS: f64 = 1_500_000.0;

/// How closely the stretches are simulated.
#[derive(Clone, Copy)]
pub(super) struct Fidelity {
    /// A scale model keeps at least this many of the replicas that its slot needs, and this many requests.
    least_replicas: f64,
    least_requests: f64,
}

impl Fidelity {
    /// Enough to tell where a search should start.
    pub(super) const ROUGH: Self = Self { least_replicas: 3.0, least_requests: 30_000.0 };
    /// Enough for a verdict, where the traffic is too large to replay.
    pub(super) const CLOSE: Self = Self { least_replicas: 8.0, least_requests: 75_000.0 };
}

/// Consecutive bins of the load profile.
type Slot = Range<usize>;

pub(super) struct Stretches<'a> {
    whole: &'a Workload<'a>,
    forecast: &'a Forecast<'a>,
    runner: &'a dyn Runner,
    /// Each band's hardest slot and its share of all requests, hardest first.
    bands: Vec<(Slot, f64)>,
    billed: Vec<Slot>,
    /// The band that last used up a target's misses. It runs first, so that a policy that fails does so sooner.
    last_to_fail: AtomicUsize,
}

impl<'a> Stretches<'a> {
    pub(super) fn new(whole: &'a Workload<'a>, forecast: &'a Forecast<'a>, runner: &'a dyn Runner) -> Self {
        let profile = forecast.profile;
        let (bins, length) = (profile.load.len(), profile.bins_in(SLOT_S));
        let mut slots: Vec<Slot> =
            (0..bins).step_by(length).map(|start| start..bins.min(start + length)).collect();
        let share_of = |slot: &Slot| profile.request_shares[slot.clone()].iter().sum::<f64>();

        let paid =
            |slot: &Slot| slot.clone().map(|bin| forecast.paid(bin) + forecast.needed(bin)).sum::<f64>();
        slots.sort_by(|a, b| paid(a).total_cmp(&paid(b)));
        let steps = BILLED_SLOTS.min(slots.len());
        let billed =
            (0..steps).map(|step| slots[(2 * step + 1) * slots.len() / (2 * steps)].clone()).collect();

        // A queue that builds in the second half of one slot is still there in the next.
        let strain = |slot: &Slot| {
            (slot.start.saturating_sub(length / 2)..slot.end)
                .map(|bin| forecast.strain(bin))
                .fold(0.0, f64::max)
        };
        slots.retain(|slot| share_of(slot) > 0.0);
        slots.sort_by(|a, b| strain(b).total_cmp(&strain(a)));
        let unit = rarest_allowed_share(&whole.targets);
        let (mut bands, mut ranked_share, mut last_band) = (Vec::<(Slot, f64)>::new(), 0.0, 0);
        for slot in slots {
            let (band, share) =
                (BAND_STARTS.partition_point(|start| start * unit <= ranked_share), share_of(&slot));
            match bands.last_mut().filter(|_| band == last_band) {
                Some((_, band_share)) => *band_share += share,
                None => bands.push((slot, share)),
            }
            (ranked_share, last_band) = (ranked_share + share, band);
        }
        Self { whole, forecast, runner, bands, billed, last_to_fail: AtomicUsize::new(0) }
    }

    pub(super) fn count(&self) -> usize {
        self.bands.len() + self.billed.len()
    }

    /// Whether the fleet keeps its targets over the whole traffic.
    pub(super) fn keeps_targets(
        &self,
        fleet: &Deployment,
        rigour: Rigour,
        fidelity: Fidelity,
    ) -> Result<bool> {
        let mut left: Vec<f64> =
            self.whole.targets.iter().map(|it| allowed_share(it) * USABLE_ALLOWANCE).collect();
        let bands = self.bands.iter().enumerate().cycle().skip(self.last_to_fail.load(Ordering::Relaxed));
        for (band, (slot, share)) in bands.take(self.bands.len()) {
            let Some((survey, _)) = self.survey(slot, fleet, rigour, fidelity)? else { continue };
            left.iter_mut().zip(&survey.missed_shares).for_each(|(left, missed)| *left -= missed * share);
            if left.iter().any(|&left| left < 0.0) {
                self.last_to_fail.store(band, Ordering::Relaxed);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The figures of the whole curve as predicted. Those that do not add up over stretches are the hardest one's.
    pub(super) fn survey_all(&self, fleet: &Deployment) -> Result<Survey> {
        let survey = |slot: &Slot| self.survey(slot, fleet, Rigour::AsPredicted, Fidelity::CLOSE);
        let billed: Vec<_> = self.billed.par_iter().map(survey).collect::<Result<_>>()?;
        let of_band = |(slot, share): &(Slot, f64)| Ok(survey(slot)?.map(|(survey, _)| (survey, *share)));
        let bands: Vec<_> = self.bands.par_iter().map(of_band).collect::<Result<_>>()?;
        let bands: Vec<(Survey, f64)> = bands.into_iter().flatten().collect();
        let Some((hardest, _)) = bands.first() else {
            return Err(Error::new("no stretch of the curve has a request to replay"));
        };

        let latencies_ms = |metric: Metric| {
            bands.iter().flat_map(move |(survey, share)| {
                let sampled = &survey.sampled_latencies_ms[metric as usize];
                sampled.iter().map(move |&ms| (ms, share / sampled.len() as f64))
            })
        };
        let mut whole = hardest.clone();
        let summary = &mut whole.summary;
        [summary.ttft_ms, summary.tpot_ms, summary.e2e_ms] = METRICS
            .map(|metric| Distribution::new(latencies_ms(metric)).map(|mut values| values.percentiles()));
        summary.targets =
            self.whole.targets.iter().map(|&it| attainment(it, latencies_ms(it.metric))).collect();
        let within = |(survey, share): &(Survey, f64)| Some(survey.summary.within_targets? * share);
        summary.within_targets = bands.iter().map(within).sum();
        if let Some(curve) = self.whole.undrawn_curve {
            let per_s = |tokens: fn(&berth_traffic::Bucket) -> f64| {
                curve.buckets().iter().map(|it| it.requests as f64 * tokens(it)).sum::<f64>()
                    / curve.duration_s()
            };
            (summary.requests, summary.completed) = (curve.requests(), curve.requests());
            (summary.warmup_s, summary.duration_s) = (0.0, curve.duration_s());
            summary.prompt_tok_s = per_s(|bucket| bucket.prompt_tokens);
            summary.output_tok_s = per_s(|bucket| bucket.output_tokens);
        }

        // A slot without requests has the least replicas.
        let (least, most) = (*self.forecast.replicas.start(), *self.forecast.replicas.end());
        let at_full_scale = |count: fn(&Autoscaling) -> f64| {
            let of_slot = |slot: &Option<(Survey, f64)>| {
                let (survey, scale) = slot.as_ref()?;
                Some(count(survey.summary.autoscaling.as_ref()?) / scale)
            };
            Vec::from_iter(billed.iter().map(|slot| of_slot(slot).unwrap_or(least.into())))
        };
        let (ready, paid) = (at_full_scale(|it| it.mean_ready), at_full_scale(|it| it.mean_paid));
        let slots = billed.len() as f64;
        summary.autoscaling = Some(Autoscaling {
            cold_start_s: self.forecast.cold_start_s,
            mean_ready: ready.iter().sum::<f64>() / slots,
            mean_paid: paid.iter().sum::<f64>() / slots,
            peak_paid: most,
            timeline: Vec::new(),
        });
        whole.price_hr = paid.iter().map(|&replicas| Some(mean_price_hr(fleet, replicas)? / slots)).sum();
        let in_each = bands
            .iter()
            .map(|(survey, _)| WorstHour { start_s: None, targets: survey.summary.targets.clone() });
        whole.worst_hour = WorstHour::worst_of(in_each);
        Ok(whole)
    }

    /// A run of one slot, with the scale of its model. None if no request of the slot is drawn.
    fn survey(
        &self,
        slot: &Slot,
        fleet: &Deployment,
        rigour: Rigour,
        fidelity: Fidelity,
    ) -> Result<Option<(Survey, f64)>> {
        let Some(policy) = fleet.features.autoscale else { return Ok(None) };
        let Some((workload, scale)) = self.draw(slot, fleet, fidelity)? else { return Ok(None) };
        let scaled = |replicas: u32| ((f64::from(replicas) * scale).round() as u32).max(1);
        let (min_replicas, max_replicas) = (scaled(policy.min_replicas), scaled(policy.max_replicas));
        let mut model = fleet.with_replicas(max_replicas);
        model.features.autoscale = Some(ScalingPolicy { min_replicas, max_replicas, ..policy });
        let traffic = TrialTraffic { workload, timeline: Timeline::Windows, scale_model_requests: None };
        Ok(Some((traffic.survey(&model, rigour, self.runner)?, scale)))
    }

    /// The slot's requests, after enough of those before them for the autoscaler to settle, and the share kept.
    fn draw(
        &self,
        slot: &Slot,
        fleet: &Deployment,
        fidelity: Fidelity,
    ) -> Result<Option<(Workload<'a>, f64)>> {
        let bin_s = self.forecast.profile.bin_s;
        let (start_s, end_s) = (slot.start as f64 * bin_s, slot.end as f64 * bin_s);
        let lead_in_s = start_s.min(f64::from(SCALE_DOWN_WINDOW_S) + self.forecast.cold_start_s);
        let (workload, scale) = match self.whole.undrawn_curve {
            Some(curve) => {
                let Ok(part) = curve.between(start_s - lead_in_s..end_s + LEAD_OUT_S) else {
                    return Ok(None);
                };
                let scale = self.scale(slot, part.requests() as f64, fidelity);
                let mut trace =
                    part.draw(0..part.buckets().len(), scale, slot.start as u64).map_err(Error::new)?;
                let slot_start_s = lead_in_s - part.buckets()[0].start_s;
                let counted = trace.between(slot_start_s, slot_start_s + end_s - start_s);
                if counted.is_empty() {
                    return Ok(None);
                }
                trace.count_only(counted);
                (self.whole.with_trace(trace, None), scale)
            }
            None => {
                let (trace, counted) = (&self.whole.trace, self.whole.trace.between(start_s, end_s));
                if counted.is_empty() {
                    return Ok(None);
                }
                let margins = Margins { lead_in_s, lead_out_s: LEAD_OUT_S, whole_sessions: false };
                let mut excerpt = trace.excerpt(counted, margins);
                excerpt.playback = Default::default();
                let mut part = self.whole.with_trace(excerpt, None);
                part.is_excerpt = lead_in_s < start_s;
                // A split has two sides to scale, and strangers that share prefixes would share less.
                let can_shrink = fleet.prefill.is_none() && !trace.shares_prefixes();
                match self.scale(slot, part.trace.requests.len() as f64, fidelity) {
                    scale if can_shrink && scale < 1.0 => (scale_model::thinned(&part, scale), scale),
                    _ => (part, 1.0),
                }
            }
        };
        let has_requests = workload.trace.counted_requests().next().is_some();
        Ok(has_requests.then_some((workload, scale)))
    }

    /// The share of the fleet and of its `requests` that a slot is run with.
    fn scale(&self, slot: &Slot, requests: f64, fidelity: Fidelity) -> f64 {
        let needed = slot.clone().map(|bin| self.forecast.needed(bin)).fold(1.0, f64::max);
        let wanted = (fidelity.least_replicas / needed).max(fidelity.least_requests / requests);
        let scale = wanted.min(MOST_REQUESTS / requests).min(1.0);
        // The least replicas may be what serves the slot, so they must scale to a whole number.
        let least = f64::from(*self.forecast.replicas.start());
        if least * scale >= 1.0 { (least * scale).round() / least } else { scale }
    }
}
