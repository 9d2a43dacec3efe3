//! Each static rule refuses a program that breaks it, at the line that pyserq 0.1.5 names where it names one.

use berth_lang::Options;

use crate::{compile, options, serving};

const ENGINE: &str = "device d { kv cap 64; }
engine e on d { seats cap 2; tokens cap 8;
scheduler { advance running; admit waiting taking seats (1), kv (request.known); }
worker { forward (1); } }
pool kv on d { block 4; } pool seats on e { }
workload { hidden o; turn { set o = 2; set n = 4; } }
server { e (n, o); }";

const SPLIT: &str = "queue P[2] : prefill { pool kv { } serve fifo; nic ps(9);
prefill (x) { hold kv (cost(kv, x)) { run (cost(P, x)); } lease kv (inf); } }
queue D[2] : decode { pool kv { } serve delay; nic ps(8);
decode (y) from P { hold kv (cost(kv, y)) { transfer (y) from P to kv (y); mark t; } } }
kvt.nixl_pull (P, D, share = share.maxmin);
workload { hidden o; turn { set o = 2; set n = 4; } }
server { set i = 1; P[i].prefill (n); D[0].decode (n) from P[i]; }";

#[track_caller]
fn assert_refused(declarations: &str, line: u32, words: &str) {
    let Err(error) = compile(declarations) else { panic!("this compiles: {declarations}") };
    // The quoted line would match any words of the program.
    let said: String = error.to_string().lines().filter(|line| !line.contains(" | ")).collect();
    assert!(said.contains(words), "{declarations}\n{error}");
    assert_eq!(error.position().map(|at| at.line), Some(line), "{declarations}\n{error}");
}

/// Each case is what to replace in a valid program, by what, and the line and the words of the refusal.
#[track_caller]
fn assert_edits_refused(valid: &str, cases: &[(&str, &str, u32, &str)]) {
    compile(valid).unwrap();
    for (old, new, line, words) in cases {
        assert_refused(&valid.replacen(old, new, 1), *line, words);
    }
}

#[test]
fn statements_that_break_a_rule_are_refused() {
    for (statements, words) in [
        ("set x = 1 < 2 < 3;", "do not chain"),
        ("set x = 5 % 2;", "a - floor(a, b)"),
        ("set x = 1; observe x = x;", "also an attribute"),
        ("set size = 1;", "the language supplies"),
        ("set n = 1;", "the server only reads it"),
        ("set x = used(a);", "needs an index"),
        ("set x = waited;", "queue by"),
        ("run s (cost(s, 1) + 1);", "do not combine"),
        ("run s (cost(p, 1));", "expected `cost(s, …)`"),
        ("run s (cost(s, -1));", "0 or more"),
        ("if (n > 1) { set x = cost(s, 1); } run s (x);", "before every path assigns it"),
        ("run p, s (cost(p, s, 1), share = share.maxmin);", "constant capacity"),
        (
            "run p, q (cost(p, q, 1), share = share.maxmin); run q, p (cost(p, q, 1), share = share.bottleneck);",
            "other policy",
        ),
        ("hold k (cost(k, 65)) { }", "68 units"),
        ("hold m (cost(m, 1)), m (cost(m, 1)) { }", "twice"),
        ("hold m (cost(m, 1)) { end; }", "inside a hold"),
        ("hold m (cost(m, 1)) { observe hit = cached; }", "has no `cache`"),
        (
            "hold m (cost(m, 1)) { hold k (cost(k, 1)) { } set x = cached; } cache (cost(m, 1));",
            "overwritten",
        ),
        ("hold k (cost(k, 1)) prefix (1: inf, 2: 3) { } cache (cost(k, 1));", "only the last"),
        ("hold m (cost(m, x)) at admission (x = free(m)) { observe y = x; }", "has changed by then"),
        ("set u = free(m); hold m (cost(m, u)) { }", "at admission (u"),
        ("set j = 0; hold a[j] (cost(a, 1)) { set j = 1; }", "its index reads"),
        ("set j = 0; hold a[j] (cost(a, 1)) { grow a[0] (cost(a, 1)); }", "index included"),
        ("set v = o; if (v > 1) { }", "hidden"),
        ("loop { hold m (cost(m, 1)) { } }", "no time"),
        ("fork { }", "never joined"),
        ("fork { join; } join;", "a leg may not"),
        ("if (2) { }", "0 or 1"),
        ("set x = matched(k);", "arrive trace"),
    ] {
        assert_refused(&serving(statements), 2, words);
    }
}

#[test]
fn a_run_reveals_what_its_work_reads_only_on_its_own_path() {
    compile(&serving("set v = o; run s (cost(s, o)); if (v > 1) { }")).unwrap();
    assert_refused(&serving("if (n > 1) { run s (cost(s, o)); }\nif (o > 1) { }"), 3, "hidden");
}

