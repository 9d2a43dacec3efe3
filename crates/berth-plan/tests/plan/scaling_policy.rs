//! The autoscaler's policy.

use berth_plan::autoscale::policy::{ScalingPolicy, ScalingSignal, default_cold_start_s};

const POLICY: ScalingPolicy = ScalingPolicy {
    min_replicas: 2,
    max_replicas: 8,
    signal: ScalingSignal::InFlight,
    threshold: 24.0,
    cold_start_s: None,
};

#[test]
fn a_70b_model_starts_from_nothing_in_the_published_10_to_15_minutes() {
    assert!((600.0..=900.0).contains(&POLICY.cold_start_s_for(141e9)));
    assert!(default_cold_start_s(16e9) < default_cold_start_s(141e9) - 180.0);
    assert_eq!(ScalingPolicy { cold_start_s: Some(90.0), ..POLICY }.cold_start_s_for(141e9), 90.0);
}

#[test]
fn a_policy_that_cannot_be_carried_out_is_refused_by_its_flag() {
    assert_eq!(POLICY.check(), Ok(()));
    for (policy, cause) in [
        (ScalingPolicy { min_replicas: 0, ..POLICY }, "least replicas"),
        (ScalingPolicy { max_replicas: 1, ..POLICY }, "most replicas"),
        (ScalingPolicy { signal: ScalingSignal::Kv, ..POLICY }, "--scale-on kv must be between 0.01 and 1"),
        (ScalingPolicy { threshold: f64::NAN, ..POLICY }, "--scale-on in-flight"),
        (ScalingPolicy { cold_start_s: Some(-1.0), ..POLICY }, "--cold-start"),
    ] {
        let refusal = policy.check().unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
