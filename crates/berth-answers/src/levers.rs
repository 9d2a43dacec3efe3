//! The options that `plan --explore` tries, one at a time.

use berth_catalog::EngineKind;
use berth_plan::{Lever, Plan, PlanJob, Runner, Workload};
use berth_scenario::{Error, Options, ResolvedWorkload, Result};
use serde_json::{Value, json};

/// CPU memory that a replica of even one accelerator can expect to get.
const OFFLOAD_GB: u32 = 256;

struct Idea {
    name: &'static str,
    options: Value,
    changes_quality: bool,
}

fn ideas(job: &PlanJob, workload: &Workload) -> Vec<Idea> {
    let (weight_bits, kv_bits) =
        (job.model.weight_dtype().bits(), job.model.kv_dtype.unwrap_or(job.model.dtype).bits());
    let is_vllm = job.layout.engine.kind == EngineKind::Vllm;
    let speculation = json!({"draft_tokens": 3, "acceptance_rate": 0.7});
    let ideas = [
        (weight_bits > 8, "fp8 weights", json!({"weight_dtype": "fp8"}), true),
        (weight_bits >= 8, "4-bit weights", json!({"weight_dtype": ["int4", "nvfp4"]}), true),
        (kv_bits > 8, "an fp8 KV cache", json!({"kv_dtype": "fp8"}), true),
        (is_vllm, "SGLang", json!({"engine": "sglang"}), false),
        (is_vllm, "TensorRT-LLM", json!({"engine": "trtllm"}), false),
        (true, "separate prefill replicas", json!({"disaggregation": true}), false),
        (workload.trace.shares_prefixes(), "KV offload", json!({"kv_offload_gb": OFFLOAD_GB}), false),
        (true, "speculation, if a draft is right 70% of the time", speculation, false),
    ];
    let applicable = ideas.into_iter().filter(|&(applies, ..)| applies);
    applicable.map(|(_, name, options, changes_quality)| Idea { name, options, changes_quality }).collect()
}

/// Each lever under which a fleet passes, cheapest first. What the user has decided is left alone.
pub(crate) fn levers(
    asked: &ResolvedWorkload,
    plan: &Plan,
    workload: &Workload,
    runner: &dyn Runner,
) -> Result<Vec<Lever>> {
    let mut levers = Vec::new();
    for idea in ideas(&asked.plan_job()?, workload) {
        let mut added = Options::default();
        for (key, value) in idea.options.as_object().into_iter().flatten() {
            added.set(key, value)?;
        }
        if added.stated().any(|(option, _)| asked.options.has(&option.key)) {
            continue;
        }
        let mut changed = asked.clone();
        changed.options = added.over(&asked.options);
        let found = match berth_plan::cheapest_fleet(&changed.plan_job()?, workload, runner) {
            // The lever does not go with the user's other options.
            Err(berth_plan::Error::Invalid(_)) => None,
            found => found.map_err(Error::from)?,
        };
        let Some((price_hr, found)) = found.and_then(|found| Some((found.fleet.price_hr?, found))) else {
            continue;
        };
        levers.push(Lever {
            name: idea.name.into(),
            args: added.flags(),
            price_hr,
            saving_hr: plan.pick.as_ref().and_then(|pick| Some(pick.fleet.price_hr? - price_hr)),
            fleet: found.fleet.label(),
            changes_quality: idea.changes_quality,
        });
    }
    levers.sort_by(|a, b| a.price_hr.total_cmp(&b.price_hr));
    Ok(levers)
}
