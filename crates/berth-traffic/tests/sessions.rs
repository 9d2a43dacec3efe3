//! Sessions: what their turns share, how they are generated, and how they are cut and copied.

use berth_files::Input;
use berth_traffic::{
    BlockHashes, Margins, Preset, Request, Trace, Traffic, Turn, UnlimitedCaches, Visit, hits_by_cache_size,
};

/// From arrival, prompt, output and session.
fn sessions(rows: &[(f64, u32, u32, u32)]) -> Trace {
    let requests =
        rows.iter().map(|&(arrival_s, prompt, output, _)| Request::from((arrival_s, prompt, output)));
    let turns = rows.iter().map(|row| Turn::of_session(row.3)).collect();
    let mut trace = requests.collect::<Trace>().with_turns(turns);
    trace.chain_turns();
    trace
}

/// Prompts of blocks of 100 tokens, a second apart, with one token of output.
fn hashed(prompts: &[&[u64]]) -> Trace {
    let mut hashes = BlockHashes::new(100);
    prompts.iter().for_each(|ids| hashes.push(ids));
    let requests =
        prompts.iter().zip(0..).map(|(ids, at)| Request::from((at.into(), 100 * ids.len() as u32, 1)));
    requests.collect::<Trace>().with_hashes(hashes)
}

fn hits(trace: &Trace, common_tokens: Option<u32>) -> Vec<u32> {
    let prefixes = trace.prefixes(common_tokens).unwrap();
    let mut cache = UnlimitedCaches::new(&prefixes);
    (trace.requests.iter().enumerate()).map(|(index, r)| cache.add(0, index).min(r.prompt_tokens)).collect()
}

fn conversations() -> Traffic {
    Traffic {
        prompt: Some(1000),
        output: Some(100),
        turns: Some(4),
        turn_tokens: Some(400),
        think: Some(5.0),
        ..Traffic::default()
    }
}

#[test]
fn a_turn_keeps_as_much_history_as_its_prompt_can_hold() {
    // The whole history; the last prompt without its answer; a rewritten prompt; another session.
    let rows =
        [(0.0, 1000, 100, 0), (1.0, 1200, 300, 0), (2.0, 1250, 10, 0), (3.0, 400, 10, 0), (4.0, 900, 1, 1)];
    assert_eq!(hits(&sessions(&rows), None), [0, 1100, 1200, 0, 0]);
    assert_eq!(hits(&sessions(&rows), Some(300)), [0, 1100, 1200, 300, 300]);
    // Logged hits speak only where the session does not.
    let logged = sessions(&rows).with_cached_tokens(vec![50, 0, 7, 250, 800]);
    assert_eq!(hits(&logged, None), [50, 1100, 1200, 250, 800]);
}

#[test]
fn hashes_share_their_leading_run_in_any_order_of_length() {
    let trace = hashed(&[&[1, 2], &[1, 2, 3, 4], &[1, 5], &[1, 2, 3], &[2, 2], &[1, 5, 6]]);
    assert_eq!(hits(&trace, None), [0, 200, 100, 300, 0, 200]);
    assert_eq!(trace.prefixes(None).unwrap().most_reusable(), [200, 300, 200, 300, 0, 200]);
}

#[test]
fn a_small_cache_loses_the_tail_of_the_oldest_prompt_first() {
    // Between the two uses of the first prompt, 201 other tokens are used.
    let trace = hashed(&[&[1, 2, 3], &[4, 5], &[1, 2, 3]]);
    let visits = [0, 1, 2].map(|request| Visit { request, weight: 1.0 });
    let sizes = [100.0, 201.0, 351.0, 501.0, 1e6];
    let found = hits_by_cache_size(&trace.prefixes(None).unwrap(), &trace.requests, &visits, &sizes);
    assert_eq!(found, [0.0, 0.0, 150.0, 300.0, 300.0]);
}

#[test]
fn generated_turns_add_the_answer_and_the_new_text() {
    let trace = Traffic { rate: Some(2.0), requests: Some(400), ..conversations() }.load(None).unwrap().trace;
    assert_eq!((trace.requests.len(), trace.session_count()), (400, Some(100)));
    for session in trace.sessions().iter() {
        let prompts: Vec<_> =
            session.iter().map(|&index| trace.requests[index as usize].prompt_tokens).collect();
        assert_eq!(prompts, [1000, 1500, 2000, 2500]);
        let last = trace.turns.as_ref().unwrap()[session[3] as usize];
        assert_eq!((last.follows, last.think_s), (Some(session[2]), Some(5.0)));
    }
    assert_eq!(trace.summary().prefix_hit_ratio, Some(4800.0 / 7000.0));
}

