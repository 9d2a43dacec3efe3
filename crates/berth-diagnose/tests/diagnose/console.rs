//! Console logs of vLLM and SGLang, as people paste them.

use berth_diagnose::{Class, ConsoleLogs, Diagnosis, NeutralTrace, Status, read_files};
use berth_files::{Input, Result};

use crate::{fixture, judged, supported};

fn trace_of_logs(files: &[&str]) -> Result<NeutralTrace> {
    let mut logs = ConsoleLogs::default();
    for (index, text) in files.iter().enumerate() {
        logs.read(Input::from_bytes(format!("{index}.log"), text.as_bytes())?)?;
    }
    logs.into_trace(None, None)
}

/// The diagnosis of a log, whose trace must also survive being saved.
fn diagnosed(lines: impl IntoIterator<Item = String>) -> Diagnosis {
    let trace = trace_of_logs(&[&lines.into_iter().collect::<String>()]).unwrap();
    judged(&NeutralTrace::parse(&serde_json::to_string(&trace).unwrap()).unwrap())
}

fn clock(second: u32) -> String {
    format!("{:02}:{:02}:{:02}", second / 3600 % 24, second / 60 % 60, second % 60)
}

fn vllm(second: u32, running: u32, waiting: u32, output_tok_s: f64) -> String {
    format!(
        "INFO 11-03 {} [loggers.py:310] Engine 000: Avg prompt throughput: 0.0 tokens/s, Avg generation \
         throughput: {output_tok_s:.1} tokens/s, Running: {running} reqs, Waiting: {waiting} reqs, GPU KV cache \
         usage: 2.0%, Prefix cache hit rate: 0.0%\n",
        clock(second)
    )
}

fn sglang(second: u32, rank: &str, message: &str) -> String {
    format!("[2026-10-20 {}{rank}] {message}\n", clock(second))
}

fn decode(running: u32, waiting: u32, output_tok_s: f64) -> String {
    format!(
        "Decode batch, #running-req: {running}, #token: 900, token usage: 0.10, gen throughput (token/s): \
         {output_tok_s:.2}, #queue-req: {waiting}"
    )
}

fn prefill(running: u32, waiting: u32, computed: u32, cached: u32) -> String {
    format!(
        "Prefill batch. #new-seq: 1, #new-token: {computed}, #cached-token: {cached}, token usage: 0.10, \
         #running-req: {running}, #queue-req: {waiting}"
    )
}

#[track_caller]
fn assert_near(value: Option<f64>, expected: f64, share: f64) {
    assert!(
        value.is_some_and(|value| (value - expected).abs() <= share * expected),
        "{value:?} is not {expected}"
    );
}

#[test]
fn a_full_cache_is_found_in_either_engines_log() {
    // The expected figures are the means and sums of the files' own fields.
    for (file, running, output_tok_s, preemptions, capacity) in [
        ("vllm-cache-full.log", 28.917, 940.575, 33.0, 118_400.0),
        ("sglang-retractions.log", 59.8, 1840.0, 8.0, 161_000.0),
    ] {
        let diagnosis = judged(&read_files(&[fixture(&format!("console/{file}"))], None, None).unwrap());
        assert_eq!(diagnosis.primary, Some(Class::Kv), "{file}");
        let figures = diagnosis.figures;
        assert_near(figures.running, running, 0.01);
        assert_near(figures.output_tok_s, output_tok_s, 0.01);
        assert_eq!((figures.preemptions, figures.kv_capacity_tokens), (Some(preemptions), Some(capacity)));
    }
}

#[test]
fn what_stands_before_a_message_changes_nothing() {
    let lines = || (0..6).map(|n| vllm(10 * n, 8, 0, 400.0));
    let plain = diagnosed(lines());
    for prefix in
        ["\x1b[1;36m(APIServer pid=1)\x1b[0;0m ", "vllm-1  | ", "2026-11-03T17:00:00.123456789Z stdout F "]
    {
        let diagnosis = diagnosed(lines().map(|line| format!("{prefix}{line}")));
        assert_eq!((diagnosis.figures, diagnosis.period), (plain.figures.clone(), plain.period), "{prefix}");
    }
}

