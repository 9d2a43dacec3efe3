//! Seeded arrivals and lengths. Each has a random stream of its own, so changing one leaves the others.

use berth_files::{Error, Result};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Gamma, LogNormal};

use crate::Request;
use crate::trace::MAX_TOKENS;

/// Clients that send single requests are warm after this many each, and are then measured on this many.
pub(crate) const WARMUP_REQUESTS_OF_A_CLIENT: u32 = 2;
const COUNTED_REQUESTS_OF_A_CLIENT: u32 = 10;
/// Enough for a p99.
const LEAST_REQUESTS: u32 = 2_000;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Gaps,
    Prompts,
    Outputs,
    Turns = 16,
    TurnTokens,
    Pauses,
    Copies,
    Rewrites,
}

pub(crate) fn random(seed: u64, stream: Stream) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream as u64);
    random
}

/// Ten minutes of traffic, with enough requests for a p99 and no more than a steady state needs.
pub(crate) fn default_requests(rate_rps: f64) -> u64 {
    (rate_rps * 600.0).clamp(LEAST_REQUESTS.into(), 50_000.0).max(rate_rps * 120.0).round() as u64
}

/// Long answers fill the batch slowly, so the traffic lasts for several of them, within what a replay can hold.
pub(crate) fn requests_to_settle(rate_rps: f64, output_tokens: f64) -> u64 {
    const ANSWERS: f64 = 5.0;
    const TYPICAL_STEP_S: f64 = 0.05;
    const MOST_REQUESTS: f64 = 200_000.0;
    (rate_rps * ANSWERS * output_tokens * TYPICAL_STEP_S).min(MOST_REQUESTS) as u64
}

pub(crate) fn default_closed_requests(clients: u32) -> u64 {
    u64::from(
        WARMUP_REQUESTS_OF_A_CLIENT * clients + LEAST_REQUESTS.max(COUNTED_REQUESTS_OF_A_CLIENT * clients),
    )
}

/// Lognormal lengths with these means, whose standard deviation is `spread` times the mean.
pub(crate) fn lengths(count: u64, prompt: u32, output: u32, spread: f64, seed: u64) -> Result<Vec<Request>> {
    let factor = LogNormal::from_mean_cv(1.0, spread).map_err(Error::new)?;
    let draws = |mean: u32, stream| {
        let factors = factor.sample_iter(random(seed, stream));
        factors.map(move |factor| (f64::from(mean) * factor).round().clamp(1.0, MAX_TOKENS as f64) as u32)
    };
    let pairs = draws(prompt, Stream::Prompts).zip(draws(output, Stream::Outputs));
    Ok(pairs.take(count as usize).map(|(prompt, output)| Request::from((0.0, prompt, output))).collect())
}

/// Gives arrival times with gamma gaps of this shape, stretched so that the rate is exactly the one asked for.
pub(crate) fn time(requests: &mut [Request], rate_rps: f64, shape: f64, seed: u64) -> Result<()> {
    let gaps = Gamma::new(shape, shape.recip()).map_err(Error::new)?.sample_iter(random(seed, Stream::Gaps));
    let mut clock = 0.0;
    for (request, gap) in requests.iter_mut().skip(1).zip(gaps) {
        clock += gap;
        request.arrival_s = clock;
    }
    if clock > 0.0 {
        let duration_s = requests.len() as f64 / rate_rps;
        requests.iter_mut().for_each(|request| request.arrival_s = request.arrival_s / clock * duration_s);
    }
    Ok(())
}

/// The times that [`time`] would give to this many requests.
pub(crate) fn times(count: usize, rate_per_s: f64, shape: f64, seed: u64) -> Result<Vec<f64>> {
    let mut requests = vec![Request::from((0.0, 1, 1)); count];
    time(&mut requests, rate_per_s, shape, seed)?;
    Ok(requests.iter().map(|request| request.arrival_s).collect())
}
