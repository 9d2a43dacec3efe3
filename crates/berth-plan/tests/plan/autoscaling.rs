//! Autoscaled fleets: their replay, and the search for a policy.

use berth_catalog::{Model, Silicon};
use berth_physics::Layout;
use berth_plan::autoscale::policy::{ScalingPolicy, ScalingSignal};
use berth_plan::autoscale::{parse_replica_range, parse_scale_on};
use berth_plan::{
    Deployment, Metric, Plan, PlanJob, PolicySearch, ReplayOptions, Routing, Target, Threads, Verdict,
    Workload, plan, replay,
};
use berth_traffic::{Bucket, LoadCurve, Trace};

use crate::setup::{assert_near, deployment, play, play_workload};

/// Buckets of ten minutes at these rates. Short outputs keep the replays quick.
fn curve(rates: &[f64]) -> LoadCurve {
    let bucket = |(index, rate): (usize, &f64)| Bucket {
        start_s: 600.0 * index as f64,
        span_s: 600.0,
        requests: (rate * 600.0) as u64,
        prompt_tokens: 3000.0,
        output_tokens: 8.0,
        cached_tokens: None,
    };
    LoadCurve::new(rates.iter().enumerate().map(bucket).collect()).unwrap()
}

fn drawn(rates: &[f64]) -> Trace {
    curve(rates).draw(0..rates.len(), 1.0, 1).unwrap()
}

fn autoscaled(signal: ScalingSignal, threshold: f64, cold_start_s: Option<f64>) -> Deployment {
    let mut fleet = deployment("llama3-8b", Layout::default());
    fleet.serving.replicas = 6;
    fleet.features.autoscale =
        Some(ScalingPolicy { min_replicas: 1, max_replicas: 6, signal, threshold, cold_start_s });
    fleet
}

#[test]
fn every_signal_follows_a_step_and_no_replica_serves_before_it_has_started() {
    let trace = drawn(&[0.2, 20.0, 0.2, 0.2]);
    for (signal, threshold) in
        [(ScalingSignal::InFlight, 4.0), (ScalingSignal::Queue, 2.0), (ScalingSignal::Kv, 0.03)]
    {
        let played = play(&autoscaled(signal, threshold, Some(120.0)), &trace);
        let timeline = &played.summary.autoscaling.as_ref().unwrap().timeline;
        let asked = timeline[1];
        assert!(
            (600.0..=660.0).contains(&asked.time_s) && asked.ready == 1 && asked.paid > 1,
            "{signal}: {asked:?}"
        );
        let on_new_replicas = played.served.iter().filter(|served| served.replica > 0);
        let first_s = on_new_replicas.map(|served| served.admitted_s).fold(f64::INFINITY, f64::min);
        assert!((0.0..5.0).contains(&(first_s - asked.time_s - 120.0)), "{signal}: {first_s}");
        assert_eq!(timeline.last().unwrap().paid, 1, "{signal}");
    }
}

#[test]
fn the_price_is_that_of_the_replicas_paid_for_over_time() {
    let played = play(&autoscaled(ScalingSignal::InFlight, 4.0, Some(120.0)), &drawn(&[0.2, 20.0, 0.2, 0.2]));
    let (timeline, end_s) =
        (&played.summary.autoscaling.as_ref().unwrap().timeline, played.summary.duration_s);
    let ends_s = timeline.iter().skip(1).map(|next| next.time_s).chain([end_s]);
    let replica_s: f64 =
        timeline.iter().zip(ends_s).map(|(at, until)| f64::from(at.paid) * (until - at.time_s)).sum();
    let one = deployment("llama3-8b", Layout::default()).price_hr().unwrap();
    assert!(replica_s > 1.5 * end_s);
    assert_near(played.fleet.price_hr.unwrap(), one * replica_s / end_s, 1e-9);
}

#[test]
fn a_range_of_one_size_serves_as_the_fixed_fleet_does_behind_every_router() {
    let trace = drawn(&[1.0]);
    let mut workload = Workload::new(&trace);
    workload.shared_prefix_tokens = Some(1000);
    for routing in Routing::all() {
        let mut scaled = autoscaled(ScalingSignal::InFlight, 4.0, None);
        scaled.features.routing = routing;
        scaled.features.autoscale.as_mut().unwrap().min_replicas = 6;
        let mut fixed = scaled.clone();
        fixed.features.autoscale = None;
        assert_eq!(
            play_workload(&scaled, &workload).served,
            play_workload(&fixed, &workload).served,
            "{routing}"
        );
    }
}

