use berth_catalog::{Engine, Model, Silicon};
use berth_physics::{Constant, Parameter, Profile, Replica};

use crate::tp;

const FIXTURE: &str = include_str!("../../../../tests/fixtures/formats/profile-v1.json");

#[test]
fn the_built_in_profile_keeps_its_bounds() {
    let profile = Profile::built_in();
    assert_eq!(&Profile::from_json(&profile.to_json()).unwrap(), profile);
    for parameter in Parameter::all() {
        assert!(parameter.is_fitted() || !profile.values.contains_key(&parameter.key), "{}", parameter.key);
        assert!((parameter.min..=parameter.max).contains(&profile.value(parameter)), "{}", parameter.key);
        assert!(!parameter.constant.meaning().is_empty(), "{}", parameter.key);
    }
}

#[test]
fn a_profile_of_version_1_has_the_later_terms_turned_off() {
    let profile = Profile::from_json(FIXTURE).unwrap();
    let constants = profile.constants(Silicon::find("l4").unwrap(), Engine::default());
    // The fixture's general value, which neither the card's kind of memory nor its own factor changes.
    assert_eq!(constants[Constant::BandwidthEfficiency], 0.8);
    for later in [Constant::FlopPicojoules, Constant::HostFloorUs, Constant::MixedKvShare, Constant::IntakeUs]
    {
        assert_eq!(constants[later], 0.0, "{later:?}");
    }
    assert_eq!(Profile::from_json(&profile.to_json()).unwrap(), profile);
}

#[test]
fn a_lower_power_limit_lowers_the_rate_of_arithmetic() {
    let efficiency = |watts: f64| {
        let silicon =
            Silicon { key: "own".into(), tdp_w: Some(watts), ..Silicon::find("h100-sxm").unwrap().clone() };
        Profile::built_in().constants(&silicon, Engine::default())[Constant::ComputeEfficiency]
    };
    assert!(efficiency(700.0) > 1.2 * efficiency(350.0));
    // Far below the limit that the clocks allow, the rate is in proportion to the power.
    crate::assert_near(efficiency(20.0), 2.0 * efficiency(10.0), 0.01);
}

#[test]
fn a_calibration_applies_to_its_accelerator_and_its_band_to_what_was_measured() {
    let profile = Profile::from_json(FIXTURE).unwrap();
    let on = |model: &str, silicon: &str| {
        Replica::new(&Model::load(model).unwrap(), Silicon::find(silicon).unwrap(), &tp(1), &profile).unwrap()
    };
    let (measured, other_model, other_chip) =
        (on("llama3-8b", "a10g"), on("qwen3-4b", "a10g"), on("llama3-8b", "h100-sxm"));
    let efficiency = |replica: &Replica| replica.constants[Constant::BandwidthEfficiency];
    assert_eq!([&measured, &other_model, &other_chip].map(efficiency), [0.7, 0.7, 0.8]);
    assert_eq!(
        [&measured, &other_model, &other_chip].map(|replica| replica.evidence.slowdown()),
        [1.04, 1.4, 1.2]
    );
    assert_eq!((measured.evidence.tag(), measured.evidence.support.rows), ("MEASURED", 12));
}

#[test]
fn a_broken_profile_is_refused_with_the_cause() {
    let breakages = [
        ("\"version\": 1", "\"version\": 3", "version 3"),
        ("berth-profile", "berth-plan", "not a profile"),
        ("\"layer_us\"", "\"layer_ms\"", "did you mean `layer_us`"),
        ("\"bandwidth_efficiency\": 0.7", "\"bandwidth_efficiency\": 1.7", "bandwidth_efficiency is 1.7"),
        ("\"high\": 1.04", "\"high\": 0.5", "a band needs"),
    ];
    for (sound, broken, cause) in breakages {
        let refusal = Profile::from_json(&FIXTURE.replace(sound, broken)).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn an_engine_without_a_version_gets_the_newest_constants() {
    let constants = |engine: &str| {
        Profile::built_in().constants(Silicon::find("h100-sxm").unwrap(), engine.parse::<Engine>().unwrap())
    };
    assert_eq!(constants("vllm"), constants("vllm@9.9"));
    assert!(constants("vllm@0.5")[Constant::SequenceUs] > constants("vllm")[Constant::SequenceUs]);
}
