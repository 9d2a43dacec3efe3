//! Plans, and the decisions that come with them.

use std::sync::Arc;

use berth_catalog::{Model, PriceOptions, Prices, Silicon};
use berth_files::Input;
use berth_plan::*;
use berth_traffic::{Trace, Traffic};

use crate::setup::*;

fn job(silicons: &[&str]) -> PlanJob {
    let silicons = silicons.iter().map(|key| Silicon::find(key).unwrap().clone()).collect();
    PlanJob { silicons, tp: vec![1], ..PlanJob::new(Model::find("llama3-8b").unwrap()) }
}

fn poisson(rate: f64, prompt: u32, output: u32, requests: u64) -> Trace {
    let (rate, prompt, output, requests) = (Some(rate), Some(prompt), Some(output), Some(requests));
    Traffic { rate, prompt, output, requests, ..Traffic::default() }.load(None).unwrap().trace
}

fn workload<'a>(trace: &'a Trace, ttft: &str, tpot: &str) -> Workload<'a> {
    let mut workload = Workload::new(trace);
    workload.targets =
        vec![Target::parse(Metric::Ttft, ttft).unwrap(), Target::parse(Metric::Tpot, tpot).unwrap()];
    workload
}

fn holds(deployment: &Deployment, workload: &Workload, slowdown: f64) -> bool {
    replay(deployment, workload, &ReplayOptions { slowdown, ..ReplayOptions::default() })
        .unwrap()
        .summary
        .meets_targets()
}

/// Sends the work and its results through JSON, last trial first.
struct Remote;

impl Runner for Remote {
    fn run(&self, workload: &Workload, trials: &[Trial]) -> Result<Vec<TrialResult>> {
        fn sent<T: serde::de::DeserializeOwned>(value: &impl serde::Serialize) -> T {
            serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
        }
        let workload: Workload = sent(workload);
        let findings = trials.iter().rev().map(|trial| Ok(sent(&sent::<Trial>(trial).run(&workload)?)));
        Ok(findings.collect::<Result<Vec<_>>>()?.into_iter().rev().collect())
    }
}

#[test]
fn a_plan_is_the_same_on_any_runner() {
    let trace = poisson(30.0, 1000, 30, 300);
    let (job, workload) = (job(&["l4", "l40s", "a100-80g", "h100-sxm"]), workload(&trace, "1s", "80ms"));
    let json = |runner: &dyn Runner| serde_json::to_string(&plan(&job, &workload, runner).unwrap()).unwrap();
    let local = json(&Threads);
    assert_eq!(json(&Remote), local);
}

#[test]
fn every_verdict_and_the_headroom_are_borne_out_by_replays() {
    let trace = poisson(40.0, 1500, 30, 400);
    let workload = workload(&trace, "800ms", "50ms");
    let plan =
        plan(&job(&["l40s", "a100-80g", "h100-sxm", "b200", "rtx-5090"]), &workload, &Threads).unwrap();
    let pick = plan.pick.as_ref().unwrap();
    for candidate in plan.alternatives.iter().chain([pick]) {
        let at = |slowdown| holds(&candidate.deployment, &workload, slowdown);
        let borne_out = match candidate.verdict {
            Verdict::Passes => {
                at(1.0)
                    && at(candidate.fleet.evidence.slowdown())
                    && candidate.fleet.price_hr >= pick.fleet.price_hr
            }
            Verdict::Marginal => at(1.0),
            Verdict::Fails => !at(1.0),
        };
        assert!(borne_out, "{} is {:?}", candidate.fleet.label(), candidate.verdict);
    }
    let passes_at = |rate_scale| {
        let mut faster = workload.clone();
        faster.trace.to_mut().scale_rate(rate_scale);
        holds(&pick.deployment, &faster, pick.fleet.evidence.slowdown())
    };
    let rate_scale = plan.headroom.unwrap().rate_scale;
    assert!(passes_at(rate_scale) && !passes_at(rate_scale * 1.25));
}

#[test]
fn without_a_pick_the_closest_fleet_names_what_binds() {
    let trace = poisson(1.0, 200, 20, 50);
    // Reading 16 GB of weights takes an H100 over 4 ms, and an L4 far longer.
    let plan = plan(&job(&["l4", "h100-sxm"]), &workload(&trace, "5s", "2ms"), &Threads).unwrap();
    let closest = plan.closest.unwrap();
    assert!(plan.pick.is_none());
    assert_eq!(closest.fleet.serving.silicon, "h100-sxm");
    assert_eq!(closest.reason, "decoding is too slow even for one request");
}

#[test]
fn spares_are_added_to_what_the_traffic_needs() {
    let trace = poisson(40.0, 1500, 30, 300);
    let replicas = |spare| {
        let job = PlanJob { features: Features { spare, ..Features::default() }, ..job(&["h100-sxm"]) };
        plan(&job, &workload(&trace, "1s", "60ms"), &Threads).unwrap().pick.unwrap().fleet.serving.replicas
    };
    assert_eq!(replicas(2), replicas(0) + 2);
}

