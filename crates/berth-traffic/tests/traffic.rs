//! Traces and synthetic traffic, through the public interface.

use berth_files::{Input, Result};
use berth_traffic::{Loaded, TimeUnit, TooLong, Trace, Traffic};

const PLAIN: &str = "arrival_s,prompt_tokens,output_tokens\n";

fn load(text: &str, traffic: &Traffic, context_tokens: Option<u32>) -> Result<Loaded> {
    traffic.load_from(Input::from_bytes("trace", text.as_bytes())?, context_tokens)
}

fn read(text: &str) -> Trace {
    load(text, &Traffic::default(), None).unwrap().trace
}

fn rows(trace: &Trace) -> Vec<(f64, u32, u32)> {
    trace.requests.iter().map(|&request| request.into()).collect()
}

fn synthetic(rate: f64) -> Traffic {
    Traffic { rate: Some(rate), prompt: Some(1000), output: Some(200), ..Traffic::default() }
}

#[test]
fn every_format_gives_the_same_requests() {
    for text in [
        "arrival_s,prompt_tokens,output_tokens,user\n10,600,5,a\n11.5,20,1,b\n",
        "Arrival (ms);Input tokens;Output tokens\n0;600;5\n1500;20;1\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 23:59:59.2500000,600,5\r\n2023-11-17 00:00:00.7500000,20,1",
        "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\n2024-10-15T12:00:00Z,1,600,5\n2024-10-15T12:00:01.5Z,0,20,1\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n01/02/2024 12:00:00,600,5\n01/02/2024 12:00:01.5,20,1\n",
        "Timestamp,Model,Request tokens,Response tokens,Total tokens\n5,GPT-4,600,5,605\n6.5,GPT-4,20,1,21\n",
        "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,600,5\n1.5,20,1\n",
        r#"{"timestamp": 0, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]}
           {"timestamp": 1500, "input_length": 20, "output_length": 1, "hash_ids": [0]}"#,
        r#"{"chat_id": 0, "timestamp": 0, "input_length": 600, "output_length": 5}
           {"chat_id": 1, "timestamp": 1.5, "input_length": 20, "output_length": 1}"#,
        r#"[{"created": 1717179346000, "usage": {"prompt_tokens": 600, "completion_tokens": 5}},
            {"usage": {"completion_tokens": "1", "prompt_tokens": 20.0}, "created": 1717179347500}]"#,
    ] {
        assert_eq!(rows(&read(text)), [(0.0, 600, 5), (1.5, 20, 1)], "{text}");
    }
}

#[test]
fn flags_name_the_columns_of_any_other_file() {
    let traffic = Traffic {
        time_column: Some("at".into()),
        time_unit: Some(TimeUnit::Ms),
        prompt_column: Some("n.in".into()),
        output_column: Some("n.out".into()),
        ..Traffic::default()
    };
    let json = "{\"at\": 5, \"n\": {\"in\": 3, \"out\": 4}}\n{\"at\": 255, \"n\": {\"in\": 1, \"out\": 2}}";
    for text in ["Log\nat,n.in,n.out\n5,3,4\n255,1,2\n", json] {
        assert_eq!(rows(&load(text, &traffic, None).unwrap().trace), [(0.0, 3, 4), (0.25, 1, 2)]);
    }
}

#[test]
fn failed_rows_are_dropped_aloud_and_the_rest_sorted_stably() {
    let text = format!("{PLAIN}9,1,1\n7,2,1\n8,50,0\n7,3,1\n8,0,0\n");
    let Loaded { trace, origin, notes, .. } = load(&text, &Traffic::default(), None).unwrap();
    assert_eq!(rows(&trace), [(0.0, 2, 1), (0.0, 3, 1), (2.0, 1, 1)]);
    assert_eq!((origin.failed_rows, origin.failed_prompt_tokens), (2, 50));
    assert_eq!(notes[0], "2 of 5 calls are left out: 2 had no prompt or no output");
}