#[test]
fn the_default_cold_start_is_stated_and_the_policy_is_among_the_replay_args() {
    let played = play(&autoscaled(ScalingSignal::Kv, 0.8, None), &drawn(&[0.1]));
    let cold_start_s = played.summary.autoscaling.unwrap().cold_start_s;
    assert!((500.0..600.0).contains(&cold_start_s));
    assert!(
        played.fleet.assumptions.iter().any(|said| said.contains(&format!("starts in {cold_start_s} s")))
    );
    assert_eq!(
        played.fleet.replay_args,
        ["--silicon=h100-sxm", "--tp=1", "--autoscale=1..6", "--scale-on=kv=0.8"]
    );
}

#[test]
fn ranges_and_signals_are_read_or_refused_with_a_remedy() {
    assert_eq!(parse_replica_range(" 2 .. 16").unwrap(), 2..=16);
    assert_eq!(parse_scale_on("In_Flight = 24").unwrap(), (ScalingSignal::InFlight, Some(24.0)));
    for (text, cause) in
        [("8", "as in 1..16"), ("0..4", "start the range at 1"), ("4..2", "the most replicas")]
    {
        assert!(parse_replica_range(text).unwrap_err().to_string().contains(cause), "{text}");
    }
    assert!(parse_scale_on("gpu=3").unwrap_err().to_string().contains("in-flight, queue or kv"));
}

fn targeted(trace: &Trace) -> Workload<'_> {
    let mut workload = Workload::new(trace);
    workload.targets = vec![Target::parse(Metric::Ttft, "p99:3s").unwrap()];
    workload
}

fn planned(workload: &Workload, cold_start_s: f64) -> Plan {
    let job = PlanJob {
        silicons: vec![Silicon::find("l40s").unwrap().clone()],
        tp: vec![1],
        autoscale: Some(PolicySearch { cold_start_s: Some(cold_start_s), ..PolicySearch::default() }),
        ..PlanJob::new(Model::find("llama3-8b").unwrap())
    };
    plan(&job, workload, &Threads).unwrap()
}

const A_SLOW_SWELL: [f64; 14] = [1.0, 1.0, 1.0, 1.5, 2.0, 3.0, 4.5, 6.5, 9.0, 4.0, 1.0, 1.0, 1.0, 1.0];

#[test]
fn the_planned_policy_is_cheaper_replays_the_same_and_holds_at_the_slow_end() {
    let trace = drawn(&A_SLOW_SWELL);
    let workload = targeted(&trace);
    let found = planned(&workload, 60.0);
    let (pick, compared) = (found.pick.unwrap(), found.autoscaling.unwrap());
    assert!(compared.autoscaling_wins && compared.saving > 0.1, "{compared:?}");
    assert!(pick.verdict == Verdict::Passes && !pick.sampled && found.scaling.is_some());
    assert_near(
        compared.fixed.price_month * (1.0 - compared.saving),
        pick.fleet.price_hr.unwrap() * 730.0,
        1e-9,
    );
    assert!(found.alternatives.iter().any(|other| other.fleet.label() == compared.fixed.fleet));

    let again = play_workload(&pick.deployment, &workload);
    assert_eq!((again.fleet.price_hr, &again.summary), (pick.fleet.price_hr, &pick.summary));
    let slow = ReplayOptions { slowdown: pick.fleet.evidence.slowdown(), ..ReplayOptions::default() };
    assert!(replay(&pick.deployment, &workload, &slow).unwrap().summary.meets_targets());
    assert!(compared.autoscaled.unwrap().worst_hour.targets[0].value_ms >= pick.summary.targets[0].value_ms);
}

#[test]
fn a_burst_that_is_over_before_a_replica_starts_leaves_the_fixed_fleet_as_the_pick() {
    let trace = drawn(&[0.05, 9.0, 0.05]);
    let found = planned(&targeted(&trace), 900.0);
    let compared = found.autoscaling.unwrap();
    assert!(
        !compared.autoscaling_wins && compared.saving == 0.0 && !compared.notes.is_empty(),
        "{compared:?}"
    );
    assert_eq!(found.pick.unwrap().deployment.features.autoscale, None);
}

#[test]
fn a_policy_from_stretches_of_a_curve_holds_on_all_of_it_for_about_the_same_bill() {
    let (curve, whole, busiest) = (curve(&A_SLOW_SWELL), drawn(&A_SLOW_SWELL), drawn(&A_SLOW_SWELL[7..9]));
    let mut workload = targeted(&busiest);
    (workload.undrawn_curve, workload.is_excerpt) = (Some(&curve), true);
    let pick = planned(&workload, 60.0).pick.unwrap();
    assert!(pick.sampled && pick.summary.requests == curve.requests());
    let played = play_workload(&pick.deployment, &targeted(&whole));
    assert!(played.summary.meets_targets());
    assert_near(pick.fleet.price_hr.unwrap(), played.fleet.price_hr.unwrap(), 0.15);
}
