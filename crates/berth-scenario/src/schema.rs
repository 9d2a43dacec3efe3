//! The JSON Schema of a scenario, with which editors complete and check scenario files.

use serde_json::{Map, Value, json};

use crate::options::{Command, Declaration, Kind, declarations};
use crate::scenario::{MAX_WORKLOADS, VERSION};

pub fn json_schema() -> Value {
    let in_files = declarations().iter().filter(|option| option.belongs_in_a_scenario());
    let options: Map<_, _> = in_files.map(|option| (option.key.clone(), describe(option))).collect();
    let by_reference = |key: &String| (key.clone(), json!({"$ref": format!("#/definitions/{key}")}));
    let in_a_workload: Map<_, _> = options.keys().map(by_reference).collect();

    let tables = json!({
        "description": "The workloads. Keys at the top of the file hold for each of them.",
        "type": "array",
        "maxItems": MAX_WORKLOADS,
        "items": {"type": "object", "additionalProperties": false, "properties": in_a_workload},
    });
    let mut at_the_top = in_a_workload.clone();
    let preset = at_the_top.shift_remove("workload");
    at_the_top
        .insert("workload".into(), json!({"anyOf": Vec::from_iter(preset.into_iter().chain([tables]))}));
    at_the_top.insert("version".into(), json!({"description": "The file's format.", "const": VERSION}));
    at_the_top.insert("$schema".into(), json!({"type": "string"}));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A berth scenario",
        "type": "object",
        "additionalProperties": false,
        "properties": at_the_top,
        "definitions": options,
    })
}

fn describe(option: &Declaration) -> Value {
    let one = match option.kind {
        Kind::Switch => json!({"type": "boolean"}),
        Kind::SwitchOrRange => json!({"type": ["boolean", "string"]}),
        Kind::Count => json!({"type": "integer", "minimum": 1}),
        Kind::Whole => json!({"type": "integer", "minimum": 0}),
        Kind::Number => json!({"type": "number"}),
        Kind::Choice => json!({"enum": option.choices}),
        Kind::Prices | Kind::Chips => {
            json!({"type": ["string", "object"], "additionalProperties": {"type": "number"}})
        }
        Kind::ApiPrice => json!({"type": ["string", "array"], "items": {"type": "number"}}),
        _ => json!({"type": "string"}),
    };
    let mut described = match option.repeats || option.searched {
        true => json!({"anyOf": [one, {"type": "array", "minItems": 1, "items": one}]}),
        false => one,
    };
    described["description"] = match option.negated {
        true => format!("If false: {}", option.help).into(),
        false => option.help_in(Command::Plan).into(),
    };
    described
}
