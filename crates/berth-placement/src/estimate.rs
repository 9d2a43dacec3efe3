//! One workload on one accelerator at one price.

use berth_catalog::{Prices, Schedule, Silicon};
use berth_files::thousands;
use berth_physics::{Batch, Evidence, Layout, Profile, Replica, Unrunnable};
use serde::Serialize;

use crate::queueing::{Sizing, Slots, fewest, over_target, tail_wait_s};
use crate::{Accelerator, Error, Result, Workload};

/// Figures that could not be had are infinite, and `null` in JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub silicon: String,
    pub feasible: bool,
    /// Why it is not feasible.
    pub reason: String,
    /// Whether real measurements of this accelerator stand behind it, and the same as a tag.
    pub measured: bool,
    pub provenance: &'static str,
    /// Chips in one replica.
    pub n_devices: u32,
    /// One request on an idle replica.
    pub ttft_ms: f64,
    /// A decode step of the whole batch.
    pub tpot_ms: f64,
    /// Of one replica that only decodes.
    pub tokens_per_s: f64,
    /// For all replicas.
    pub price_hr: f64,
    /// US$ per million output tokens: at `tokens_per_s`, or at the arrival rate if there is one.
    pub cost_per_mtok: f64,
    pub bound: Option<Bound>,
    /// The share of the KV cache that the batch takes at its mean length.
    pub kv_pressure: f64,
    /// What it costs over the cheapest feasible estimate that it was ranked with: 0.63 is 63% more.
    pub placement_premium: f64,
    pub replicas: u32,
    pub utilization: f64,
    pub p99_ttft_ms: Option<f64>,
    /// Where 80% of measurements are expected.
    pub ttft_band_ms: Option<[f64; 2]>,
    pub tpot_band_ms: Option<[f64; 2]>,
    pub cost_band_per_mtok: Option<[f64; 2]>,
    /// Features in use that no measurement covers, for which the bands are wider.
    pub unmeasured: Vec<String>,
}

/// The larger part of a decode step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Memory,
    Compute,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Compute => "compute",
        }
    }
}

/// Estimates one workload on any accelerator.
pub struct Estimator<'a> {
    pub workload: &'a Workload,
    pub layout: Layout,
    /// Take the layout's split as it is, and not the smallest that holds the batch.
    pub fixed_split: bool,
    pub profile: &'a Profile,
    pub prices: &'a Prices,
}

/// On the engine's defaults and the fewest chips. An infinite price is that of a chip not on offer.
pub fn estimate(workload: &Workload, accelerator: &Accelerator, price_hr: f64) -> Result<Estimate> {
    let silicon = Silicon { price_hr: None, ..accelerator.silicon.clone() };
    let mut prices = Prices::default();
    if price_hr != f64::INFINITY {
        prices.set(&silicon.key, price_hr)?;
    }
    let profile = &accelerator.profile;
    Estimator { workload, layout: Layout::default(), fixed_split: false, profile, prices: &prices }
        .estimate(&silicon)
}

/// Sorts the feasible estimates first, cheapest first, and sets their premiums.
pub fn rank(estimates: &mut [Estimate]) {
    estimates.sort_by(|a, b| b.feasible.cmp(&a.feasible).then(a.cost_per_mtok.total_cmp(&b.cost_per_mtok)));
    let cheapest = estimates.first().map_or(f64::INFINITY, |estimate| estimate.cost_per_mtok);
    for estimate in estimates.iter_mut().filter(|estimate| estimate.feasible) {
        estimate.placement_premium = estimate.cost_per_mtok / cheapest - 1.0;
    }
}

