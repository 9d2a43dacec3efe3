//! Usage in time buckets, and load curves.

use berth_traffic::{LengthShape, TooLong};
use serde_json::json;

use super::*;

const HEADER: &str = "time_s,requests,prompt_tokens,output_tokens\n";

/// Each bucket's start, span and requests.
fn buckets(loaded: &Loaded) -> Vec<(f64, f64, u64)> {
    loaded
        .curve
        .iter()
        .flat_map(|curve| curve.buckets())
        .map(|bucket| (bucket.start_s, bucket.span_s, bucket.requests))
        .collect()
}

fn small_curve() -> String {
    format!("{HEADER}0,600,1000.5,200\n600,0,0,0\n1200,3000,50,10\n")
}

#[test]
fn drawn_requests_keep_each_buckets_count_and_sums() {
    for spread in [None, Some(1.0)] {
        let loaded = load_with(&small_curve(), &Traffic { spread, ..Traffic::default() }).unwrap();
        let spans: Vec<_> = loaded.trace.spans(600.0).collect();
        assert_eq!(spans, [0..600, 600..600, 600..3600]);
        let first = loaded.trace.slice(0..600).summary();
        assert_eq!((first.prompt_tokens.total, first.output_tokens.total), (600_300, 120_000));
        assert_eq!(first.prompt_tokens.max > 2000, spread.is_some());
        assert!((first.gap_cv.unwrap() - 1.0).abs() < 0.15, "{first:?}");
        assert!(has_note(&loaded, "within each bucket are made up"));
    }
}

#[test]
fn a_range_of_buckets_is_drawn_alone_and_thinned() {
    let curve = load(&small_curve()).curve.unwrap();
    let (whole, last) = (curve.draw(0..3, 1.0, 7).unwrap(), curve.draw(2..3, 1.0, 7).unwrap());
    let pairs = whole.requests[600..].iter().zip(&last.requests);
    assert!(
        pairs.clone().count() == 3000
            && pairs.into_iter().all(|(a, b)| (a.arrival_s - 1200.0 - b.arrival_s).abs() < 1e-9)
    );
    assert_ne!(curve.draw(2..3, 1.0, 8).unwrap(), last);
    assert_eq!(curve.draw(0..3, 0.1, 7).unwrap().spans(600.0).collect::<Vec<_>>(), [0..60, 60..60, 60..360]);
}

#[test]
fn lengths_follow_a_histogram_and_keep_their_mean() {
    // Nine in ten are near 150 tokens and one in ten near 1,500, so the mean is 285.
    let shape =
        LengthShape::Histogram(vec![(100.0, 0.0), (200.0, 90.0), (1000.0, 0.0), (f64::INFINITY, 10.0)]);
    let curve = load(&format!("{HEADER}0,20000,285,10\n600,0,0,0\n")).curve.unwrap();
    let prompts =
        curve.with_shapes(shape, LengthShape::Fixed).draw(0..2, 1.0, 0).unwrap().summary().prompt_tokens;
    assert!(
        prompts.total == 285 * 20_000
            && (145..165).contains(&prompts.p50)
            && (1800..2000).contains(&prompts.p99),
        "{prompts:?}"
    );
}

#[test]
fn a_huge_curve_is_described_whole_and_loads_as_its_busiest_stretch() {
    let rows = (0..1000)
        .map(|index| format!("{},{},100,10\n", index * 600, if index == 700 { 4_000_000 } else { 300_000 }));
    let loaded = load(&(HEADER.to_owned() + &rows.collect::<String>()));
    assert!(has_note(&loaded, "busiest stretch, from 420000s to 420300s"), "{:?}", loaded.notes);
    assert_eq!(loaded.trace.requests.len(), 2_000_000);
    let got = loaded.describe().unwrap();
    assert_eq!((got.summary.requests, got.summary.prompt_tokens.total), (303_700_000, 30_370_000_000));
    assert_eq!((got.summary.duration_s, got.curve.unwrap().busiest.start_s), (600_000.0, 420_000.0));

    let mut csv = Vec::new();
    loaded.write_csv(&mut csv).unwrap();
    let first_hour = Traffic { window: Some("1h".into()), requests: Some(1500), ..Traffic::default() };
    assert_eq!(buckets(&load_with(str::from_utf8(&csv).unwrap(), &first_hour).unwrap()), [(0.0, 3.0, 1500)]);
}

