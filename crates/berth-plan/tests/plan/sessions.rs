//! Sessions on a fleet: routers, offload, priorities, warm-up, and the account of the cache.

use berth_physics::Layout;
use berth_plan::{CacheSummary, Deployment, Group, ReplayOptions, Routing, Workload, replay};
use berth_traffic::{Preset, Trace, Traffic, Turn};

use crate::setup::*;

/// Nine sessions of ten turns, which come in turn. A prompt starts at 6,400 tokens and grows by 640.
fn nine_sessions() -> Trace {
    let rows = (0..90).map(|index| (f64::from(index) * 2.0, 6400 + 640 * (index / 9), 65));
    let mut sessions = trace(rows).with_turns((0..90).map(|index| Turn::of_session(index % 9)).collect());
    sessions.chain_turns();
    sessions
}

/// Every turn but the first finds the last prompt and 64 tokens of its answer.
const ATTAINABLE: f64 = (9.0 * 6464.0 + 36.0 * 640.0) / (10.0 * 6400.0 + 45.0 * 640.0);

fn fleet(replicas: u32, routing: Routing) -> Deployment {
    let mut fleet = deployment("llama3-8b", Layout::default());
    (fleet.serving.replicas, fleet.features.routing) = (replicas, routing);
    fleet
}

/// The hit ratio, and an account of the rest that is checked to add up.
fn account(fleet: &Deployment, trace: &Trace) -> (f64, CacheSummary) {
    let summary = play(fleet, trace).summary;
    let cache = summary.prefix_cache.unwrap();
    let lost =
        cache.lost_to_routing + cache.lost_to_eviction + cache.lost_to_checkpoints + cache.lost_to_overlap;
    assert_near(summary.prefix_hit_ratio + lost, cache.attainable_hit_ratio, 1e-9);
    (summary.prefix_hit_ratio, cache)
}

#[test]
fn every_router_that_knows_sessions_or_caches_keeps_the_hits() {
    for routing in Routing::all().filter(|&routing| routing.is_cache_aware() || routing == Routing::Session) {
        assert_near(account(&fleet(4, routing), &nine_sessions()).0, ATTAINABLE, 1e-9);
    }
    // Round robin finds the prompt of four turns ago, from the fifth turn on.
    let (hits, cache) = account(&fleet(4, Routing::RoundRobin), &nine_sessions());
    assert_near(hits, (6.0 * 6464.0 + 15.0 * 640.0) / 92_800.0, 1e-9);
    assert_near(cache.lost_to_routing, ATTAINABLE - hits, 1e-9);
}

#[test]
fn idle_replicas_take_turns_so_a_light_load_does_not_gather_in_one_cache() {
    // Each request ends before the next comes, so every choice by load is a tie.
    let hits = |routing| account(&fleet(4, routing), &nine_sessions()).0;
    assert_near(hits(Routing::LeastLoad), hits(Routing::RoundRobin), 1e-9);
    for routing in Routing::all().filter(|routing| routing.is_cache_aware()) {
        let served = play(&fleet(4, routing), &nine_sessions()).served;
        assert!((0..4).all(|replica| served.iter().any(|request| request.replica == replica)), "{routing}");
    }
}

#[test]
fn sglangs_router_follows_a_common_prompt_until_a_replica_is_64_ahead() {
    let crowd = burst(100, 1000, 500).with_common_prefix(500);
    let on_second =
        |routing| play(&fleet(2, routing), &crowd).served.iter().filter(|s| s.replica == 1).count();
    // 65 go to the first, and the other 35 in turn, starting with the second.
    assert_eq!(on_second(Routing::Sglang), 18);
    // Dynamo weighs the prefill that waits on each replica, so a half-cached prompt does not outweigh it.
    assert!((45..=55).contains(&on_second(Routing::Dynamo)));
}

#[test]
fn a_gateway_that_tokenises_delays_the_first_token() {
    let request = burst(1, 5000, 2).with_common_prefix(100);
    let ttft_ms = |routing| play(&fleet(2, routing), &request).served[0].ttft_ms();
    assert_near(ttft_ms(Routing::LlmD) - ttft_ms(Routing::Sglang), 20.0, 1e-6);
}

#[test]
fn cpu_memory_restores_evicted_turns_at_the_speed_of_pcie() {
    let mut small = deployment("llama3-8b", Layout { kv_cache_tokens: Some(20_000), ..Layout::default() });
    let (hits, cache) = account(&small, &nine_sessions());
    assert_eq!(hits, 0.0);
    assert_near(cache.lost_to_eviction, ATTAINABLE, 1e-9);

    small.features.kv_offload_gb = Some(30.0);
    let (hits, cache) = account(&small, &nine_sessions());
    // Only prompts are copied.
    assert_near(hits, (9.0 * 6400.0 + 36.0 * 640.0) / 92_800.0, 1e-9);
    assert_near(cache.offload_hit_ratio, hits, 1e-9);
    // The second turn loads 6,400 tokens of 131,072 bytes at 50 GB/s, and computes 64 more than it would have.
    let ttft_ms = |fleet: &Deployment| play(fleet, &nine_sessions()).served[9].ttft_ms();
    let slower_ms = ttft_ms(&small) - ttft_ms(&fleet(1, Routing::LeastLoad));
    assert!((16.7..20.0).contains(&slower_ms), "{slower_ms}");
}

