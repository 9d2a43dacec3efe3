//! Each engine's names, and the rules for combining series.

use berth_diagnose::{Class, Scrapes, Signal, SourceKind, Status, read_files};

use crate::{fixture, judged, read, supported, trace_of};

#[test]
fn vllm_parts_are_added_and_an_old_name_is_not() {
    let trace = read_files(&[fixture("vllm.prom")], None, None).unwrap();
    assert_eq!(trace.source.mapped_fields[&Signal::KvUsage], ["vllm:kv_cache_usage_perc"]);
    assert!(trace.source.unmapped_metrics.as_ref().unwrap().contains(&"vllm:mm_cache_hits_total".into()));
    assert_eq!(trace.replicas[0].samples[0].get(Signal::Flops), None);
    let figures = judged(&trace).figures;
    assert_eq!((figures.completed, figures.kv_usage), (Some(100.0), Some(0.42)));
    assert_eq!((figures.kv_capacity_tokens, figures.prefix_hit_ratio), (Some(32_000.0), Some(0.25)));
    assert_eq!((figures.ttft_ms, figures.p99_ttft_ms.unwrap().at_most), (Some(300.0), Some(1000.0)));
}

#[test]
fn sglang_ranks_are_copies() {
    let figures = judged(&read_files(&[fixture("sglang.prom")], None, None).unwrap()).figures;
    assert_eq!((figures.running, figures.kv_capacity_tokens), (Some(20.0), Some(65_536.0)));
    assert_eq!((figures.queue_ms, figures.prefix_hit_ratio), (Some(50.0), Some(0.5)));
    assert_eq!((figures.ttft_ms, figures.streaming_ttft_ms), (Some(500.0), Some(200.0)));
}

