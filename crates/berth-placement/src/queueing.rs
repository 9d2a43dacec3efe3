//! Replicas for Poisson arrivals, by the M/M/c queue.

use berth_catalog::in_range;

use crate::Result;
use crate::workload::{MAX_BATCH, MAX_RATE_RPS};

pub const MAX_REPLICAS: u32 = 100_000;
/// The load that a fleet is sized for when no latency target says otherwise.
pub const DEFAULT_TARGET_UTILIZATION: f64 = 0.85;
/// The share of requests that may wait longer than a p99.
const TAIL: f64 = 0.01;
const MAX_SERVERS: f64 = 1e12;
const MAX_TIME: f64 = 1e12;

/// The chance that an arrival waits at `servers` servers under `offered_load` erlangs; 1 in overload.
pub fn erlang_c(servers: u64, offered_load: f64) -> Result<f64> {
    let servers = in_range("servers", servers as f64, 0.0, MAX_SERVERS)?;
    Ok(chance_of_waiting(servers, in_range("offered_load", offered_load, 0.0, MAX_SERVERS * 1e3)?))
}

/// Erlang B's inverse is the sum over k of c (c − 1) … (c − k + 1) / a^k, whose terms need no
/// factorials and vanish or overflow within some √c of them. Then C = 1 / (ρ + (1 − ρ) / B).
fn chance_of_waiting(servers: f64, load: f64) -> f64 {
    if load >= servers {
        return 1.0;
    }
    let (mut inverse_b, mut term, mut left) = (1.0_f64, 1.0, servers);
    while left > 0.0 && inverse_b.is_finite() && term > inverse_b * f64::EPSILON / 1e3 {
        term *= left / load;
        inverse_b += term;
        left -= 1.0;
    }
    let utilization = load / servers;
    1.0 / (utilization + (1.0 - utilization) * inverse_b)
}

/// The wait that 1% of arrivals exceed; infinite in overload.
pub fn p99_wait_s(servers: u64, service_rps: f64, arrival_rps: f64) -> Result<f64> {
    let servers = in_range("servers", servers as f64, 0.0, MAX_SERVERS)?;
    let service_s = 1.0 / in_range("service rate", service_rps, 1.0 / MAX_TIME, MAX_RATE_RPS)?;
    Ok(tail_wait_s(servers, service_s, in_range("arrival rate", arrival_rps, 0.0, MAX_RATE_RPS)?))
}

/// P(wait > t) = C exp(−(c μ − λ) t).
pub(crate) fn tail_wait_s(servers: f64, service_s: f64, arrival_rps: f64) -> f64 {
    let load = arrival_rps * service_s;
    if load >= servers {
        return f64::INFINITY;
    }
    (chance_of_waiting(servers, load) / TAIL).ln().max(0.0) * service_s / (servers - load)
}

/// The last first token of a batch that arrives at once and is prefilled `c_prefill` at a time.
pub fn concurrent_prefill_ttft_ms(
    prefill_ms: f64,
    overhead_ms: f64,
    batch: u32,
    c_prefill: u32,
) -> Result<f64> {
    let turns = in_range("batch", batch.into(), 1.0, MAX_BATCH)?
        / in_range("c_prefill", c_prefill.into(), 1.0, MAX_BATCH)?;
    let prefill_ms = in_range("single_req_prefill_ms", prefill_ms, 0.0, MAX_TIME)?;
    Ok(in_range("overhead_ms", overhead_ms, 0.0, MAX_TIME)? + turns.ceil() * prefill_ms)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    pub replicas: u32,
    pub utilization: f64,
    pub p99_ttft_ms: f64,
}

/// A fleet as one queue before `batch` slots on each replica.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub arrival_rps: f64,
    /// How long a request holds its slot.
    pub residence_s: f64,
    pub batch: u32,
    /// Without waiting.
    pub ttft_ms: f64,
}

impl Slots {
    pub(crate) fn at(&self, replicas: u32) -> Sizing {
        let servers = f64::from(replicas) * f64::from(self.batch);
        Sizing {
            replicas,
            utilization: self.arrival_rps * self.residence_s / servers,
            p99_ttft_ms: self.ttft_ms + 1e3 * tail_wait_s(servers, self.residence_s, self.arrival_rps),
        }
    }

    /// The fewest replicas that meet the target, or why none do.
    pub fn size_replicas(&self, p99_ttft_ms: Option<f64>) -> Result<Result<Sizing, String>> {
        in_range("arrival_rps", self.arrival_rps, 0.0, MAX_RATE_RPS)?;
        in_range("residence_s", self.residence_s, 1e-9, MAX_TIME)?;
        in_range("batch", self.batch.into(), 1.0, MAX_BATCH)?;
        in_range("ttft_mean_ms", self.ttft_ms, 0.0, MAX_TIME)?;
        p99_ttft_ms.map(|target| in_range("p99_ttft_slo_ms", target, 1e-3, MAX_TIME)).transpose()?;
        if let Some(reason) = over_target("TTFT", self.ttft_ms, p99_ttft_ms) {
            return Ok(Err(reason));
        }
        Ok(fewest(|replicas| Some(self.at(replicas)).filter(|sizing| sizing.meets(p99_ttft_ms))))
    }
}

impl Sizing {
    pub(crate) fn meets(&self, p99_ttft_ms: Option<f64>) -> bool {
        p99_ttft_ms
            .map_or(self.utilization <= DEFAULT_TARGET_UTILIZATION, |target| self.p99_ttft_ms <= target)
    }
}

pub(crate) fn over_target(name: &str, ms: f64, target_ms: Option<f64>) -> Option<String> {
    target_ms
        .filter(|target| ms > *target)
        .map(|target| format!("{name} {ms:.1} ms is over the SLO of {target} ms"))
}

/// Bisects for the fewest replicas that `passing` accepts; it must accept any more too.
pub(crate) fn fewest(passing: impl Fn(u32) -> Option<Sizing>) -> Result<Sizing, String> {
    let too_many = || format!("needs over {} replicas", berth_files::thousands(MAX_REPLICAS.into()));
    let (mut failing, mut best) = (0, passing(MAX_REPLICAS).ok_or_else(too_many)?);
    while best.replicas - failing > 1 {
        let middle = failing.midpoint(best.replicas);
        match passing(middle) {
            Some(sizing) => best = sizing,
            None => failing = middle,
        }
    }
    Ok(best)
}
