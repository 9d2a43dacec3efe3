use berth_catalog::{Dtype, Model, Silicon};
use berth_physics::{Layout, Profile, Replica};

use crate::{assert_near, launch, replica, tp};

#[test]
fn kv_capacity_is_what_engines_have_logged() {
    let logs = [
        ("llama3-8b", "h100-sxm", "vllm@0.19", 1, 0.95, 476_016.0),
        ("llama3-8b", "rtx-4090", "vllm@0.19", 1, 0.90, 41_408.0),
        ("llama3-70b", "h100-sxm", "vllm@0.11", 4, 0.90, 420_208.0),
        ("qwen3-8b", "h100-sxm", "sglang@0.5", 4, 0.90, 1_916_167.0),
    ];
    for (model, silicon, engine, chips, share, logged) in logs {
        let layout =
            Layout { engine: engine.parse().unwrap(), gpu_memory_utilization: Some(share), ..tp(chips) };
        assert_near(replica(model, silicon, layout).memory.kv_capacity_tokens as f64, logged, 0.02);
    }
}

#[test]
fn the_parts_add_up_to_the_chip() {
    for (model, engine) in [("llama3-70b", "vllm"), ("qwen3.6-27b", "sglang")] {
        let m = replica(model, "h100-sxm", Layout { engine: engine.parse().unwrap(), ..tp(4) }).memory;
        let caches = m.kv_bytes + m.state_pool_bytes;
        let parts = m.weights_bytes + m.activations_bytes + m.runtime_bytes + caches + m.unused_bytes;
        assert_near(parts, 81_559.0 * 1_048_576.0, 1e-12);
    }
}

fn chip_bytes_per_token(model: &str, layout: Layout) -> f64 {
    let memory = replica(model, "b200", layout).memory;
    memory.kv_bytes / memory.kv_capacity_tokens as f64
}

#[test]
fn the_cache_is_copied_past_one_head_a_rank() {
    // 94 layers × one head of 128 × key and value × 2 bytes, at 4 ranks and at 8.
    assert_eq!(chip_bytes_per_token("qwen3-235b-moe", tp(4)), 48_128.0);
    assert_eq!(chip_bytes_per_token("qwen3-235b-moe", tp(8)), 48_128.0);
}

#[test]
fn data_parallel_attention_stops_copying_the_latent_cache() {
    assert_eq!(chip_bytes_per_token("deepseek-v3", tp(8)), 70_272.0);
    assert_eq!(chip_bytes_per_token("deepseek-v3", Layout { dp_attention: true, ..tp(8) }), 70_272.0 / 8.0);
}

#[test]
fn pipeline_stages_split_the_cache_by_layers() {
    assert_eq!(chip_bytes_per_token("llama3-405b", Layout { pp: 2, ..tp(8) }), 516_096.0 / 16.0);
}

#[test]
fn an_fp8_cache_holds_twice_the_tokens() {
    let tokens = |kv_dtype| replica("llama3-8b", "h100-sxm", Layout { kv_dtype, ..tp(1) }).pool.capacity;
    assert_near(tokens(Some(Dtype::Fp8)), 2.0 * tokens(None), 1e-4);
}

const GIB: f64 = (1u64 << 30) as f64;

/// A layout as someone started a server: the engine, its memory fraction and its longest request.
fn started(engine: &str, fraction: f64, max_model_len: u32) -> Layout {
    Layout {
        engine: engine.parse().unwrap(),
        gpu_memory_utilization: Some(fraction),
        max_model_len: Some(max_model_len),
        ..tp(1)
    }
}

#[test]
fn window_layers_stop_growing() {
    // 10 of Gemma 3's 62 layers keep everything, and the rest 1,024 tokens.
    let pool = replica("gemma3-27b", "h200-sxm", started("trtllm", 0.9, 32_768)).pool;
    let held = (10.0 * 32_768.0 + 52.0 * 1024.0) / 62.0;
    assert_near(pool.held(32_768.0), held, 1e-12);
    assert_eq!(pool.requests_that_fit(32_768.0), (pool.capacity / held) as u64);
    assert_eq!(pool.requests_that_fit(pool.longest_request() as f64), 1);
    assert_eq!(pool.requests_that_fit(pool.longest_request() as f64 + 32.0), 0);
}

#[test]
fn vllm_pads_a_short_group_of_layers() {
    // vLLM 0.19 added 8 layers to Gemma 3's 62, and logged 36,560 tokens in 19.53 GiB.
    let memory = replica("gemma3-27b", "h100-sxm", started("vllm@0.19", 0.95, 8192)).memory;
    assert_near(memory.kv_bytes / memory.kv_capacity_tokens as f64, 70.0 * 8192.0, 1e-12);
    assert_near(memory.kv_capacity_tokens as f64, 36_560.0, 0.05);
}

