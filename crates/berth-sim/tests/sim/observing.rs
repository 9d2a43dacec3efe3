//! Streaming results, time series and early stops.

use std::ops::ControlFlow;

use berth_sim::{Answer, Keep, Observer, Run, Snapshot};

use crate::{compile, trace};

const ENGINE: &str = "
    device card { kv cap 100; }
    engine e on card {
      tokens cap 8;
      scheduler { advance running; admit waiting taking kv (request.known); }
      worker { forward (1); }
    }
    pool kv on e.card { }
    workload { arrive trace; }
    server { e (new, out); }";

#[derive(Default)]
struct Log {
    answers: Vec<(u64, f64, Option<f64>, f64)>,
    rejected: Vec<u64>,
    emitted: Vec<f64>,
    stop_after: Option<usize>,
}

impl Observer for Log {
    fn answered(&mut self, answer: &Answer<'_>) -> ControlFlow<()> {
        self.answers.push((answer.serial, answer.start, answer.first_token, answer.end));
        if self.stop_after == Some(self.answers.len()) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn rejected(&mut self, serial: u64) -> ControlFlow<()> {
        self.rejected.push(serial);
        ControlFlow::Continue(())
    }

    fn interval(&self) -> Option<f64> {
        Some(4.5)
    }

    fn snapshot(&mut self, snapshot: &Snapshot) -> ControlFlow<()> {
        self.emitted.push(snapshot.stages[0].emitted);
        ControlFlow::Continue(())
    }
}

#[test]
fn an_observer_sees_each_answer_and_the_state_at_intervals() {
    let (program, mut log) = (compile(ENGINE, None), Log::default());
    let requests = trace(&[(0.0, 16, 12), (1.0, 101, 1), (14.0, 8, 1)]);
    let report = Run::new(&program).trace(&requests).observer(&mut log).keep(Keep::Nothing).run().unwrap();
    assert_eq!(log.answers, [(0, 0.0, Some(2.0), 13.0), (2, 14.0, Some(15.0), 15.0)]);
    assert_eq!((log.rejected, log.emitted), (vec![1], vec![0.0, 3.0, 7.0, 12.0]));
    assert_eq!((report.client[2].mean, report.client[2].samples.len()), (7.0, 0));
}

#[test]
fn an_observer_stops_a_run() {
    let (program, mut log) = (compile(ENGINE, None), Log { stop_after: Some(1), ..Log::default() });
    let report =
        Run::new(&program).trace(&trace(&[(0.0, 8, 3), (9.0, 8, 3)])).observer(&mut log).run().unwrap();
    assert_eq!((report.stopped, report.end, report.arrivals), (true, 3.0, 1));
}