#[test]
fn a_bad_trace_names_its_cause() {
    for (text, cause) in [
        (PLAIN, "trace: the trace has no requests"),
        ("[]", "trace: the trace has no requests"),
        (&format!("{PLAIN}0,5,0\n"), "every request failed"),
        (&format!("{PLAIN}-1,5,1\n"), "trace:2: column `arrival_s`: the time is negative"),
        (
            &format!("{PLAIN}0,5,1\n1e12,5,1\n"),
            "trace:3: column `arrival_s`: the time is more than ten years",
        ),
        (&format!("{PLAIN}0,5000000000,1\n"), "more than the limit of 100,000,000"),
        ("time,prompt_tokens,output_tokens\n3,1,1\n", "`--time-unit s`"),
        ("time,isl,osl\n01/02/2024 23:00,1,1\n02/02/2024 01:00,1,1\n", "the dates are ambiguous"),
        ("num_prefill_tokens,num_decode_tokens\n3,1\n", "give a rate with `--rate`"),
        ("TIMESTAMP,ContextTokens\n", "`--output-column`"),
        (
            "{\"time_s\": 0, \"isl\": 1, \"osl\": 1}\n{\"isl\": 1, \"osl\": 1}",
            "trace:2: key `time_s`: the value is missing",
        ),
        ("{\"time_s\": 0, \"isl\": 1, \"osl\": 1}\n{\"time_s\": 1, \"is", "trace:2: the JSON is truncated"),
        ("time_s,isl,osl,hash_ids\n0,32,1,1 2\n1,640,1,1 2\n", "trace:3: 2 block ids for 640 prompt tokens"),
    ] {
        let message = load(text, &Traffic::default(), None).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn block_size_is_inferred_and_ids_follow_their_requests() {
    let trace = read("time_s,isl,osl,hash_ids\n5,130,1,\"[1, 2, 9]\"\n0,100,1,1 2\n6,64,1,7\n");
    let hashes = trace.hashes.as_ref().unwrap();
    assert_eq!((hashes.block_tokens(), hashes.of(0), hashes.of(1)), (64, &[1, 2][..], &[1, 2, 9][..]));
    assert_eq!(trace.summary().prefix_hit_ratio, Some(128.0 / 294.0));
}

#[test]
fn a_written_trace_reads_back_exactly() {
    let drawn = Traffic { spread: Some(1.0), ..synthetic(3.0) }.load(None).unwrap().trace;
    let hashed = read("time_s,isl,osl,hash_ids\n0,20,1,18446744073709551615 abc\n1.234,7,2,3\n");
    for trace in [drawn, hashed] {
        let mut csv = Vec::new();
        trace.write_csv(&mut csv).unwrap();
        assert_eq!(read(str::from_utf8(&csv).unwrap()), trace);
    }
}

#[test]
fn requests_beyond_the_context_are_refused_clipped_or_dropped() {
    let text = format!("{PLAIN}0,150,10\n1,90,10\n2,10,500\n3,500,500\n");
    let fit = |too_long| load(&text, &Traffic { too_long, ..Traffic::default() }, Some(100));
    assert_eq!(
        fit(None).unwrap_err().to_string(),
        "trace: 3 of 4 requests are longer than the context of 100 tokens (the longest has 1,000); \
         pass `--too-long clip` to shorten them or `--too-long drop` to leave them out"
    );
    let clipped = fit(Some(TooLong::Clip)).unwrap().trace;
    assert_eq!(rows(&clipped), [(0.0, 90, 10), (1.0, 90, 10), (2.0, 10, 90), (3.0, 50, 50)]);
    assert_eq!(rows(&fit(Some(TooLong::Drop)).unwrap().trace), [(0.0, 90, 10)]);
}

#[test]
fn a_window_is_cut_before_the_rate_changes() {
    let text = format!("{PLAIN}100,1,1\n160,2,1\n170,3,1\n220,4,1\n");
    let cut = |window: &str, rate, rate_scale| {
        let traffic = Traffic { window: Some(window.into()), rate, rate_scale, ..Traffic::default() };
        load(&text, &traffic, None).map(|loaded| rows(&loaded.trace))
    };
    assert_eq!(cut("1m..2m", None, Some(2.0)).unwrap(), [(0.0, 2, 1), (5.0, 3, 1)]);
    assert_eq!(cut("busiest:30s", Some(0.1), None).unwrap(), [(0.0, 2, 1), (20.0, 3, 1)]);
    assert_eq!(cut("1m", None, None).unwrap(), [(0.0, 1, 1)]);
    assert!(cut("1h..", None, None).unwrap_err().to_string().contains("runs from 0s to 120s"));
    assert!(cut("2m..1m", None, None).is_err());
}

#[test]
fn busy_windows_and_hours_are_found() {
    let trace = read(&format!("{PLAIN}0,900,1\n4000,1,5\n4001,1,5\n4002,1,5\n11000,1,1\n"));
    assert_eq!(trace.spans(3600.0).collect::<Vec<_>>(), [0..1, 1..4, 4..4, 4..5]);
    assert_eq!(trace.busiest_windows(60.0), [0..1, 1..4]);
    assert_eq!(trace.summary().peak_rate_rps, Some(3.0 / 60.0));
}

#[test]
fn synthetic_traffic_has_the_stated_moments() {
    let traffic =
        Traffic { spread: Some(0.5), burstiness: Some(0.25), requests: Some(20_000), ..synthetic(8.0) };
    let trace = traffic.load(None).unwrap().trace;
    let summary = trace.summary();
    let near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.03;
    assert_eq!(summary.rate_rps, Some(8.0));
    // Gamma gaps of shape k have a CV of 1/√k; a lognormal's median is its mean over √(1 + CV²).
    assert!(near(summary.gap_cv.unwrap(), 2.0), "{summary:?}");
    assert!(near(summary.prompt_tokens.mean, 1000.0), "{summary:?}");
    assert!(near(summary.output_tokens.p50.into(), 200.0 / 1.25_f64.sqrt()), "{summary:?}");
    assert_eq!(traffic.load(None).unwrap().trace, trace);
    assert_ne!(Traffic { seed: Some(1), ..traffic }.load(None).unwrap().trace, trace);
}

#[test]
fn lengths_alone_arrive_at_the_given_rate() {
    let traffic = Traffic { rate: Some(2.0), ..Traffic::default() };
    let loaded = load("num_prefill_tokens,num_decode_tokens\n3,1\n5,2\n", &traffic, None).unwrap();
    assert_eq!(rows(&loaded.trace), [(0.0, 3, 1), (1.0, 5, 2)]);
}

#[test]
fn absurd_flags_are_refused_by_name() {
    for (traffic, cause) in [
        (synthetic(0.0), "`--rate` is 0"),
        (synthetic(f64::NAN), "`--rate` is NaN"),
        (synthetic(1e300), "`--rate` is 1e300"),
        (Traffic { prompt: Some(0), ..synthetic(1.0) }, "`--prompt` is 0"),
        (Traffic { output: None, ..synthetic(1.0) }, "`--output` is missing"),
        (Traffic { rate_scale: Some(-1.0), ..synthetic(1.0) }, "`--rate-scale` is -1"),
        (Traffic::default(), "no traffic is given"),
    ] {
        let message = traffic.load(None).unwrap_err().to_string();
        assert!(message.starts_with(cause), "{message}");
    }
}
