//! What a fleet must do to pass, and what a plan says beside its pick.

use berth_catalog::{Model, Silicon};
use berth_plan::*;
use berth_traffic::{Trace, Traffic};

fn job(model: &str, silicon: &str, tp: &[u32]) -> PlanJob {
    let silicons = vec![Silicon::find(silicon).unwrap().clone()];
    PlanJob { silicons, tp: tp.into(), ..PlanJob::new(Model::find(model).unwrap()) }
}

fn stated(rate: f64, prompt: u32, output: u32, requests: u64) -> Traffic {
    let (rate, prompt, output, requests) = (Some(rate), Some(prompt), Some(output), Some(requests));
    Traffic { rate, prompt, output, requests, ..Traffic::default() }
}

fn draw(traffic: &Traffic) -> Trace {
    traffic.load(None).unwrap().trace
}

fn with_targets<'a>(trace: &'a Trace, targets: &[(Metric, &str)]) -> Workload<'a> {
    let mut workload = Workload::new(trace);
    workload.targets = targets.iter().map(|&(metric, text)| Target::parse(metric, text).unwrap()).collect();
    workload
}

/// The plan for synthetic traffic, which lasts for ever.
fn plan_for_ever(job: &PlanJob, traffic: &Traffic, targets: &[(Metric, &str)]) -> Plan {
    let trace = draw(traffic);
    let mut workload = with_targets(&trace, targets);
    workload.synthetic = Some(traffic.clone());
    plan(job, &workload, &Threads).unwrap()
}

/// The requests a second that a fleet serves when it never lacks work.
fn saturated_rate(deployment: &Deployment, prompt: u32, output: u32) -> f64 {
    let trace = draw(&stated(1e4, prompt, output, 1500));
    replay(deployment, &Workload::new(&trace), &ReplayOptions::default()).unwrap().summary.output_tok_s
        / f64::from(output)
}

#[test]
fn a_fleet_that_cannot_keep_up_never_passes_however_loose_the_target() {
    let (job, loose) = (job("llama3-8b", "l40s", &[1]), [(Metric::E2e, "p99:30m")]);
    let endless = plan_for_ever(&job, &stated(10.0, 2000, 10, 200), &loose);
    let long_trace = draw(&stated(10.0, 2000, 10, 2000));
    let recorded = plan(&job, &with_targets(&long_trace, &loose), &Threads).unwrap();
    for plan in [endless, recorded] {
        assert!(saturated_rate(&plan.pick.unwrap().deployment, 2000, 10) > 10.0);
        let overloaded =
            || plan.alternatives.iter().filter(|other| saturated_rate(&other.deployment, 2000, 10) < 9.0);
        assert!(
            overloaded().all(|other| other.verdict == Verdict::Fails && other.reason.contains("keep up"))
        );
    }
}

#[test]
fn a_fleet_that_holds_its_sessions_back_never_passes_however_loose_the_target() {
    // One replica would keep up if its cache held every session, so no bound rules it out.
    let sessions =
        Traffic { turns: Some(100), turn_tokens: Some(10), think: Some(100.0), ..stated(8.0, 16_000, 4, 0) };
    let traffic = Traffic { requests: None, ..sessions };
    let (trace, loose) = (draw(&traffic), [(Metric::Ttft, "p50:10m"), (Metric::Tpot, "p50:100ms")]);
    let one = crate::setup::deployment("llama3-8b", Default::default());
    let overloaded = replay(&one, &Workload::new(&trace), &ReplayOptions::default()).unwrap();
    assert!(overloaded.fleet.assumptions.iter().any(|said| said.contains("held the sessions to")));

    let mut job = job("llama3-8b", "h100-sxm", &[1]);
    (job.limits.max_replicas, job.layout.max_num_batched_tokens) = (1, Some(8192));
    assert!(plan_for_ever(&job, &traffic, &loose).pick.is_none());
}

#[test]
fn answers_that_outlast_the_draw_are_judged_with_a_full_batch() {
    // The 40 requests that are shown fit one replica. In the steady state hundreds decode at once.
    let targets = [(Metric::Ttft, "p90:5s"), (Metric::Tpot, "p90:40ms")];
    let pick = plan_for_ever(&job("llama3-8b", "h100-sxm", &[1]), &stated(2.0, 500, 4000, 40), &targets)
        .pick
        .unwrap();
    let an_hour = draw(&stated(2.0, 500, 4000, 7200));
    let replayed =
        replay(&pick.deployment, &with_targets(&an_hour, &targets), &ReplayOptions::default()).unwrap();
    assert!(pick.fleet.serving.replicas > 1 && replayed.summary.meets_targets());
}

#[test]
fn the_seed_changes_the_figures_and_not_the_fleet() {
    let [first, second] = [1, 2].map(|seed| {
        let traffic = Traffic { seed: Some(seed), spread: Some(0.5), ..stated(8.0, 1000, 8, 500) };
        plan_for_ever(&job("llama3-8b", "l40s", &[1]), &traffic, &[(Metric::Ttft, "p99:1s")]).pick.unwrap()
    });
    assert_eq!(first.fleet.replay_args, second.fleet.replay_args);
    assert_ne!(first.summary.ttft_ms, second.summary.ttft_ms);
}

