//! The search against trying everything.

use berth_catalog::{Model, Silicon};
use berth_sim::Rng;
use berth_traffic::Traffic;

use super::batch_limits::{BatchLimits, LimitChoices};
use super::judge::Rigour;
use super::*;
use crate::deployment::Deployment;
use crate::target::Metric;

/// The lowest price at which any layout, count and batch limits pass, with no bound and no order.
fn cheapest_of_all(job: &PlanJob, workload: &Workload) -> Option<f64> {
    let testbed = &Testbed::new(workload, job.context_tokens()).unwrap();
    let demand = &Demand::new(&testbed.searched, &job.features);
    let sizing = Sizing { job, testbed, demand, runner: &Threads, floor_hr: 0.0 };
    let mut fleets = Vec::new();
    for ladder in sizing.ladders(job.deployments(testbed.longest_tokens).unwrap().0) {
        let LimitChoices { budgets, request_caps, .. } = &ladder.family.limits;
        for &(tokens, uncapped) in budgets {
            let caps = request_caps.iter().filter(|&&cap| cap <= tokens);
            for limits in caps.map(|&cap| BatchLimits { requests: Some(cap), ..uncapped }).chain([uncapped]) {
                fleets.extend((1..=job.limits.max_replicas).map(|replicas| ladder.fleet(replicas, limits)));
            }
        }
    }
    fleets.sort_by(|a, b| a.price_hr().partial_cmp(&b.price_hr()).unwrap());
    fleets
        .iter()
        .find(|fleet| testbed.whole.passes(fleet, 1.0, &Threads).unwrap())
        .and_then(Deployment::price_hr)
}

fn job(model: &str, silicons: &[&str], max_replicas: u32) -> PlanJob {
    PlanJob {
        silicons: silicons.iter().map(|key| Silicon::find(key).unwrap().clone()).collect(),
        tp: vec![1, 2],
        limits: SearchLimits { max_replicas, ..SearchLimits::default() },
        ..PlanJob::new(Model::find(model).unwrap())
    }
}

fn drawn(rate: f64, prompt: f64, output: f64, requests: u64, seed: u64) -> Traffic {
    Traffic {
        rate: Some(rate),
        prompt: Some(prompt as u32),
        output: Some(output as u32),
        spread: Some(0.7),
        requests: Some(requests),
        seed: Some(seed),
        ..Traffic::default()
    }
}

#[test]
fn the_pick_is_as_cheap_as_any_fleet_that_passes() {
    let mut rng = Rng::new(7);
    let mut between = |low: f64, high: f64| low * (high / low).powf(rng.random_f64());
    let (mut picks, mut ruled_out, mut tuned) = (Vec::new(), 0, 0);
    for case in 0..10 {
        let traffic = drawn(between(4.0, 40.0), between(200.0, 2500.0), between(8.0, 40.0), 150, case);
        let trace = traffic.load(None).unwrap().trace;
        let mut workload = Workload::new(&trace);
        workload.shared_prefix_tokens = (case % 4 == 3).then_some(150);
        workload.targets = vec![
            Target { metric: Metric::Ttft, percentile: 90.0, limit_ms: between(300.0, 4000.0) },
            Target { metric: Metric::Tpot, percentile: 95.0, limit_ms: between(15.0, 120.0) },
        ];
        let job = job("llama3-8b", &["l4", "l40s", "h100-sxm"], if case % 3 == 0 { 8 } else { 4 });
        let plan = plan(&job, &workload, &Threads).unwrap();
        assert_eq!(
            plan.pick.as_ref().map(Candidate::price_hr),
            cheapest_of_all(&job, &workload),
            "case {case}"
        );
        tuned += plan
            .pick
            .iter()
            .filter(|pick| pick.deployment.serving.layout.max_num_batched_tokens.is_some())
            .count();
        picks.extend(plan.pick.map(|pick| pick.fleet.label()));
        ruled_out += plan.searched.layouts_ruled_out;
    }
    picks.sort();
    picks.dedup();
    assert!(
        picks.len() >= 4 && ruled_out >= 4 && tuned >= 2,
        "too alike: {picks:?}, {ruled_out} ruled out, {tuned} tuned"
    );
}

#[test]
fn no_fleet_passes_with_fewer_replicas_than_the_bounds_ask_for() {
    let cases = [
        ("llama3-8b", "l40s", 30.0, 1500.0, 60.0),
        ("qwen3-30b-a3b", "h100-sxm", 90.0, 2000.0, 40.0),
        ("gemma3-27b", "h200-sxm", 30.0, 3000.0, 50.0),
    ];
    for (model, silicon, rate, prompt, output) in cases {
        let traffic = drawn(rate, prompt, output, 1500, 0);
        let trace = traffic.load(None).unwrap().trace;
        let mut workload = Workload::new(&trace);
        workload.targets = vec![
            Target { metric: Metric::Ttft, percentile: 90.0, limit_ms: 2000.0 },
            Target { metric: Metric::Tpot, percentile: 50.0, limit_ms: 80.0 },
        ];
        let job = job(model, &[silicon], 64);
        let testbed = &Testbed::new(&workload, job.context_tokens()).unwrap();
        let demand = &Demand::new(&testbed.searched, &job.features);
        let sizing = Sizing { job: &job, testbed, demand, runner: &Threads, floor_hr: 0.0 };
        let ladders = sizing.ladders(job.deployments(testbed.longest_tokens).unwrap().0);
        assert!(ladders.iter().any(|ladder| ladder.least > 1), "the bounds rule nothing out for {model}");
        for ladder in ladders.iter().filter(|ladder| ladder.least > 1) {
            let fewer = ladder.fleet(ladder.least - 1, ladder.stated_limits());
            let trial = testbed.whole.judging(fewer, ladder.family.limits.clone(), Rigour::SlowEnd, 1.0);
            assert!(
                !testbed.whole.judge_all(&[trial], &Threads).unwrap()[0].outcome.met_targets(),
                "{model}"
            );
        }
    }
}
