//! One model on some chips under one engine.

use berth_catalog::{EngineKind, Model, Silicon};
use berth_files::thousands;
use serde::Serialize;

use crate::step::Hardware;
use crate::{
    Batch, Constants, Evidence, KvPool, Layout, MAX_CHIPS, Mechanism, Memory, Profile, Regime, Settings,
    Setup, StepCost, Unrunnable, Work, memory,
};

/// A layout that the engine can run, with everything that follows from it.
#[derive(Clone, Debug)]
pub struct Replica {
    /// With the layout's weight type.
    pub model: Model,
    pub silicon: Silicon,
    pub settings: Settings,
    pub memory: Memory,
    pub pool: KvPool,
    pub constants: Constants,
    pub cost: StepCost,
    pub evidence: Evidence,
    hardware: Hardware,
    /// The tokens that a draft proposes in each step, and its cost for one.
    draft: Option<(u32, f64)>,
}

/// The latency of one request on an idle server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LoneRequest {
    /// The front end and the prompt's steps.
    pub ttft_s: f64,
    /// The prompt's steps alone.
    pub prefill_s: f64,
    pub tpot_s: f64,
    pub e2e_s: f64,
}

impl Replica {
    pub fn new(
        model: &Model,
        silicon: &Silicon,
        layout: &Layout,
        profile: &Profile,
    ) -> Result<Self, Unrunnable> {
        layout.check_engine_accepts(model, silicon)?;
        let replica = Self::with_any_context(model, silicon, layout, profile)?;
        replica.check_context()?;
        Ok(replica)
    }

    /// As [`Replica::new`], but leaves [`Replica::check_context`] and [`Layout::check_engine_accepts`] to the
    /// caller.
    pub fn with_any_context(
        model: &Model,
        silicon: &Silicon,
        layout: &Layout,
        profile: &Profile,
    ) -> Result<Self, Unrunnable> {
        layout.check()?;
        let model = layout.weight_dtype.map_or_else(|| model.clone(), |dtype| model.with_weight_dtype(dtype));
        let mut settings = layout.resolve(&model, silicon)?;
        let (memory, pool) = memory::size(&model, silicon, layout, &mut settings, None)?;
        let hardware = Hardware::of(&model, silicon, &settings, &pool);
        let constants = profile.constants(silicon, settings.engine);
        let mut replica = Self {
            cost: StepCost::new(&hardware, &constants),
            evidence: profile.evidence(silicon),
            model,
            silicon: silicon.clone(),
            settings,
            memory,
            pool,
            constants,
            hardware,
            draft: None,
        };
        replica.attest(profile, false);
        Ok(replica)
    }

    /// The layout with the fewest chips that runs and holds `requests` of `tokens` each: tensor
    /// parallelism inside a node, then pipeline stages across nodes. The rest of `layout` is kept.
    pub fn smallest(
        model: &Model,
        silicon: &Silicon,
        layout: &Layout,
        profile: &Profile,
        requests: u64,
        tokens: f64,
    ) -> Result<Self, Unrunnable> {
        layout.check()?;
        let mut reason = None;
        for candidate in layout.splits(model, silicon, MAX_CHIPS.min(8 * silicon.chips_per_node.max(1))) {
            match Self::new(model, silicon, &candidate, profile) {
                Ok(replica) if replica.pool.requests_that_fit(tokens) >= requests => return Ok(replica),
                Ok(replica) => {
                    reason = Some(Unrunnable::Memory(format!(
                        "{} × {} hold only {} requests of {} tokens",
                        candidate.chips(),
                        silicon.key,
                        thousands(replica.pool.requests_that_fit(tokens)),
                        thousands(tokens as u64),
                    )));
                }
                Err(error) => reason = Some(error),
            }
        }
        Err(reason.unwrap_or_else(|| Unrunnable::Split("no split of this model suits these flags".into())))
    }

    /// Sets the longest request, on which the count of tokens that vLLM logs for some models depends.
    pub fn set_max_model_len(&mut self, tokens: u32) {
        self.settings.max_model_len = tokens;
        self.memory.kv_capacity_tokens = self.pool.logged_tokens(tokens) * u64::from(self.pool.ranks);
    }

    /// An engine does not start if `max_model_len` is beyond the model, or beyond its KV cache.
    pub fn check_context(&self) -> Result<(), Unrunnable> {
        let (wanted, longest) = (u64::from(self.settings.max_model_len), self.pool.longest_request());
        let context = u64::from(self.model.context_tokens);
        if wanted > context {
            let (wanted, context) = (thousands(wanted), thousands(context));
            return Err(Unrunnable::Invalid(format!(
                "max-model-len {wanted} is beyond the model's context of {context}"
            )));
        }
        if wanted > longest {
            return Err(Unrunnable::Memory(format!(
                "one request of {} tokens does not fit on {} × {}, whose KV cache holds {}",
                thousands(wanted),
                self.settings.chips(),
                self.silicon.key,
                thousands(longest),
            )));
        }
        Ok(())
    }

