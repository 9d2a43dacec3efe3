//! When the pick beats paying by the token.

use serde::{Deserialize, Serialize};

use super::candidate::Candidate;
use super::headroom::Headroom;
use crate::error::{Error, Result, within};

const HOUR_S: f64 = 3600.0;
const MAX_USD_PER_MTOK: f64 = 10_000.0;

/// What a provider charges, in US$ for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiPrice {
    pub prompt_per_mtok: f64,
    pub output_per_mtok: f64,
    /// For prompt tokens that the provider has cached. Without it they cost as much as the others.
    pub cached_per_mtok: Option<f64>,
}

impl ApiPrice {
    pub(super) fn check(&self) -> Result<()> {
        within("--api-price for prompts", self.prompt_per_mtok, 0.0..=MAX_USD_PER_MTOK)?;
        within("--api-price for output", self.output_per_mtok, 0.0..=MAX_USD_PER_MTOK)?;
        within(
            "--api-price for cached prompts",
            self.cached_per_mtok.unwrap_or(0.0),
            0.0..=self.prompt_per_mtok,
        )?;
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
    /// The share of prompt tokens that were billed as cached: all that an unlimited cache would hold.
    pub cached_share: f64,
}

impl BreakEven {
    /// None for traffic that has no rate.
    pub(super) fn new(
        api: ApiPrice,
        traffic: &berth_traffic::Summary,
        pick: &Candidate,
        headroom: Headroom,
        is_closed_loop: bool,
    ) -> Option<Self> {
        let summary = &pick.summary;
        let attainable =
            summary.prefix_cache.map(|cache| cache.attainable_hit_ratio).or(traffic.prefix_hit_ratio);
        let cached_share = api.cached_per_mtok.and(attainable).unwrap_or(0.0);
        let prompt_per_mtok =
            (1.0 - cached_share) * api.prompt_per_mtok + cached_share * api.cached_per_mtok.unwrap_or(0.0);
        let per_request = (traffic.prompt_tokens.mean * prompt_per_mtok
            + traffic.output_tokens.mean * api.output_per_mtok)
            / 1e6;
        // Clients send as fast as they are answered.
        let rate_rps = if is_closed_loop {
            summary.output_tok_s / traffic.output_tokens.mean
        } else {
            traffic.rate_rps?
        };
        let api_price_hr = per_request * rate_rps * HOUR_S;
        let rate_scale = pick.price_hr() / api_price_hr;
        let within_headroom = rate_scale <= headroom.rate_scale;
        Some(Self {
            api_price_hr,
            rate_rps: rate_rps * rate_scale,
            rate_scale,
            within_headroom,
            cached_share,
        })
    }
}