#[test]
fn flags_cut_and_scale_the_buckets() {
    let with = |traffic: Traffic| buckets(&load_with(&small_curve(), &traffic).unwrap());
    let window = |text: &str| Traffic { window: Some(text.into()), ..Traffic::default() };
    assert_eq!(with(window("5m..25m")), [(0.0, 300.0, 300), (300.0, 600.0, 0), (900.0, 300.0, 1500)]);
    assert_eq!(with(window("busiest:10m")), [(0.0, 600.0, 600)]);
    assert_eq!(with(Traffic { grow: Some(2.5), ..window("10m") }), [(0.0, 600.0, 1500)]);
    assert_eq!(
        with(Traffic { rate: Some(2.0), rate_scale: Some(3.0), ..window("10m") }),
        [(0.0, 100.0, 600)]
    );
}

#[test]
fn a_mean_beyond_the_context_is_refused_and_a_drawn_length_is_clipped() {
    let fit = |traffic: Traffic, context| {
        traffic.load_from(Input::from_bytes("log", small_curve().as_bytes())?, Some(context))
    };
    assert!(
        fit(Traffic::default(), 1000)
            .unwrap_err()
            .to_string()
            .contains("600 of 3,600 requests are in buckets")
    );
    assert_eq!(
        fit(Traffic { too_long: Some(TooLong::Drop), ..Traffic::default() }, 1000)
            .unwrap()
            .trace
            .requests
            .len(),
        3000
    );
    assert_eq!(
        fit(Traffic { spread: Some(1.0), ..Traffic::default() }, 2000)
            .unwrap()
            .trace
            .summary()
            .longest_tokens,
        2000
    );
}

#[test]
fn a_bucket_lasts_until_the_next_unless_rows_are_missing() {
    let spans = |starts: &[u32]| {
        let loaded = load(
            &(HEADER.to_owned() + &starts.iter().map(|start| format!("{start},1,1,1\n")).collect::<String>()),
        );
        buckets(&loaded).iter().map(|bucket| bucket.1).collect::<Vec<_>>()
    };
    assert_eq!(spans(&[0, 60, 120, 600]), [60.0; 4]);
    assert_eq!(spans(&[0, 1200, 4800, 5400]), [1200.0, 3600.0, 600.0, 600.0]);
    assert!(refusal(&format!("{HEADER}0,5,1,1\n")).contains("one bucket alone"));
    assert!(
        refusal(&format!("{HEADER}0,1e15,1,1\n60,1,1,1\n")).starts_with("log:2: the curve has more than")
    );
}

#[test]
fn openais_export_has_a_row_for_each_bucket_and_model() {
    let csv = "start_time,end_time,num_model_requests,model,input_tokens,output_tokens,input_cached_tokens\n\
               1791795600,1791795660,12.0,a,1200.0,120.0,600.0\n1791795600,1791795660,3.0,b,900.0,30.0,0.0\n\
               1791795660,1791795720,,,,,\n1791795720,1791795780,5.0,embedder,500.0,0.0,0.0\n";
    let loaded = load(csv);
    assert_eq!(
        (buckets(&loaded), loaded.origin.skipped),
        (vec![(0.0, 60.0, 15), (60.0, 60.0, 0), (120.0, 60.0, 0)], 5)
    );
    let got = load_with(csv, &only("a")).unwrap().describe().unwrap();
    assert_eq!(
        (got.summary.requests, got.summary.prompt_tokens.total, got.cached_share),
        (12, 1200, Some(0.5))
    );
}

#[test]
fn anthropics_report_needs_a_length_or_a_rate() {
    let result = json!({"uncached_input_tokens": 1000, "cache_read_input_tokens": 7000, "output_tokens": 500, "model": null,
                        "cache_creation": {"ephemeral_1h_input_tokens": 500, "ephemeral_5m_input_tokens": 1500}});
    let report = json!({"data": [{"ending_at": at(10), "results": [result], "starting_at": at(0)},
                                 {"starting_at": at(10), "ending_at": at(20), "results": []}]})
    .to_string();
    assert!(
        refusal(&report).contains("counts tokens but no requests; give exactly one of `--prompt TOKENS`")
    );
    let none = Traffic::default;
    for traffic in [
        Traffic { prompt: Some(1000), ..none() },
        Traffic { output: Some(50), ..none() },
        Traffic { rate: Some(0.5), ..none() },
    ] {
        let loaded = load_with(&report, &traffic).unwrap();
        assert_eq!(buckets(&loaded), [(0.0, 10.0, 10), (10.0, 10.0, 0)]);
        let got = loaded.describe().unwrap();
        assert_eq!((got.summary.prompt_tokens.total, got.cached_share), (10_000, Some(0.7)));
    }
}

#[test]
fn a_bucket_without_its_input_is_refused_and_not_taken_for_a_quiet_one() {
    let report = include_str!("samples/openai-usage.json").replace("161074", "null");
    assert!(refusal(&report).contains("key `input_tokens`: the value is missing"));
}