    pub fn setup(&self) -> Setup {
        Setup {
            total_params: self.model.total_params(),
            weight_dtype: self.settings.weight_dtype,
            engine: self.settings.engine.kind,
            chips: self.settings.chips(),
        }
    }

    pub fn regime(&self) -> Regime {
        Regime::of(&self.model, &self.silicon, &self.settings)
            .with(self.draft.map(|_| Mechanism::Speculation))
    }

    /// This replica with a draft that proposes `tokens` in each step, as [`StepCost::speculating`] has it.
    /// The draft's weights and cache come out of the KV cache, unless `layout` states its size.
    pub fn speculating(mut self, layout: &Layout, tokens: u32, draft_cost: f64) -> Result<Self, Unrunnable> {
        self.draft = Some((tokens, draft_cost));
        self.cost = self.cost_with(&self.constants);
        (self.memory, self.pool) =
            memory::size(&self.model, &self.silicon, layout, &mut self.settings, self.draft)?;
        Ok(self)
    }

    /// Weighs the evidence again, for this replica as a part of a deployment that may be split.
    pub fn attest(&mut self, profile: &Profile, is_split: bool) {
        let regime = self.regime().with(is_split.then_some(Mechanism::Split));
        self.evidence = profile.evidence_for(&regime, &self.setup());
    }

    /// The step cost under other constants, which is all that a fit changes.
    pub fn cost_with(&self, constants: &Constants) -> StepCost {
        let cost = StepCost::new(&self.hardware, constants);
        self.draft.map_or(cost, |(tokens, draft_cost)| cost.speculating(tokens, draft_cost))
    }

    /// How many requests of this length run at once: by the KV cache and the batch limit.
    pub fn requests_that_fit(&self, tokens: f64) -> u64 {
        self.pool.requests_that_fit(tokens).min(u64::from(self.settings.max_num_seqs))
    }

    /// A step of `sequences` decodes, each with `context` tokens.
    pub fn decode_batch(&self, sequences: f64, context: f64) -> Batch {
        Batch { decoding: sequences, kv_decode: sequences * self.pool.attended(context), ..Batch::default() }
    }

    /// A step that computes `prompts` whole prompts of `tokens` each.
    pub fn prefill_batch(&self, prompts: f64, tokens: f64) -> Batch {
        Batch {
            prefilled: prompts * tokens,
            kv_prefill: prompts * self.pool.attended(tokens),
            attention: prompts * self.pool.attention(0.0, tokens),
            ..Batch::default()
        }
    }

    /// The arithmetic and memory traffic of a step over all chips, and its datasheet roofline.
    pub fn work(&self, batch: &Batch) -> Work {
        self.hardware.work(batch, &self.constants)
    }

    /// The most tokens of one prompt in a step. TensorRT-LLM takes prompts whole.
    pub fn chunk_tokens(&self) -> f64 {
        let whole = self.settings.engine.kind == EngineKind::Trtllm;
        if whole { f64::INFINITY } else { f64::from(self.settings.chunk_tokens()) }
    }

    /// The time of the steps that compute one prompt with nothing else to do.
    pub fn prefill_s(&self, cost: &StepCost, prompt: f64) -> f64 {
        /// Beyond this many chunks, a run of them is timed by its middle one.
        const MOST_TERMS: f64 = 64.0;
        let step_s = |from: f64, to: f64| {
            cost.step_s(&Batch {
                prefilled: to - from,
                kv_prefill: self.pool.held(to) - self.pool.state,
                attention: self.pool.attention(from, to),
                ..Batch::default()
            })
        };
        let chunk = self.chunk_tokens().min(prompt).max(1.0);
        let whole = (prompt / chunk).floor();
        let terms = whole.min(MOST_TERMS);
        let run_s = |term: u32| {
            let first = (f64::from(term) + 0.5) * whole / terms - 0.5;
            step_s(first * chunk, (first + 1.0) * chunk) * whole / terms
        };
        let rest_s = if prompt > whole * chunk { step_s(whole * chunk, prompt) } else { 0.0 };
        (0..terms as u32).map(run_s).sum::<f64>() + rest_s
    }

    pub fn lone_request(&self, prompt: f64, output: f64) -> LoneRequest {
        let prefill_s = self.prefill_s(&self.cost, prompt);
        let ttft_s = self.cost.front_end_s(prompt) + prefill_s;
        // A decode reads whole blocks, so half a block more than its context on average.
        let context = prompt + output / 2.0 + f64::from(self.pool.block - 1) / 2.0;
        let tpot_s = self.cost.step_s(&self.decode_batch(1.0, context));
        LoneRequest { ttft_s, prefill_s, tpot_s, e2e_s: ttft_s + tpot_s * (output - 1.0).max(0.0) }
    }
}
