//! The header of a `.gguf` file through to its model's memory.
#![no_main]

use berth_catalog::{EngineKind, Model, Silicon};
use berth_physics::{Layout, Profile, Replica};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = Model::from_gguf("model", bytes) {
        assert!(model.weights().bytes().is_finite());
        let silicon = Silicon::load("b200").expect("a catalog key");
        let layout = Layout { engine: EngineKind::LlamaCpp.into(), ..Layout::default() };
        if let Ok(replica) = Replica::new(&model, &silicon, &layout, &Profile::default()) {
            let latency = replica.lone_request(100.0, 10.0);
            assert!(latency.e2e_s.is_finite() && latency.e2e_s > 0.0);
        }
    }
});
