//! The rules on public reports, synthetic scenarios and the traps of threshold tools.

use berth_catalog::{Dtype, Model, Silicon};
use berth_diagnose::{
    Change, Class, NeutralTrace, SCENARIOS, Status, Thresholds, Verdict, compare, diagnose, synthesize,
};
use berth_physics::{Layout, Profile, Replica};

use crate::{fixture, judged, read, supported, trace_of};

fn vllm(running: u32, waiting: u32, kv_usage: f64, counters: &[(&str, f64)]) -> String {
    let counters: String = counters.iter().map(|(name, value)| format!("vllm:{name} {value}\n")).collect();
    format!(
        "vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}\n\
         vllm:kv_cache_usage_perc {kv_usage}\n{counters}"
    )
}

fn hardware(model: &str, silicon: &str, layout: Layout) -> Replica {
    let (model, silicon) = (Model::load(model).unwrap(), Silicon::load(silicon).unwrap());
    Replica::new(&model, &silicon, &layout, &Profile::default()).unwrap()
}

/// Qwen2.5-7B on one A10G with 77,088 KV tokens: 256 clients with prompts of about 1,000 tokens.
#[test]
fn the_reported_a10g_is_out_of_kv_cache_and_70_to_80_requests_fit() {
    let trace = trace_of((0..6).map(f64::from).map(|n| {
        let counters = [
            ("cache_config_info{block_size=\"16\",num_gpu_blocks=\"4818\"}", 1.0),
            ("num_preemptions_total", 5.0 * n),
            ("request_success_total", 25.0 * n),
            ("prompt_tokens_total", 25_000.0 * n),
            ("generation_tokens_total", 3_500.0 * n),
        ];
        vllm(72, 184, 1.0, &counters)
    }));
    let diagnosis = judged(&trace);
    assert_eq!(diagnosis.primary, Some(Class::Kv));
    assert!(diagnosis.summary.contains("room for about 72 requests"), "{}", diagnosis.summary);

    let a10g = hardware("qwen2.5-7b", "a10g", Layout { kv_cache_tokens: Some(77_088), ..Layout::default() });
    let diagnosis = diagnose(&trace, &Thresholds::default(), Some(&a10g));
    assert_eq!(diagnosis.primary, Some(Class::Kv));
    assert!((70..=80).contains(&diagnosis.physics.unwrap().requests_that_fit.unwrap()));
}

/// Qwen3-235B in fp8 on eight GPUs, with prompts flat at 24,000 tokens a second.
#[test]
fn the_reported_qwen3_is_bound_by_prefill_and_not_by_its_scheduler() {
    let seen = [(10, 90, 0.19), (16, 84, 0.31), (22, 78, 0.43), (28, 72, 0.54), (34, 66, 0.65)];
    let trace = trace_of(seen.iter().zip(0..).map(|(&(running, waiting, kv_usage), n)| {
        let n = f64::from(n);
        let counters = [
            ("prompt_tokens_total", 240_000.0 * n),
            ("generation_tokens_total", 800.0 * n),
            ("time_to_first_token_seconds_count", 6.0 * n),
        ];
        vllm(running, waiting, kv_usage, &counters)
    }));
    let layout = Layout { tp: 8, ep: 8, weight_dtype: Some(Dtype::Fp8), ..Layout::default() };
    for hardware in [None, Some(&hardware("qwen3-235b-moe", "h100-sxm", layout))] {
        assert_eq!(supported(&diagnose(&trace, &Thresholds::default(), hardware)), [Class::Compute]);
    }
}

#[test]
fn old_preemptions_on_an_idle_server_raise_no_alarm() {
    assert_eq!(read([&vllm(0, 0, 0.0, &[("num_preemptions_total", 900.0)]); 5]).status, Status::Healthy);
}

#[test]
fn a_server_that_counts_no_token_is_not_blamed_on_its_scheduler() {
    let counters = [("generation_tokens_total", 70.0), ("prompt_tokens_total", 90.0)];
    let diagnosis = read([&vllm(4, 9, 0.1, &counters); 5]);
    assert!(diagnosis.status == Status::Inconclusive && diagnosis.summary.contains("stalled"));
}

#[test]
fn a_bad_ten_minutes_is_found_in_a_quiet_day() {
    // The backlog builds for 60 samples and drains as fast.
    let diagnosis =
        read((0..2000_u32).map(|n| vllm(100, 5 * 60_u32.saturating_sub(n.abs_diff(1060)), 0.4, &[])));
    assert_eq!((diagnosis.primary, diagnosis.period.start_s), (Some(Class::Queue), 10_010.0));
}

#[test]
fn a_minute_in_which_one_request_waits_is_no_episode() {
    let scrapes = (0..200).map(|n| vllm(8, u32::from((100..110).contains(&n)), 0.1, &[]));
    assert_eq!(read(scrapes).status, Status::Healthy);
}

#[test]
fn a_blip_is_not_pressure() {
    assert_eq!(
        read([0, 0, 4, 2, 0, 0, 0, 1, 0, 0].map(|waiting| vllm(8, waiting, 0.1, &[]))).status,
        Status::Healthy
    );
}

