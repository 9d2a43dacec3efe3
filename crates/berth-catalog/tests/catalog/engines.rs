use berth_catalog::{Engine, Link, Schedule, Silicon};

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
