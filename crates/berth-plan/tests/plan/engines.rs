//! One replica: its closed form, its memory and each engine's scheduler.

use berth_physics::Layout;
use berth_plan::{ReplayOptions, Workload, replay};

use crate::setup::*;

#[test]
fn a_lone_request_takes_what_the_closed_form_says() {
    let models = [
        ("llama3-8b", 1),
        ("llama3-70b", 4),
        ("qwen3-30b-a3b", 2),
        ("gemma3-27b", 2),
        ("gemma4-31b", 4),
        ("qwen3-next-80b-a3b", 4),
    ];
    for (model, tp) in models {
        for (engine, prompt) in
            [("vllm", 100), ("vllm", 20_000), ("sglang", 9000), ("trtllm", 3000), ("llamacpp", 5000)]
        {
            let deployment = deployment(model, Layout { tp, ..under(engine) });
            let served = play(&deployment, &burst(1, prompt, 200)).served[0];
            let expected = replica(&deployment).lone_request(prompt.into(), 200.0);
            assert_near(served.ttft_ms(), expected.ttft_s * 1e3, 2e-3);
            assert_near(served.tpot_ms().unwrap(), expected.tpot_s * 1e3, 1e-3);
        }
    }
}

#[test]
fn windowed_and_hybrid_models_admit_as_many_requests_as_fit() {
    for (model, tp) in [("gemma3-27b", 2), ("qwen3-next-80b-a3b", 4), ("llama3-8b", 1)] {
        let deployment =
            deployment(model, Layout { tp, max_num_batched_tokens: Some(32_768), ..Layout::default() });
        let replica = replica(&deployment);
        // The first request must still run when the last that fits is admitted, one step each.
        let output = replica.requests_that_fit(32_000.0) as u32 + 8;
        let running =
            u64::from(play(&deployment, &burst(output as usize, 32_000, output)).summary.peak_running);
        let fit = replica.requests_that_fit(f64::from(32_000 + output))..=replica.requests_that_fit(32_000.0);
        assert!(fit.contains(&running), "{model}: {running} ran, and {fit:?} fit");
    }
}

#[test]
fn gemma_3_holds_five_times_the_requests_that_whole_caches_would() {
    // Of 70 layers with their padding, 10 keep all 32,000 tokens and 60 the last 1,024: 5,449 tokens' worth.
    let layout = Layout { kv_cache_tokens: Some(64_000), ..under("vllm@0.19") };
    assert_eq!(play(&deployment("gemma3-27b", layout), &burst(15, 32_000, 100)).summary.peak_running, 11);
}

#[test]
fn short_requests_of_a_hybrid_model_run_as_many_as_inspect_says() {
    // vLLM is held back by its large blocks, and SGLang by its pool of states.
    for engine in ["vllm@0.36", "sglang@1.0"] {
        let deployment = deployment("qwen3.5-35b-a3b", Layout { tp: 2, ..under(engine) });
        let fit = replica(&deployment).requests_that_fit(500.0);
        let summary = play(&deployment, &burst(fit as usize + 20, 100, 400)).summary;
        assert_eq!(u64::from(summary.peak_running), fit, "{engine}");
        assert!(fit < 1024, "{engine} runs {fit}");
    }
}

#[test]
fn without_its_prefix_cache_sglang_needs_one_state_slot_for_a_request_and_not_five() {
    let running = |prefix_caching| {
        let mut deployment = deployment("qwen3.6-27b", under("sglang@1.0"));
        deployment.features.prefix_caching = prefix_caching;
        play(&deployment, &burst(100, 100, 100)).summary.peak_running
    };
    assert!(running(true) > 0 && running(false) / 5 == running(true));
}

#[test]
fn vllm_admits_by_the_prompt_and_preempts_while_tensorrt_reserves_the_output() {
    let crowded = |engine| {
        let layout = Layout { kv_cache_tokens: Some(4096), ..under(engine) };
        play(&deployment("llama3-8b", layout), &burst(8, 256, 768)).summary
    };
    let (vllm, trtllm) = (crowded("vllm"), crowded("trtllm"));
    assert_eq!(vllm.peak_running, 8);
    assert!(vllm.preemptions >= 4);
    assert_eq!((trtllm.peak_running, trtllm.preemptions), (4096 / 1024, 0));
}

#[test]
fn sglang_stops_decoding_for_a_prompt_and_vllm_does_not() {
    // The second prompt takes 30 steps, more than the first request has tokens left.
    let first_ends_first = |engine| {
        let layout = Layout { max_num_batched_tokens: Some(1024), max_num_seqs: Some(8), ..under(engine) };
        let served = play(
            &deployment("llama3-70b", Layout { tp: 4, ..layout }),
            &trace([(0.0, 16, 25), (0.1, 30 * 1024, 1)]),
        )
        .served;
        served[0].end_s < served[1].first_token_s
    };
    assert!(first_ends_first("vllm"));
    assert!(!first_ends_first("sglang"));
}

#[test]
fn each_slot_of_llama_cpp_owns_a_whole_context() {
    let layout = Layout {
        kv_cache_tokens: Some(4096),
        max_model_len: Some(2048),
        max_num_seqs: Some(8),
        ..under("llamacpp")
    };
    assert_eq!(play(&deployment("llama3-8b", layout), &burst(8, 10, 10)).summary.peak_running, 2);
}

#[test]
fn a_slowdown_stretches_every_step() {
    let (deployment, requests) = (deployment("llama3-8b", Layout::default()), burst(1, 500, 50));
    let options = ReplayOptions { slowdown: 1.5, ..ReplayOptions::default() };
    let slow = replay(&deployment, &Workload::new(&requests), &options).unwrap().served[0];
    assert_near(
        slow.tpot_ms().unwrap(),
        1.5 * play(&deployment, &requests).served[0].tpot_ms().unwrap(),
        1e-5,
    );
}

#[test]
fn samples_count_every_token() {
    let requests = burst(5, 300, 20);
    let mut workload = Workload::new(&requests);
    workload.concurrency = Some(2);
    let options = ReplayOptions { sample_interval_s: Some(0.001), ..ReplayOptions::default() };
    let played = replay(&deployment("llama3-8b", Layout::default()), &workload, &options).unwrap();
    let last = played.samples.last().unwrap().replicas[0];
    assert_eq!(played.samples.iter().map(|sample| sample.replicas[0].running).max(), Some(2));
    assert_eq!(last.prefilled_tokens, 1500.0);
    assert!((99.0..=100.0).contains(&last.output_tokens), "{last:?}");
}
