//! Real engines with induced faults.

use berth_diagnose::{Class, Diagnosis, Status, read_files};

use crate::{fixture, judged, supported};

fn capture(name: &str) -> Diagnosis {
    judged(&read_files(&[fixture(&format!("captures/{name}"))], None, Some(2.0)).unwrap())
}

#[test]
fn each_induced_fault_is_named_and_no_other() {
    for (name, classes) in [
        ("vllm-kv.prom", &[Class::Kv][..]),
        ("vllm-compute.prom", &[Class::Compute]),
        ("vllm-scheduler.prom", &[Class::Scheduler]),
        ("vllm-queue.prom", &[Class::Queue, Class::Scheduler]),
        ("prometheus-query_range-queue.json", &[Class::Queue, Class::Scheduler]),
        ("llamacpp-queue.prom", &[Class::Queue]),
    ] {
        assert_eq!(supported(&capture(name)), classes, "{name}");
    }
}

#[test]
fn the_controls_are_healthy() {
    for engine in ["vllm", "llamacpp"] {
        for condition in ["idle", "healthy", "healthy-busy", "restart"] {
            assert_eq!(
                capture(&format!("{engine}-{condition}.prom")).status,
                Status::Healthy,
                "{engine} {condition}"
            );
        }
    }
}

#[test]
fn faults_that_llama_cpp_does_not_show_are_never_called_healthy() {
    for name in ["llamacpp-kv.prom", "llamacpp-scheduler.prom"] {
        assert_eq!(capture(name).status, Status::Inconclusive, "{name}");
    }
}

#[test]
fn completions_are_counted_across_a_restart() {
    // The counter reads 58 to 63, then 0 to 3.
    let diagnosis = capture("vllm-restart.prom");
    assert_eq!((diagnosis.figures.completed, diagnosis.replicas[0].restarts), (Some(8.0), 1));
}

#[test]
fn a_rate_from_prometheus_spans_the_gap_of_a_restart() {
    let diagnosis = capture("prometheus-query_range-restart.json");
    assert_eq!((diagnosis.replicas[0].restarts, diagnosis.period.end_s), (1, 70.0));
    assert!(diagnosis.figures.output_tok_s.is_some_and(|rate| (0.5..3.0).contains(&rate)));
}