#[test]
fn vllm_grows_a_block_to_hold_a_state() {
    // A request of Qwen3.5-35B-A3B takes a block for its tokens and one for each of three recurrent groups.
    let hybrid = replica("qwen3.5-35b-a3b", "h200-sxm", started("vllm@0.36", 0.92, 8192));
    assert_eq!((hybrid.pool.block, hybrid.pool.held(1.0)), (1056, 4.0 * 1056.0));
    assert_near(hybrid.memory.kv_bytes / hybrid.pool.capacity * 1056.0, 21.6e6, 0.005);
}

#[test]
fn up_to_vllm_0_20_a_logged_token_counts_recurrent_layers_as_attention() {
    let layout = Layout { kv_cache_tokens: Some(105_600), ..started("vllm@0.19", 0.92, 8192) };
    let memory = replica("qwen3.5-35b-a3b", "h200-sxm", layout).memory;
    assert_eq!((memory.kv_bytes, memory.kv_capacity_tokens), (105_600.0 * 40.0 * 2048.0, 105_600));
}

#[test]
fn later_a_logged_count_is_of_the_longest_requests() {
    // Each server logged its count with the cache's GiB and how many of its longest requests fit.
    for (model, engine, kv_dtype, longest, budget, logged, gib, requests) in [
        ("gemma4-26b-a4b", "vllm@0.22", None, 42_000, 4096, 42_993, 1.82, 1),
        ("qwen3.6-35b-a3b", "vllm@0.24", Some(Dtype::Fp8), 131_072, 8192, 567_978, 5.98, 4),
    ] {
        let (kv_cache_tokens, max_num_batched_tokens) = (Some(logged), Some(budget));
        let layout =
            Layout { kv_dtype, kv_cache_tokens, max_num_batched_tokens, ..started(engine, 0.9, longest) };
        let server = replica(model, "h200-sxm", layout);
        assert_near(server.memory.kv_bytes, gib * GIB, 0.005);
        assert_near(server.memory.kv_capacity_tokens as f64, logged as f64, 0.005);
        assert_eq!(server.requests_that_fit(longest.into()), requests);
    }
}

#[test]
fn a_prompt_needs_room_for_its_tokens_in_flight() {
    let longest = |engine: &str| {
        let layout = Layout { engine: engine.parse().unwrap(), max_num_batched_tokens: Some(8192), ..tp(1) };
        let pool = replica("gemma3-27b", "h100-sxm", layout).pool;
        // Ten layers hold the whole prompt, and sixty the window and what is in flight.
        (70.0 * pool.capacity - 10.0 * pool.longest_request() as f64) / 60.0
    };
    assert_near(longest("vllm@0.22"), 1024.0 + 8192.0, 0.01);
    assert_near(longest("vllm@0.36"), 1024.0 + 2.0 * 8192.0, 0.01);
}

#[test]
fn sglang_runs_no_more_requests_than_its_state_pool_allows() {
    // With Qwen3.5-9B on an RTX 5090, SGLang logged 145,643 tokens and 81 slots, and ran 16 requests.
    let text = "version = 1\nlike = 'qwen3.6-27b'\n[config]\nhidden_size = 4096\nnum_hidden_layers = 32\n\
                num_attention_heads = 16\nlinear_num_value_heads = 32\nintermediate_size = 12288";
    let (model, silicon) = (Model::from_toml("9b.toml", text).unwrap(), Silicon::find("rtx-5090").unwrap());
    let start = |layout| Replica::new(&model, silicon, &layout, Profile::built_in()).unwrap();
    let layout = started("sglang@1.0", 0.85, 8192);
    assert_near(start(layout).memory.kv_capacity_tokens as f64, 145_643.0, 0.04);

    let logged = start(Layout { kv_cache_tokens: Some(145_643), max_num_seqs: Some(256), ..layout });
    assert_near(logged.pool.state_pool.unwrap().slots as f64, 81.0, 0.03);
    assert_eq!((logged.requests_that_fit(1.0), logged.settings.max_num_seqs), (16, 16));

    let uncached = start(Layout { without_prefix_cache: true, max_num_seqs: Some(40), ..layout });
    assert_eq!(uncached.requests_that_fit(500.0), 40);
    assert_eq!(uncached.memory.state_pool_bytes, 40.0 * model.state_bytes());
}

#[test]
fn sglang_keeps_a_state_in_32_bits_unless_told_otherwise() {
    let hybrid = replica("qwen3-next-80b-a3b", "b300", started("sglang", 0.85, 8192));
    let slot_bytes = hybrid.memory.state_pool_bytes / hybrid.pool.state_pool.unwrap().slots as f64;
    assert_eq!(slot_bytes, 36.0 * (4096.0 * 128.0 * 4.0 + 8192.0 * 3.0 * 2.0));
}

