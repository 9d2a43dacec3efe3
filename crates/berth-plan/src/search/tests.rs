//! The search against trying everything.

use berth_catalog::{Model, Silicon};
use berth_sim::Rng;
use berth_traffic::Traffic;

use super::*;

/// The lowest price at which any layout, count and batch limits pass, with no bound, early stop or order.
fn cheapest_of_all(job: &PlanJob, workload: &Workload) -> Option<f64> {
    let demand = Demand::new(workload, &job.features);
    let longest_tokens = workload.longest_tokens();
    let passes = |deployment: &Deployment| {
        let slow_end = deployment.fleet(workload).unwrap().evidence.slowdown();
        [slow_end, 1.0].into_iter().all(|slowdown| {
            let options = ReplayOptions { slowdown, ..ReplayOptions::default() };
            replay::replay(deployment, workload, &options).unwrap().summary.meets_targets()
        })
    };
    let layouts = job.deployments(longest_tokens).unwrap().0.into_iter();
    layouts
        .map(|layout| Family::new(layout, &demand, longest_tokens, job.limits.max_replicas).unwrap())
        .flat_map(|family| {
            (1..=job.limits.max_replicas).flat_map(move |replicas| family.deployments(replicas))
        })
        .filter(passes)
        .filter_map(|deployment| deployment.price_hr())
        .reduce(f64::min)
}

#[test]
fn pruning_never_changes_the_pick() {
    let mut rng = Rng::new(7);
    let mut between = |low: f64, high: f64| low * (high / low).powf(rng.random_f64());
    let (mut picks, mut pruned) = (Vec::new(), 0);
    for case in 0..12 {
        let traffic = Traffic {
            rate: Some(between(2.0, 60.0)),
            prompt: Some(between(200.0, 2500.0) as u32),
            output: Some(between(8.0, 40.0) as u32),
            spread: Some(0.7),
            requests: Some(120),
            seed: Some(case),
            ..Traffic::default()
        };
        let trace = traffic.load(None).unwrap().trace;
        let mut workload = Workload::new(&trace);
        workload.shared_prefix_tokens = (case % 4 == 3).then_some(150);
        workload.targets = vec![
            Target { metric: Metric::Ttft, percentile: 95.0, limit_ms: between(150.0, 2500.0) },
            Target { metric: Metric::Tpot, percentile: 99.0, limit_ms: between(10.0, 120.0) },
        ];
        let job = PlanJob {
            silicons: ["l4", "l40s", "h100-sxm"].map(|key| Silicon::find(key).unwrap().clone()).into(),
            tp: vec![1, 2],
            limits: SearchLimits {
                max_replicas: if case % 3 == 0 { 12 } else { 5 },
                ..SearchLimits::default()
            },
            ..PlanJob::new(Model::find("llama3-8b").unwrap())
        };
        let plan = plan(&job, &workload, &Threads).unwrap();
        assert_eq!(
            plan.pick.as_ref().map(Candidate::price_hr),
            cheapest_of_all(&job, &workload),
            "case {case}"
        );
        picks.extend(plan.pick.map(|pick| pick.fleet.label()));
        pruned += plan.searched.layouts_ruled_out;
    }
    picks.sort();
    picks.dedup();
    assert!(picks.len() >= 4 && pruned >= 4, "the cases are too alike: {picks:?}, {pruned} ruled out");
}
