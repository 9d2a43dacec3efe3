//! Stored programs.

use berth_lang::{Options, Program};

use crate::{compile, serving};

const FIXTURE: &str = include_str!("../../../../tests/fixtures/formats/program-v1.json");

fn refusal(text: &str) -> String {
    Program::from_json(text, &Options::default()).unwrap_err().to_string()
}

#[test]
fn version_1_opens_and_takes_new_settings() {
    let program = Program::from_json(FIXTURE, &Options { seed: Some(7), ..Options::default() }).unwrap();
    assert_eq!((program.settings.horizon, program.settings.seed), (60.0, 7));
    assert_eq!((program.pools[3].name.as_str(), program.pools[3].size), ("decoder.kv", Some(2)));
}

#[test]
fn a_newer_version_and_another_tools_json_are_refused_by_name() {
    assert!(refusal(&FIXTURE.replacen("\"version\":1", "\"version\":2", 1)).contains("version `2`"));
    assert!(refusal(r#"{"version": 13, "attrs": []}"#).contains("not a program that berth compiled"));
}

#[test]
fn infinities_survive() {
    let program =
        compile(&serving("set x = n * -inf; hold a[0] (cost(a, 1)) { } lease a[0] (inf);")).unwrap();
    assert_eq!(Program::from_json(&program.to_json().unwrap(), &Options::default()).unwrap(), program);
}

#[test]
fn an_index_out_of_range_is_refused() {
    assert!(refusal(&FIXTURE.replacen("\"declaration\":0", "\"declaration\":99", 1)).contains("malformed"));
}
