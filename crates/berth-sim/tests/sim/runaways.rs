//! Programs that would never end, or would fill the memory, are refused with the cause.

use std::cell::Cell;

use berth_sim::Run;

use crate::compile;

fn refusal(items: &str) -> String {
    berth_sim::run(&compile(items, Some(1e9))).unwrap_err().to_string()
}

#[test]
fn a_closed_population_of_instant_sessions_is_refused() {
    assert!(refusal("workload { arrive closed(3); } server { }").contains("the clock stands still"));
}

#[test]
fn a_request_that_preempts_itself_for_free_is_refused() {
    let items = "
        device card { kv cap 8; }
        engine e on card {
          tokens cap 64;
          scheduler { advance running; admit waiting taking kv (1); }
          worker { forward (batch.tokens); }
        }
        pool kv on e.card { preempt lifo; }
        workload { arrive batch(1); } server { e (20, 2); }";
    assert!(refusal(items).contains("became ready over 1000 times"));
}

#[test]
fn absurd_repetitions_are_refused_at_their_statement() {
    let with = |statement: &str| {
        refusal(&format!("workload {{ arrive batch(1); }} server {{\nset big = 1e12; {statement} }}"))
    };
    assert!(with("choose j in big by (j);").starts_with("2:17: `choose` is over 1000000000000 alternatives"));
    assert!(with("set x = ~erlang(big, 1);").contains("`~erlang` has 1000000000000 phases"));
    assert!(with("set x = ~exp(-big);").contains("negative or NaN mean"));
}

#[test]
fn an_unstable_queue_is_refused_before_it_fills_the_memory() {
    let items = "stage s : fifo; workload { arrive poisson(1000); } server { run s (cost(s, 1)); }";
    assert!(refusal(items).contains("live sessions: they arrive faster than they end"));
}

#[test]
fn an_endless_run_is_interrupted() {
    let program = compile(
        "stage s : delay; workload { arrive closed(1); } server { run s (cost(s, 1e-9)); }",
        Some(1e9),
    );
    let polls = Cell::new(0);
    let third_time = || polls.replace(polls.get() + 1) == 2;
    assert!(Run::new(&program).interrupt(&third_time).run().unwrap_err().interrupted);
    assert_eq!(polls.get(), 3);
}