#[test]
fn a_session_that_would_outgrow_the_context_is_compacted() {
    let traffic = Traffic { turns: Some(5), rate: Some(1.0), requests: Some(5), ..conversations() };
    let loaded = traffic.load(Some(2500)).unwrap();
    let prompts: Vec<_> = loaded.trace.requests.iter().map(|request| request.prompt_tokens).collect();
    // The fourth turn keeps the first prompt and a tenth of the 1,100 tokens that came after it.
    assert_eq!(prompts, [1000, 1500, 2000, 1510, 2010]);
    assert_eq!(hits(&loaded.trace, None), [0, 1100, 1600, 0, 1610]);
    assert!(loaded.notes[0].contains("compacted"));
}

#[test]
fn a_steady_state_has_the_asked_rate_and_the_mix_of_whole_sessions() {
    let summary = Traffic { rate: Some(20.0), ..conversations() }.load(None).unwrap().trace.summary();
    assert!((summary.rate_rps.unwrap() / 20.0 - 1.0).abs() < 0.03, "{summary:?}");
    assert!((summary.prompt_tokens.mean / 1750.0 - 1.0).abs() < 0.01, "{summary:?}");
}

#[test]
fn the_presets_have_their_published_figures() {
    let summary = |preset| {
        let traffic = Traffic { workload: Some(preset), rate: Some(20.0), ..Traffic::default() };
        traffic.load(Some(1_000_000)).unwrap().trace.summary()
    };
    let near = |value: f64, published: f64| (value / published - 1.0).abs() < 0.12;
    let (chat, rag, agent) = (summary(Preset::Chat), summary(Preset::Rag), summary(Preset::Agent));
    assert!(near(chat.prompt_tokens.mean, 1155.0) && near(chat.prefix_hit_ratio.unwrap(), 0.62), "{chat:?}");
    assert!(near(rag.prompt_tokens.mean, 8596.0) && near(rag.output_tokens.mean, 182.0), "{rag:?}");
    assert!(
        near(agent.prompt_tokens.p50.into(), 105_000.0) && near(agent.output_tokens.p50.into(), 216.0),
        "{agent:?}"
    );
    assert!((0.955..0.975).contains(&agent.prefix_hit_ratio.unwrap()), "{agent:?}");
}

#[test]
fn clients_need_no_rate_and_warm_up_unless_their_requests_are_stated() {
    let clients = Traffic { prompt: Some(100), output: Some(80), concurrency: Some(4), ..Traffic::default() };
    let steady = clients.load(None).unwrap().trace;
    assert_eq!(
        steady.requests[..5].iter().map(|r| r.output_tokens).collect::<Vec<_>>(),
        [20, 40, 60, 80, 80]
    );
    assert_eq!((steady.playback.concurrency, steady.counted_range()), (Some(4), 8..2008));
    let stated = Traffic { requests: Some(40), ..clients }.load(None).unwrap().trace;
    assert!(stated.counts_everything() && stated.requests.iter().all(|r| r.output_tokens == 80));
}

#[test]
fn copies_of_sessions_share_only_what_different_sessions_shared() {
    // Two sessions begin with the same block.
    let mut trace = hashed(&[&[1, 2], &[1, 3], &[1, 2, 4], &[1, 3, 5]])
        .with_turns([0, 1, 0, 1].map(Turn::of_session).into());
    trace.chain_turns();
    let grown = trace.grown(3.0, 0).unwrap();
    assert_eq!((grown.requests.len(), grown.session_count()), (12, Some(6)));
    // Five first turns find the common block, and six second turns their first.
    assert_eq!(hits(&grown, None).iter().sum::<u32>(), 5 * 100 + 6 * 200);
}

#[test]
fn growth_keeps_the_hours_and_their_shape() {
    // One request a second for an hour, then one in ten seconds for another.
    let times = (0..3600).chain((3600..7200).step_by(10));
    let trace: Trace = times.map(|at| Request::from((at.into(), 10, 10))).collect();
    let grown = trace.grown(2.5, 0).unwrap();
    assert!((grown.duration_s() - trace.duration_s()).abs() < 10.0);
    for (hour, requests) in grown.spans(3600.0).zip([9000.0, 900.0]) {
        assert!((hour.len() as f64 / requests - 1.0).abs() < 0.05, "{hour:?}");
    }
}

