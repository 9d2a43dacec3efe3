//! What the page needs to draw its fields.

use berth_catalog::{Model, Silicon};
use berth_scenario::{Command, Declaration, Kind, declarations};
use serde_json::{Value, json};

/// A scenario is opened by a button, and the other two go with the address of a Prometheus server.
const NOT_OFFERED: [&str; 3] = ["scenario", "since", "label"];

pub(crate) fn worked_example() -> Value {
    json!({
        "model": "llama3-70b",
        "rate": 5,
        "prompt": 1000,
        "output": 200,
        "ttft": "p99:2s",
        "tpot": "p99:60ms",
    })
}

pub(crate) fn setup(first_question: &Value) -> Value {
    let is_offered = |option: &&Declaration| {
        (option.is_taken_by(Command::Plan) || option.is_taken_by(Command::Capacity))
            && option.kind != Kind::Address
            && !NOT_OFFERED.contains(&&*option.key)
    };
    let silicon = |silicon: &Silicon| {
        let price = silicon.price_hr.map_or("no price".into(), |usd| berth_report::text::money(usd) + "/h");
        json!({ "key": silicon.key, "note": format!("{} GB, {price}", silicon.memory_gb) })
    };
    json!({
        "first": first_question,
        "options": declarations().iter().filter(is_offered).map(field).collect::<Value>(),
        "models": Model::catalog().into_iter().map(|model| model.name).collect::<Value>(),
        "silicons": Silicon::catalog().iter().map(silicon).collect::<Value>(),
    })
}

fn field(option: &Declaration) -> Value {
    let commands = [("plan", Command::Plan), ("capacity", Command::Capacity)];
    let commands = commands.into_iter().filter(|(_, command)| option.is_taken_by(*command));
    let only_for =
        [("trace", option.is_only_for_a_trace()), ("synthetic", option.is_only_for_synthetic_traffic())];
    json!({
        "key": option.key,
        "flag": option.flag(),
        "heading": option.heading,
        "help": option.help_in(Command::Plan),
        "example": option.value,
        "choices": option.choices,
        "commands": commands.map(|(name, _)| name).collect::<Value>(),
        "only_for": only_for.into_iter().find(|(_, holds)| *holds).map(|(kind, _)| kind),
        "is_switch": option.kind == Kind::Switch,
        "is_negated": option.negated,
        "is_list": option.repeats || option.searched,
        "takes_file": matches!(option.kind, Kind::Path | Kind::Name | Kind::Prices),
    })
}
