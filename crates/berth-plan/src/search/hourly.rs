//! The replicas that the pick's layout needs in each hour of a trace.

use berth_traffic::Margins;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::least::least;
use super::testbed::{Timeline, TrialTraffic};
use super::trial::Threads;
use crate::deployment::{Deployment, MAX_REPLICAS};
use crate::error::Result;
use crate::workload::Workload;

const HOUR_S: f64 = 3600.0;
/// A shorter trace says nothing about scaling by the hour, and a longer one has a slip in its times.
const SCALING_HOURS: std::ops::RangeInclusive<f64> = 2.0..=10_000.0;
/// An hour starts with idle replicas, though with the caches that the time before it filled.
const MARGINS: Margins = Margins { lead_in_s: 0.0, lead_out_s: 0.0, whole_sessions: false };
const SCALE_MODEL_REQUESTS: usize = 10_000;

/// The pick's layout, resized each hour to pass on that hour's requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    pub hours: Vec<Hour>,
    /// The mean over the trace.
    pub price_hr: f64,
    /// The share of the pick's price that scaling saves. Negative if the peak hours, each held to the
    /// targets alone, need more than the quiet ones give back.
    pub saving: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hour {
    pub requests: u64,
    /// Spares included. An hour that no count up to twice the pick's can serve keeps the pick's.
    pub replicas: u32,
    pub passes: bool,
    pub price_hr: f64,
}

/// None for a trace of under two hours, and for traffic that does not change over time.
pub(super) fn scaling(pick: &Deployment, workload: &Workload) -> Result<Option<Scaling>> {
    let trace = workload.trace.as_ref();
    let length_h = trace.duration_s() / HOUR_S;
    if !SCALING_HOURS.contains(&length_h) || workload.synthetic.is_some() || workload.concurrency.is_some() {
        return Ok(None);
    }
    let spans: Vec<_> = trace.spans(HOUR_S).collect();
    let busiest = spans.iter().map(|span| span.len()).max().unwrap_or(1);
    let (fewest, picked) = (pick.features.spare + 1, pick.serving.replicas);
    let size = |span: std::ops::Range<usize>| {
        let requests = span.len() as u64;
        let needed = if span.clone().any(|request| trace.may_count(request)) {
            let guess = (f64::from(picked) * span.len() as f64 / busiest as f64).ceil() as u32;
            let hour = TrialTraffic {
                workload: workload.with_trace(trace.excerpt(span, MARGINS), None),
                timeline: Timeline::Recorded,
                scale_model_requests: Some(SCALE_MODEL_REQUESTS),
            };
            let most = (2 * picked).min(MAX_REPLICAS);
            least(fewest..=most, guess, |count| hour.passes(&pick.with_replicas(count), 1.0, &Threads))?
        } else {
            Some(fewest)
        };
        let replicas = needed.unwrap_or(picked);
        let price_hr = pick.with_replicas(replicas).price_hr().unwrap_or_default();
        Ok(Hour { requests, replicas, passes: needed.is_some(), price_hr })
    };
    let hours: Vec<Hour> = spans.into_par_iter().map(size).collect::<Result<_>>()?;
    // The last hour counts for as much of it as the trace covers.
    let paid = hours
        .iter()
        .enumerate()
        .map(|(hour, sized)| sized.price_hr * (length_h - hour as f64).clamp(0.0, 1.0));
    let price_hr = paid.sum::<f64>() / length_h;
    let saving = |fixed: f64| if fixed > 0.0 { 1.0 - price_hr / fixed } else { 0.0 };
    Ok(pick.price_hr().map(|fixed| Scaling { hours, price_hr, saving: saving(fixed) }))
}
