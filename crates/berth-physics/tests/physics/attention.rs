//! Attention's reads and arithmetic in models whose layers differ, against sums over their layers.

use berth_physics::{Batch, Layout, Replica};

use crate::{assert_near, replica, tp};

const CONTEXT: f64 = 32_768.0;

fn under(engine: &str, model: &str, chips: u32) -> Replica {
    replica(model, "b300", Layout { engine: engine.parse().unwrap(), ..tp(chips) })
}

/// The bytes of cache that one decode reads on one rank, and the operations of its attention over all ranks.
fn decode_work(replica: &Replica, context: f64) -> (f64, f64) {
    let [with, without] = [context, 0.0].map(|context| replica.work(&replica.decode_batch(1.0, context)));
    ((with.kv_bytes - without.kv_bytes) / f64::from(replica.settings.tp), with.flops - without.flops)
}

#[test]
fn a_decode_reads_the_same_however_the_engine_lays_out_its_cache() {
    for engine in ["vllm", "sglang", "trtllm"] {
        let gemma = under(engine, "gemma3-27b", 1);
        assert_near(decode_work(&gemma, 500.0).0, 62.0 * 500.0 * 8192.0, 1e-9);
        assert_near(decode_work(&gemma, CONTEXT).0, (10.0 * CONTEXT + 52.0 * 1024.0) * 8192.0, 1e-9);
    }
}

#[test]
fn full_layers_with_wide_heads_do_more_arithmetic_than_their_cache_suggests() {
    let gemma = under("vllm", "gemma4-31b", 1);
    let flops = 4.0 * 32.0 * (10.0 * 512.0 * CONTEXT + 50.0 * 256.0 * 1024.0);
    assert_near(decode_work(&gemma, CONTEXT).1, flops, 1e-9);
    // The step's formula gives the time of a prompt's attention in the same proportion.
    let attention_s = |context: f64| {
        let batch = Batch { prefilled: 1.0, attention: gemma.pool.attended(context), ..Batch::default() };
        gemma.cost.terms(&batch).attention
    };
    assert_near(attention_s(CONTEXT) / attention_s(1024.0), flops / decode_work(&gemma, 1024.0).1, 1e-9);
}

#[test]
fn compressed_attention_reads_its_window_its_picks_and_its_summaries() {
    let entries = 43.0 * 128.0 + 21.0 * 512.0 + 20.0 * CONTEXT / 128.0;
    let index_bytes = 21.0 * 132.0 * CONTEXT / 4.0;
    let read_bytes = decode_work(&under("vllm", "deepseek-v4-flash", 2), CONTEXT).0;
    assert_near(read_bytes, entries * 1024.0 + index_bytes, 0.02);
}

#[test]
fn dense_layers_among_sparse_ones_read_the_whole_context() {
    // At four ranks each has one of MiniMax-M3's KV heads, and all of the indexers' keys.
    let read_bytes = decode_work(&under("vllm", "minimax-m3", 4), CONTEXT).0;
    assert_near(read_bytes, (3.0 * CONTEXT + 57.0 * 2048.0) * 512.0 + 57.0 * 256.0 * CONTEXT, 1e-9);
}

#[test]
fn each_format_of_a_mixed_checkpoint_is_computed_at_its_own_rate() {
    // An H200 multiplies DeepSeek-V4's FP8 attention at twice the 16-bit rate, and has no FP4 for its experts.
    let flash = replica("deepseek-v4-flash", "h200-sxm", tp(2));
    let work = flash.work(&Batch { prefilled: 1.0, ..Batch::default() });
    let expert_flops = 2.0 * flash.model.params.routed_experts as f64 * 6.0 / 256.0;
    let at_16_bits = expert_flops + (work.flops - expert_flops) / 2.0;
    assert_near(work.compute_s * 2.0 * 989e12, at_16_bits, 0.01);
}
