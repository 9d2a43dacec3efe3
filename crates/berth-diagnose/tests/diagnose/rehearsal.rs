//! Simulated faults, whose causes and cures are known.

use berth_catalog::{Model, Silicon};
use berth_diagnose::{
    Class, Diagnosis, NeutralTrace, Scrapes, Server, SourceKind, Thresholds, diagnose_and_rehearse,
    read_files, simulated_scrapes, write_scrapes,
};
use berth_physics::{Layout, Profile};
use berth_plan::{Deployment, Group, Replay, ReplayOptions, Workload, replay};
use berth_traffic::{Request, Trace};

use crate::judged;

fn deployment(layout: Layout) -> Deployment {
    let group = Group::new(Silicon::load("h100-sxm").unwrap(), layout, 1);
    Deployment::new(Model::load("llama3-8b").unwrap(), group, Profile::default())
}

/// 40 clients and 400 requests, whose outputs are within a tenth of `output`.
fn run(layout: Layout, prompt_tokens: u32, output: u32, slowdown: f64) -> Replay {
    let request =
        |n: u32| Request { arrival_s: 0.0, prompt_tokens, output_tokens: output * (90 + n * 8 % 21) / 100 };
    let trace = Trace::new((0..400).map(request).collect());
    let mut workload = Workload::new(&trace);
    workload.concurrency = Some(40);
    let mut options = ReplayOptions { slowdown, ..ReplayOptions::default() };
    let duration_s = replay(&deployment(layout), &workload, &options).unwrap().summary.duration_s;
    options.sample_interval_s = Some(duration_s / 24.5);
    replay(&deployment(layout), &workload, &options).unwrap()
}

/// Its scrapes between the start and the drain.
fn watched(replay: &Replay) -> NeutralTrace {
    let mut scrapes = Scrapes::new(SourceKind::File);
    simulated_scrapes(replay).skip(4).take(17).for_each(|(_, text)| scrapes.push(&text).unwrap());
    scrapes.into_trace(None, None).unwrap()
}

/// Knowing only the model and the accelerator.
fn rehearsed(replay: &Replay) -> Diagnosis {
    let server = Server {
        deployment: deployment(Layout::default()),
        prompt_tokens: None,
        output_tokens: None,
        planned_tokens: None,
    };
    diagnose_and_rehearse(&watched(replay), &Thresholds::default(), &server).unwrap()
}

fn limit(max_num_seqs: u32) -> Layout {
    Layout { max_num_seqs: Some(max_num_seqs), ..Layout::default() }
}

#[test]
fn the_best_fix_for_a_batch_limit_is_free_and_gives_what_was_predicted() {
    let diagnosis = rehearsed(&run(limit(8), 300, 150, 1.2));
    assert_eq!(diagnosis.primary, Some(Class::Scheduler));
    let in_closed_form = diagnosis.physics.unwrap().slowdown.unwrap();
    assert!((in_closed_form - 1.2).abs() < 0.1, "{in_closed_form}");
    let rehearsal = diagnosis.rehearsal.unwrap();
    assert!(rehearsal.reproduced && (rehearsal.slowdown.unwrap() - 1.2).abs() < 0.05, "{rehearsal:#?}");
    let best = &rehearsal.remedies[0];
    assert_eq!(best.flag.as_deref(), Some("--max-num-seqs 64"));
    let fixed = run(limit(64), 300, 150, 1.2).summary.e2e_ms.unwrap();
    assert!((best.outcome.e2e_ms.p50 / fixed.p50 - 1.0).abs() < 0.15, "{best:?} against {fixed:?}");
}

#[test]
fn a_full_cache_is_best_cured_by_fp8_at_no_cost() {
    let diagnosis =
        rehearsed(&run(Layout { kv_cache_tokens: Some(6_400), ..Layout::default() }, 300, 300, 1.0));
    assert_eq!(diagnosis.primary, Some(Class::Kv));
    let rehearsal = diagnosis.rehearsal.unwrap();
    let free = rehearsal.remedies.iter().find(|remedy| remedy.outcome.chips == 1).expect(&rehearsal.summary);
    assert_eq!((free.flag.as_deref(), free.helps), (Some("--kv-cache-dtype fp8"), true));
}

