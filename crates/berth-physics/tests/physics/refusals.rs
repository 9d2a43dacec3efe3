//! What engines refuse on an accelerator.

use berth_catalog::{Dtype, Model, Silicon};
use berth_physics::{Layout, Profile, Replica, Unrunnable};

fn under(engine: &str) -> Layout {
    Layout { engine: engine.parse().unwrap(), ..Layout::default() }
}

fn weights(engine: &str, dtype: Dtype) -> Layout {
    Layout { weight_dtype: Some(dtype), ..under(engine) }
}

fn kv(engine: &str, dtype: Dtype) -> Layout {
    Layout { kv_dtype: Some(dtype), ..under(engine) }
}

fn accepts(model: &str, silicon: &str, layout: Layout) -> Result<(), Unrunnable> {
    layout.check_engine_accepts(&Model::find(model).unwrap(), Silicon::find(silicon).unwrap())
}

#[test]
fn a_layout_is_refused_on_one_accelerator_and_accepted_on_a_later_one() {
    for (model, layout, refused_on, cause, accepted_on) in [
        ("gpt-oss-20b", under("vllm"), "t4", "compute capability 8.0", "a10g"),
        ("qwen3-4b", kv("vllm", Dtype::Fp8), "t4", "no fp8 KV cache", "a10g"),
        ("gemma2-9b", under("vllm"), "t4", "float16", "l4"),
        ("qwen3-4b", weights("sglang", Dtype::Fp8), "t4", "fp8 weights", "a10g"),
        ("qwen3-4b", under("trtllm"), "t4", "does not run", "a10g"),
        ("qwen3-4b", under("trtllm"), "mi300x", "only on NVIDIA", "l40s"),
        ("glm-5", under("vllm"), "l40s", "sparse attention", "h200-sxm"),
        ("qwen3-4b", weights("trtllm", Dtype::Fp8), "a100-80g", "from Ada", "l40s"),
        ("deepseek-v3", under("trtllm"), "l40s", "block scales", "b200"),
        ("qwen3-4b", weights("trtllm", Dtype::Nvfp4), "h100-sxm", "only on Blackwell", "rtx-5090"),
        ("qwen3-4b", under("sglang"), "tpu-v6e", "does not run", "mi300x"),
        ("qwen3-4b", under("llamacpp"), "trn2", "does not run", "cpu-spr"),
        ("gpt-oss-20b", under("vllm"), "trn2", "no mxfp4 weights", "tpu-v6e"),
        ("qwen3-4b", Layout { block_size: Some(8), ..under("vllm") }, "l4", "multiple of 16", "cpu-spr"),
    ] {
        let refusal = accepts(model, refused_on, layout).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{model} on {refused_on}: {refusal}");
        assert_eq!(accepts(model, accepted_on, layout), Ok(()), "{model} on {accepted_on}");
    }
}

#[test]
fn flags_that_an_engine_does_not_have_are_refused_anywhere() {
    for (layout, cause) in [
        (kv("vllm", Dtype::Int4), "no plain int4 KV cache"),
        (kv("sglang", Dtype::Int8), "no plain int8 KV cache"),
        (kv("llamacpp", Dtype::Fp8), "q8_0"),
        (Layout { max_num_seqs: Some(257), ..under("llamacpp") }, "at most 256 slots"),
        (Layout { tp: 2, ep: 2, ..under("llamacpp") }, "no expert or data parallelism"),
        (Layout { tp: 2, pp: 2, ..under("llamacpp") }, "not both"),
        (Layout { pp: 9, ..under("llamacpp") }, "one node"),
        (Layout { pp: 9, ..under("vllm") }, "evenly among 2 nodes"),
        (
            Layout { block_size: Some(64), max_num_batched_tokens: Some(1000), ..under("sglang") },
            "multiple of",
        ),
    ] {
        let refusal = accepts("qwen3-30b-a3b", "h100-sxm", layout).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_rule_holds_only_from_the_release_that_brought_it() {
    assert_eq!(accepts("qwen3-4b", "t4", kv("vllm@0.6", Dtype::Fp8)), Ok(()));
}

#[test]
fn a_measured_run_can_be_sized_although_berth_would_not_recommend_it() {
    let (model, silicon) = (Model::find("qwen3-4b").unwrap(), Silicon::find("l4").unwrap());
    let layout = kv("vllm", Dtype::Int4);
    assert!(matches!(
        Replica::new(&model, silicon, &layout, Profile::built_in()),
        Err(Unrunnable::Refused(_))
    ));
    assert!(Replica::with_any_context(&model, silicon, &layout, Profile::built_in()).is_ok());
}

#[test]
fn a_tpu_takes_an_awq_checkpoint_but_no_gptq_one() {
    let on_tpu = |method: &str| {
        let config = format!(
            r#"{{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 2,
                "intermediate_size": 512, "vocab_size": 1000, "max_position_embeddings": 512,
                "quantization_config": {{"quant_method": "{method}", "bits": 4, "group_size": 128}}}}"#
        );
        let model = Model::from_config("tiny", &config).unwrap();
        under("vllm").check_engine_accepts(&model, Silicon::find("tpu-v6e").unwrap())
    };
    assert_eq!(on_tpu("awq"), Ok(()));
    assert!(on_tpu("gptq").unwrap_err().to_string().contains("no GPTQ"));
}
