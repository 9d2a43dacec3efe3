//! Logs as users keep them, through the public interface. The files in `samples` are made up to each format.

mod agents;
mod curves;
mod gateways;
mod layouts;
mod privacy;

use berth_files::{Input, Result};
use berth_traffic::{Loaded, Traffic};
use serde_json::Value;

fn load_with(text: &str, traffic: &Traffic) -> Result<Loaded> {
    traffic.load_from(Input::from_bytes("log", text.as_bytes())?, None)
}

fn load(text: &str) -> Loaded {
    load_with(text, &Traffic::default()).unwrap()
}

fn refusal(text: &str) -> String {
    load_with(text, &Traffic::default()).unwrap_err().to_string()
}

fn only(model: &str) -> Traffic {
    Traffic { only_model: Some(model.into()), ..Traffic::default() }
}

/// JSON Lines.
fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// Each request's time, prompt and output.
fn requests(loaded: &Loaded) -> Vec<(f64, u32, u32)> {
    loaded.trace.requests.iter().map(|&request| request.into()).collect()
}

fn has_note(loaded: &Loaded, words: &str) -> bool {
    loaded.notes.iter().any(|note| note.contains(words))
}

/// A date this many seconds, up to 59, after a fixed minute.
fn at(seconds: u32) -> String {
    format!("2026-10-01T10:00:{seconds:02}Z")
}

#[test]
fn each_sample_has_its_known_totals() {
    // The file, and its requests, prompt tokens, output tokens, skipped calls, sessions and cached share.
    for (file, counts, sessions, cached_share) in [
        ("anthropic-replies.jsonl", [12, 220_926, 3416, 0], None, 0.589_519),
        ("claude-code.jsonl", [8, 147_501, 2781, 1], Some(2), 0.728_856),
        ("litellm.json", [12, 21_016, 3318, 6], None, 0.676_818),
        ("openai-completions.json", [12, 19_117, 2875, 0], None, 0.313_857),
        ("openai-usage.json", [2100, 2_740_456, 483_330, 0], None, 0.399_77),
        ("openrouter.csv", [18, 25_204, 3952, 2], None, 0.316_14),
        ("otlp.jsonl", [9, 15_811, 1675, 2], Some(2), 0.560_622),
    ] {
        let path = format!("{}/tests/logs/samples/{file}", env!("CARGO_MANIFEST_DIR"));
        let got = berth_traffic::Trace::read(path).unwrap().describe().unwrap();
        let summary = &got.summary;
        let got_counts =
            [summary.requests, summary.prompt_tokens.total, summary.output_tokens.total, got.origin.skipped];
        assert_eq!((got_counts, got.sessions), (counts, sessions), "{file}");
        assert!((got.cached_share.unwrap() - cached_share).abs() < 1e-5, "{file}: {got:?}");
    }
}
