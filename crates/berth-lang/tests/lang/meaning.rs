//! What valid text compiles to.

use berth_lang::Options;
use berth_lang::program::{Arrive, Expr, Prefix, StageKind, Window};

use crate::{compile, options, serving};

fn constant(text: &str) -> f64 {
    match compile(&format!("gauge g = {text};")).unwrap().gauges[0].value {
        Expr::Number(value) => value,
        ref other => panic!("{other:?} is not folded"),
    }
}

#[test]
fn operators_bind_as_the_reference_says() {
    for (text, value) in [
        ("-2^2", -4.0),
        ("2^3^2", 512.0),
        ("10 - 4 - 3", 3.0),
        ("1 + 2 * 3 < 8 && 0 || !0", 1.0),
        ("0 ? 1 : 0 ? 2 : 3", 3.0),
        ("1_000.e-3 + .5", 1.5),
        ("floor(37, 16)", 32.0),
        ("sum i in 4 (max j in 2 (i * j))", 6.0),
        ("min(0 / 0, 7)", 7.0),
        ("1e400", f64::INFINITY),
    ] {
        assert_eq!(constant(text), value, "{text}");
    }
}

#[test]
fn an_expression_is_spelt_with_the_brackets_that_it_needs() {
    for text in
        ["(n + 1) * n - (n - 2)", "(-n) ^ 2", "(n < 1) == (n > 2)", "n > 1 ? min(n, used(a[n])) : ~exp(2)"]
    {
        let program = compile(&serving(&format!("set x = {text};"))).unwrap();
        let berth_lang::program::StmtKind::Set(_, value) = &program.server[0].kind else { unreachable!() };
        assert_eq!(program.spell(value), text);
    }
}

#[test]
fn a_constant_sees_the_let_above_and_a_cap_sees_the_last() {
    let program = compile("let A = 1; let B = A; pool y { cap A; } pool z { cap B; } let A = 2;").unwrap();
    assert_eq!([program.pools[3].cap, program.pools[4].cap], [2.0, 1.0]);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let source =
        "fn main() {\n  stage s : fifo; // a comment\n  workload { } server { run s (cost(s, 1)); }\n}\n";
    let saved = format!("\u{feff}{}", source.replace('\n', "\r\n"));
    assert_eq!(
        berth_lang::compile(&saved, &options()).unwrap(),
        berth_lang::compile(source, &options()).unwrap()
    );
}

#[test]
fn the_extensions_reach_a_family_which_is_one_declaration() {
    let source = "fn main() {
      queue rep[10000] : decode {
        device d { kv cap 64; }
        engine on d {
          tokens cap 8;
          scheduler { advance running; admit waiting taking kv (request.known + request.output) prefix trace cache (1); }
          worker { forward (1); emits (2.5); depth (4); lookahead (1); }
        }
        pool kv on rep.d { block 4; window (16) share (0.75); state (3); }
        decode (x) { rep (x, out); }
      }
      workload { arrive trace closed (8); }
      server { choose j in 10000 by (-matched(rep[j].kv)); rep[j].decode (new); }
    }";
    let program = berth_lang::compile(source, &Options::default()).unwrap();
    let ([pool], [stage]) = (&program.pools[..], &program.stages[..]) else { panic!("{program:?}") };
    let StageKind::Engine(engine) = &stage.kind else { panic!("{stage:?}") };
    assert_eq!(
        (pool.size, pool.window, pool.state),
        (Some(10_000), Some(Window { tokens: 16.0, share: 0.75 }), 3.0)
    );
    assert_eq!((engine.emits, engine.depth, engine.lookahead), (2.5, 4, true));
    assert_eq!(engine.taking.as_ref().unwrap().prefix, Some(Prefix::Trace));
    assert_eq!(
        (program.workload.arrive, program.settings.horizon),
        (Arrive::Trace { closed: Some(8) }, f64::INFINITY)
    );
}
