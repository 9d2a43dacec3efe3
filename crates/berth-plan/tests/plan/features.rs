//! Each feature of a deployment against a figure worked out by hand.

use berth_physics::{Batch, Layout};
use berth_plan::{Deployment, Group, Routing, Speculation, Workload};
use berth_traffic::{BlockHashes, Trace};

use crate::setup::*;

/// Requests a minute apart whose prompts are these blocks of 512 tokens.
fn conversation(prompts: &[&[u64]]) -> Trace {
    let mut hashes = BlockHashes::new(512);
    prompts.iter().for_each(|ids| hashes.push(ids));
    let requests =
        prompts.iter().zip(0..).map(|(ids, minute)| (f64::from(minute) * 60.0, 512 * ids.len() as u32, 2));
    trace(requests).with_hashes(hashes)
}

fn cached(deployment: &Deployment, trace: &Trace) -> Vec<u32> {
    play(deployment, trace).served.iter().map(|served| served.cached_tokens).collect()
}

fn llama() -> Deployment {
    deployment("llama3-8b", Layout::default())
}

fn split(mut deployment: Deployment) -> Deployment {
    deployment.prefill =
        Some(Group { layout: deployment.serving.prefill_layout(), ..deployment.serving.clone() });
    deployment
}

#[test]
fn a_prompt_reuses_its_leading_blocks_but_never_its_last_token() {
    let turns = conversation(&[&[1, 2], &[1, 2, 3], &[1, 4], &[1, 4], &[5, 2]]);
    // The repeated prompt computes its last block of 64 again.
    let expected = [0, 1024, 512, 1024 - 64, 0];
    assert_eq!(cached(&llama(), &turns), expected);
    assert_eq!(cached(&split(llama()), &turns), expected);
    assert_near(play(&llama(), &turns).summary.prefix_hit_ratio, 2496.0 / 5632.0, 1e-12);

    let mut uncached = llama();
    uncached.features.prefix_caching = false;
    assert_eq!(cached(&uncached, &turns), [0; 5]);
}

#[test]
fn a_full_cache_evicts_the_tail_of_the_oldest_prompt() {
    // The second request takes 1,536 tokens and a block for its output, which leaves 448 of 2,048.
    let small = deployment("llama3-8b", Layout { kv_cache_tokens: Some(2048), ..Layout::default() });
    assert_eq!(cached(&small, &conversation(&[&[1, 2], &[3, 4, 5], &[1, 2]])), [0, 0, 448]);
}

#[test]
fn a_shared_prefix_is_computed_once() {
    let requests = trace((0..4).map(|minute| (f64::from(minute) * 60.0, 1000, 2)));
    let mut workload = Workload::new(&requests);
    workload.shared_prefix_tokens = Some(800);
    let played = play_workload(&llama(), &workload);
    // Twelve whole blocks of 64 tokens fit in the prefix.
    assert_near(played.summary.prefix_hit_ratio, 3.0 * 768.0 / 4000.0, 1e-12);
}

#[test]
fn routing_decides_who_finds_a_cached_prompt() {
    // Two conversations start together, so they land on different replicas; the second goes on twice.
    let mut turns = conversation(&[&[1], &[2], &[2, 3], &[2, 3, 4]]);
    turns.requests[1].arrival_s = 0.0;
    for (routing, replicas, hits) in [
        (Routing::RoundRobin, [0, 1, 0, 1], [0, 0, 0, 512]),
        (Routing::LeastLoad, [0, 1, 0, 1], [0, 0, 0, 512]),
        (Routing::CacheAffinity, [0, 1, 1, 1], [0, 0, 512, 1024]),
    ] {
        let mut fleet = llama();
        (fleet.serving.replicas, fleet.features.routing) = (2, routing);
        assert_eq!(
            play(&fleet, &turns).served.iter().map(|served| served.replica).collect::<Vec<_>>(),
            replicas
        );
        assert_eq!(cached(&fleet, &turns), hits);
    }
}

#[test]
fn a_split_pays_for_moving_the_prompts_cache() {
    let ttft_ms = |gb_s| {
        let mut fleet = split(llama());
        fleet.features.kv_link_gb_s = Some(gb_s);
        play(&fleet, &burst(1, 4000, 10)).served[0].ttft_ms()
    };
    // 4,000 tokens of 131,072 bytes take 524.288 ms at 1 GB/s, and a tenth of that at 10.
    assert_near(ttft_ms(1.0) - ttft_ms(10.0), 524.288 * 0.9, 1e-3);
    // Besides: the prompt, the hand-over, and one step for the first token.
    let lone = replica(&llama()).lone_request(4000.0, 10.0);
    assert_near(
        ttft_ms(1.0),
        (lone.ttft_s + replica(&llama()).cost.handover_s() + lone.tpot_s) * 1e3 + 524.288,
        2e-3,
    );
}

#[test]
fn a_split_keeps_prompts_from_stalling_a_decode() {
    let requests = trace([(0.0, 100, 200), (0.2, 30_000, 1)]);
    let tpot_ms = |fleet: &Deployment| play(fleet, &requests).served[0].tpot_ms().unwrap();
    let lone_ms = replica(&llama()).lone_request(100.0, 200.0).tpot_s * 1e3;
    assert_near(tpot_ms(&split(llama())), lone_ms, 0.01);
    // On one replica, the long prompt's steps are spread over the 199 later tokens.
    let stall_ms = replica(&llama()).lone_request(30_000.0, 1.0).prefill_s * 1e3;
    assert_near(tpot_ms(&llama()), lone_ms + stall_ms / 199.0, 0.03);
    assert_eq!(split(llama()).price_hr(), llama().price_hr().map(|usd| 2.0 * usd));
}

