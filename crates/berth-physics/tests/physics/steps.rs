//! With every efficiency at 1 and every overhead at 0, a term is the datasheet's arithmetic.

use berth_catalog::Dtype;
use berth_physics::Constant::*;
use berth_physics::{Layout, Replica, StepCost};

use crate::{assert_near, replica, tp};

fn ideal(replica: &Replica) -> StepCost {
    let mut constants = replica.constants;
    let shares =
        [BandwidthEfficiency, KvReadSpeed, ComputeEfficiency, AttentionSpeed, RoutingSpread, LinkEfficiency];
    shares.into_iter().for_each(|share| constants[share] = 1.0);
    constants[LatentDecodeSpeed] = 1.0;
    constants[PcieEfficiency] = 0.4;
    constants[ExpertHalfWidth] = 0.0;
    replica.cost_with(&constants)
}

/// The part of a step's collectives that 1,000 prompt tokens add.
fn traffic_s(replica: &Replica) -> f64 {
    let collectives = |tokens| ideal(replica).terms(&replica.prefill_batch(1.0, tokens)).collectives;
    collectives(1000.0) - collectives(0.0)
}

#[test]
fn a_decode_reads_the_weights_and_its_context() {
    let llama = replica("llama3-8b", "h100-sxm", tp(1));
    let terms = ideal(&llama).terms(&llama.decode_batch(10.0, 4000.0));
    // 8.03 billion weights less the input matrix, and 128 KiB a token.
    assert_near(terms.weights, 2.0 * (8.03e9 - 128_256.0 * 4096.0) / 3.35e12, 1e-3);
    assert_near(terms.kv, 40_000.0 * 131_072.0 / 3.35e12, 1e-9);
    assert!(terms.is_memory_bound());
}

#[test]
fn a_prompt_takes_two_operations_for_each_weight_and_token() {
    let llama = replica("llama3-8b", "h100-sxm", tp(1));
    let terms = ideal(&llama).terms(&llama.prefill_batch(1.0, 8000.0));
    assert_near(terms.compute, 2.0 * 6.98e9 * 8000.0 / 989e12, 1e-3);
    let pairs = 8000.0 * 8000.0 / 2.0;
    assert_near(terms.attention, 4.0 * 32.0 * 4096.0 * pairs / 989e12 + 8000.0 * 131_072.0 / 3.35e12, 1e-9);
    assert!(!terms.is_memory_bound());
}

#[test]
fn mxfp4_experts_run_at_the_fp8_rate_or_are_unpacked_and_the_other_weights_are_not() {
    // gpt-oss-20b has 24 layers, in which a token visits 4 experts of three matrices.
    let expert_flops = 2.0 * 24.0 * 4.0 * 3.0 * 2880.0 * 2880.0;
    // Halving a speed adds the time of whatever runs at it.
    let time_at = |silicon, speed| {
        let gpt = replica("gpt-oss-20b", silicon, tp(1));
        let compute_s = |share| {
            let mut constants = gpt.constants;
            for one in [ComputeEfficiency, ExpertSpeed, WeightOnlySpeed, LowPrecisionGain] {
                constants[one] = 1.0;
            }
            constants[speed] = share;
            gpt.cost_with(&constants).terms(&gpt.prefill_batch(1.0, 1000.0)).compute / 1000.0
        };
        compute_s(0.5) - compute_s(1.0)
    };
    assert_near(time_at("b200", ExpertSpeed), expert_flops / 4500e12, 1e-2);
    assert_near(time_at("h100-sxm", WeightOnlySpeed), expert_flops / 989e12, 1e-2);
}

#[test]
fn an_fp8_cache_speeds_up_attention_only_on_a_chip_with_fp8_arithmetic() {
    let speedup = |silicon| {
        let attention_s = |kv_dtype| {
            let llama = replica("llama3-8b", silicon, Layout { kv_dtype, ..tp(1) });
            let mut constants = llama.constants;
            constants[Fp8AttentionGain] = 1.0;
            llama.cost_with(&constants).terms(&llama.prefill_batch(1.0, 100_000.0)).attention
        };
        attention_s(None) / attention_s(Some(Dtype::Fp8))
    };
    assert_near(speedup("h100-sxm"), 2.0, 1e-2);
    assert_near(speedup("a100-80g"), 1.0, 1e-2);
}

#[test]
fn a_larger_batch_touches_more_experts() {
    let mixtral = replica("mixtral-8x7b", "b200", tp(1));
    let weights = |sequences| ideal(&mixtral).terms(&mixtral.decode_batch(sequences, 1.0)).weights;
    let all_experts = 32.0 * 8.0 * 3.0 * 4096.0 * 14_336.0 * 2.0 / 8e12;
    assert_near(weights(2.0) - weights(1.0), all_experts * (0.75 - 0.75 * 0.75), 1e-9);
    assert_near(weights(500.0) - weights(1.0), all_experts * 0.75, 1e-9);
}

#[test]
fn an_all_reduce_runs_at_the_rate_of_its_links() {
    // Two a layer, of 8 KiB a token; a ring of two sends all of that.
    let bytes = 64.0 * 8192.0 * 1000.0;
    assert_near(traffic_s(&replica("llama3-8b", "h100-sxm", tp(2))), bytes / 450e9, 1e-9);
    assert_near(traffic_s(&replica("llama3-8b", "mi300x", tp(2))), bytes / 64e9, 1e-9);
    assert_near(traffic_s(&replica("llama3-8b", "l40s", tp(2))), bytes / (0.4 * 32e9), 1e-9);
    let two_nodes = bytes * (1.75 / 450e9 + 1.0 / 8.0 / 50e9);
    assert_near(traffic_s(&replica("llama3-8b", "h100-sxm", tp(16))), two_nodes, 1e-9);
}

