//! A model's `config.json` or `params.json` through to its memory, and the other small documents that users edit.
#![no_main]

use berth_catalog::{EngineKind, Model, Silicon};
use berth_physics::{Layout, Profile, Replica};
use berth_scenario::{SavedPlan, Scenario};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(model) = Model::from_config("model", text).or_else(|_| Model::from_toml("model.toml", text)) {
        let silicon = Silicon::load("b200").expect("a catalog key");
        for engine in [EngineKind::Vllm, EngineKind::Sglang] {
            let layout = Layout { engine: engine.into(), ..Layout::default() };
            if let Ok(replica) = Replica::new(&model, &silicon, &layout, &Profile::default()) {
                let latency = replica.lone_request(100.0, 10.0);
                assert!(latency.e2e_s.is_finite() && latency.e2e_s > 0.0);
            }
        }
    }
    let _ = (Silicon::from_toml("silicon.toml", text), Profile::from_json(text));
    let _ = (SavedPlan::from_json(text), Scenario::from_toml("scenario.toml", text));
});
