//! Changes to try, and their order.

use berth_catalog::Dtype;
use berth_physics::{Layout, Replica};
use berth_plan::{Deployment, Percentiles, ReplayOptions, Served, replay};
use rayon::prelude::*;

use super::baseline::{Baseline, steady_period_s};
use super::load::RebuiltLoad;
use super::server::serving_replica;
use crate::rehearsal::{Outcome, Remedy};
use crate::scrape::Adapter;
use crate::words::{count, number};

/// A change helps if it takes this share off a p99.
const MIN_GAIN: f64 = 0.1;
/// What a change may cost in throughput or in another p99, as a share, and still help.
const MAX_LOSS: f64 = 0.05;
/// Replicas are added until arrivals are this share of what they can complete.
const TARGET_UTILISATION: f64 = 0.85;

struct ProposedChange {
    change: String,
    flag: Option<String>,
    caveat: Option<String>,
    deployment: Deployment,
}

/// The unchanged server, and the changes: those that help first, each group by p99 latency times cost.
pub(super) fn rank(
    deployment: &Deployment,
    hardware: &Replica,
    rebuilt: &RebuiltLoad,
    baseline: &Baseline,
    adapter: &Adapter,
) -> (Option<Outcome>, Vec<Remedy>) {
    let run = |deployment: &Deployment| outcome(deployment, rebuilt, baseline.slowdown);
    let Some(unchanged) = run(deployment) else { return (None, Vec::new()) };
    let proposals = proposals(deployment, hardware, rebuilt, adapter);
    let remedies =
        proposals.into_par_iter().filter_map(|ProposedChange { change, flag, caveat, deployment }| {
            let outcome = run(&deployment)?;
            let (ttft, e2e) =
                (outcome.ttft_ms.p99 / unchanged.ttft_ms.p99, outcome.e2e_ms.p99 / unchanged.e2e_ms.p99);
            let tpot = outcome.tpot_ms.zip(unchanged.tpot_ms).map_or(1.0, |(new, old)| new.p99 / old.p99);
            let faster = e2e <= 1.0 - MIN_GAIN || ttft <= 1.0 - MIN_GAIN && tpot.max(e2e) <= 1.0 + MAX_LOSS;
            let helps = faster && outcome.output_tok_s >= (1.0 - MAX_LOSS) * unchanged.output_tok_s;
            Some(Remedy { change, flag, caveat, helps, outcome })
        });
    let mut remedies: Vec<_> = remedies.collect();
    let score = |it: &Remedy| it.outcome.e2e_ms.p99 * it.outcome.price_hr.unwrap_or(it.outcome.chips.into());
    remedies.sort_by(|a, b| b.helps.cmp(&a.helps).then(score(a).total_cmp(&score(b))));
    // A limit that is never reached changes nothing, and two that are not reached are the same.
    remedies.retain(|remedy| remedy.outcome != unchanged);
    remedies.dedup_by(|later, earlier| later.outcome == earlier.outcome);
    (Some(unchanged), remedies)
}

/// None if the engine cannot run that way.
fn outcome(deployment: &Deployment, rebuilt: &RebuiltLoad, slowdown: f64) -> Option<Outcome> {
    let run =
        replay(deployment, &rebuilt.workload(), &ReplayOptions { slowdown, ..ReplayOptions::default() })
            .ok()?;
    // A closed loop's clients all start at once, which the real ones did not.
    let start_s = if rebuilt.load.concurrency.is_some() { steady_period_s(&run).0 } else { 0.0 };
    let percentiles = |read: fn(&Served) -> Option<f64>| {
        Percentiles::of(run.served.iter().filter(|it| it.arrival_s >= start_s).filter_map(read))
    };
    Some(Outcome {
        ttft_ms: percentiles(|it| Some(it.ttft_ms()))?,
        tpot_ms: percentiles(Served::tpot_ms),
        e2e_ms: percentiles(|it| Some(it.e2e_ms()))?,
        output_tok_s: run.summary.output_tok_s,
        chips: deployment.serving.layout.chips() * deployment.serving.replicas,
        price_hr: run.fleet.price_hr,
    })
}

