//! Cases as a table that reads back to the same cases.

use berth_files::csv_line;

use crate::{Case, Load, Stat};

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn cells(case: &Case) -> Vec<(&'static str, String)> {
    let layout = &case.layout;
    let prefill = case.prefill.map(|prefill| prefill.layout);
    let load = match case.load {
        Load::Burst { .. } => "burst",
        Load::Closed { .. } => "closed",
        Load::Poisson { .. } => "poisson",
        Load::Constant { .. } => "constant",
    };
    let stat = match case.stat {
        Stat::Mean => "mean",
        Stat::Median => "median",
        Stat::Tail => "tail",
    };
    vec![
        ("source", case.source.clone()),
        ("engine", layout.engine.kind.name().to_owned()),
        ("engine_version", cell(layout.engine.version.map(|(major, minor)| format!("{major}.{minor}.0")))),
        ("silicon", case.silicon.key.clone()),
        ("tp", layout.tp.to_string()),
        ("pp", layout.pp.to_string()),
        ("ep", layout.ep.to_string()),
        ("dp_attention", cell(layout.dp_attention.then_some(true))),
        ("model", case.model.name.clone()),
        ("weight_dtype", cell(layout.weight_dtype)),
        ("kv_dtype", cell(layout.kv_dtype)),
        ("gpu_memory_utilization", cell(layout.gpu_memory_utilization)),
        ("max_num_seqs", cell(layout.max_num_seqs)),
        ("max_num_batched_tokens", cell(layout.max_num_batched_tokens)),
        ("max_model_len", cell(layout.max_model_len)),
        ("block_size", cell(layout.block_size)),
        ("kv_cache_tokens", cell(layout.kv_cache_tokens)),
        ("node_link_gb_s", cell(layout.node_link_gb_s)),
        ("replicas", cell(Some(case.replicas).filter(|&replicas| replicas > 1))),
        ("prefill_replicas", cell(case.prefill.map(|prefill| prefill.replicas))),
        ("prefill_tp", cell(prefill.map(|layout| layout.tp))),
        ("prefill_ep", cell(prefill.map(|layout| layout.ep))),
        ("prefill_dp_attention", cell(prefill.map(|layout| layout.dp_attention))),
        ("prefill_max_num_batched_tokens", cell(prefill.and_then(|layout| layout.max_num_batched_tokens))),
        ("draft_tokens", cell(case.draft.map(|draft| draft.tokens))),
        ("acceptance_rate", cell(case.draft.map(|draft| draft.acceptance_rate))),
        ("prompt_tokens", case.prompt_tokens.to_string()),
        ("output_tokens", case.output_tokens.to_string()),
        ("length_spread", cell(case.length_spread)),
        ("load", load.to_owned()),
        ("concurrency", cell(case.load.concurrency())),
        ("rate_rps", cell(case.load.rate_rps())),
        ("num_requests", cell(case.num_requests)),
        ("stat", stat.to_owned()),
        ("ttft_ms", cell(case.measured.ttft_ms)),
        ("tpot_ms", cell(case.measured.tpot_ms)),
        ("output_tok_s", cell(case.measured.output_tok_s)),
        ("ttft_p99_ms", cell(case.measured.ttft_p99_ms)),
        ("tpot_p99_ms", cell(case.measured.tpot_p99_ms)),
    ]
}

/// Columns that no case fills are left out.
pub fn cases_csv(cases: &[Case]) -> String {
    let rows: Vec<_> = cases.iter().map(cells).collect();
    let Some(first) = rows.first() else { return String::new() };
    let used: Vec<usize> =
        (0..first.len()).filter(|&i| rows.iter().any(|row| !row[i].1.is_empty())).collect();
    let header = csv_line(used.iter().map(|&i| first[i].0));
    let lines = rows.iter().map(|row| csv_line(used.iter().map(|&i| row[i].1.as_str())));
    std::iter::once(header).chain(lines).collect()
}
