//! What the pick can take, what it needs hour by hour, and when it beats paying by the token.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::least::least;
use super::peak::PeakFirst;
use crate::deployment::{Deployment, MAX_REPLICAS};
use crate::error::{Error, Result, within};

use crate::workload::Workload;

/// Headroom is found to within this factor, up to about 20 times the traffic.
const HEADROOM_STEP: f64 = 1.05;
const HEADROOM_STEPS: u32 = 62;
const HOUR_S: f64 = 3600.0;
/// A shorter trace says nothing about scaling by the hour, and a longer one has a slip in its times.
const SCALING_HOURS: std::ops::RangeInclusive<f64> = 2.0..=10_000.0;
const MAX_USD_PER_MTOK: f64 = 10_000.0;

/// How much faster the same requests may arrive with the pick still passing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headroom {
    pub rate_scale: f64,
    /// The pick passed at the highest rate that was tried.
    pub at_least: bool,
}

pub(super) fn headroom(deployment: &Deployment, workload: &Workload) -> Result<Headroom> {
    let scale = |steps: u32| HEADROOM_STEP.powi(steps as i32);
    let first_failing =
        least(1..=HEADROOM_STEPS, 4, |steps| Ok(!passes_at(deployment, workload, scale(steps))?))?;
    let steps = first_failing.map_or(HEADROOM_STEPS, |steps| steps - 1);
    Ok(Headroom { rate_scale: scale(steps), at_least: first_failing.is_none() })
}

pub(super) fn passes_at(deployment: &Deployment, workload: &Workload, rate_scale: f64) -> Result<bool> {
    let mut trace = workload.trace.as_ref().clone();
    trace.scale_rate(rate_scale);
    let faster = workload.with_trace(trace, workload.weights.clone());
    Ok(PeakFirst::new(&faster).judge(deployment)?.passed)
}

/// What a provider charges, in US$ for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiPrice {
    pub prompt_per_mtok: f64,
    pub output_per_mtok: f64,
}

impl ApiPrice {
    pub(super) fn check(&self) -> Result<()> {
        within("--api-price for prompts", self.prompt_per_mtok, 0.0..=MAX_USD_PER_MTOK)?;
        within("--api-price for output", self.output_per_mtok, 0.0..=MAX_USD_PER_MTOK)?;
        if self.prompt_per_mtok + self.output_per_mtok == 0.0 {
            return Err(Error::new("--api-price is zero for both prompts and output; nothing beats free"));
        }
        Ok(())
    }
}

/// The pick beside an API that serves the same requests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BreakEven {
    /// The API's bill at this traffic.
    pub api_price_hr: f64,
    /// The traffic at which that bill equals the pick's price, and its multiple of this traffic.
    pub rate_rps: f64,
    pub rate_scale: f64,
    /// The pick still passes at that traffic.
    pub within_headroom: bool,
}

impl BreakEven {
    /// None for traffic that has no rate.
    pub(super) fn new(
        api: ApiPrice,
        traffic: &berth_traffic::Summary,
        price_hr: f64,
        headroom: Headroom,
    ) -> Option<Self> {
        let per_request = (traffic.prompt_tokens.mean * api.prompt_per_mtok
            + traffic.output_tokens.mean * api.output_per_mtok)
            / 1e6;
        let api_price_hr = per_request * traffic.rate_rps? * HOUR_S;
        let rate_scale = price_hr / api_price_hr;
        Some(Self {
            api_price_hr,
            rate_rps: price_hr / per_request / HOUR_S,
            rate_scale,
            within_headroom: rate_scale <= headroom.rate_scale,
        })
    }
}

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

/// None for a trace of under two hours.
pub(super) fn scaling(pick: &Deployment, workload: &Workload) -> Result<Option<Scaling>> {
    let trace = workload.trace.as_ref();
    let length_h = trace.duration_s() / HOUR_S;
    if !SCALING_HOURS.contains(&length_h) {
        return Ok(None);
    }
    let spans: Vec<_> = trace.spans(HOUR_S).collect();
    let busiest = spans.iter().map(|span| span.len()).max().unwrap_or(1);
    let (fewest, picked) = (pick.features.spare + 1, pick.serving.replicas);
    let size = |span: std::ops::Range<usize>| {
        let requests = span.len() as u64;
        let needed = if span.is_empty() {
            Some(fewest)
        } else {
            let guess = (f64::from(picked) * span.len() as f64 / busiest as f64).ceil() as u32;
            let hour = workload.with_trace(trace.slice(span), None);
            let peak_first = PeakFirst::new(&hour);
            let most = (2 * picked).min(MAX_REPLICAS);
            least(fewest..=most, guess, |count| Ok(peak_first.judge(&pick.with_replicas(count))?.passed))?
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
    Ok(pick.price_hr().map(|fixed| Scaling { hours, price_hr, saving: 1.0 - price_hr / fixed }))
}
