use berth_catalog::{Dtype, Model, Silicon};
use berth_placement::{Accelerator, Bound, Estimate, Rating, Workload, estimate};

use crate::workload;

fn chip(key: &str) -> Accelerator {
    Silicon::find(key).unwrap().clone().into()
}

fn on(key: &str, workload: &Workload) -> Estimate {
    estimate(workload, &chip(key), 2.0).unwrap()
}

#[test]
fn a_replica_has_the_fewest_chips_that_an_engine_can_use() {
    // 141 GB of weights would fit three 48 GB chips, but 3 does not divide 64 heads.
    assert_eq!(on("l40s", &workload("llama3-70b")).n_devices, 4);
    assert_eq!(on("mi300x", &workload("llama3-70b")).n_devices, 1);
    assert!(on("l40s", &workload("deepseek-v3")).reason.contains("one node"));
}

#[test]
fn a_batch_that_outgrows_the_cache_takes_more_chips() {
    // 128 × 8,448 tokens × 128 KiB is 132 GiB.
    let long = Workload { batch: 128, prompt_tokens: 8192.0, ..workload("llama3-8b") };
    assert_eq!(on("h100-sxm", &long).n_devices, 4);
}

#[test]
fn no_decode_is_faster_than_reading_what_a_token_uses() {
    for model in Model::catalog().into_iter().filter(|model| model.experts.is_none()) {
        let weights = model.weights();
        let workload = Workload::new(model);
        for silicon in Silicon::catalog() {
            let estimate = on(&silicon.key, &workload);
            let bandwidth = silicon.bandwidth_bytes_s() * f64::from(estimate.n_devices);
            assert!(
                !estimate.feasible
                    || estimate.tpot_ms > 1e3 * (weights.bytes() - weights.idle_bytes) / bandwidth
            );
        }
    }
}

#[test]
fn a_large_batch_reads_nearly_every_expert() {
    // 61 GB at 4.8 TB/s is 12.7 ms; the active weights alone would take 1.4 ms.
    assert!(on("h200-sxm", &Workload { batch: 64, ..workload("qwen3-30b-a3b") }).tpot_ms > 12.0);
}

#[test]
fn decode_is_bound_by_memory_until_the_batch_is_large() {
    let short = |batch| Workload { batch, prompt_tokens: 16.0, output_tokens: 16.0, ..workload("llama3-8b") };
    assert_eq!(
        [8, 2048].map(|batch| on("h100-sxm", &short(batch)).bound.unwrap()),
        [Bound::Memory, Bound::Compute]
    );
}

#[test]
fn replicas_carry_the_prefill_load_and_are_paid_for_by_the_tokens_sold() {
    // 30 prompts of 4,096 tokens at 14 GFLOP each are 1.7 PFLOP a second, and a chip peaks at 0.99.
    let heavy = Workload {
        prompt_tokens: 4096.0,
        output_tokens: 8.0,
        batch: 64,
        arrival_rps: Some(30.0),
        ..workload("llama3-8b")
    };
    let sized = on("h100-sxm", &heavy);
    assert!(sized.replicas >= 3 && sized.utilization <= 0.85 && sized.p99_ttft_ms.unwrap() > sized.ttft_ms);
    assert!(
        (sized.cost_per_mtok - f64::from(sized.replicas) * 2.0 / (30.0 * 8.0 * 3600.0) * 1e6).abs() < 1e-9
    );
    let target_ms = sized.ttft_ms * 2.5;
    let tight = on("h100-sxm", &Workload { p99_ttft_ms: Some(target_ms), ..heavy });
    assert!(tight.replicas > sized.replicas && tight.p99_ttft_ms.unwrap() <= target_ms);
}

#[test]
fn a_missed_slo_keeps_its_timings_but_has_no_cost() {
    let missed = on("l40s", &Workload { p99_tpot_ms: Some(1.0), ..workload("llama3-8b") });
    assert!(!missed.feasible && missed.reason.starts_with("TPOT") && missed.tpot_ms.is_finite());
    assert!(serde_json::json!(missed)["cost_per_mtok"].is_null());
}

#[test]
fn senseless_workloads_and_prices_are_refused() {
    let llama = workload("llama3-8b");
    assert!(estimate(&Workload { batch: 0, ..llama.clone() }, &chip("l4"), 1.0).is_err());
    assert!(estimate(&Workload { arrival_rps: Some(f64::NAN), ..llama.clone() }, &chip("l4"), 1.0).is_err());
    assert!(estimate(&llama, &chip("l4"), -1.0).is_err());
}

#[test]
fn a_prompt_takes_about_two_operations_for_each_weight_and_token() {
    let flops = workload("llama3-8b").signature().unwrap().prefill_flops_per_request;
    assert!((flops / (2.0 * 6.98e9 * 1024.0) - 1.0).abs() < 0.05);
}

#[test]
fn an_unchanged_rating_or_summary_changes_nothing() {
    for accelerator in Silicon::catalog().iter().map(|silicon| chip(&silicon.key)) {
        assert_eq!(
            Accelerator::rated(&accelerator.rating(), Some(accelerator.clone())).unwrap(),
            accelerator
        );
    }
    for model in Model::catalog() {
        assert_eq!(model.summary().model_from(&model).unwrap(), model);
    }
}

#[test]
fn a_changed_chip_is_no_longer_measured() {
    let rating = Rating { hbm_bw_tbs: 6.7, ..chip("h100-sxm").rating() };
    let faster = Accelerator::rated(&rating, Some(chip("h100-sxm"))).unwrap();
    let llama = Workload::new(Model::find("llama3-8b").unwrap().with_weight_dtype(Dtype::Fp8));
    let (before, after) = (on("h100-sxm", &llama), estimate(&llama, &faster, 2.0).unwrap());
    assert!(before.measured && !after.measured && after.tpot_ms < before.tpot_ms);
}
