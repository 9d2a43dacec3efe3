//! A rough forecast of an autoscaler, without a simulation.
//!
//! It takes the replicas that are needed to be in proportion to the load, and those that are ready to follow the
//! load of one cold start earlier. The search uses it only to choose what to simulate, and where in the traffic.

use std::ops::RangeInclusive;

use crate::autoscale::policy::{SCALE_DOWN_WINDOW_S, SCRAPE_INTERVAL_S, SYNC_PERIOD_S};
use crate::workload::Workload;

/// The load is taken in bins of a minute, or in this many of very long traffic.
const SHORTEST_BIN_S: f64 = 60.0;
const MOST_BINS: f64 = 50_000.0;
/// The load of a bin is a mean over this many bins on either side, as a quiet minute's requests are too few.
const SMOOTHING_BINS: usize = 2;
/// An output token is taken for the work of this many prompt tokens.
const OUTPUT_TOKEN_WEIGHT: f64 = 4.0;
/// A queue takes about as long to clear as it took to build, so this many requests miss for each in an overload.
const MISSES_FOR_AN_OVERLOADED_REQUEST: f64 = 2.0;
/// The margins that are tried start at 1 and grow by this factor, up to about 20.
const MARGIN_STEP: f64 = 1.04;
const MARGIN_STEPS: i32 = 76;

/// The traffic over time.
pub(super) struct LoadProfile {
    pub(super) bin_s: f64,
    /// For each bin, as a share of the peak.
    pub(super) load: Vec<f64>,
    /// For each bin, its share of the requests that count.
    pub(super) request_shares: Vec<f64>,
}

impl LoadProfile {
    pub(super) fn of(workload: &Workload) -> Self {
        let trace = &workload.trace;
        let duration_s = workload.undrawn_curve.map_or(trace.duration_s(), |curve| curve.duration_s());
        let bin_s = SHORTEST_BIN_S.max(duration_s / MOST_BINS);
        let bins = ((duration_s / bin_s).ceil() as usize).max(1);
        let bin_of = |time_s: f64| ((time_s / bin_s) as usize).min(bins - 1);
        let (mut work, mut requests) = (vec![0.0; bins], vec![0.0; bins]);
        if let Some(curve) = workload.undrawn_curve {
            for bucket in curve.buckets() {
                for bin in bin_of(bucket.start_s)..=bin_of(bucket.end_s()) {
                    let (start_s, end_s) = (bin as f64 * bin_s, (bin + 1) as f64 * bin_s);
                    let count = bucket.rate_rps()
                        * (end_s.min(bucket.end_s()) - start_s.max(bucket.start_s)).max(0.0);
                    work[bin] += count * (bucket.prompt_tokens + OUTPUT_TOKEN_WEIGHT * bucket.output_tokens);
                    requests[bin] += count;
                }
            }
        } else {
            for (index, request) in trace.requests.iter().enumerate() {
                let bin = bin_of(request.arrival_s);
                work[bin] +=
                    f64::from(request.prompt_tokens) + OUTPUT_TOKEN_WEIGHT * f64::from(request.output_tokens);
                requests[bin] +=
                    f64::from(trace.may_count(index) && request.arrival_s >= trace.playback.warmup_s);
            }
            let mean_around = |bin: usize| {
                let around = &work[bin.saturating_sub(SMOOTHING_BINS)..bins.min(bin + SMOOTHING_BINS + 1)];
                around.iter().sum::<f64>() / around.len() as f64
            };
            work = (0..bins).map(mean_around).collect();
        }
        let (peak, total) = (work.iter().copied().fold(1.0, f64::max), requests.iter().sum::<f64>().max(1.0));
        Self {
            bin_s,
            load: work.into_iter().map(|work| work / peak).collect(),
            request_shares: requests.into_iter().map(|requests| requests / total).collect(),
        }
    }

    pub(super) fn bins_in(&self, seconds: f64) -> usize {
        (seconds / self.bin_s).ceil() as usize
    }
}

/// One layout under an autoscaler that keeps `margin` times the replicas that the load needs.
#[derive(Clone)]
pub(super) struct Forecast<'a> {
    pub(super) profile: &'a LoadProfile,
    /// The replicas that the peak needs.
    peak_replicas: f64,
    pub(super) replicas: RangeInclusive<u32>,
    pub(super) cold_start_s: f64,
    margin: f64,
    /// For each bin, the highest load within the scale-down window.
    recent_load: Vec<f64>,
}

impl<'a> Forecast<'a> {
    /// With the least margin under which no more than `allowed_share` of the requests miss, if there is one.
    pub(super) fn new(
        profile: &'a LoadProfile,
        peak_replicas: u32,
        replicas: RangeInclusive<u32>,
        cold_start_s: f64,
        allowed_share: f64,
    ) -> Self {
        let window = profile.bins_in(SCALE_DOWN_WINDOW_S.into());
        let recent =
            |bin: usize| profile.load[bin.saturating_sub(window)..=bin].iter().copied().fold(0.0, f64::max);
        let recent_load = (0..profile.load.len()).map(recent).collect();
        let mut forecast = Self {
            profile,
            peak_replicas: peak_replicas.into(),
            replicas,
            cold_start_s,
            margin: 1.0,
            recent_load,
        };
        let margins: Vec<f64> = (0..=MARGIN_STEPS).map(|step| MARGIN_STEP.powi(step)).collect();
        let too_small = margins.partition_point(|&margin| {
            forecast.margin = margin;
            forecast.missed_share() > allowed_share
        });
        forecast.margin = margins[too_small.min(margins.len() - 1)];
        forecast
    }

    pub(super) fn needed(&self, bin: usize) -> f64 {
        self.peak_replicas * self.profile.load[bin]
    }

    pub(super) fn paid(&self, bin: usize) -> f64 {
        let wanted = (self.margin * self.peak_replicas * self.recent_load[bin]).ceil();
        wanted.clamp(f64::from(*self.replicas.start()), f64::from(*self.replicas.end()))
    }

    /// The replicas that are needed, as a multiple of those that are ready.
    pub(super) fn strain(&self, bin: usize) -> f64 {
        let lag = self.profile.bins_in(self.cold_start_s + f64::from(SCRAPE_INTERVAL_S + SYNC_PERIOD_S));
        let ready = bin.checked_sub(lag).map_or(f64::from(*self.replicas.start()), |asked| self.paid(asked));
        self.needed(bin) / ready
    }

    pub(super) fn missed_share(&self) -> f64 {
        let shares = self.profile.request_shares.iter().enumerate();
        let overloaded: f64 = shares.filter(|&(bin, _)| self.strain(bin) > 1.0).map(|(_, share)| share).sum();
        overloaded * MISSES_FOR_AN_OVERLOADED_REQUEST
    }

    pub(super) fn mean_paid(&self) -> f64 {
        let bins = self.profile.load.len();
        (0..bins).map(|bin| self.paid(bin)).sum::<f64>() / bins as f64
    }
}
