//! The schema, the Python keywords and the manual's table of options are written from `options.toml`.

use berth_scenario::{Command, Declaration, Kind, declarations, json_schema};

use crate::in_project;

const COMMANDS: [(Command, &str); 9] = [
    (Command::Plan, "plan"),
    (Command::Capacity, "capacity"),
    (Command::Replay, "replay"),
    (Command::Sound, "sound"),
    (Command::Diagnose, "diagnose"),
    (Command::Traffic, "traffic"),
    (Command::Inspect, "inspect"),
    (Command::Estimate, "estimate"),
    (Command::Import, "import"),
];

fn assert_current(path: &str, expected: &str) {
    let path = in_project(path);
    if std::env::var("BERTH_GENERATED").is_ok_and(|mode| mode == "write") {
        std::fs::write(&path, expected).unwrap();
    }
    let found = std::fs::read_to_string(&path).unwrap();
    assert!(found == expected, "{} is out of date; run with BERTH_GENERATED=write", path.display());
}

#[test]
fn the_schema_is_current() {
    assert_current(
        "docs/schemas/scenario.json",
        &(serde_json::to_string_pretty(&json_schema()).unwrap() + "\n"),
    );
}

fn python_type(option: &Declaration, command: Command) -> String {
    let one = match (&*option.key, option.kind) {
        ("trace", _) => "Table",
        ("plan", _) => "Path | Plan",
        (_, Kind::Name) => "Silicon",
        (_, Kind::Switch) => "bool",
        (_, Kind::SwitchOrRange) => "bool | str",
        (_, Kind::Count | Kind::Whole) => "int",
        (_, Kind::Number) => "float",
        (_, Kind::Path) => "Path",
        (_, Kind::Prices) => "PriceSource",
        (_, Kind::Chips) => return "dict[str, int] | str | Sequence[str]".into(),
        (_, Kind::ApiPrice) => "Sequence[float]",
        _ => "str",
    };
    if option.repeats || option.is_list_in(command) { format!("{one} | Sequence[{one}]") } else { one.into() }
}

#[test]
fn the_python_keywords_are_current() {
    let mut module = String::from(
        r#""""The keyword arguments of each function. Generated from crates/berth-scenario/data/options.toml."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from ._results import Plan
from ._types import Path, PriceSource, Silicon, Table
"#,
    );
    for command in [
        Command::Plan,
        Command::Capacity,
        Command::Replay,
        Command::Traffic,
        Command::Inspect,
        Command::Diagnose,
    ] {
        module += &format!("\n\nclass {command:?}Options(TypedDict, total=False):\n");
        for option in
            declarations().iter().filter(|option| option.is_taken_by(command) && option.key != "model")
        {
            module += &format!("    {}: {}\n", option.key, python_type(option, command));
        }
    }
    assert_current("python/berth/_options.py", &module);
}

#[test]
fn the_manuals_table_is_current() {
    let mut page = String::from(
        "# Options\n\n\
         <!-- Generated from crates/berth-scenario/data/options.toml. -->\n\n\
         Each option is a flag, a key of a [scenario file](scenarios.md) and a keyword in Python. The key and the \
         keyword are\nthe flag with underscores, so `--max-num-seqs` is `max_num_seqs`. In `plan` and `capacity`, a \
         value marked `,…` may be\na list for the search to choose from. `premium` takes what `estimate` takes, and \
         `calibrate` what `import` takes.\n`berth COMMAND --help` also lists the files that a command writes.\n",
    );
    let mut heading = "";
    for option in declarations() {
        if option.heading != heading {
            heading = &option.heading;
            page += &format!("\n## {heading}\n\n| Flag | Meaning | Commands |\n|---|---|---|\n");
        }
        let list = if option.searched { ",…" } else { "" };
        let usage = format!("--{} {}{list}", option.flag(), option.value);
        let searching = Some(option.help_in(Command::Plan)).filter(|help| *help != option.help);
        let help =
            searching.map_or(option.help.clone(), |help| format!("{}. In a search: {help}", option.help));
        let commands: Vec<_> = COMMANDS
            .iter()
            .filter(|(command, _)| option.is_taken_by(*command))
            .map(|(_, name)| *name)
            .collect();
        let cells = [format!("`{}`", usage.trim_end()), help, commands.join(", ")];
        page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    }
    assert_current("docs/reference/options.md", &page);
}