#[test]
fn only_more_chips_cure_long_prompts() {
    let diagnosis = rehearsed(&run(Layout::default(), 6_000, 10, 1.0));
    assert_eq!(diagnosis.primary, Some(Class::Compute));
    let rehearsal = diagnosis.rehearsal.unwrap();
    assert_eq!(rehearsal.remedies.first().expect(&rehearsal.summary).outcome.chips, 2, "{rehearsal:?}");
}

#[test]
fn a_server_that_the_model_cannot_explain_gets_no_ranking() {
    let rehearsal = rehearsed(&run(limit(8), 300, 150, 4.0)).rehearsal.unwrap();
    assert!(!rehearsal.reproduced && rehearsal.remedies.is_empty());
    let factor = rehearsal.summary.split_once("× slower").and_then(|(before, _)| before.rsplit(' ').next());
    let factor: f64 = factor.expect(&rehearsal.summary).parse().unwrap();
    assert!((factor / 4.0 - 1.0).abs() < 0.05, "{factor}");
}

#[test]
fn written_scrapes_add_up_to_the_replay_and_spare_real_ones() {
    let (folder, replay) = (tempfile::tempdir().unwrap(), run(limit(8), 300, 150, 1.0));
    std::fs::write(folder.path().join("99999.prom"), simulated_scrapes(&replay).next().unwrap().1).unwrap();
    let files = write_scrapes(folder.path(), &replay).unwrap();
    let trace = read_files(&[folder.path().into()], None, None).unwrap();
    let last_s = replay.samples[files - 1].time_s;
    let ended = replay.served.iter().filter(|request| request.end_s <= last_s).count();
    let diagnosis = judged(&trace);
    assert_eq!((diagnosis.period.trace_samples, diagnosis.figures.completed), (files, Some(ended as f64)));
    assert_eq!(diagnosis.period.end_s, last_s);

    std::fs::write(folder.path().join("real.prom"), "vllm:num_requests_waiting 1").unwrap();
    assert!(write_scrapes(folder.path(), &replay).unwrap_err().to_string().contains("real.prom"));
}

#[test]
fn more_llama_cpp_slots_come_with_their_context() {
    // One slot and four clients, at the pace that the cost model gives.
    let layout =
        Layout { engine: "llamacpp".parse().unwrap(), max_model_len: Some(512), ..Layout::default() };
    let deployment = deployment(layout);
    let group = &deployment.serving;
    let replica =
        berth_physics::Replica::new(&deployment.model, &group.silicon, &layout, &deployment.profile);
    let requests = 10.0 / replica.unwrap().lone_request(20.0, 100.0).e2e_s;
    let trace = crate::trace_of((0..6).map(|n| {
        let (prompt, output) = (20.0 * requests * f64::from(n), 100.0 * requests * f64::from(n));
        format!(
            "llamacpp:requests_processing 1\nllamacpp:requests_deferred 3\nllamacpp:n_decode_total {output}\n\
             llamacpp:prompt_tokens_total {prompt}\nllamacpp:tokens_predicted_total {output}"
        )
    }));
    let planned =
        Server { deployment, prompt_tokens: None, output_tokens: None, planned_tokens: Some((20.0, 100.0)) };
    let told = Server {
        prompt_tokens: Some(20),
        output_tokens: Some(100),
        planned_tokens: Some((400.0, 5.0)),
        ..planned.clone()
    };
    for server in [planned, told] {
        let rehearsal =
            diagnose_and_rehearse(&trace, &Thresholds::default(), &server).unwrap().rehearsal.unwrap();
        let best = rehearsal.remedies.first().expect(&rehearsal.summary);
        assert_eq!(best.flag.as_deref(), Some("--parallel 4 --ctx-size 2048"));
        assert_eq!(rehearsal.assumptions.concat().contains("the plan's"), server.prompt_tokens.is_none());
    }
}