#[test]
fn a_whole_instance_is_filled_with_replicas() {
    let mut prices = Prices::default();
    let list = Input::from_bytes("prices.csv", b"silicon,chips,price_hr\nh100-sxm,8,20\n").unwrap();
    prices.read(list, &PriceOptions::default()).unwrap();
    let job = PlanJob { prices: Arc::new(prices), ..job(&["h100-sxm"]) };
    let pick =
        plan(&job, &workload(&poisson(1.0, 100, 10, 50), "1s", "60ms"), &Threads).unwrap().pick.unwrap();
    assert_eq!((pick.fleet.serving.replicas, pick.fleet.price_hr), (8, Some(20.0)));
}

#[test]
fn self_hosting_breaks_even_where_the_apis_bill_reaches_the_fleets_price() {
    let mut prices = Prices::default();
    prices.set("h100-sxm", 3.6).unwrap();
    let api_price = Some(ApiPrice { prompt_per_mtok: 0.3, output_per_mtok: 2.0, cached_per_mtok: None });
    let job = PlanJob { prices: Arc::new(prices), api_price, ..job(&["h100-sxm"]) };
    let plan = plan(&job, &workload(&poisson(1.0, 1000, 100, 100), "1s", "60ms"), &Threads).unwrap();
    // A request costs $0.0005 at the API, and the fleet $0.001 a second.
    let break_even = plan.break_even.unwrap();
    assert_near(break_even.rate_rps, 2.0, 1e-9);
    assert!(break_even.within_headroom);
}

#[test]
fn each_hour_gets_the_replicas_that_its_bursts_need() {
    // A replica computes one of these prompts within the target and not two, so a burst needs one each.
    let hours = [1, 4, 0, 2].into_iter().zip(0..);
    let bursts = hours.flat_map(|(size, hour)| vec![(f64::from(hour) * 3600.0, 8192, 1); size]);
    let trace = trace(bursts.chain([(4.0 * 3600.0 - 1.0, 10, 1)]));
    let lone = replica(&deployment("llama3-8b", Default::default()));
    let ttft = format!("p100:{}s", lone.lone_request(8192.0, 1.0).ttft_s * lone.evidence.slowdown() * 1.2);
    let plan = plan(&job(&["h100-sxm"]), &workload(&trace, &ttft, "60ms"), &Threads).unwrap();
    let scaling = plan.scaling.unwrap();
    assert_eq!(scaling.hours.iter().map(|hour| hour.replicas).collect::<Vec<_>>(), [1, 4, 1, 2]);
    assert_near(scaling.saving, 1.0 - 8.0 / 16.0, 1e-3);
}

#[test]
fn a_looser_target_costs_no_more_where_only_a_tiny_batch_keeps_prompts_from_stalling_decodes() {
    let trace = poisson(4.0, 6000, 30, 200);
    let prices = ["9ms", "10ms", "11ms", "12ms", "14ms", "18ms", "24ms"].map(|tpot| {
        plan(&job(&["h100-sxm"]), &workload(&trace, "3s", tpot), &Threads)
            .unwrap()
            .pick
            .unwrap()
            .fleet
            .price_hr
    });
    assert!(prices.is_sorted_by(|tighter, looser| tighter >= looser), "{prices:?}");
}

#[test]
fn a_split_wins_where_any_prompt_would_stall_decoding_too_long() {
    let trace = poisson(4.0, 6000, 30, 200);
    let mut job = job(&["h100-sxm"]);
    job.limits.disaggregation = true;
    // With smaller limits, a replica could keep prompts out of its decodes' way.
    (job.layout.max_num_batched_tokens, job.layout.max_num_seqs) = (Some(8192), Some(256));
    let compared = |tpot| plan(&job, &workload(&trace, "3s", tpot), &Threads).unwrap();
    let (tight, loose) = (compared("11ms"), compared("1s"));
    assert!(tight.disaggregation.unwrap().split_wins && tight.pick.unwrap().fleet.prefill.is_some());
    assert!(!loose.disaggregation.unwrap().split_wins && loose.pick.unwrap().fleet.prefill.is_none());
    assert!(
        loose
            .alternatives
            .iter()
            .any(|other| other.fleet.prefill.is_some() && other.verdict == Verdict::Passes)
    );
}

#[test]
fn a_long_trace_is_searched_on_windows_and_verified_whole() {
    let trace = poisson(10.0, 200, 2, 70_000);
    let plan = plan(&job(&["h100-sxm"]), &workload(&trace, "1s", "200ms"), &Threads).unwrap();
    let pick = plan.pick.unwrap();
    assert!(plan.searched.sampled_requests.unwrap() < 50_000);
    assert_eq!((pick.summary.completed, pick.sampled), (70_000, false));
}
