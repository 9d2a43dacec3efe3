//! Latency targets against histograms and means.

use berth_diagnose::{Diagnosis, Status, Thresholds, check_targets};
use berth_plan::{Metric, Target};

use crate::{judged, trace_of};

/// Each 10 s, 100 requests end: 95 get their first token within 0.5 s, and the rest within 2.5 s.
fn checked(waiting: u32, metric: Metric, target: &str) -> Diagnosis {
    let trace = trace_of((0..5).map(|n| {
        let (most, all) = (95 * n, 100 * n);
        format!(
            "vllm:num_requests_running 20\nvllm:num_requests_waiting {waiting}\nvllm:request_success_total {all}\n\
             vllm:generation_tokens_total {}\nvllm:time_to_first_token_seconds_count {all}\n\
             vllm:time_to_first_token_seconds_sum {}\nvllm:time_to_first_token_seconds_bucket{{le=\"0.5\"}} {most}\n\
             vllm:time_to_first_token_seconds_bucket{{le=\"1\"}} {most}\n\
             vllm:time_to_first_token_seconds_bucket{{le=\"2.5\"}} {all}",
            5000 * n,
            30 * n
        )
    }));
    let mut diagnosis = judged(&trace);
    check_targets(&mut diagnosis, &trace, &Thresholds::default(), &[Target::parse(metric, target).unwrap()]);
    diagnosis
}

#[test]
fn a_bucket_settles_a_target_unless_the_limit_is_inside_it() {
    let met =
        ["p99:2.5s", "p95:500ms", "p99:2s", "p99:1s"].map(|it| checked(0, Metric::Ttft, it).targets[0].met);
    assert_eq!(met, [Some(true), Some(true), None, Some(false)]);
}

#[test]
fn a_missed_target_comes_first_and_is_not_healthy() {
    let diagnosis = checked(0, Metric::Ttft, "p99:1s");
    assert!(
        diagnosis.summary.starts_with("Targets are missed: p99 TTFT within 1 s."),
        "{}",
        diagnosis.summary
    );
    assert_eq!(
        (diagnosis.status, checked(0, Metric::Ttft, "p99:3s").status),
        (Status::Inconclusive, Status::Healthy)
    );
}

#[test]
fn a_mean_can_show_a_miss_but_never_a_pass() {
    // 20 requests share 500 tokens a second, so a token takes 40 ms.
    let met = ["p99:30ms", "p99:50ms", "p50:30ms"].map(|it| checked(0, Metric::Tpot, it).targets[0].met);
    assert_eq!(met, [Some(false), None, None]);
}

#[test]
fn the_requests_that_got_through_do_not_speak_for_a_long_queue() {
    // 300 requests wait and 10 end each second.
    let check = checked(300, Metric::Ttft, "p99:3s").targets.remove(0);
    assert!(check.met.is_none() && check.because.ends_with("a mean wait of 30 s"), "{check:?}");
}