#[test]
fn a_percentile_must_hold_with_room_for_its_sampling_error() {
    // Of 1,000 requests a p99 lets 10 miss, and the standard error of that count is 3.1. So 4 pass and 5 do not.
    let verdict = |too_long: usize| {
        let mut trace = draw(&stated(0.01, 100, 2, 1000));
        trace
            .requests
            .iter_mut()
            .step_by(100)
            .take(too_long)
            .for_each(|request| request.prompt_tokens = 60_000);
        let plan = plan(
            &job("llama3-8b", "h100-sxm", &[1]),
            &with_targets(&trace, &[(Metric::Ttft, "p99:500ms")]),
            &Threads,
        )
        .unwrap();
        plan.pick.or(plan.closest).unwrap().verdict
    };
    assert_eq!([4, 5, 10].map(verdict), [Verdict::Passes, Verdict::Marginal, Verdict::Marginal]);
}

#[test]
fn a_trace_that_is_too_small_or_too_short_gets_a_warning() {
    let warnings = |traffic: Traffic| {
        let trace = draw(&traffic);
        plan(
            &job("llama3-8b", "h100-sxm", &[1]),
            &with_targets(&trace, &[(Metric::Ttft, "p99:5s")]),
            &Threads,
        )
        .unwrap()
        .warnings
    };
    assert!(
        matches!(&warnings(stated(1.0, 100, 10, 300))[..], [few] if few.contains("300 where that takes 1,000"))
    );
    assert!(
        matches!(&warnings(stated(50.0, 100, 1000, 1000))[..], [short] if short.contains("steady state"))
    );
    assert_eq!(warnings(stated(1.0, 100, 10, 1000)), [""; 0]);
}

#[test]
fn the_context_is_the_models_where_that_is_free_and_otherwise_has_a_price() {
    let (trace, target) = (draw(&stated(0.1, 100, 10, 30)), [(Metric::Ttft, "p50:5s")]);
    let on = |silicon| {
        plan(&job("llama3-8b", silicon, &[1, 2]), &with_targets(&trace, &target), &Threads).unwrap()
    };
    let roomy = on("h100-sxm");
    assert_eq!(
        (roomy.pick.unwrap().fleet.serving.settings.max_model_len, roomy.full_context),
        (131_072, None)
    );

    // The model's context needs 17 GB of cache, and an L4 has about 5 GB beside the weights.
    let tight = on("l4");
    let (pick, full) = (tight.pick.unwrap().fleet, tight.full_context.unwrap());
    assert!((16_000..pick.serving.kv_capacity_tokens).contains(&pick.serving.settings.max_model_len.into()));
    assert_eq!(
        (full.fleet.unwrap(), full.price_hr),
        ("1 × (2 × l4)".into(), pick.price_hr.map(|usd| 2.0 * usd))
    );
}

#[test]
fn a_cheaper_marginal_fleet_is_what_a_measurement_could_save() {
    let (job, trace) = (job("llama3-8b", "l40s", &[1]), draw(&stated(60.0, 1500, 10, 1500)));
    let plan = plan(&job, &with_targets(&trace, &[(Metric::Ttft, "p90:1s")]), &Threads).unwrap();
    let (doubt, pick) = (plan.doubt.unwrap(), plan.pick.unwrap());
    let marginal = &plan.alternatives[doubt.alternative];
    assert!(marginal.verdict == Verdict::Marginal && marginal.summary.meets_targets());
    assert_eq!(
        Some(doubt.saving_hr),
        pick.fleet.price_hr.zip(marginal.fleet.price_hr).map(|(dear, cheap)| dear - cheap)
    );
}

#[test]
fn sessions_get_a_router_that_finds_their_history_and_an_api_bills_it_as_cached() {
    let traffic = Traffic {
        turns: Some(12),
        turn_tokens: Some(300),
        think: Some(2.0),
        ..stated(12.0, 12_000, 20, 1800)
    };
    let trace = draw(&traffic);
    let workload = with_targets(&trace, &[(Metric::Ttft, "p90:1500ms")]);
    let api_price = Some(ApiPrice { prompt_per_mtok: 1.0, output_per_mtok: 0.0, cached_per_mtok: Some(0.1) });
    let [chosen, stated] = [true, false].map(|searches_routing| {
        plan(
            &PlanJob { searches_routing, api_price, ..job("llama3-8b", "h100-sxm", &[1]) },
            &workload,
            &Threads,
        )
        .unwrap()
    });
    let (pick, even) = (chosen.pick.unwrap(), chosen.break_even.unwrap());
    assert_ne!(pick.fleet.features.routing, Routing::LeastLoad);
    assert!(pick.fleet.price_hr < stated.pick.unwrap().fleet.price_hr);
    assert!(even.cached_share > 0.85);
    let uncached_hr = chosen.traffic.prompt_tokens.mean * chosen.traffic.rate_rps.unwrap() * 3600.0 / 1e6;
    assert!((even.api_price_hr / uncached_hr - (1.0 - 0.9 * even.cached_share)).abs() < 1e-9);
}