#[test]
fn an_excerpt_keeps_its_sessions_and_counts_only_its_own_requests() {
    let times = [(0.0, 0), (10.0, 1), (20.0, 0), (4900.0, 2), (5000.0, 0), (9000.0, 0), (9001.0, 2)];
    let rows: Vec<_> =
        times.iter().zip(1..).map(|(&(at, session), nth)| (at, 100 * nth, 10, session)).collect();
    let excerpt = |whole_sessions| {
        let part = sessions(&rows).excerpt(4..5, Margins { lead_in_s: 0.0, lead_out_s: 0.0, whole_sessions });
        assert_eq!((part.summary().requests, part.summary().prefix_hit_ratio), (1, Some(310.0 / 500.0)));
        part.requests.iter().map(|request| request.prompt_tokens).collect::<Vec<_>>()
    };
    assert_eq!(excerpt(true), [100, 300, 400, 500, 600]);
    assert_eq!(excerpt(false), [300, 400, 500]);
}

#[test]
fn a_warmup_is_left_out_of_the_figures() {
    let traffic = Traffic {
        rate: Some(1.0),
        prompt: Some(9),
        output: Some(9),
        requests: Some(100),
        ..Traffic::default()
    };
    let trace = Traffic { warmup: Some(40.0), ..traffic.clone() }.load(None).unwrap().trace;
    assert_eq!(trace.counted_range(), trace.between(40.0, f64::INFINITY));
    assert_eq!((trace.requests.len(), trace.summary().requests as usize), (100, trace.counted_range().len()));
    let too_long = Traffic { warmup: Some(400.0), ..traffic }.load(None).unwrap_err();
    assert!(too_long.to_string().starts_with("no request arrives after the warm-up"));
}

#[test]
fn merged_traces_keep_their_sessions_and_prefixes_apart() {
    let first = sessions(&[(0.0, 100, 10, 0), (2.5, 200, 10, 0)]);
    let second = hashed(&[&[1], &[1, 2]]).with_classes(vec![1, 1]);
    let (merged, origins) = Trace::merge(&[&first, &second, &second]);
    assert_eq!(origins, [0, 2, 4, 3, 5, 1]);
    assert_eq!(hits(&merged, None), [0, 0, 0, 100, 100, 110]);
    assert_eq!(merged.classes, Some(vec![0, 1, 1, 1, 1, 0]));
    assert_eq!((merged.session_count(), merged.turns.unwrap()[5].follows), (Some(5), Some(0)));
}

fn read(csv: &str) -> berth_files::Result<Trace> {
    Ok(Traffic::default().load_from(Input::from_bytes("trace.csv", csv.as_bytes())?, None)?.trace)
}

fn written(trace: &Trace) -> String {
    let mut csv = Vec::new();
    trace.write_csv(&mut csv).unwrap();
    String::from_utf8(csv).unwrap()
}

#[test]
fn what_no_log_can_say_survives_a_file() {
    let agents =
        Traffic { workload: Some(Preset::Agent), rate: Some(1.0), requests: Some(300), ..Traffic::default() };
    let mut trace = agents.load(Some(60_000)).unwrap().trace.with_classes(vec![2; 300]);
    trace.count_only(10..300);
    let second = trace.sessions().iter().find(|session| session.len() > 2).unwrap().to_vec();
    trace.turns.as_mut().unwrap()[second[0] as usize].awaited_by = Some(second[2]);
    for csv in [written(&trace), written(&trace).replace(',', ";")] {
        let again = read(&csv).unwrap();
        assert_eq!(hits(&again, None), hits(&trace, None));
        assert_eq!(
            Trace { stated_prefixes: None, ..again },
            Trace { stated_prefixes: None, ..trace.clone() }
        );
    }
}

#[test]
fn an_exact_file_with_broken_links_is_refused() {
    let csv =
        written(&sessions(&[(0.0, 100, 10, 0), (1.0, 100, 10, 1), (2.0, 200, 10, 0)]).with_common_prefix(50));
    let last_row = csv.lines().last().unwrap();
    assert_eq!(last_row, "2,200,10,1,,0,0,0,,,,[2:50 0:210]");
    for (from, to, cause) in [
        (",0,0,0,", ",0,0,2,", "from 0 to 1"),
        (",0,0,0,", ",0,0,1,", "another session"),
        (",0,,,,", ",0,7,,,", "another session"),
        ("0:210", "0:40", "ends rise"),
        ("2,200", "0.5,200", "from 1 s"),
    ] {
        let message = read(&csv.replace(last_row, &last_row.replace(from, to))).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