#[test]
fn a_token_passes_through_every_pipeline_stage() {
    let step_s = |layout| {
        let llama = replica("llama3-70b", "h200-sxm", layout);
        llama.cost.step_s(&llama.decode_batch(8.0, 1000.0))
    };
    let (whole, staged) = (step_s(tp(2)), step_s(Layout { pp: 2, ..tp(2) }));
    assert!(staged > whole && staged < 1.05 * whole, "{staged} against {whole}");
}

#[test]
fn data_parallel_attention_divides_the_read_of_the_latent_cache() {
    let kv_s = |layout| {
        let deepseek = replica("deepseek-v3", "h200-sxm", layout);
        ideal(&deepseek).terms(&deepseek.decode_batch(64.0, 8000.0)).kv
    };
    assert_near(kv_s(tp(8)), 512_000.0 * 70_272.0 / 4.8e12, 1e-9);
    // With all 128 heads on a rank, arithmetic on the latent takes longer than reading it.
    let flops = 61.0 * 128.0 * 2.0 * (576.0 + 512.0);
    assert_near(kv_s(Layout { dp_attention: true, ..tp(8) }), 64_000.0 * flops / 989e12, 1e-9);
}

#[test]
fn data_parallel_ranks_prefill_side_by_side() {
    let deepseek = replica("deepseek-v3", "h200-sxm", Layout { dp_attention: true, ..tp(8) });
    let terms = |prompts| ideal(&deepseek).terms(&deepseek.prefill_batch(prompts, 1000.0));
    let [one, eight, sixteen] = [1.0, 8.0, 16.0].map(terms);
    // Each rank attends to its own prompts and sends their tokens over its own links.
    assert_near(eight.attention, one.attention, 1e-9);
    assert_near(eight.collectives, one.collectives, 1e-9);
    assert_near(sixteen.attention, 2.0 * one.attention, 1e-9);
}

#[test]
fn a_small_model_waits_for_the_host() {
    let small = replica("smollm2-135m", "b200", tp(1));
    let batch = small.decode_batch(1.0, 100.0);
    let terms = small.cost.terms(&batch);
    assert_near(small.cost.step_s(&batch), small.constants[HostFloorUs] * 1e-6 + terms.host, 1e-9);
}

#[test]
fn a_replica_behind_a_prefill_replica_launches_no_prompt() {
    let llama = replica("llama3-70b", "h100-sxm", Layout { engine: "sglang".parse().unwrap(), ..tp(8) });
    let arrival = llama.decode_batch(8.0, 1000.0) + llama.prefill_batch(1.0, 1.0);
    let decode_s = llama.cost.step_s(&llama.decode_batch(9.0, 1000.0));
    assert_near(llama.cost.behind_prefill().step_s(&arrival), decode_s, 0.02);
    assert!(llama.cost.step_s(&arrival) > 2.0 * decode_s);
}

#[test]
fn a_draft_takes_its_weights_and_cache_from_the_kv_cache() {
    let plain = replica("deepseek-v3", "h200-sxm", tp(8));
    let drafting = plain.clone().speculating(&tp(8), 2, 0.05).unwrap();
    // The prediction layer is a 62nd.
    assert_near(drafting.memory.weights_bytes, plain.memory.weights_bytes * 62.0 / 61.0, 1e-9);
    let left_bytes = plain.memory.kv_bytes - plain.memory.weights_bytes / 61.0;
    assert_near(drafting.pool.capacity, left_bytes / (62.0 * 576.0 * 2.0), 1e-3);
}

#[test]
fn verifying_a_draft_multiplies_arithmetic_but_not_reads() {
    let llama = replica("llama3-8b", "h100-sxm", tp(1));
    let batch = llama.decode_batch(16.0, 2000.0);
    let (plain, verifying) = (llama.cost.terms(&batch), llama.cost.speculating(3, 0.0).terms(&batch));
    assert_near(verifying.compute, 4.0 * plain.compute, 1e-12);
    assert_eq!((verifying.weights, verifying.kv), (plain.weights, plain.kv));
}

#[test]
fn sparse_attention_reads_only_its_top_tokens_and_its_index() {
    let glm = replica("glm-5", "b300", tp(8));
    let kv_s = |context| ideal(&glm).terms(&glm.decode_batch(1.0, context)).kv;
    assert_near(kv_s(50_000.0) - kv_s(10_000.0), 40_000.0 * 78.0 * 132.0 / 8e12, 1e-9);
}

#[test]
fn an_idle_server_answers_a_short_prompt_in_tens_of_milliseconds() {
    let ttft_s = replica("llama3-8b", "h100-sxm", tp(1)).lone_request(128.0, 128.0).ttft_s;
    assert!((0.012..0.030).contains(&ttft_s), "{ttft_s}");
}

#[test]
fn the_program_names_each_term() {
    let mut mixtral = replica("mixtral-8x7b", "h100-sxm", tp(2));
    // Starting values, so that a new fit leaves the snapshot alone.
    let start = |index: usize| Some(berth_physics::Parameter::all()[index].start);
    mixtral.constants = berth_physics::Constants::resolve(&mixtral.silicon, mixtral.settings.engine, start);
    let program = mixtral.cost_with(&mixtral.constants).slowed(1.25).program();
    insta::assert_snapshot!(format!("{}\nforward ({});", program.functions.join("\n"), program.forward));
}