#[test]
fn one_sick_replica_among_healthy_ones_leads() {
    let scrape = r#"
        vllm:num_requests_waiting{engine="0"} 0
        vllm:kv_cache_usage_perc{engine="0"} 0.1
        vllm:num_requests_waiting{engine="1"} 30
        vllm:kv_cache_usage_perc{engine="1"} 0.99"#;
    let diagnosis = read([scrape; 3]);
    assert_eq!((diagnosis.primary, diagnosis.replicas[0].name.as_str()), (Some(Class::Kv), "engine=1"));
    assert!(diagnosis.summary.ends_with("(on 1 of 2 replicas)."));
}

#[test]
fn a_server_far_off_its_physics_is_called_slow() {
    // Llama 3 8B's 16 GB of weights take 5 ms to read on an H100, and a step with a prompt takes under 20 ms
    // to launch; these steps take 100 ms.
    let trace = trace_of((0..5).map(f64::from).map(|n| {
        let counters = [
            ("iteration_tokens_total_count", 100.0 * n),
            ("generation_tokens_total", 400.0 * n),
            ("prompt_tokens_total", 400.0 * n),
            ("request_success_total", 4.0 * n),
        ];
        vllm(4, 0, 0.01, &counters)
    }));
    let diagnosis =
        diagnose(&trace, &Thresholds::default(), Some(&hardware("llama3-8b", "h100-sxm", Layout::default())));
    assert!(diagnosis.physics.unwrap().slowdown.is_some_and(|factor| (5.0..21.0).contains(&factor)));
    assert!(diagnosis.notes.iter().any(|note| note.contains("slower than it should be")));
}

#[test]
fn each_scenario_supports_its_own_class_and_no_other_for_any_seed() {
    for (scenario, seed) in SCENARIOS.into_iter().flat_map(|it| (0..100).map(move |seed| (it, seed))) {
        let diagnosis = judged(&synthesize(scenario, 3 + seed as usize % 20, seed).unwrap());
        let names: Vec<_> = supported(&diagnosis).into_iter().map(Class::name).collect();
        match scenario {
            "healthy" => {
                assert!(diagnosis.findings.iter().all(|it| it.verdict == Verdict::NotSupported), "{seed}")
            }
            _ => assert_eq!(names, [scenario], "{seed}"),
        }
    }
}

#[test]
fn the_stored_trace_of_version_1_opens() {
    let text = std::fs::read_to_string(fixture("formats/neutral-trace-v1.json")).unwrap();
    assert_eq!(judged(&NeutralTrace::parse(&text).unwrap()).primary, Some(Class::Kv));
}

#[test]
fn a_change_must_pass_both_thresholds_unless_the_baseline_is_zero() {
    let waiting = |means: [[u32; 2]; 2]| {
        let [baseline, candidate] = means.map(|it| trace_of(it.map(|waiting| vllm(1, waiting, 0.1, &[]))));
        let row = compare(&baseline, &candidate, &Thresholds::default()).rows.remove(0);
        (row.absolute_delta.unwrap(), row.relative_delta, row.signal)
    };
    // The thresholds are 1 request and 20%.
    assert_eq!(waiting([[8, 12], [10, 20]]), (5.0, Some(0.5), Change::Regression));
    assert_eq!(waiting([[10, 10], [5, 5]]), (-5.0, Some(-0.5), Change::Improvement));
    assert_eq!(waiting([[100, 100], [105, 105]]), (5.0, Some(0.05), Change::WithinThresholds));
    assert_eq!(waiting([[1, 1], [1, 2]]), (0.5, Some(0.5), Change::WithinThresholds));
    assert_eq!(waiting([[0, 0], [2, 2]]), (2.0, None, Change::Regression));
    assert_eq!(waiting([[0, 0], [0, 1]]), (0.5, None, Change::WithinThresholds));
}

#[test]
fn five_seconds_a_token_is_never_healthy_though_no_request_ends() {
    let trace = trace_of((0..5).map(f64::from).map(|n| {
        vllm(2, 0, 0.004, &[("generation_tokens_total", 4.0 * n), ("prompt_tokens_total", 5200.0)])
    }));
    for hardware in [None, Some(&hardware("llama3-8b", "h100-sxm", Layout::default()))] {
        let diagnosis = diagnose(&trace, &Thresholds::default(), hardware);
        let slow = diagnosis.slow_tokens.unwrap();
        assert_eq!((diagnosis.status, slow.token_ms, slow.explanation), (Status::Inconclusive, 5000.0, None));
        assert_eq!(slow.expected_ms.is_some_and(|ms| ms < 20.0), hardware.is_some());
    }
}

#[test]
fn a_queue_that_grows_before_and_after_a_restart_is_growing() {
    let life =
        || (0..7).map(|n| vllm(100, 30 + 30 * n, 0.2, &[("request_success_total", f64::from(50 * n))]));
    let diagnosis = read(life().chain(life()));
    assert_eq!((diagnosis.replicas[0].restarts, diagnosis.primary), (1, Some(Class::Queue)));
}