#[test]
fn speculation_divides_a_longer_step_among_the_accepted_tokens() {
    let mut fleet = llama();
    fleet.features.speculation =
        Some(Speculation { draft_tokens: 3, acceptance_rate: 0.5, draft_cost: 0.1, draft_model: None });
    let played = play(&fleet, &burst(1, 100, 1501));
    // A step verifies 4 tokens, drafts 3 at a tenth of a step each, and yields 1 + 1/2 + 1/4 + 1/8.
    let replica = replica(&fleet);
    let verify_s = replica.cost.speculating(3, 0.0).step_s(&replica.decode_batch(1.0, 850.0));
    let draft_s = 0.3 * replica.cost.step_s(&replica.decode_batch(1.0, 0.0));
    assert_near(played.served[0].tpot_ms().unwrap(), (verify_s + draft_s) * 1e3 / 1.875, 2e-3);
    assert!(played.fleet.serving.kv_capacity_tokens < replica.memory.kv_capacity_tokens);
}

#[test]
fn a_pipeline_starts_a_step_as_soon_as_its_first_stage_is_free() {
    let layout = Layout { tp: 8, pp: 2, max_num_batched_tokens: Some(4096), ..Layout::default() };
    let fleet = deployment("llama3-405b", layout);
    let served = play(&fleet, &burst(9, 4096, 1)).served;
    // Each prompt fills a step, and with two stages one ends every half step.
    let step_s = replica(&fleet).lone_request(4096.0, 1.0).prefill_s;
    assert_near(served[8].first_token_s - served[2].first_token_s, 6.0 * step_s / 2.0, 1e-3);
}

#[test]
fn data_parallel_attention_stores_a_latent_cache_once() {
    let layout = |dp_attention| Layout { tp: 2, ep: 2, dp_attention, ..Layout::default() };
    let [copied, spread] =
        [false, true].map(|dp_attention| deployment("deepseek-v2-lite", layout(dp_attention)));
    // 27 layers of 576 numbers in two bytes: on every rank, or on one of the two.
    for (fleet, bytes_per_token) in [(&copied, 31_104.0), (&spread, 15_552.0)] {
        let capacity = play(fleet, &burst(1, 100, 2)).fleet.serving.kv_capacity_tokens;
        assert_near(capacity as f64 * bytes_per_token, replica(fleet).memory.kv_bytes, 1e-9);
    }
    // A prompt stays on one rank, which has half of the budget of 8,192 tokens.
    let spread =
        deployment("deepseek-v2-lite", Layout { max_num_batched_tokens: Some(8192), ..layout(true) });
    let replica = replica(&spread);
    let chunk_s = |from: f64| {
        let (kv_prefill, attention) = (from + 4096.0, 4096.0 * (from + 2048.0));
        replica.cost.step_s(&Batch { prefilled: 4096.0, kv_prefill, attention, ..Batch::default() })
    };
    let ttft_s = replica.cost.front_end_s(8192.0) + chunk_s(0.0) + chunk_s(4096.0);
    assert_near(play(&spread, &burst(1, 8192, 1)).served[0].ttft_ms(), ttft_s * 1e3, 5e-3);
}

#[test]
fn tensorrt_llm_holds_prompts_back_until_each_rank_has_one() {
    let fleet =
        deployment("deepseek-v2-lite", Layout { tp: 2, ep: 2, dp_attention: true, ..under("trtllm") });
    // Beside 64 decodes, prompts come 100 ms apart, and each shares its step with a neighbour.
    let late = [1.0, 1.1, 1.2].map(|arrival_s| (arrival_s, 100, 2));
    let served = play(&fleet, &trace([(0.0, 100, 400); 64].into_iter().chain(late))).served;
    assert!([64, 66].iter().any(|&neighbour| served[neighbour].first_token_s == served[65].first_token_s));
}

#[test]
fn tensorrt_llm_can_be_split() {
    let fleet = split(deployment("llama3-8b", under("trtllm")));
    let lone = replica(&fleet).lone_request(1000.0, 100.0);
    assert_near(play(&fleet, &burst(1, 1000, 100)).served[0].tpot_ms().unwrap(), lone.tpot_s * 1e3, 0.01);
}

#[test]
fn a_burst_is_served_in_the_order_of_its_arrival() {
    let served = play(&llama(), &trace([(0.0, 8000, 1), (0.0, 8000, 1), (0.0, 10, 1)])).served;
    assert!(served[2].first_token_s > served[0].first_token_s);
}

#[test]
fn a_fleet_whose_defaults_leave_no_room_gets_the_nearest_that_starts() {
    let requests = burst(1, 40_000, 2);
    let workload = Workload::new(&requests);
    let tight = deployment("llama3-70b", Layout { tp: 2, ..Layout::default() });
    assert!(tight.fleet(&workload).is_err());
    let (nearest, changes) = tight.nearest_that_starts(&workload);
    assert!(nearest.fleet(&workload).is_ok() && changes[0].contains("--gpu-memory-utilization 0.95"));
    assert_eq!(llama().nearest_that_starts(&workload), (llama(), Vec::new()));
}

#[test]
fn a_spare_is_paid_for_and_serves_nothing() {
    let mut fleet = llama();
    (fleet.serving.replicas, fleet.features.spare) = (3, 1);
    let played = play(&fleet, &burst(6, 100, 10));
    assert_eq!(played.served.iter().map(|served| served.replica).max(), Some(1));
    assert_near(played.fleet.price_hr.unwrap(), 3.0 * llama().price_hr().unwrap(), 1e-12);
}