fn proposals(
    deployment: &Deployment,
    hardware: &Replica,
    rebuilt: &RebuiltLoad,
    adapter: &Adapter,
) -> Vec<ProposedChange> {
    let (layout, settings, load) = (deployment.serving.layout, hardware.settings, rebuilt.load);
    let replicas = deployment.serving.replicas;
    let mut proposals = Vec::new();
    let mut add =
        |key: &str, value: Option<String>, change: String, caveat: Option<String>, layout: Layout| {
            let Some(flag) = adapter.flags.get(key) else { return };
            let flag = Some(value.map_or(flag.clone(), |value| format!("{flag} {value}")));
            proposals.extend(with_layout(deployment, layout).map(|deployment| ProposedChange {
                change,
                flag,
                caveat,
                deployment,
            }));
        };

    let (seqs, tokens) = (settings.max_num_seqs, load.prompt_tokens + load.output_tokens);
    let fit = hardware.pool.requests_that_fit(tokens).min(seqs.into()) as u32;
    let all_clients = load.concurrency.map(|clients| clients.div_ceil(replicas).next_power_of_two());
    let larger = [2, 4, 16].map(|factor| seqs.saturating_mul(factor).min(all_clients.unwrap_or(u32::MAX)));
    let mut limits: Vec<_> = larger.into_iter().filter(|&limit| limit > seqs).chain([fit]).collect();
    limits.dedup();
    for limit in limits.into_iter().filter(|&limit| limit != seqs && limit > 0) {
        let change = match limit > seqs {
            true => format!("run up to {} at once", count(limit.into(), "request")),
            false => format!("run only the {} that fit", count(limit.into(), "request")),
        };
        // Slots divide the context among them, so it grows with their number.
        let slot = layout.max_model_len.map_or((2 * tokens as u64).next_power_of_two(), u64::from);
        let (value, caveat) = match adapter.flags.get("context") {
            Some(context) => (
                format!("{limit} {context} {}", u64::from(limit) * slot),
                Some(format!("each slot then holds {slot} tokens; --max-model-len sets that here")),
            ),
            None => (limit.to_string(), None),
        };
        add("max_num_seqs", Some(value), change, caveat, Layout { max_num_seqs: Some(limit), ..layout });
    }
    let budget = settings.max_num_batched_tokens;
    for tokens in [budget.saturating_mul(2), budget.saturating_mul(8), budget / 4] {
        let change = format!("{} tokens a step", number(tokens.into()));
        if tokens >= seqs {
            add(
                "max_num_batched_tokens",
                Some(tokens.to_string()),
                change,
                None,
                Layout { max_num_batched_tokens: Some(tokens), ..layout },
            );
        }
    }
    if settings.kv_dtype != Dtype::Fp8 {
        let caveat = Some("fp8 KV can change the answers, so check their quality".into());
        add(
            "kv_fp8",
            None,
            "an fp8 KV cache".into(),
            caveat,
            Layout { kv_dtype: Some(Dtype::Fp8), ..layout },
        );
    }
    let tp = 2 * layout.tp;
    if tp <= hardware.silicon.chips_per_node {
        let ep = if layout.ep > 1 { 2 * layout.ep } else { 1 };
        add("tp", Some(tp.to_string()), format!("{tp} chips a replica"), None, Layout { tp, ep, ..layout });
    }

    let needed = load
        .arrival_rps
        .filter(|_| load.overload_s.is_some())
        .map(|rps| (rps / rebuilt.completion_rps * f64::from(replicas) / TARGET_UTILISATION).ceil() as u32);
    for total in [replicas + 1].into_iter().chain(needed.filter(|&needed| needed > replicas + 1)) {
        let mut deployment = deployment.clone();
        deployment.serving.replicas = total;
        let change =
            if total == replicas + 1 { "one more replica".into() } else { format!("{total} replicas") };
        proposals.push(ProposedChange { change, flag: None, caveat: None, deployment });
    }
    proposals
}

/// The deployment under another layout. A reported cache size grows as the predicted one does.
fn with_layout(deployment: &Deployment, layout: Layout) -> Option<Deployment> {
    let with = |layout: Layout| {
        let mut changed = deployment.clone();
        changed.serving.layout = layout;
        changed
    };
    let predicted = |layout: Layout| {
        let replica = serving_replica(&with(Layout { kv_cache_tokens: None, ..layout })).ok()?;
        Some(replica.memory.kv_capacity_tokens as f64)
    };
    let before = deployment.serving.layout;
    let Some(reported) =
        before.kv_cache_tokens.filter(|_| (layout.tp, layout.kv_dtype) != (before.tp, before.kv_dtype))
    else {
        return Some(with(layout));
    };
    let tokens = reported as f64 * predicted(layout)? / predicted(before)?;
    Some(with(Layout { kv_cache_tokens: Some(tokens as u64), ..layout }))
}