#[test]
fn v0_has_two_kinds_of_waiting_and_a_swap_space() {
    let lines = (0..4).map(|n| {
        format!(
            "INFO 03-18 {0} metrics.py:455] Avg prompt throughput: 10.0 tokens/s, Avg generation throughput: 50.0 \
             tokens/s, Running: 4 reqs, Swapped: 2 reqs, Pending: 5 reqs, XPU KV cache usage: 98.0%, CPU KV cache \
             usage: 11.0%.\nINFO 03-18 {0} metrics.py:471] Prefix cache hit rate: GPU: 25.00%, CPU: 0.00%\n",
            clock(5 * n)
        )
    });
    let figures = diagnosed(lines).figures;
    assert_eq!((figures.waiting, figures.kv_usage, figures.preemptions), (Some(7.0), Some(0.98), None));
    assert_eq!((figures.output_tok_s, figures.prefix_hit_ratio), (Some(50.0), Some(0.25)));
}

#[test]
fn engines_and_containers_are_replicas_and_an_aggregate_is_their_sum() {
    let line = |n: u32| vllm(10 * n, 8, 0, 400.0);
    let engines = diagnosed((0..4).flat_map(|n| [line(n), line(n).replace("Engine 000", "Engine 001")]));
    let containers = diagnosed(
        ["a-1 | ", "a-2 | "].iter().flat_map(|name| (0..4).map(move |n| name.to_string() + &line(n))),
    );
    let aggregate =
        diagnosed((0..4).map(|n| vllm(10 * n, 16, 0, 800.0).replace("Engine 000", "2 Engines Aggregated")));
    for diagnosis in [engines, containers, aggregate] {
        let figures = diagnosis.figures;
        assert_eq!(
            (diagnosis.replicas.len(), figures.running, figures.output_tok_s),
            (2, Some(16.0), Some(800.0))
        );
    }
}

#[test]
fn files_are_one_server_unless_their_times_overlap() {
    let log = |start: u32| (0..4).map(|n| vllm(start + 10 * n, 8, 0, 400.0)).collect::<String>();
    let replicas = |start| trace_of_logs(&[&log(start), &log(0)]).unwrap().replicas.len();
    assert_eq!([replicas(40), replicas(3)], [1, 2]);
}

#[test]
fn a_silence_is_neither_work_nor_slowness() {
    let diagnosis = diagnosed([0, 10, 20, 30, 4000, 4010, 4020].map(|second| vllm(second, 8, 0, 400.0)));
    assert_eq!((diagnosis.status, diagnosis.figures.output_tok_s), (Status::Healthy, Some(400.0)));
}

#[test]
fn midnight_and_the_new_year_pass() {
    let date = |second: u32| if second < 86_400 { "12-31" } else { "01-01" };
    let seconds = || (0..6).map(|n| 86_370 + 10 * n);
    let new_year =
        diagnosed(seconds().map(|second| vllm(second, 8, 0, 400.0).replace("11-03", date(second))));
    let dateless =
        diagnosed(seconds().map(|second| format!("[{} TP0] {}\n", clock(second), decode(8, 0, 32.0))));
    assert_eq!([new_year.period.end_s, dateless.period.end_s], [60.0, 51.0]);
}

#[test]
fn a_start_up_line_is_a_restart_and_hides_no_growing_queue() {
    let life = |start: u32| (0..6).map(move |n| vllm(start + 10 * n, 100, 5 + 30 * n, 2000.0));
    let startup =
        "INFO 11-03 00:01:30 [kv_cache_utils.py:1] GPU KV cache size: 1,118,400 tokens\n".to_owned();
    let diagnosis = diagnosed(life(0).chain([startup]).chain(life(120)));
    assert_eq!((diagnosis.replicas[0].restarts, supported(&diagnosis)), (1, vec![Class::Queue]));
    assert_eq!(
        (diagnosis.figures.output_tok_s, diagnosis.figures.kv_capacity_tokens),
        (Some(2000.0), Some(1_118_400.0))
    );
}

#[test]
fn a_status_line_inside_a_logged_prompt_is_not_read() {
    let quoted = |n: u32| {
        format!("INFO 11-03 00:00:05 Received request 7: prompt: 'why? {}", vllm(10 * n + 5, 999, 999, 1.0))
    };
    let figures = diagnosed((0..4).flat_map(|n| [vllm(10 * n, 8, 0, 400.0), quoted(n)])).figures;
    assert_eq!(figures.peak_running, Some(8.0));
    let error = trace_of_logs(&["my secret plan"]).unwrap_err().to_string();
    assert!(error.contains("neither Prometheus text") && !error.contains("secret"), "{error}");
}

