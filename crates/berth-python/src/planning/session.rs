//! Work on other threads, while the calling thread hears Ctrl-C and talks to the user's executor.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use berth_plan::{Error, Result};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use super::{Object, raised};

const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Units of work with what they share, and where their answers go.
struct Batch {
    shared: String,
    units: Vec<String>,
    answers: Sender<Vec<String>>,
}

pub(super) struct Session<'a> {
    interrupted: &'a AtomicBool,
    batches: Sender<Batch>,
    pub(super) has_executor: bool,
    pub(super) workers: usize,
}

impl Session<'_> {
    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// The executor's answer to each unit, in order.
    pub(super) fn spread(&self, shared: String, units: Vec<String>) -> Result<Vec<String>> {
        let (answers, answered) = mpsc::channel();
        self.batches.send(Batch { shared, units, answers }).map_err(|_| Error::Interrupted)?;
        answered.recv().map_err(|_| Error::Interrupted)
    }
}

/// Runs a task on a pool of its own, since a forked process inherits no threads of a shared one.
/// `spread` is Python's function from shared data and units to their answers.
pub(super) fn run<T: Send>(
    py: Python<'_>,
    spread: Option<Object<'_>>,
    workers: Option<usize>,
    task: impl FnOnce(&Session<'_>) -> berth_scenario::Result<T> + Send,
) -> PyResult<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (workers, spread) = (workers.unwrap_or(cores), spread.map(Bound::unbind));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers.min(cores)).build();
    let pool = pool.map_err(|error| PyOSError::new_err(error.to_string()))?;
    let (interrupted, (batches, asked)) = (&AtomicBool::new(false), mpsc::channel());
    let session = Session { interrupted, batches, has_executor: spread.is_some(), workers };
    let spread = spread.as_ref();
    py.detach(move || {
        std::thread::scope(|scope| {
            // The channel closes when the task ends and drops its session.
            let task = scope.spawn(move || pool.install(move || task(&session)));
            let served = serve(asked, spread);
            interrupted.store(served.is_err(), Ordering::Relaxed);
            let result = task.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            served.and(result.map_err(raised))
        })
    })
}

fn serve(asked: mpsc::Receiver<Batch>, spread: Option<&Py<PyAny>>) -> PyResult<()> {
    loop {
        match (asked.recv_timeout(SIGNAL_POLL), spread) {
            (Ok(Batch { shared, units, answers }), Some(spread)) => {
                let answered = Python::attach(|py| spread.bind(py).call1((shared, units))?.extract())?;
                // A task that has ended needs no answer.
                let _ = answers.send(answered);
            }
            (Err(RecvTimeoutError::Disconnected), _) => return Ok(()),
            _ => Python::attach(|py| py.check_signals())?,
        }
    }
}