#[test]
fn declarations_that_break_a_rule_are_refused() {
    for (declarations, words) in [
        ("pool z { cap serial; }", "a constant may not read"),
        ("pool z { cap 0 / 0; }", "NaN"),
        ("pool z[10001] { }", "from 1 to 10000"),
        ("pool z { preempt leases by (1); }", "nothing to take"),
        ("pool z { window (8) share (2); }", "from 0 to 1"),
        ("pool s { }", "also a stage"),
        ("stage z : fifo(1.5);", "whole number"),
        ("device d { kv cap 1; }", "no pool takes up"),
        ("gauge g = work(s);", "a gauge may not read"),
        ("claim c : every iteration of s (1);", "not an engine"),
        ("def f() { g() } def g() { 1 }", "defined after it"),
        ("def f(x) { x + x } gauge g = f(~exp(1));", "more than once"),
        ("let x = args.number(\"seed\", 1);", "a setting of the run"),
    ] {
        assert_refused(declarations, 2, words);
    }
    assert_refused(
        &format!("def f(x) {{ set y = x; }}\n{}", serving("f(now);")),
        3,
        "changes while `f` runs",
    );
    let windowed =
        "pool w { window (8); }\n".to_owned() + &serving("hold w (cost(w, 1)) { } cache (cost(w, 1));");
    assert_refused(&windowed, 3, "no prefix to `cache`");
}

#[test]
fn engines_that_break_a_rule_are_refused() {
    assert_edits_refused(
        ENGINE,
        &[
            ("tokens cap 8;", "", 3, "no `tokens cap`"),
            ("cap 8", "cap batch.tokens", 3, "belongs in an engine's `forward`"),
            ("forward (1)", "forward (tokens)", 5, "`batch.tokens`"),
            ("forward (1);", "forward (1); emits (0.5);", 5, "from 1 to"),
            ("advance running;", "advance running each at most (4);", 4, "one chunk"),
            ("advance running;", "exclusive prefill;", 4, "has one schedule"),
            ("advance running;", "advance running by (o);", 4, "hidden"),
            ("seats (1)", "m (1)", 4, "no capacity of this engine"),
            ("seats (1)", "seats (request.output)", 8, "hidden"),
            ("known);", "known) reuse (1);", 4, "without `cache`"),
            ("e (n, o);", "e (o, n);", 8, "hidden"),
            ("e (n, o);", "hold seats (cost(seats, 1)) { }", 8, "admitted by the engine"),
            ("e (n, o);", "run e prefill (cost(e, 1));", 8, "make a request"),
        ],
    );
}

#[test]
fn queues_that_break_a_rule_are_refused() {
    assert_edits_refused(
        SPLIT,
        &[
            ("mark t;", "observe z = n;", 5, "reads `n`"),
            ("mark t;", "observe z = used(m);", 5, "reads `m`"),
            ("mark t;", "drop m;", 5, "holds `m`"),
            ("mark t;", "end;", 5, "queue's entry"),
            ("lease kv (inf)", "", 5, "leaves no KV"),
            ("nic ps(9);", "", 6, "no `nic`"),
            ("(P, D,", "(D, P,", 6, "the source comes first"),
            ("kvt.nixl_pull (P, D, share = share.maxmin);", "", 8, "no NICs"),
            ("P[i].prefill (n)", "P[i].prefill (~exp(1))", 8, "may not draw"),
            ("P[i].prefill (n)", "P[2].prefill (n)", 3, "the entry that line 8 calls"),
            ("from P[i]", "from P[0]", 8, "index included"),
            ("set i = 1;", "set i = 1; drop P[0].kv;", 8, "only its entries"),
        ],
    );
}

#[test]
fn another_dialect_is_told_what_to_write() {
    for (declarations, words) in [
        (serving("branch (1) { }"), "write `if (test)"),
        (serving("request;"), "write `turn;`"),
        (serving("set x = pow(2, 3);"), "x ^ y"),
        (serving("run s (cost(s, 1), latency = 1);"), "`delay` stage"),
        ("stage z : step { }".to_owned(), "engine E on D"),
        ("pool z { admit via s; }".to_owned(), "pool z on ENGINE"),
        ("server (a) { }".to_owned(), "0.1.6"),
        ("queue Z : agg { }".to_owned(), "write `decode`"),
        ("run { horizon 1; }".to_owned(), "--horizon"),
    ] {
        assert_refused(&declarations, 2, words);
    }
}

#[test]
fn an_error_quotes_its_line_under_a_caret_and_suggests() {
    let error =
        berth_lang::compile("let effort = 1;\nfn main() { gauge g = 2 * efort; }", &options()).unwrap_err();
    let expected = "2:27: unknown name `efort`
2 | fn main() { gauge g = 2 * efort; }
  |                           ^^^^^
help: did you mean `effort`?";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn settings_that_make_no_run_are_refused() {
    let source = "use \"std/args\"; fn main() { let n = args.number(\"n\", 2); pool z[n] { } }";
    let set =
        |key: &str, value: &str| Options { sets: [(key.to_owned(), value.to_owned())].into(), ..options() };
    for (options, words) in [
        (Options::default(), "no horizon"),
        (Options { horizon: Some(f64::NAN), ..options() }, "positive, finite"),
        (Options { warmup: Some(10.0), ..options() }, "before the horizon"),
        (Options { arrivals: Some(3), ..options() }, "applies only to"),
        (set("size", "1"), "no input `size`"),
        (set("n", "1 +"), "not an expression"),
        (set("n", "3"), "may not depend on a supplied input"),
    ] {
        let error = berth_lang::compile(source, &options).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
