//! A process as one line for a POSIX shell.

use super::process::{Part, Process, Side, Variable, Word};

impl Side {
    /// The shell variable that lists this side's replicas.
    pub(super) fn list_name(self) -> &'static str {
        match self {
            Self::Prefill => "PREFILL_REPLICAS",
            Self::Serving => "REPLICAS",
        }
    }
}

impl Process {
    /// The line writes the process's files into the current folder, and then starts it.
    pub fn shell_line(&self) -> String {
        let files = self
            .files
            .iter()
            .map(|(name, contents)| format!("printf '%s\\n' {} > {name} &&", word(contents)));
        let env = self.env.iter().map(|(name, value)| format!("{name}={}", word(value)));
        files.chain(env).chain(self.argv.iter().map(word)).collect::<Vec<_>>().join(" ")
    }
}

fn word(word: &Word) -> String {
    let is_whole_argument = word.0.len() == 1;
    let parts = word.0.iter().map(|part| match part {
        Part::Text(text) if text.is_empty() && !is_whole_argument => String::new(),
        Part::Text(text) => quoted(text),
        Part::Variable(variable) => format!("\"${}\"", variable.name()),
        Part::FilePath(name) => quoted(name),
        Part::EachReplica { side, pattern } => {
            // zsh splits the output of a command into words, but not the value of a variable.
            let each = format!("$(printf -- '{pattern} ' $(echo ${}))", side.list_name());
            if is_whole_argument { each } else { format!("\"{each}\"") }
        }
        Part::OnOtherNodes(argument) => {
            format!("$([ \"${}\" = 0 ] || echo {argument} )", Variable::NodeRank.name())
        }
    });
    parts.collect()
}

/// A control character could end the line or drive the terminal that shows it, so it becomes a space.
fn quoted(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    shlex::try_quote(&text).expect("the text holds no NUL").into_owned()
}
