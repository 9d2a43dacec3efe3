use berth_catalog::{Dtype, Model, Silicon};
use berth_physics::{Batch, Layout, Profile, Replica};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const MODELS: [&str; 10] = [
    "smollm2-135m",
    "llama3-8b",
    "llama3-70b",
    "mixtral-8x7b",
    "qwen3-30b-a3b",
    "deepseek-v2-lite",
    "gpt-oss-120b",
    "gemma3-27b",
    "qwen3-next-80b-a3b",
    "glm-5",
];

fn replicas() -> impl Strategy<Value = Replica> {
    let engines = vec!["vllm", "vllm@0.5", "sglang", "trtllm", "llamacpp"];
    let dtypes = vec![None, Some(Dtype::Fp8), Some(Dtype::Nvfp4), Some(Dtype::Int4)];
    let split = (0..5u32, 1..3u32, any::<bool>());
    let choices = (select(&MODELS[..]), select(Silicon::catalog()), select(engines), select(dtypes), split);
    choices.prop_filter_map(
        "cannot run",
        |(model, silicon, engine, weight_dtype, (power, pp, dp_attention))| {
            let engine = engine.parse().unwrap();
            let layout =
                Layout { engine, weight_dtype, tp: 1 << power, pp, dp_attention, ..Layout::default() };
            Replica::new(&Model::load(model).unwrap(), &silicon, &layout, Profile::built_in()).ok()
        },
    )
}

/// Decodes, their context, and a prompt's length. There is always a token.
fn shapes() -> impl Strategy<Value = [f64; 3]> {
    let scale = |most: f64| (0.0..most.ln()).prop_map(|log: f64| log.exp().floor());
    (scale(1024.0), scale(1e5), scale(16_384.0), 0..3).prop_map(|(decodes, context, prompt, kind)| {
        [if kind == 0 { 0.0 } else { decodes }, context, if kind == 1 { 0.0 } else { prompt }]
    })
}

fn batch(replica: &Replica, [decodes, context, prompt]: [f64; 3]) -> Batch {
    replica.decode_batch(decodes, context) + replica.prefill_batch(1.0, prompt)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_step_is_under_the_datasheet_roofline(replica in replicas(), shape in shapes()) {
        let (batch, model, silicon) = (batch(&replica, shape), &replica.model, &replica.silicon);
        let ranks = f64::from(replica.settings.tp);
        let weights = (model.active_params() - model.params.embedding - model.params.head) as f64;
        let dtype = replica.settings.weight_dtype;
        let peak = silicon.peak_flops(dtype).max(silicon.peak_flops(model.dtype));
        let arithmetic_s = 2.0 * weights * (batch.decoding + batch.prefilled) / (ranks * peak);
        let reading_s = weights * f64::from(dtype.bits()) / 8.0 / (ranks * silicon.bandwidth_bytes_s());
        let roofline_s = replica.work(&batch).roofline_s();
        prop_assert!(roofline_s >= 0.999 * arithmetic_s.max(reading_s));
        prop_assert!(replica.cost.step_s(&batch) >= roofline_s);
    }

    #[test]
    fn more_tokens_or_context_never_make_a_step_faster(
        replica in replicas(),
        shape in shapes(),
        grown in 0..3usize,
        more in 1..5000u32,
    ) {
        let mut larger = shape;
        larger[grown] += f64::from(more);
        let step_s = |shape| replica.cost.step_s(&batch(&replica, shape));
        prop_assert!(step_s(larger).is_finite() && step_s(larger) >= step_s(shape));
    }
}
