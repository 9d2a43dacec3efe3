//! No program overflows a test thread's 2 MB stack, or grows without bound.

use berth_lang::{Options, Program};

use crate::{compile, serving};

/// What nests, as the text before and after one level, and a whole that holds it at `$`.
const NESTINGS: [(&str, &str, &str, &str); 9] = [
    ("(", "n", ")", "set x = $;"),
    ("-", "n", "", "set x = $;"),
    ("n > 0 ? 1 : ", "n", "", "set x = $;"),
    ("min(n, ", "n", ")", "set x = $;"),
    ("used(a[", "n", "])", "set x = $;"),
    ("twice(", "n", ")", "set x = $;"),
    ("if (n > 1) { ", "", "}", "$"),
    ("if (n > 1) { } else ", "{ }", "", "$"),
    ("hold k (cost(k, 0)) { ", "", "}", "$"),
];

fn nested((before, core, after, whole): (&str, &str, &str, &str), levels: usize) -> String {
    let nest = before.repeat(levels) + core + &after.repeat(levels);
    "def twice(v) { 2 * v } ".to_owned() + &serving(&whole.replace('$', &nest))
}

#[test]
fn the_deepest_program_that_compiles_survives_json_and_a_deeper_one_is_refused() {
    for nesting in NESTINGS {
        let levels: Vec<_> = (1..200).collect();
        let deepest = levels.partition_point(|levels| compile(&nested(nesting, *levels)).is_ok());
        assert!((40..100).contains(&deepest), "{nesting:?} nests {deepest} deep");
        let program = compile(&nested(nesting, deepest)).unwrap();
        assert_eq!(Program::from_json(&program.to_json().unwrap(), &Options::default()).unwrap(), program);
        let error = compile(&nested(nesting, 5_000)).unwrap_err().to_string();
        assert!(error.contains("nest more than 100 deep") && error.len() < 500, "{error}");
    }
}

#[test]
fn a_sum_of_ten_thousand_terms_compiles() {
    let program = compile(&serving(&format!("set x = n{};", " + n".repeat(9_999)))).unwrap();
    assert_eq!(Program::from_json(&program.to_json().unwrap(), &Options::default()).unwrap(), program);
}

#[test]
fn text_that_doubles_at_each_step_is_refused() {
    let doubling = |step: fn(usize) -> String| (1..30).map(step).collect::<String>();
    let definitions = doubling(|i| format!("def f{i}(v) {{ f{0}(v) + f{0}(v) }} ", i - 1));
    let bindings = doubling(|i| format!(", b{i} = b{0} + b{0}", i - 1));
    let entries =
        doubling(|i| format!("queue g{i} : gateway {{ route {{ g{0}.route(); g{0}.route(); }} }} ", i - 1));
    for declarations in [
        format!("def f0(v) {{ v }} {definitions} gauge g = f29(1);"),
        serving(&format!("hold m (cost(m, b29)) at admission (b0 = n{bindings}) {{ }}")),
        format!("queue g0 : gateway {{ route {{ }} }} {entries} {}", serving("g29.route();")),
    ] {
        let error = compile(&declarations).unwrap_err().to_string();
        assert!(error.contains("more than 1000000"), "{error}");
    }
}
