//! The two streams. Colour is dropped for a pipe and under `NO_COLOR`.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstyle::AnsiColor;
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::{Exit, Outcome};

/// Prints a result on standard output, ending in one newline.
pub(crate) fn text(result: impl AsRef<str>) -> Outcome {
    let mut stdout = anstream::stdout().lock();
    writeln!(stdout, "{}", result.as_ref().trim_end_matches('\n')).and_then(|()| stdout.flush()).map_err(
        |error| match error.kind() {
            ErrorKind::BrokenPipe => Exit::PipeClosed,
            _ => Exit::failed(format!("cannot write the result: {error}")),
        },
    )
}

/// Prints one strict JSON value; NaN and infinities become `null`.
pub(crate) fn json(result: &impl serde::Serialize) -> Outcome {
    text(serde_json::to_string_pretty(result).map_err(Exit::failed)?)
}

pub(crate) fn answer(answer: &berth_answers::Answer, as_json: bool) -> Outcome {
    text(if as_json { &answer.json } else { &answer.text })
}

pub(crate) fn note(message: impl Display) {
    remark("note", AnsiColor::Cyan, message);
}

pub(crate) fn warning(message: impl Display) {
    remark("warning", AnsiColor::Yellow, message);
}

pub(crate) fn error(message: impl Display) {
    remark("error", AnsiColor::Red, message);
}

fn remark(label: &str, colour: AnsiColor, message: impl Display) {
    let style = colour.on_default().bold();
    // Nothing can be said to a closed stream.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {message}");
}

/// A bar on standard error, drawn only on a terminal and cleared when it is dropped.
pub(crate) fn progress(steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").expect("a valid template");
    ProgressBar::new(steps).with_style(style)
}
