//! Scalers, on runs that are worked out by hand from Kubernetes' algorithm.

use std::ops::ControlFlow;

use berth_lang::{Options, Program};
use berth_sim::{Observer, Run};

use crate::{compile, replay, samples, trace};

/// Time, ready and paid.
#[derive(Default)]
struct Timeline(Vec<(f64, usize, usize)>);

impl Observer for Timeline {
    fn scaled(&mut self, _scaler: usize, time: f64, ready: usize, paid: usize) -> ControlFlow<()> {
        self.0.push((time, ready, paid));
        ControlFlow::Continue(())
    }
}

/// Each request stays on the least busy ready worker for as long as its output is.
fn workers(settings: &str) -> String {
    format!(
        "stage workers[20] : delay;
         scaler workers {{ signal k (queue(workers[k])); period 15; {settings} }}
         workload {{ arrive trace; }}
         server {{ choose j in ready(workers) by (queue(workers[j])); run workers[j] (cost(workers, out)); }}"
    )
}

/// `arrivals` are times, each with a number of requests and how long they stay.
fn timeline(settings: &str, arrivals: &[(f64, usize, u32)]) -> Vec<(f64, usize, usize)> {
    let rows = arrivals.iter().flat_map(|&(time, count, stay)| vec![(time, 1, stay); count]);
    let (program, mut timeline) = (compile(&workers(settings), None), Timeline::default());
    Run::new(&program).trace(&trace(&Vec::from_iter(rows))).observer(&mut timeline).run().unwrap();
    timeline.0
}

#[test]
fn a_rise_is_read_late_limited_in_rate_and_paid_for_before_it_serves() {
    let settings = "target 10; delay 15; startup 100; up_members 4; up_percent 100;";
    // The load is first read at 15 and acted on at 30. Then 1 + 4, twice 5, and the 13 that 125 requests need.
    assert_eq!(
        timeline(settings, &[(1.0, 125, 200)]),
        [
            (0.0, 1, 1),
            (30.0, 1, 5),
            (45.0, 1, 10),
            (60.0, 1, 13),
            (130.0, 5, 13),
            (145.0, 10, 13),
            (160.0, 13, 13)
        ]
    );
}

#[test]
fn a_load_within_the_tolerance_changes_nothing() {
    let peak =
        |requests| timeline("target 10; tolerance 0.1; least 4;", &[(1.0, requests, 100)]).pop().unwrap().2;
    assert_eq!((peak(43), peak(45)), (4, 5));
}

#[test]
fn a_drop_is_followed_after_the_window_and_a_stopped_member_is_paid_for_until_it_has_drained() {
    // Two are last recommended at 90, which leaves the window at 390. The second worker is busy until 500.5.
    let arrivals = [(1.0, 20, 100), (50.5, 1, 450), (600.0, 1, 1)];
    assert_eq!(
        timeline("target 12; down_window 300;", &arrivals),
        [(0.0, 1, 1), (15.0, 2, 2), (390.0, 1, 2), (501.0, 1, 1)]
    );
}

#[test]
fn a_member_that_is_still_starting_is_the_first_to_go() {
    let changes = timeline("target 10; startup 100;", &[(1.0, 30, 20), (300.0, 1, 1)]);
    assert_eq!(changes, [(0.0, 1, 1), (15.0, 1, 3), (30.0, 1, 1)]);
}

#[test]
fn a_member_that_starts_again_has_an_empty_cache() {
    let hits = |least: u32| {
        let program = format!(
            "stage workers[2] : delay; pool kept[2] {{ block 4; }}
             scaler workers {{
               signal k (queue(workers[k])); pools kept; target 1; period 15; initial 2; least {least};
             }}
             workload {{ arrive trace; }}
             server {{
               hold kept[1] (cost(kept, 8)) prefix (7: 8) {{ observe hit = cached; }} cache (cost(kept, 8));
             }}"
        );
        samples(&replay(&program, &trace(&[(0.0, 1, 1), (5.0, 1, 1), (50.0, 1, 1)])), "hit").to_vec()
    };
    assert_eq!((hits(2), hits(1)), (vec![0.0, 8.0, 8.0], vec![0.0, 8.0, 0.0]));
}

#[test]
fn a_scaler_does_not_keep_a_stuck_run_going() {
    let stuck = "stage workers[2] : delay; pool slot { cap 1; }
        scaler workers { signal k (queue(workers[k])); target 1; period 15; }
        workload { arrive trace; }
        server { hold slot (cost(slot, 1)) { grow slot (cost(slot, 1)); } }";
    assert_eq!(replay(stuck, &trace(&[(0.0, 1, 1)])).ended, 0);
}

#[test]
fn a_scaler_is_stored_and_its_settings_are_checked() {
    let program = compile(&workers("target 10;"), None);
    assert_eq!(Program::from_json(&program.to_json().unwrap(), &Options::default()).unwrap(), program);
    for (settings, cause) in [
        ("", "needs a `target`"),
        ("target 1; least 21;", "the family's size"),
        ("target 1; delay 16;", "at most its `period`"),
        ("target 1; startup -1;", "not negative"),
        ("target 1; target 2;", "twice"),
        ("target 1; pools workers;", "array of pools"),
    ] {
        let source = format!("fn main() {{ {} }}", workers(settings));
        let message = berth_lang::compile(&source, &Options::default()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
