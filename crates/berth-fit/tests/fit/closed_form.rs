use berth_fit::{Case, Load, Stat, predict};
use berth_physics::Profile;
use berth_plan::simulate_cases;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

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

#[test]
fn a_lone_requests_simulated_latency_equals_the_closed_form() {
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let models = [
        "llama3-8b",
        "qwen3-30b-a3b",
        "gemma3-27b",
        "gpt-oss-120b",
        "qwen3-next-80b-a3b",
        "deepseek-v2-lite",
    ];
    for _ in 0..60 {
        let (model, silicon) =
            (models.choose(&mut random).unwrap(), ["h200-sxm", "mi300x"].choose(&mut random).unwrap());
        let [prompt, output] =
            [1..20_000, 2..200].map(|tokens| f64::from(random.random_range::<u32, _>(tokens)));
        let mut lone = case(model, silicon, 2, (prompt, output), Load::Burst { concurrency: 1 });
        let engines = &["vllm", "sglang", "trtllm"][..if *silicon == "mi300x" { 2 } else { 3 }];
        lone.layout.engine = engines.choose(&mut random).unwrap().parse().unwrap();
        let closed = lone.launched(Profile::built_in()).unwrap().serving.lone_request(prompt, output);
        let simulated = simulate_cases(&[lone], Profile::built_in())[0].unwrap();
        assert_near(simulated.ttft_ms.unwrap(), closed.ttft_s * 1e3, 1e-4);
        assert_near(simulated.tpot_ms.unwrap(), closed.tpot_s * 1e3, 1e-3);
    }
}

#[test]
fn under_load_the_closed_form_stays_near_the_simulator() {
    let loads =
        [Load::Burst { concurrency: 24 }, Load::Closed { concurrency: 24 }, Load::Poisson { rate_rps: 4.0 }];
    for (load, engine) in
        loads.into_iter().flat_map(|load| ["vllm", "sglang", "trtllm"].map(|engine| (load, engine)))
    {
        let mut loaded =
            Case { length_spread: Some(0.2), ..case("llama3-8b", "h100-sxm", 1, (1500.0, 300.0), load) };
        loaded.layout.engine = engine.parse().unwrap();
        let closed = predict(&loaded, Profile::built_in()).unwrap();
        let simulated = simulate_cases(&[loaded], Profile::built_in())[0].unwrap();
        assert_near(closed.tpot_ms.unwrap(), simulated.tpot_ms.unwrap(), 0.1);
        assert_near(closed.ttft_ms.unwrap(), simulated.ttft_ms.unwrap(), 0.25);
    }
}
