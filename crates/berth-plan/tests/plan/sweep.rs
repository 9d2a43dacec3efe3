//! Benchmark cases against the laws that any such run obeys.

use std::sync::Arc;

use berth_fit::{Case, Figures, Load};
use berth_physics::Layout;
use berth_plan::simulate_case;

use crate::setup::*;

fn predicted(load: Load, length_spread: f64) -> Figures {
    let fleet = deployment("llama3-8b", Layout::default());
    let case = Case::new(fleet.model, fleet.serving.silicon, Layout::default(), (1000.0, 200.0), load);
    simulate_case(&Case { length_spread: Some(length_spread), ..case }, &Arc::default()).unwrap().figures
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
