//! Benchmark cases against the laws that any such run obeys.

use std::sync::Arc;

use berth_fit::{Case, Draft, Figures, Lengths, Load, PrefillReplicas};
use berth_physics::Layout;
use berth_plan::{ReplayOptions, Speculation, Workload, replay, simulate_case};

use crate::setup::*;

fn predicted(load: Load, length_spread: f64) -> Figures {
    let fleet = deployment("llama3-8b", Layout::default());
    let case = Case::new(fleet.model, fleet.serving.silicon, Layout::default(), (1000.0, 200.0), load);
    simulate_case(&Case { length_spread: Some(length_spread), ..case }, &Arc::default(), 0.9).unwrap().figures
}

#[test]
fn a_closed_loop_obeys_littles_law() {
    let figures = predicted(Load::Closed { concurrency: 32 }, 0.0);
    let latency_s = (figures.ttft_ms.unwrap() + 199.0 * figures.tpot_ms.unwrap()) / 1e3;
    assert_near(figures.output_tok_s.unwrap() / 200.0 * latency_s, 32.0, 0.02);
}

#[test]
fn an_open_loop_that_keeps_up_serves_what_is_offered() {
    assert_near(predicted(Load::Poisson { rate_rps: 2.0 }, 0.5).output_tok_s.unwrap(), 2.0 * 200.0, 0.02);
}

#[test]
fn a_burst_of_one_is_a_lone_request() {
    let lone = replica(&deployment("llama3-8b", Layout::default())).lone_request(1000.0, 200.0);
    assert_near(
        predicted(Load::Burst { concurrency: 1 }, 0.0).output_tok_s.unwrap(),
        200.0 / lone.e2e_s,
        1e-3,
    );
}

#[test]
fn evenly_spaced_requests_that_never_meet_are_all_alike() {
    let figures = predicted(Load::Constant { rate_rps: 0.2 }, 0.0);
    assert_near(figures.ttft_p99_ms.unwrap(), figures.ttft_ms.unwrap(), 1e-6);
    assert!(
        predicted(Load::Poisson { rate_rps: 0.2 }, 0.0).ttft_p99_ms.unwrap() > 1.1 * figures.ttft_ms.unwrap()
    );
}

#[test]
fn the_slow_end_of_a_fleet_is_its_replay_at_the_slowdown_of_its_evidence() {
    let mut fleet = deployment("llama3-8b", Layout::default());
    fleet.prefill = Some(fleet.serving.clone());
    fleet.serving.replicas = 2;
    fleet.features.speculation = Some(Speculation {
        draft_tokens: 2,
        acceptance_rate: 0.7,
        draft_cost: Speculation::DEFAULT_DRAFT_COST,
        draft_model: None,
    });
    let load = Load::Constant { rate_rps: 16.0 };
    let case = Case {
        replicas: 2,
        prefill: Some(PrefillReplicas { layout: Layout::default(), replicas: 1 }),
        draft: Some(Draft { tokens: 2, acceptance_rate: 0.7 }),
        num_requests: Some(100),
        ..Case::new(
            fleet.model.clone(),
            fleet.serving.silicon.clone(),
            Layout::default(),
            (1000.0, 200.0),
            load,
        )
    };
    let requests = trace((0..100).map(|number| (f64::from(number) / 16.0, 1000, 200)));
    let workload = Workload::new(&requests);
    for confidence in [0.7, 0.95] {
        fleet.features.confidence = confidence;
        let slowdown = fleet.fleet(&workload).unwrap().evidence.slowdown();
        let slow = replay(&fleet, &workload, &ReplayOptions { slowdown, ..ReplayOptions::default() })
            .unwrap()
            .summary;
        let swept = simulate_case(&case, &fleet.profile, confidence).unwrap();
        assert_eq!(swept.slow_ttft_p99_ms, slow.ttft_ms.map(|ttft| ttft.p99));
        assert_eq!(swept.slow_tpot_p99_ms, slow.tpot_ms.map(|tpot| tpot.p99));
        assert!(swept.slow_tpot_p99_ms > swept.figures.tpot_p99_ms);
    }
}

#[test]
fn chat_lengths_keep_their_mean_and_have_a_long_tail() {
    let mean = (0..1000).map(|rank| Lengths::Chat.at((f64::from(rank) + 0.5) / 1000.0)).sum::<f64>() / 1000.0;
    assert_near(mean, 1.0, 0.005);
    assert!(Lengths::Chat.at(0.5) < 0.8 && Lengths::Chat.at(0.99) > 3.5);
}

#[test]
fn a_default_that_cannot_run_gives_way_with_a_note() {
    // 131 GiB of weights on two chips of 80 leave no room for 40,000 tokens at the default fraction.
    let fleet = deployment("llama3-70b", Layout { tp: 2, ..Layout::default() });
    let case = |layout| {
        let load = Load::Burst { concurrency: 1 };
        Case::new(fleet.model.clone(), fleet.serving.silicon.clone(), layout, (40_000.0, 2.0), load)
    };
    let note = simulate_case(&case(fleet.serving.layout), &fleet.profile, 0.9).unwrap().note;
    assert!(note.contains("gpu-memory-utilization"), "{note}");
    let stated = Layout { gpu_memory_utilization: Some(0.8), ..fleet.serving.layout };
    assert!(simulate_case(&case(stated), &fleet.profile, 0.9).is_err());
}
