//! The cohort, coasting and sleeping queues give the report of the plain path.

use berth_sim::Run;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::compile;

const SCHEDULES: [&str; 8] = [
    "advance running CHUNK; admit waiting while (running.preempted == 0) CHUNK TAKING;",
    "advance running CHUNK; admit waiting CHUNK TAKING;",
    "advance running decode first CHUNK; admit waiting CHUNK TAKING;",
    "advance running by (decoding) CHUNK; admit waiting CHUNK TAKING;",
    "admit waiting CHUNK TAKING; advance running CHUNK;",
    "exclusive prefill CHUNK; admit waiting while (running.preempted == 0) CHUNK TAKING;",
    "advance running only (!decoding) CHUNK; admit waiting CHUNK TAKING; \
     if (batch.tokens == 0) { advance running only (decoding) CHUNK; }",
    "advance running CHUNK; admit waiting while (running.kv_decode < 300) CHUNK TAKING;",
];
const TAKINGS: [&str; 6] = [
    "kv (request.known)",
    "kv (min(request.known, budget_left(e))) reserve (request.known)",
    "kv (request.known + 20)",
    "kv (request.known) reserve (request.known + 25)",
    "kv (min(request.known, request.hit + budget_left(e))) reserve (request.known) \
     reuse (request.known - 1) cache (request.known)",
    "kv (request.known) reuse (request.known - 1) prefix (group: 16, serial: inf) cache (request.known)",
];

fn program() -> impl Strategy<Value = String> {
    let pool = (
        select(&["block 4;", "block 16;", "block 1;", "block 3;"][..]),
        select(&["preempt lifo;", "preempt lifo;", "preempt by (position) requeue tail;", ""][..]),
        select(&["", "", "reserve held;", "evict by (size);", "window (50) share (0.75); state (6);"][..]),
        select(&["", "", "publish scheduled;", "publish computed; offload (900) rate (400);"][..]),
        select(&["", "", "queue by (group);"][..]),
        200..1500,
    );
    let engine = (
        select(&SCHEDULES[..]),
        select(&TAKINGS[..]),
        select(&["", "", "each at most (12)", "each at most (7.5)"][..]),
        select(&["", "", "emits (2.5);", "lookahead (1);"][..]),
        select(&[6, 24, 64, 512][..]),
        2..20,
    );
    let load = select(&["poisson(0.5)", "poisson(3)", "closed(12)", "renewal(0.75)"][..]);
    (pool, engine, load).prop_map(|((block, preempt, extra, publish, order, cap), (schedule, taking, chunk, worker, budget, seats), arrive)| {
        let publish = if extra.starts_with("evict") { "" } else { publish };
        let schedule = schedule.replace("CHUNK", chunk).replace("TAKING", &format!("taking seats (1), {taking}"));
        format!(
            "device card {{ kv cap {cap}; }}
             engine e on card {{
               seats cap {seats}; tokens cap {budget};
               scheduler {{ {schedule} }}
               worker {{ forward (0.015625 + batch.tokens / 1024 + batch.kv_decode / 65536 + batch.attention / 1e6); {worker} }}
             }}
             pool kv on card {{ {block} {preempt} {extra} {publish} }} pool seats on e {{ {order} }}
             workload {{
               arrive {arrive};
               init {{ set group = floor(~uniform(0, 3)); }}
               turn {{ set n = ceil(~uniform(17, 40)) + 20 * turn_no; set o = ceil(~uniform(0, 70)); }}
               session {{ turn; tool (~exp(1)); turn; }}
             }}
             server {{ observe ahead = work(e) + busy(e) + budget_left(e) + used(kv); e (n, o); }}"
        )
    })
}

/// The first place where two reports differ beyond the rounding of a sum.
fn difference(fast: &Value, plain: &Value) -> Option<String> {
    match (fast, plain) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().find_map(|(key, a)| Some(format!(".{key}{}", difference(a, &b[key])?)))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| difference(a, b))
        }
        _ => {
            let close =
                fast.as_f64().zip(plain.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-11 * b.abs());
            (!close && fast != plain).then(|| format!(": {fast} against {plain}"))
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn fast_paths_give_the_plain_report(items in program(), seed in 0..1000u64) {
        let program = compile(&items, Some(60.0));
        let (fast, plain) = (Run::new(&program).seed(seed).run(), Run::new(&program).seed(seed).plain_path().run());
        prop_assert_eq!(fast.as_ref().err(), plain.as_ref().err());
        if let (Ok(fast), Ok(plain)) = (fast, plain) {
            prop_assert_eq!(&fast.client[2].samples, &plain.client[2].samples);
            let [fast, plain] = [fast, plain].map(|report| serde_json::from_str::<Value>(&report.json()).unwrap());
            prop_assert_eq!(difference(&fast, &plain), None);
        }
    }
}

#[test]
fn a_router_that_counts_chooses_as_one_that_evaluates() {
    let keys =
        ["holders(seats[j]) + queued(seats[j])", "queued(seats[j])", "holders(seats[j]) + holders(seats[0])"];
    // A family of 4 is scanned, and one of 90 has an index, of which a varying part is asked.
    for (key, (count, rate)) in
        keys.into_iter().flat_map(|key| [(key, ("4", 8)), (key, ("floor(~uniform(20, 90))", 100))])
    {
        let items = format!(
            "pool seats[91] {{ cap 2; }} stage desk : delay;
             workload {{ arrive poisson({rate}); }}
             server {{
               choose j in {count} by ({key}); observe chosen = j;
               hold seats[j] (cost(seats, 1)) {{ run desk (cost(desk, ~exp(1))); }}
             }}"
        );
        let program = compile(&items, Some(50.0));
        let [fast, plain] =
            [Run::new(&program), Run::new(&program).plain_path()].map(|run| run.run().unwrap());
        assert!(fast.observes[0].samples.contains(&3.0));
        assert_eq!(fast.observes[0].samples, plain.observes[0].samples);
    }
}
