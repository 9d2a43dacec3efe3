//! `plan`, `replay` and `sweep`.

mod autoscaling;
mod deploy;
mod plan;
mod questions;
mod replay;
mod stored;
mod sweep;

use serde_json::Value;

const CHAT: &str = "--trace examples/chat.csv --requests 200";

/// A command line's words, then some that may hold spaces.
fn words<'a>(line: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    line.split_whitespace().chain(more.iter().copied()).collect()
}

/// Text without its figures and the padding that they decide, so that a refit leaves it alone.
fn form(text: &str) -> String {
    let is_figure =
        |word: &str| word.trim_start_matches(['$', '(']).starts_with(|c: char| c.is_ascii_digit());
    let lines = text.lines().map(|line| {
        let words = line
            .split_whitespace()
            .filter(|word| !matches!(word.trim_end_matches([',', ';', ':']), "ms" | "s"));
        words.map(|word| if is_figure(word) { "#" } else { word }).collect::<Vec<_>>().join(" ")
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn fields(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}
