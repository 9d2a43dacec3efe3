use berth_fit::{Case, Load, Stat, predict};
use berth_physics::Profile;

use crate::{assert_near, case};

#[test]
fn a_closed_loop_obeys_littles_law() {
    let closed = case("llama3-8b", "h100-sxm", 1, (1000.0, 200.0), Load::Closed { concurrency: 32 });
    let figures = predict(&closed, Profile::built_in()).unwrap();
    let latency_s = (figures.ttft_ms.unwrap() + 199.0 * figures.tpot_ms.unwrap()) / 1e3;
    assert_near(figures.output_tok_s.unwrap() / 200.0 * latency_s, 32.0, 1e-9);
}

#[test]
fn the_tail_of_a_long_burst_waits_twice_the_mean() {
    let mean = case("llama3-8b", "h100-sxm", 1, (8000.0, 8.0), Load::Burst { concurrency: 50 });
    let tail = Case { stat: Stat::Tail, ..mean.clone() };
    let [mean, tail] = [mean, tail].map(|case| predict(&case, Profile::built_in()).unwrap().ttft_ms.unwrap());
    assert_near(tail, 2.0 * mean, 0.05);
}