#[test]
fn the_curve_of_cache_sizes_agrees_with_replays_at_those_sizes() {
    let sized = |tokens: f64| {
        deployment("llama3-8b", Layout { kv_cache_tokens: Some(tokens as u64), ..Layout::default() })
    };
    let (sessions, options) = (nine_sessions(), ReplayOptions::default().with_timeline(200.0));
    let curve = replay(&sized(40_960.0), &Workload::new(&sessions), &options).unwrap().cache_curve.unwrap();
    for point in curve.points.iter().filter(|point| (40_000.0..200_000.0).contains(&point.tokens)) {
        let replayed = account(&sized(point.tokens), &sessions).0;
        assert!((point.hit_ratio - replayed).abs() < 0.01, "{point:?} against {replayed}");
    }
}

#[test]
fn hybrid_and_windowed_models_hit_at_their_checkpoints() {
    for (model, engine) in [("gpt-oss-20b", "vllm"), ("qwen3.5-35b-a3b", "sglang")] {
        let fleet = deployment(model, Layout { tp: 2, ..under(engine) });
        let (hits, cache) = account(&fleet, &nine_sessions());
        assert!(hits > ATTAINABLE - 0.02 && cache.lost_to_checkpoints > 0.0, "{model}: {hits}, {cache:?}");
    }
}

#[test]
fn a_split_reuses_prompts_but_no_outputs() {
    let mut split = fleet(2, Routing::LlmD);
    split.prefill = Some(Group { layout: split.serving.prefill_layout(), ..split.serving.clone() });
    let (hits, cache) = account(&split, &nine_sessions());
    assert_near(hits, (9.0 * 6400.0 + 36.0 * 640.0) / 92_800.0, 1e-9);
    assert_near(cache.attainable_hit_ratio, hits, 1e-9);
}

#[test]
fn an_urgent_class_passes_the_queue() {
    let one_at_a_time = deployment("llama3-8b", Layout { max_num_seqs: Some(1), ..Layout::default() });
    let requests =
        trace((0..4).map(|index| (f64::from(index) * 0.1, 100, 200))).with_classes(vec![1, 1, 1, 0]);
    let mut served = play(&one_at_a_time, &requests).served;
    served.sort_by(|a, b| a.end_s.total_cmp(&b.end_s));
    assert_eq!(served.iter().map(|served| served.request).collect::<Vec<_>>(), [0, 3, 1, 2]);
}

#[test]
fn a_warmup_is_served_and_left_out_of_every_figure() {
    let mut requests = trace((0..20).map(|_| (0.0, 4000, 50)).chain([(100.0, 100, 11)]));
    requests.count_only(20..21);
    let (played, alone) = (
        play(&fleet(1, Routing::LeastLoad), &requests),
        play(&fleet(1, Routing::LeastLoad), &burst(1, 100, 11)),
    );
    let (summary, expected) = (played.summary, alone.summary);
    assert_eq!(
        (summary.requests, played.served.len(), summary.warmup_s, summary.peak_running),
        (1, 1, 100.0, 1)
    );
    assert_near(summary.output_tok_s, expected.output_tok_s, 1e-6);
    assert_near(summary.mean_kv_usage, expected.mean_kv_usage, 1e-6);
}

#[test]
fn open_sessions_obey_littles_law() {
    let traffic = Traffic {
        prompt: Some(500),
        output: Some(50),
        turns: Some(6),
        think: Some(4.0),
        concurrency: Some(40),
        ..Traffic::default()
    };
    let summary = play(&fleet(1, Routing::LeastLoad), &traffic.load(None).unwrap().trace).summary;
    let session_s = summary.session_s.unwrap().mean;
    assert_near(session_s, 5.0 * 4.0 + 6.0 * summary.e2e_ms.unwrap().mean / 1e3, 0.01);
    assert_near(summary.completed as f64 / 6.0 / summary.duration_s * session_s, 40.0, 0.02);
}

#[test]
fn agents_on_a_small_cache_are_all_answered() {
    let agents = Traffic {
        workload: Some(Preset::Agent),
        concurrency: Some(12),
        requests: Some(900),
        ..Traffic::default()
    };
    let agents = agents.load(Some(65_536)).unwrap().trace;
    for (model, engine) in [("llama3-8b", "vllm"), ("gpt-oss-20b", "vllm"), ("qwen3.5-35b-a3b", "sglang")] {
        let mut small = deployment(model, Layout { tp: 2, kv_cache_tokens: Some(150_000), ..under(engine) });
        let evicting = account(&small, &agents).0;
        small.features.kv_offload_gb = Some(500.0);
        let (hits, cache) = account(&small, &agents);
        assert!(
            evicting < 0.9 && hits > cache.attainable_hit_ratio - 0.03,
            "{model}: {evicting}, {hits}, {cache:?}"
        );
    }
}
