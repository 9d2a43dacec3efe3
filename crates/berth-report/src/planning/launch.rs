//! The commands that start a fleet.

use berth_plan::Fleet;

use super::fleet::section;
use crate::text::{Style, harmless};

/// A command is continued with a backslash past this many characters.
const COMMAND_WIDTH: usize = 86;

/// Every process of the fleet, each under comments on where to run it and what to set first.
pub(super) fn commands(fleet: &Fleet) -> String {
    let comment = |text: &str| Style::Dim.paint(format!("# {text}"));
    let mut lines = Vec::new();
    for step in &fleet.processes {
        if fleet.processes.len() > 1 || fleet.serving.settings.nodes > 1 {
            lines.push(comment(&step.runs_on));
        }
        lines.extend(step.set.iter().map(|variable| comment(&format!("set {variable}"))));
        lines.push(continued(&harmless(&step.command)));
    }
    section("Launch", &lines) + &section("Note", &fleet.launch_notes)
}

/// Breaks a command before flags and after the writing of a file, never inside quotes.
pub(super) fn continued(command: &str) -> String {
    let before_flags = command.match_indices(" --").map(|(at, _)| at);
    let before_lists = command.match_indices(" $(").map(|(at, _)| at);
    let after_files = command.match_indices(" && ").map(|(at, _)| at + " &&".len());
    let mut breaks: Vec<_> =
        before_flags.chain(before_lists).chain(after_files).chain([command.len()]).collect();
    breaks.sort_unstable();
    // A break within `$(…)` would be harmless, but hard to read.
    let is_outside_quotes = |&at: &usize| {
        let before = &command[..at];
        let opened = before.rfind("$(").is_some_and(|start| !before[start..].contains(')'));
        shlex::split(before).is_some() && (!opened || at == command.len())
    };
    let (mut text, mut line_start, mut taken) = (String::new(), 0, 0);
    for end in breaks.into_iter().filter(is_outside_quotes) {
        if taken > line_start && end - line_start > COMMAND_WIDTH {
            text += " \\\n ";
            line_start = taken;
        }
        text += &command[taken..end];
        taken = end;
    }
    text + &command[taken..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_continued_command_has_the_same_words() {
        let flags = "--max-num-seqs 256 $(printf -- '--decode %s ' a b) ".repeat(8);
        let command = format!("vllm serve '{}' {}", "a --b ".repeat(30), flags.trim_end());
        assert!(continued(&command).lines().count() > 2);
        let words = |text: &str| {
            let script = format!("printf '[%s]' {text}");
            std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout
        };
        assert!(words(&command).starts_with(b"[vllm][serve][a --b a"));
        assert_eq!(words(&continued(&command)), words(&command));
    }
}
