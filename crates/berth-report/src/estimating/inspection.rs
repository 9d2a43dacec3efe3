//! A model's size, and where a replica's memory goes.

use berth_placement::{Fit, Inspection};

use super::params;
use crate::text::{Table, bytes, count, harmless, labelled, percent, thousands};

pub fn inspection(model: &Inspection) -> String {
    let active = match model.experts {
        Some(experts) => format!(
            ", {} active ({} of {} experts in {})",
            params(model.active_params),
            experts.per_token,
            experts.count,
            count(experts.layers.into(), "layer")
        ),
        None => String::new(),
    };
    let name = format!("{} ({})", harmless(&model.model), harmless(&model.architecture));
    let mut text =
        labelled("Model", format!("{name}, context {} tokens", thousands(model.context_tokens.into())))
            + &labelled("Size", format!("{} parameters{active}", params(model.total_params)))
            + &labelled("Weights", format!("{} in {}", bytes(model.weight_bytes as f64), model.weight_dtype))
            + &labelled("Layers", layers(model))
            + &labelled("KV cache", cache(model));
    match &model.fit {
        Some(fit) => text += &replica(fit),
        None => text += "\nAdd --silicon KEY to see where the memory goes and how many requests fit.\n",
    }
    text
}

fn layers(model: &Inspection) -> String {
    let attention = &model.attention;
    let window = format!("with a window of {} tokens", thousands(attention.window_tokens.into()));
    let kinds = [
        (attention.full_layers, "with full attention"),
        (attention.window_layers, &window),
        (attention.compressed.iter().map(|kind| kind.layers).sum(), "of them with a compressed cache too"),
        (model.recurrent_layers, "recurrent"),
    ];
    let kinds: Vec<_> =
        kinds.iter().filter(|(layers, _)| *layers > 0).map(|(n, kind)| format!("{n} {kind}")).collect();
    let keys = match attention.latent {
        Some(_) => "one latent KV head".to_owned(),
        None => count(attention.kv_heads.into(), "KV head"),
    };
    let mut text = format!("{}; {}, {keys}", kinds.join(", "), count(attention.heads.into(), "head"));
    if let Some(window) = attention.window_heads {
        text += &format!(" ({} and {} in window layers)", window.heads, window.kv_heads);
    }
    text
}

fn cache(model: &Inspection) -> String {
    let mut text = format!("{} a token in 16 bits", bytes(model.kv_bytes_per_token as f64));
    let extras = [
        (model.kv_bytes_per_token_window, ", of which", "only within the window"),
        (model.indexer_bytes_per_token, ", and", "for the indexer"),
        (model.state_bytes_per_seq, ", and", "of state a request"),
    ];
    for (size, before, after) in extras.into_iter().filter(|(size, ..)| *size > 0) {
        text += &format!("{before} {} {after}", bytes(size as f64));
    }
    text
}

fn replica(fit: &Fit) -> String {
    let (layout, memory) = (&fit.layout, &fit.memory);
    let mut setup = format!("{} × {}, {}", layout.chips(), harmless(&fit.silicon), layout.engine);
    for (name, ways) in [("tp", layout.tp), ("pp", layout.pp), ("ep", layout.ep)] {
        if ways > 1 {
            setup += &format!(", {name} {ways}");
        }
    }
    if layout.dp_attention {
        setup += ", data-parallel attention";
    }
    setup += &format!(", {} KV, memory fraction {}", layout.kv_dtype, layout.gpu_memory_utilization);

    let mut parts = Table::new(["each chip", ">size", ">share"]);
    for (name, size) in [
        ("weights", memory.weights_bytes),
        ("KV cache", memory.kv_bytes),
        ("state pool", memory.state_pool_bytes),
        ("activations", memory.activations_bytes),
        ("runtime", memory.runtime_bytes),
        ("unused", memory.unused_bytes),
        ("total", memory.total_bytes),
    ] {
        if name != "state pool" || fit.state_pool.is_some() {
            parts.row([name.to_owned(), bytes(size), percent(size / memory.total_bytes)]);
        }
    }
    let mut holdings = Table::new([">request tokens", ">requests that fit", ""]);
    for holding in &fit.requests_that_fit {
        let limit = match holding.running < holding.requests {
            true => format!("--max-num-seqs admits {}", thousands(holding.running)),
            false => String::new(),
        };
        holdings.row([thousands(holding.tokens.into()), thousands(holding.requests), limit]);
    }
    format!("\n{}\n{parts}\n{}\n{holdings}", labelled("Replica", setup), capacity(fit))
}

fn capacity(fit: &Fit) -> String {
    let mut tokens = format!("about {} tokens of KV cache", thousands(fit.kv_logged_tokens));
    if fit.layout.dp_attention {
        tokens += &format!(" on each of {} ranks, and a request must fit one", fit.layout.attention_dp());
    }
    if fit.kv_block_tokens != fit.layout.block_size {
        tokens += &format!(", in blocks of {}", thousands(fit.kv_block_tokens.into()));
    }
    let state = fit.state_pool.map(|pool| {
        let (slots, each) = (count(pool.slots, "slot"), pool.slots_per_request);
        let running = count(pool.slots / each, "request");
        labelled("States", format!("{slots}, {each} for each running request, so at most {running} at once"))
    });
    labelled("Capacity", tokens) + &state.unwrap_or_default()
}
