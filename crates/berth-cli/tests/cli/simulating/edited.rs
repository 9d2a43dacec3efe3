//! A compiled program that was edited by hand is refused or runs. It never panics the simulator.

use std::cell::Cell;

use berth_lang::{Options, Program};
use berth_report::simulating::{Format, diagram};
use serde_json::{Value, json};

const EDITS_OF_EACH: usize = 25;

/// The JSON pointer of every value inside this one.
fn pointers(value: &Value, pointer: &str, all: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "at").map(|(k, v)| (k.clone(), v)).collect()
        }
        _ => Vec::new(),
    };
    for (key, child) in children {
        all.push(format!("{pointer}/{key}"));
        pointers(child, &format!("{pointer}/{key}"), all);
    }
}

/// A value of the same shape that the program has elsewhere, or one that no compiler writes.
fn replacement(old: &Value, document: &Value, all: &[String], rng: &mut berth_sim::Rng) -> Value {
    let mut pick = |count: usize| rng.range_u64(0, count as u64 - 1).unwrap() as usize;
    match old {
        Value::Number(_) => {
            [json!(0), json!(1), json!(2), json!(9), json!(-1), json!(1e300)][pick(6)].clone()
        }
        Value::Bool(flag) => json!(!flag),
        _ if pick(4) == 0 => [json!(null), json!([]), json!("Member")][pick(3)].clone(),
        _ => {
            let others = all.iter().filter_map(|pointer| document.pointer(pointer));
            let alike: Vec<_> = others
                .filter(|other| std::mem::discriminant(*other) == std::mem::discriminant(old))
                .collect();
            alike[pick(alike.len())].clone()
        }
    }
}

#[test]
fn no_edit_of_a_stored_program_panics() {
    let (mut rng, mut ran) = (berth_sim::Rng::new(1), 0);
    for (path, _) in super::conformance::cases() {
        let options = Options { horizon: Some(3.0), ..Options::default() };
        let Ok(program) = berth_lang::compile_file(&path, &std::fs::read_to_string(&path).unwrap(), &options)
        else {
            continue;
        };
        let stored = program.to_json().unwrap();
        assert_eq!(Program::from_json(&stored, &options).unwrap(), program);
        let (document, mut all) = (serde_json::from_str::<Value>(&stored).unwrap(), Vec::new());
        pointers(&document["program"], "/program", &mut all);
        for _ in 0..EDITS_OF_EACH {
            let (mut edited, pointer) =
                (document.clone(), &all[rng.range_u64(0, all.len() as u64 - 1).unwrap() as usize]);
            let value = edited.pointer_mut(pointer).unwrap();
            *value = replacement(value, &document, &all, &mut rng);
            println!("{}: {pointer} = {value}", path.display());
            if let Ok(program) = Program::from_json(&edited.to_string(), &options) {
                let asked = Cell::new(0);
                let _ = berth_sim::Run::new(&program).interrupt(&|| asked.replace(asked.get() + 1) > 2).run();
                diagram(&program, Format::Svg);
                ran += 1;
            }
        }
    }
    assert!(ran > 200, "only {ran} edits were valid");
}
