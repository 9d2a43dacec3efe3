use berth_catalog::{Dtype, Link, Model, Silicon};

use crate::{assert_near, assert_refused};

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/formats");

#[test]
fn version_1_files_open() {
    let silicon = Silicon::load(&format!("{FORMATS}/silicon-v1.toml")).unwrap();
    assert_eq!(
        (&*silicon.key, silicon.link_for(2), silicon.price_hr),
        ("a100-pcie", (Link::Pcie, 32e9), Some(1.19))
    );
    let model = Model::load(&format!("{FORMATS}/model-v1.toml")).unwrap();
    assert_eq!(
        (model.kv_bytes_per_token(Dtype::Bf16), model.checkpoint.as_deref()),
        (65_536.0, Some("/models/half-llama"))
    );
}

#[test]
fn a_chip_like_another_has_its_figures_but_not_its_name_or_price() {
    let silicon =
        Silicon::from_toml("big.toml", "version = 1\nlike = 'h100-sxm'\nlink = 'PCIe'\nmemory_gb = 160")
            .unwrap();
    assert_eq!((&*silicon.key, silicon.bf16_tflops, silicon.price_hr), ("big", 989.0, None));
    assert_eq!(silicon.memory_bytes(), 160e9);
    let doubled =
        Silicon::from_toml("48.toml", "version = 1\nlike = 'rtx-4090'\nmemory_mib = 49140").unwrap();
    assert_eq!((doubled.memory_gb, doubled.memory_bytes()), (48.0, 49_140.0 * 1_048_576.0));
}

#[test]
fn a_faulty_chip_file_is_refused_with_the_cause() {
    for (text, words) in [
        ("", "my.toml: the file is empty"),
        ("like = 'l4'", "start it with `version = 1`"),
        ("version = 2", "has version 2"),
        ("version = 1\nlike = 'l4", "my.toml:2:"),
        (
            "version = 1\nlike = 'l4'\nmemory_bg = 3",
            "my.toml:3: unknown field `memory_bg`; did you mean `memory_gb`?",
        ),
        ("version = 1\nlike = 'l4'\nmemory_gb = 'lots'", "my.toml:3:"),
        ("version = 1\nmemory_gb = 3", "missing field `bf16_tflops`"),
        ("version = 1\nlike = 'l4'\nbandwidth_gb_s = nan", "`bandwidth_gb_s` must be between"),
        ("version = 1\nlike = 'l4'\nprice_hr = -1", "`price_hr` must be between"),
    ] {
        assert_refused(Silicon::from_toml("my.toml", text), words);
    }
}

#[test]
fn a_slip_in_a_models_config_is_refused() {
    let text = "version = 1\nlike = 'llama3-8b'\n[config]\nnum_key_value_head = 4";
    assert_refused(Model::from_toml("my.toml", text), "did you mean `num_key_value_heads`?");
}

#[test]
fn a_model_from_its_totals_keeps_them() {
    let text = "version = 1\ntotal_params_b = 30.5\nactive_params_b = 3.3\nn_layers = 48\nn_heads = 32\nn_kv_heads = 4\nhead_dim = 128";
    let model = Model::from_toml("my.toml", text).unwrap();
    model.check().unwrap();
    assert_near(model.total_params() as f64, 30.5e9, 1e-6);
    assert_near(model.active_params() as f64, 3.3e9, 1e-6);
    assert_eq!(model.kv_bytes_per_token(Dtype::Bf16), 48.0 * 2.0 * 4.0 * 128.0 * 2.0);
}

#[test]
fn every_catalog_chip_is_valid_and_can_be_started_from() {
    for chip in Silicon::catalog() {
        let own = Silicon::from_toml("my.toml", &format!("version = 1\nlike = '{}'", chip.key)).unwrap();
        assert_eq!((own.memory_bytes(), own.bf16_tflops), (chip.memory_bytes(), chip.bf16_tflops));
    }
}

#[test]
fn newer_chips_have_the_memory_that_their_drivers_report() {
    for (key, mib, gb_s) in [("gb300", 284_208, 8000), ("h20", 97_871, 4000), ("rtx-3090", 24_576, 936)] {
        let chip = Silicon::find(key).unwrap();
        assert_eq!((chip.memory_mib, chip.bandwidth_gb_s), (Some(mib.into()), gb_s.into()));
    }
}