#[test]
fn data_parallel_ranks_are_replicas_whose_ratios_are_not_added() {
    let diagnosis = read([r#"
        sglang_num_running_reqs{dp_rank="0",tp_rank="0",priority=""} 10
        sglang_num_running_reqs{dp_rank="0",tp_rank="0",priority="1"} 10
        sglang_num_running_reqs{dp_rank="5",tp_rank="5",priority=""} 30
        sglang_token_usage{dp_rank="0",tp_rank="0"} 0.25
        sglang_token_usage{dp_rank="5",tp_rank="5"} 0.75
        sglang_num_requests_total 100"#]);
    let figures = &diagnosis.figures;
    assert_eq!((diagnosis.replicas.len(), figures.running, figures.completed), (2, Some(40.0), Some(100.0)));
    assert_eq!((figures.kv_usage, figures.peak_kv_usage), (Some(0.5), Some(0.75)));
}

#[test]
fn prefill_and_decode_servers_are_kept_apart() {
    let diagnosis = read([r#"
        sglang:num_queue_reqs{engine_type="prefill"} 3
        sglang:num_queue_reqs{engine_type="decode"} 0
        sglang:num_requests_total{engine_type="prefill"} 100
        sglang:num_requests_total{engine_type="decode"} 100"#]);
    assert_eq!(diagnosis.figures.completed, Some(100.0));
}

#[test]
fn sglangs_oldest_hit_rate_is_in_percent() {
    let old = read(["sglang:num_requests_running{name=\"m\"} 0\nsglang:cache_hit_rate{name=\"m\"} 50"]);
    let new = read(["sglang:num_running_reqs 0\nsglang:cache_hit_rate 0.5"]);
    assert_eq!([old.figures.prefix_hit_ratio, new.figures.prefix_hit_ratio], [Some(0.5); 2]);
}

#[test]
fn sglangs_transfer_time_is_in_milliseconds_as_gauge_or_histogram() {
    let gauge = read(["sglang:kv_transfer_latency_ms 40"]);
    let histogram = read(["sglang:kv_transfer_latency_ms_sum 4000\nsglang:kv_transfer_latency_ms_count 100"]);
    assert_eq!([gauge.figures.transfer_ms, histogram.figures.transfer_ms], [Some(40.0); 2]);
}

#[test]
fn a_counter_that_appears_at_its_first_event_counts_from_zero() {
    let never = read(["sglang:num_queue_reqs 0"; 2]);
    let once =
        read(["sglang:num_queue_reqs 0", "sglang:num_queue_reqs 0\nsglang:num_retracted_requests_total 4"]);
    assert_eq!((never.figures.preemptions, once.figures.preemptions), (None, Some(4.0)));
}

#[test]
fn tgi_counts_arrivals_and_reserves_its_cache() {
    let figures = read([0, 100].map(|n| {
        format!(
            "tgi_queue_size 1\ntgi_request_count {}\ntgi_request_success {n}\n\
             tgi_batch_current_max_tokens 500\ntgi_batch_max_total_tokens 2000",
            2 * n
        )
    }))
    .figures;
    assert_eq!(
        (figures.arrival_rps, figures.completion_rps, figures.kv_usage),
        (Some(20.0), Some(10.0), Some(0.25))
    );
}

#[test]
fn tensorrt_llm_shows_a_full_cache_by_paused_requests() {
    let diagnosis = read(
        ["trtllm_num_requests_waiting 0\ntrtllm_num_paused_requests 3\n\
        trtllm_kv_cache_used_blocks 98\ntrtllm_kv_cache_max_blocks 100\ntrtllm_kv_cache_tokens_per_block 32";
            3],
    );
    assert_eq!((diagnosis.primary, diagnosis.figures.kv_capacity_tokens), (Some(Class::Kv), Some(3200.0)));
}

#[test]
fn a_gpu_exporter_beside_the_engine_shows_bandwidth_pressure() {
    let engine = "vllm:num_requests_waiting 40\nvllm:num_requests_running 128\nvllm:kv_cache_usage_perc 0.7";
    let dcgm = "DCGM_FI_PROF_DRAM_ACTIVE{UUID=\"a\"} 0.85\nDCGM_FI_PROF_DRAM_ACTIVE{UUID=\"idle\"} 0\n\
                DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{UUID=\"a\"} 0.1\nDCGM_FI_DEV_GPU_UTIL{UUID=\"a\"} 100";
    let amd = "amd_gpu_umc_activity{gpu_id=\"0\"} 85\namd_gpu_prof_tensor_active_percent{gpu_id=\"0\"} 10";
    for gpu in [dcgm, amd] {
        let diagnosis = read([engine, gpu].repeat(3));
        assert_eq!((supported(&diagnosis), diagnosis.period.samples), (vec![Class::Bandwidth], 3));
    }
}

#[test]
fn a_gpu_belongs_to_its_own_host() {
    let trace = trace_of([r#"
        vllm:num_requests_running{instance="a:8000"} 1
        vllm:num_requests_running{instance="b:8000"} 1
        DCGM_FI_PROF_DRAM_ACTIVE{instance="b:9400"} 0.5"#]);
    let used: Vec<_> = trace.replicas.iter().map(|it| it.samples[0].get(Signal::BandwidthUse)).collect();
    assert_eq!(used, [None, Some(0.5)]);
}

#[test]
fn no_engine_metrics_is_inconclusive() {
    for text in ["node_load1 0.5", "DCGM_FI_PROF_DRAM_ACTIVE 0.0"] {
        assert_eq!(read([text; 5]).status, Status::Inconclusive);
    }
}

#[test]
fn timestamps_in_the_scrapes_outrank_the_interval() {
    let scrapes =
        ["vllm:generation_tokens_total 0 1700000000000", "vllm:generation_tokens_total 100 1700000004000"];
    assert_eq!(read(scrapes).figures.output_tok_s, Some(25.0));
}

#[test]
fn impossible_values_are_refused() {
    let error = |text| {
        let mut scrapes = Scrapes::new(SourceKind::File);
        scrapes.push(text).and_then(|()| scrapes.into_trace(None, None)).unwrap_err().to_string()
    };
    assert!(error("vllm:num_requests_waiting -3").contains("cannot be -3"));
    assert!(error("vllm:kv_cache_usage_perc 85").contains("from 0 to 1"));
    assert!(error("vllm:num_requests_waiting 1\nsglang:num_queue_reqs 1").contains("--engine"));
    assert!(error("<html>").contains("Prometheus text"));
}

#[test]
fn sglangs_empty_priority_is_a_total_only_on_the_schedulers_series() {
    let figures = read([r#"
        sglang:num_running_reqs{priority=""} 32
        sglang:num_running_reqs{priority="None"} 2
        sglang:num_running_reqs{priority="1"} 30
        sglang:num_requests_total{priority=""} 10
        sglang:num_requests_total{priority="1"} 90
        sglang:time_to_first_token_seconds_sum{priority=""} 1
        sglang:time_to_first_token_seconds_count{priority=""} 10
        sglang:time_to_first_token_seconds_sum{priority="1"} 49
        sglang:time_to_first_token_seconds_count{priority="1"} 90"#])
    .figures;
    assert_eq!((figures.running, figures.completed, figures.ttft_ms), (Some(32.0), Some(100.0), Some(500.0)));
}

#[test]
fn the_full_pool_of_a_hybrid_model_is_named() {
    for (full, mamba, window, subject) in [
        (0.12, 1.0, 0.0, "The recurrent state (mamba) pool"),
        (0.12, 0.8, 0.0, "The recurrent state (mamba) pool"),
        (0.12, 0.0, 0.98, "The pool of the sliding-window layers"),
        (0.99, 0.7, 0.0, "The KV cache"),
    ] {
        let scrape = format!(
            "sglang:num_running_reqs 24\nsglang:num_queue_reqs 40\nsglang:full_token_usage {full}\n\
             sglang:mamba_usage {mamba}\nsglang:swa_token_usage {window}\nsglang:token_usage {}",
            f64::max(full, f64::max(mamba, window))
        );
        let diagnosis = read([&scrape; 4]);
        assert!(diagnosis.summary.starts_with(subject), "{}", diagnosis.summary);
        assert_eq!((supported(&diagnosis), diagnosis.figures.kv_usage), (vec![Class::Kv], Some(full)));
    }
}

#[test]
fn output_that_is_counted_only_at_the_end_of_a_request_shows_no_crawl() {
    // One short request ends in each interval, among 30 long ones.
    let scrapes = (0..5).map(|n| {
        let counters = format!("sglang:num_requests_total {n}\nsglang:generation_tokens_total {}", 10 * n);
        format!("sglang:num_running_reqs 30\nsglang:num_queue_reqs 0\n{counters}")
    });
    assert_eq!(read(scrapes).slow_tokens, None);
}
