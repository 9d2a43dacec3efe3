use berth_catalog::Dtype;
use berth_physics::Layout;

use crate::{assert_near, replica, tp};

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
    let m = replica("llama3-70b", "h100-sxm", tp(4)).memory;
    let parts = m.weights_bytes + m.activations_bytes + m.runtime_bytes + m.kv_bytes + m.unused_bytes;
    assert_near(parts, 81_559.0 * 1_048_576.0, 1e-12);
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

#[test]
fn window_layers_stop_growing() {
    // 10 of Gemma 3's 62 layers keep everything, and the rest 1,024 tokens.
    let pool = replica("gemma3-27b", "h200-sxm", tp(1)).pool;
    let held = (10.0 * 32_768.0 + 52.0 * 1024.0) / 62.0;
    assert_near(pool.held(32_768.0), held, 1e-12);
    assert_eq!(pool.requests_that_fit(32_768.0), (pool.capacity / held) as u64);
    assert_eq!(pool.requests_that_fit(pool.longest_request() as f64), 1);
    assert_eq!(pool.requests_that_fit(pool.longest_request() as f64 + 32.0), 0);
}

#[test]
fn recurrent_state_is_held_by_each_request() {
    let hybrid = replica("qwen3-next-80b-a3b", "h200-sxm", tp(2));
    // 12 attention layers × 2 heads × 256 × key and value × 2 bytes.
    assert_near(hybrid.pool.held(16.0), 16.0 + hybrid.model.state_bytes() / 24_576.0, 1e-12);
}

#[test]
fn a_stated_cache_replaces_the_estimate() {
    let layout = Layout { kv_cache_tokens: Some(4100), ..tp(1) };
    let small = replica("llama3-8b", "h100-sxm", layout);
    assert_eq!((small.memory.kv_capacity_tokens, small.settings.max_model_len), (4096, 4096));
    assert_eq!(small.requests_that_fit(1000.0), 4);
}