impl Estimate {
    fn unknown(silicon: &Silicon, evidence: &Evidence) -> Self {
        Self {
            silicon: silicon.key.clone(),
            feasible: false,
            reason: String::new(),
            measured: evidence.is_measured(),
            provenance: evidence.tag(),
            n_devices: 0,
            ttft_ms: f64::INFINITY,
            tpot_ms: f64::INFINITY,
            tokens_per_s: 0.0,
            price_hr: f64::INFINITY,
            cost_per_mtok: f64::INFINITY,
            bound: None,
            kv_pressure: 0.0,
            placement_premium: 0.0,
            replicas: 1,
            utilization: 0.0,
            p99_ttft_ms: None,
            ttft_band_ms: None,
            tpot_band_ms: None,
            cost_band_per_mtok: None,
            unmeasured: evidence.unmeasured.clone(),
        }
    }
}

impl Estimator<'_> {
    pub fn estimate(&self, silicon: &Silicon) -> Result<Estimate> {
        self.workload.check()?;
        self.layout.check().map_err(Error::invalid)?;
        let replica = match self.replica(silicon) {
            Ok(replica) => replica,
            Err(reason) => {
                return Ok(Estimate {
                    reason,
                    ..Estimate::unknown(silicon, &self.profile.evidence(silicon))
                });
            }
        };
        let timed = self.timed(&replica);
        Ok(self.priced(&replica, timed.clone()).unwrap_or_else(|reason| Estimate { reason, ..timed }))
    }

    /// The fewest chips of one node that hold the batch at its full length.
    fn replica(&self, silicon: &Silicon) -> Result<Replica, String> {
        let workload = self.workload;
        if let Some(reason) = workload.beyond_context() {
            return Err(reason);
        }
        let (batch, tokens) = (workload.batch, workload.tokens());
        if let Some(limit) = self.layout.max_model_len.filter(|limit| f64::from(*limit) < tokens) {
            return Err(format!("requests are longer than max-model-len {limit}"));
        }
        let default_seqs = self.layout.engine.defaults(silicon).max_num_seqs;
        let layout = Layout {
            max_num_seqs: self.layout.max_num_seqs.or(Some(default_seqs.max(batch))),
            ..self.layout
        };
        let splits = match self.fixed_split {
            true => vec![layout],
            false => layout.splits(&workload.model, silicon, silicon.chips_per_node),
        };
        let mut reason = "no split of the model suits these flags".to_owned();
        for split in splits {
            let chips = format!("{} × {}", split.chips(), silicon.key);
            reason = match Replica::new(&workload.model, silicon, &split, self.profile) {
                Ok(replica) => match replica.requests_that_fit(tokens) {
                    fit if fit >= batch.into() => return Ok(replica),
                    fit => format!("the largest batch that fits on {chips} is {}", thousands(fit)),
                },
                Err(Unrunnable::Memory(_)) if !self.fixed_split => {
                    format!("does not fit in the memory of one node ({chips})")
                }
                Err(error) => error.to_string(),
            };
        }
        Err(reason)
    }

    fn timed(&self, replica: &Replica) -> Estimate {
        let workload = self.workload;
        let batch = f64::from(workload.batch);
        let step = replica.decode_batch(batch, workload.context());
        let tpot_ms = 1e3 * replica.cost.step_s(&step);
        let ttft_ms = 1e3 * replica.lone_request(workload.prompt_tokens, workload.output_tokens).ttft_s;
        let bands = replica.evidence.bands;
        Estimate {
            n_devices: replica.settings.chips(),
            ttft_ms,
            tpot_ms,
            tokens_per_s: 1e3 * batch / tpot_ms,
            bound: Some(if replica.cost.terms(&step).is_memory_bound() {
                Bound::Memory
            } else {
                Bound::Compute
            }),
            kv_pressure: batch * replica.pool.held(workload.context()) / replica.pool.capacity,
            ttft_band_ms: Some(bands.ttft.around(ttft_ms)),
            tpot_band_ms: Some(bands.tpot.around(tpot_ms)),
            ..Estimate::unknown(&replica.silicon, &replica.evidence)
        }
    }

    fn priced(&self, replica: &Replica, mut estimate: Estimate) -> Result<Estimate, String> {
        let workload = self.workload;
        let missed = over_target("TPOT", estimate.tpot_ms, workload.p99_tpot_ms)
            .or_else(|| over_target("TTFT", estimate.ttft_ms, workload.p99_ttft_ms));
        if let Some(reason) = missed {
            return Err(reason);
        }
        let mut sold_tokens_per_s = estimate.tokens_per_s;
        if let Some(arrival_rps) = workload.arrival_rps {
            let sizing = self.sized(replica, &estimate, arrival_rps)?;
            estimate.replicas = sizing.replicas;
            estimate.utilization = sizing.utilization;
            estimate.p99_ttft_ms = Some(sizing.p99_ttft_ms);
            sold_tokens_per_s = arrival_rps * workload.output_tokens;
        }
        let (silicon, chips) = (&replica.silicon, estimate.n_devices);
        let rental = self.prices.rent(silicon, chips, estimate.replicas).ok_or_else(|| {
            self.prices
                .chip_hr(silicon)
                .map_or("has no price".into(), |_| format!("no instance has {chips} chips"))
        })?;
        estimate.price_hr = rental.price_hr;
        estimate.cost_per_mtok = rental.price_hr / 3600.0 / sold_tokens_per_s * 1e6;
        estimate.cost_band_per_mtok = Some(replica.evidence.bands.tpot.around(estimate.cost_per_mtok));
        Ok(Estimate { feasible: true, ..estimate })
    }

    /// What one prompt adds to a busy replica's time. An engine that puts it in a step with decodes reads
    /// the weights once for both.
    fn added_by_prompt_s(&self, replica: &Replica) -> f64 {
        let (workload, prompt) = (self.workload, self.workload.prompt_tokens);
        let alone_s = replica.prefill_s(&replica.cost, prompt);
        if workload.batch == 1 || replica.settings.schedule == Schedule::PrefillFirst {
            return alone_s;
        }
        let decodes = replica.decode_batch(workload.batch.into(), workload.context());
        let mixed = Batch {
            decoding: decodes.decoding,
            kv_decode: decodes.kv_decode,
            ..replica.prefill_batch(1.0, prompt)
        };
        alone_s.min(replica.cost.step_s(&mixed) - replica.cost.step_s(&decodes))
    }

    /// While a request holds its slot, the replica decodes its output and prefills a prompt for every
    /// slot. So a request waits for a slot and then for the prompts ahead of it, and its decode is
    /// stretched by the share of time that goes to prompts.
    fn sized(&self, replica: &Replica, timed: &Estimate, arrival_rps: f64) -> Result<Sizing, String> {
        let workload = self.workload;
        let prefill_s = self.added_by_prompt_s(replica);
        let decode_s = (workload.output_tokens - 1.0) * timed.tpot_ms / 1e3;
        let residence_s = f64::from(workload.batch) * prefill_s + decode_s;
        let slots = Slots { arrival_rps, residence_s, batch: workload.batch, ttft_ms: timed.ttft_ms };
        fewest(|replicas| {
            let mut sizing = slots.at(replicas);
            if workload.batch > 1 {
                // A request is routed before it queues, so each replica has its own line of prompts, behind
                // the step in flight. Equal prompts wait half as long as exponential ones (Pollaczek-Khinchine).
                let behind_prompts_s = tail_wait_s(1.0, prefill_s, arrival_rps / f64::from(replicas)) / 2.0;
                sizing.p99_ttft_ms += 1e3 * behind_prompts_s + timed.tpot_ms;
            }
            let decode_share = 1.0 - arrival_rps * prefill_s / f64::from(replicas);
            let keeps_pace = workload.p99_tpot_ms.is_none_or(|target| timed.tpot_ms <= target * decode_share);
            Some(sizing).filter(|sizing| sizing.meets(workload.p99_ttft_ms) && keeps_pace)
        })
    }
}
