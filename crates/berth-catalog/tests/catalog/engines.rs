use berth_catalog::{Engine, Link, Schedule, SglangShape, Silicon};

use crate::assert_refused;

fn defaults(engine: &str, silicon: &str) -> berth_catalog::EngineDefaults {
    engine.parse::<Engine>().unwrap().defaults(Silicon::find(silicon).unwrap())
}

#[test]
fn vllms_batch_limits_follow_the_chips_memory_but_for_the_a100() {
    for (engine, silicon, limits) in [
        ("vllm", "b200", (16384, 1024)),
        ("vllm@0.11", "b200", (8192, 1024)),
        ("vllm", "h100-sxm", (8192, 1024)),
        ("vllm", "a100-80g", (2048, 256)),
        ("vllm", "l40s", (2048, 256)),
        ("vllm", "tpu-v5e", (512, 256)),
    ] {
        let defaults = defaults(engine, silicon);
        assert_eq!((defaults.max_num_batched_tokens, defaults.max_num_seqs), limits, "{engine} on {silicon}");
    }
}

#[test]
fn defaults_follow_the_engine_and_its_release() {
    assert_eq!(defaults("vLLM@v0.15.1", "l4").gpu_memory_utilization, 0.90);
    assert_eq!(defaults("vllm@0.35", "l4").block_tokens, 64);
    assert_eq!(defaults("sglang", "l40s").max_num_batched_tokens, 4096);
    assert_eq!(defaults("sglang", "l40s").schedule, Schedule::PrefillFirst);
    assert_eq!(defaults("TensorRT-LLM", "l40s").schedule, Schedule::NoEvict);
    assert_eq!(Engine::named("vllm", "2024").unwrap().version, Some((0, 5)));
    assert_refused("vllm@new".parse::<Engine>(), "not a release");
}

#[test]
fn a_group_on_a_mesh_uses_only_its_own_links() {
    let link = |key, chips| Silicon::find(key).unwrap().link_for(chips);
    assert_eq!((link("mi300x", 2), link("mi300x", 8)), ((Link::Mesh, 64e9), (Link::Mesh, 448e9)));
    assert_eq!(link("h100-sxm", 2), (Link::Switch, 450e9));
    assert_eq!(link("h100-nvl", 4).0, Link::Pcie);
}

#[test]
fn every_catalog_chip_is_sound_and_has_its_sources() {
    for silicon in Silicon::catalog() {
        silicon.check().unwrap();
        assert!(!silicon.sources.is_empty() && silicon.price_hr.is_some() == silicon.price_source.is_some());
    }
}

#[test]
fn a_bare_name_is_the_current_release() {
    assert_eq!(defaults("vllm", "h100-sxm"), defaults("vllm@0.36", "h100-sxm"));
    assert_eq!([defaults("vllm", "l4").block_tokens, defaults("vllm@0.20", "l4").block_tokens], [64, 16]);
}

#[test]
fn sglangs_fraction_leaves_room_for_its_steps_and_graphs() {
    let fraction = |key, step_tokens, stated_batch_limit| {
        let shape = SglangShape { tp: 1, pp: 1, attention_ranks: 1, step_tokens, stated_batch_limit };
        shape.memory_fraction(Silicon::find(key).unwrap())
    };
    // 512 + 1.5 × 8,192 + 128 + 2 × 256 = 13,440 of an H100's 81,559 MiB, and 3,584 more for 2,048 graphs.
    assert_eq!(fraction("h100-sxm", 8192, None), 0.83);
    assert_eq!(fraction("h100-sxm", 8192, Some(2048)), 0.79);
    // A large chip keeps 10,240 MiB back however small the step, and a small one does not.
    assert_eq!(fraction("h100-sxm", 512, None), 0.87);
    assert_eq!(fraction("l40s", 512, None), 0.91);
}