#[test]
fn a_crawl_at_the_end_of_a_good_hour_is_found_and_the_batch_limit_is_a_bystander() {
    let good = (0..360).map(|n| vllm(10 * n, 2, 0, 100.0));
    let late = diagnosed(good.chain((360..366).map(|n| vllm(10 * n, 2, 0, 0.4))));
    let queued = diagnosed((0..6).map(|n| vllm(10 * n, 2, 9, 0.4)));
    for diagnosis in [late, queued] {
        assert!(
            diagnosis.summary.starts_with("The server is slow: a token takes 5 s"),
            "{}",
            diagnosis.summary
        );
        assert_eq!((diagnosis.status, diagnosis.primary), (Status::Inconclusive, None));
    }
}

#[test]
fn sglangs_rate_after_idle_time_is_no_crawl_but_one_without_it_is() {
    let now_and_then = (0..6).flat_map(|n| {
        [sglang(200 * n, "", &prefill(0, 0, 20, 0)), sglang(200 * n + 1, "", &decode(1, 0, 0.2))]
    });
    assert_eq!(diagnosed(now_and_then).status, Status::Healthy);
    let crawling = diagnosed((0..6).map(|n| sglang(200 * n, "", &decode(1, 0, 0.2))));
    assert_near(crawling.slow_tokens.map(|slow| slow.token_ms), 5000.0, 1e-9);
}

#[test]
fn sglangs_prefill_lines_add_up_and_its_ranks_are_copies() {
    let retraction =
        "KV cache pool is full. Retract requests. #retracted_reqs: 2, #new_token_ratio: 0.1 -> 0.6";
    let lines = (0..30).flat_map(|second| {
        let step = sglang(second, " DP1 TP2", &prefill(5 + second / 2, 40, 8000, 2000));
        let retractions = [" DP1 TP2", " DP1 TP3"].map(|rank| sglang(second, rank, retraction));
        [step.clone(), step].into_iter().chain(retractions.into_iter().filter(move |_| second == 9))
    });
    let diagnosis = diagnosed(lines);
    let figures = &diagnosis.figures;
    assert_eq!((figures.prefill_tok_s, figures.prefix_hit_ratio), (Some(16_000.0), Some(0.2)));
    assert_eq!((figures.preemptions, figures.peak_running), (Some(2.0), Some(20.0)));
    assert_eq!((diagnosis.primary, diagnosis.replicas[0].name.as_str()), (Some(Class::Compute), "dp_rank=1"));
}

#[test]
fn a_state_pool_that_caps_the_batch_is_named_though_it_reads_80_percent() {
    let cap = sglang(
        0,
        "",
        "max_running_requests is capped to 16 by the mamba state cache (max_mamba_cache_size=80)",
    );
    let pools = "full token usage: 0.05, mamba num: 64, mamba usage: 0.80";
    let lines =
        (1..9).map(|second| sglang(second, "", &decode(16, 30, 640.0).replace("token usage: 0.10", pools)));
    let diagnosis = diagnosed([cap].into_iter().chain(lines));
    assert_eq!(supported(&diagnosis), [Class::Kv]);
    assert_near(diagnosis.figures.kv_usage, 0.05, 1e-9);
    assert!(
        diagnosis.summary.starts_with("The recurrent state (mamba) pool is full"),
        "{}",
        diagnosis.summary
    );
}

#[test]
fn lines_without_a_time_need_a_fixed_interval() {
    let bare = |n| vllm(n, 8, 0, 400.0).split_once("] ").unwrap().1.to_owned();
    let diagnosis = diagnosed((0..4).map(bare));
    assert!(diagnosis.period.end_s == 40.0 && diagnosis.notes[0].contains("10 s apart"));
    assert!(trace_of_logs(&[&decode(1, 0, 9.0)]).unwrap_err().to_string().contains("no time"));
}

#[test]
fn a_copy_from_a_web_page_or_with_other_line_ends_reads_the_same() {
    let lines = || (0..6).map(|n| vllm(10 * n, 8 + n, 0, 400.0));
    for (old, new) in [(" ", "\u{a0}"), ("\n", "\r"), ("\n", "\r\n")] {
        assert_eq!(diagnosed(lines().map(|line| line.replace(old, new))), diagnosed(lines()), "{new:?}");
    }
}