#[test]
fn a_request_must_fit_one_data_parallel_rank() {
    // Each of eight ranks had 48.66 GiB for 205,728 tokens, and vLLM did not start for 262,144.
    let split = Layout {
        tp: 8,
        dp_attention: true,
        weight_dtype: Some(Dtype::Fp8),
        ..started("vllm@0.10", 0.9, 131_072)
    };
    assert_near(replica("qwen3-coder-480b", "h200-sxm", split).memory.kv_bytes, 48.66 * GIB, 0.08);
    let logged = Layout { kv_cache_tokens: Some(205_728), ..split };
    let server = replica("qwen3-coder-480b", "h200-sxm", logged);
    assert_near(server.memory.kv_bytes, 48.66 * GIB, 0.001);
    assert_eq!([131_072.0, 262_144.0].map(|tokens| server.requests_that_fit(tokens)), [8, 0]);
    assert!(
        launch("qwen3-coder-480b", "h200-sxm", Layout { max_model_len: Some(262_144), ..logged }).is_err()
    );
}

#[test]
fn vllm_loads_more_than_the_checkpoint() {
    // Padded MXFP4 experts took 65.97 GiB, and Scout's rotary table brought each of four ranks to 53.12.
    let padded = replica("gpt-oss-120b", "h100-sxm", started("vllm@0.11", 0.95, 16_000));
    assert_near(padded.memory.weights_bytes, 65.97 * GIB, 0.005);
    let scout = replica("llama4-scout", "h100-sxm", Layout { tp: 4, ..started("vllm@0.19", 0.95, 8192) });
    assert_near(scout.memory.weights_bytes, 53.12 * GIB, 0.005);
    assert_near(scout.memory.kv_capacity_tokens as f64, 365_968.0, 0.02);
}

#[test]
fn each_kind_of_layer_is_split_by_its_own_kv_heads() {
    // At eight ranks Gemma 4's 4 full heads of 512 are copied, and its 16 sliding ones of 256 are not.
    let layout = Layout { tp: 8, ..started("trtllm", 0.9, 8192) };
    assert_eq!(chip_bytes_per_token("gemma4-31b", layout), (10.0 * 512.0 + 50.0 * 2.0 * 256.0) * 4.0);
}

#[test]
fn a_stated_cache_replaces_the_estimate() {
    let layout = Layout { kv_cache_tokens: Some(4100), ..tp(1) };
    let small = replica("llama3-8b", "h100-sxm", layout);
    assert_eq!((small.memory.kv_capacity_tokens, small.settings.max_model_len), (4096, 4096));
    assert_eq!(small.requests_that_fit(1000.0), 4);
}

#[test]
fn sglang_gives_window_layers_a_pool_of_four_fifths_the_tokens() {
    let layout = started("sglang@1.0", 0.85, 32_768);
    let gemma = replica("gemma3-27b", "h200-sxm", layout);
    let logged = gemma.memory.kv_capacity_tokens as f64;
    assert_near(gemma.memory.kv_bytes / logged, (10.0 + 0.8 * 52.0) * 8192.0, 1e-5);
    // Short requests fill the window layers' pool, and long ones the full layers'.
    assert_near(gemma.pool.requests_that_fit(100.0) as f64, 0.8 * logged / 100.0, 0.001);
    assert_eq!(gemma.pool.requests_that_fit(32_768.0), (logged / 32_768.0) as u64);
    let uncached = replica("gemma3-27b", "h200-sxm", Layout { without_prefix_cache: true, ..layout });
    assert!(uncached.pool.requests_that_fit(32_768.0) > 4 * gemma.pool.requests_that_fit(32_768.0));
}

#[test]
fn each_draft_token_needs_a_recurrent_state() {
    let pools = |engine| {
        let layout = Layout { kv_cache_tokens: Some(1_000_000), ..started(engine, 0.9, 8192) };
        let plain = replica("qwen3.6-27b", "b300", layout);
        (plain.pool, plain.speculating(&layout, 3, 0.05).unwrap().pool)
    };
    let (plain, drafting) = pools("vllm@0.36");
    assert_eq!(drafting.state, 4.0 * plain.state);
    // SGLang keeps four more states beside a request's five slots.
    let (plain, drafting) = pools("sglang@1.0");
    assert_near(
        drafting.most_running().unwrap() as f64,
        plain.most_running().unwrap() as f64 * 5.0 / 9.0,
        0.04,
    );
}

#[test]
fn sparks_are_joined_by_their_own_network() {
    assert_eq!(replica("llama3-70b", "dgx-spark", tp(2)).settings.node_link_gb_s, 25.0);
}
