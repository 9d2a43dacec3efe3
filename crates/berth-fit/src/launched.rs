//! A case's replicas, with the settings that it leaves open chosen as its operator must have.

use berth_catalog::{Dtype, EngineKind};
use berth_files::thousands;
use berth_physics::{Layout, Mechanism, Profile, Regime, Replica, StepCost, Unrunnable};

use crate::Case;

/// TensorRT-LLM's token limit is set for the workload: its longest prompt beside the decodes, or this.
const LEAST_TUNED_TOKENS: u32 = 2048;

#[derive(Clone, Debug)]
pub struct Launched {
    pub layout: Layout,
    pub serving: Replica,
    pub prefill: Option<Replica>,
    /// Each default that could not run, and what was taken in its place.
    pub notes: Vec<String>,
}

impl Case {
    pub fn launched(&self, profile: &Profile) -> Result<Launched, Unrunnable> {
        let mut notes = Vec::new();
        let (layout, serving) = self.nearest_that_runs(self.tuned_layout(), profile, &mut notes)?;
        let prefill = self.prefill.map(|prefill| {
            self.nearest_that_runs(
                Layout { kv_dtype: layout.kv_dtype, ..prefill.layout },
                profile,
                &mut notes,
            )
        });
        let mut prefill = prefill.transpose()?.map(|(_, replica)| replica);
        let mut serving = match self.draft {
            Some(draft) => serving.speculating(&layout, draft.tokens, StepCost::USUAL_DRAFT_COST)?,
            None => serving,
        };
        for replica in prefill.iter_mut().chain([&mut serving]) {
            replica.attest(profile, self.prefill.is_some());
        }
        Ok(Launched { layout, serving, prefill, notes })
    }

    /// TensorRT-LLM is not run with its defaults, but configured for the workload.
    fn tuned_layout(&self) -> Layout {
        let mut layout = if self.draft.is_some() { self.layout.for_speculation() } else { self.layout };
        if layout.engine.kind == EngineKind::Trtllm && self.prefill.is_none() && !layout.dp_attention {
            let longest_prompt = (self.prompt_tokens * self.lengths().at(1.0)).ceil() as u32;
            let tokens = longest_prompt + self.load.concurrency().unwrap_or(0);
            layout.max_num_batched_tokens.get_or_insert(tokens.max(LEAST_TUNED_TOKENS));
        }
        // Its FP8 checkpoints carry the scales of an FP8 cache.
        let weight_dtype = layout.weight_dtype.unwrap_or(self.model.weight_dtype());
        if layout.engine.kind == EngineKind::Trtllm && weight_dtype == Dtype::Fp8 {
            layout.kv_dtype.get_or_insert(Dtype::Fp8);
        }
        layout
    }

    /// The layout itself if the longest request fits, or else the first of its fallbacks in which it does.
    fn nearest_that_runs(
        &self,
        layout: Layout,
        profile: &Profile,
        notes: &mut Vec<String>,
    ) -> Result<(Layout, Replica), Unrunnable> {
        let refusal = match self.replica(&layout, profile) {
            Ok(replica) => return Ok((layout, replica)),
            Err(refusal) => refusal,
        };
        // Experts that cannot be cut into slices can still be spread whole.
        let whole_experts =
            (layout.ep == 1).then(|| (Layout { ep: layout.tp, ..layout }, format!("--ep {}", layout.tp)));
        let tried = match refusal {
            Unrunnable::Memory(_) => layout.fallbacks(),
            Unrunnable::Split(_) => Vec::from_iter(whole_experts),
            Unrunnable::Invalid(_) | Unrunnable::Refused(_) => Vec::new(),
        };
        for (layout, flags) in tried {
            if let Ok(replica) = self.replica(&layout, profile) {
                notes.push(format!("the defaults cannot run, so this is with {flags}"));
                return Ok((layout, replica));
            }
        }
        Err(refusal)
    }

    fn replica(&self, layout: &Layout, profile: &Profile) -> Result<Replica, Unrunnable> {
        let longest = ((self.prompt_tokens + self.output_tokens) * self.lengths().at(1.0)).ceil() as u64;
        let replica = Replica::with_any_context(&self.model, &self.silicon, layout, profile)?;
        if replica.pool.longest_request() < longest {
            let (longest, holds) = (thousands(longest), thousands(replica.pool.longest_request()));
            let cause = format!("a request of {longest} tokens does not fit in a KV cache of {holds}");
            return Err(Unrunnable::Memory(cause));
        }
        Ok(replica)
    }
}

impl Launched {
    pub(crate) fn regime(&self) -> Regime {
        let prefill =
            self.prefill.iter().flat_map(|prefill| prefill.regime().with([Mechanism::Split]).mechanisms);
        self.serving.regime().with(prefill)
    }
}
