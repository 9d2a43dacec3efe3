//! The table of options in `data/options.toml`, whose header explains each field.

use std::sync::LazyLock;

use berth_files::same_name;
use serde::Deserialize;

use super::Kind;

/// A command that takes options of a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Plan,
    Capacity,
    Replay,
    Sound,
    Diagnose,
    Traffic,
    Inspect,
    Estimate,
    Import,
}

impl Command {
    /// Whether the command chooses a fleet, where the others are told one.
    pub fn searches(self) -> bool {
        matches!(self, Self::Plan | Self::Capacity)
    }
}

/// The Rust value whose fields a group of options sets.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fills {
    Traffic,
    Layout,
    /// The layout of the prefill replicas.
    Prefill,
    Features,
    Search,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TrafficKind {
    Trace,
    Synthetic,
}

/// One option.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    pub key: String,
    pub kind: Kind,
    /// What stands for the value in the help.
    #[serde(default)]
    pub value: String,
    pub help: String,
    search_help: Option<String>,
    #[serde(default)]
    pub repeats: bool,
    #[serde(default)]
    pub searched: bool,
    #[serde(default)]
    pub negated: bool,
    #[serde(default)]
    pub choices: Vec<String>,
    #[serde(default)]
    pub aliases: Vec<String>,
    #[serde(default)]
    commands: Vec<Command>,
    pub(crate) field: Option<String>,
    #[serde(default)]
    pub(crate) read_apart: bool,
    pub(crate) only_for: Option<TrafficKind>,
    /// The group's heading.
    #[serde(skip)]
    pub heading: String,
    #[serde(skip)]
    pub(crate) fills: Option<Fills>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    heading: String,
    commands: Vec<Command>,
    fills: Option<Fills>,
    option: Vec<Declaration>,
}

static DECLARATIONS: LazyLock<Vec<Declaration>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        group: Vec<Group>,
    }
    let file: File = toml::from_str(include_str!("../../data/options.toml")).expect("options.toml is valid");
    let mut declarations = Vec::new();
    for group in file.group {
        for mut option in group.option {
            option.heading.clone_from(&group.heading);
            option.fills = group.fills;
            if option.commands.is_empty() {
                option.commands.clone_from(&group.commands);
            }
            declarations.push(option);
        }
    }
    declarations
});

/// Every option, in the order of the help.
pub fn declarations() -> &'static [Declaration] {
    &DECLARATIONS
}

impl Declaration {
    /// The option with this key, flag or alias, however it is spelt.
    pub fn find(name: &str) -> Option<&'static Self> {
        let exact = declarations().iter().find(|option| option.key == name);
        exact.or_else(|| {
            declarations().iter().find(|option| {
                let flag = option.flag();
                [&option.key, &flag].into_iter().chain(&option.aliases).any(|known| same_name(known, name))
            })
        })
    }

    /// The flag without its dashes, as in `max-num-seqs`.
    pub fn flag(&self) -> String {
        let name = self.key.replace('_', "-");
        if self.negated { format!("no-{name}") } else { name }
    }

    pub fn is_taken_by(&self, command: Command) -> bool {
        self.commands.contains(&command)
    }

    /// Whether the command takes several values of this option to choose among.
    pub fn is_list_in(&self, command: Command) -> bool {
        self.searched && (command.searches() || command == Command::Estimate && self.key == "silicon")
    }

    pub fn help_in(&self, command: Command) -> &str {
        let chooses = command.searches() || self.is_list_in(command);
        self.search_help.as_ref().filter(|_| chooses).unwrap_or(&self.help)
    }

    /// Whether it names a replica's accelerator or a part of its layout.
    pub fn describes_a_replica(&self) -> bool {
        self.key == "silicon" || self.fills == Some(Fills::Layout)
    }

    /// Whether it has no meaning beside a trace.
    pub fn is_only_for_synthetic_traffic(&self) -> bool {
        self.only_for == Some(TrafficKind::Synthetic)
    }

    /// Whether it has no meaning without a trace.
    pub fn is_only_for_a_trace(&self) -> bool {
        self.only_for == Some(TrafficKind::Trace)
    }

    /// `--scenario` and `--plan` say where a scenario comes from, so they cannot stand inside one.
    pub fn belongs_in_a_scenario(&self) -> bool {
        !matches!(&*self.key, "scenario" | "plan")
    }
}
