//! Discrete-event simulation of a serQ program: [`Program`] in, [`Report`] out.
//!
//! [`state`] holds what a run knows, [`rules`] and [`engine`] change it, and [`clock`] takes the events.

mod claims;
mod clock;
mod code;
mod conclusion;
mod engine;
mod error;
mod eval;
mod json;
mod limits;
mod observer;
mod random;
mod report;
mod rules;
mod session_trace;
mod state;
mod stats;
mod workload;

use berth_lang::program::{Program, StageKind};
use berth_traffic::{Prefixes, Trace};

use code::Code;
use engine::EngineCode;
pub use error::RunError;
use limits::Watchdog;
pub use observer::{Answer, Observer, PoolSnapshot, Snapshot, StageSnapshot};
pub use random::Rng;
pub use report::{ClaimReport, GaugeReport, ObserveReport, PoolReport, Report, SERQ_VERSION, StageReport};
pub use session_trace::{TraceTurn, parse_trace, read_trace};
use state::recorder::Recorder;
use state::{Script, World};
pub use stats::{CacheUse, Keep};
use workload::Source;

/// Runs a program with its own settings. The same program always gives the same report.
pub fn run(program: &Program) -> Result<Report, RunError> {
    Run::new(program).run()
}

/// A run with more than a program to it.
pub struct Run<'a> {
    program: &'a Program,
    seed: u64,
    keep: Keep,
    fast: bool,
    trace: Option<&'a Trace>,
    prefixes: Option<&'a Prefixes>,
    observer: Option<&'a mut dyn Observer>,
    interrupt: Option<&'a dyn Fn() -> bool>,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program) -> Self {
        let seed = program.settings.seed;
        Self {
            program,
            seed,
            keep: Keep::default(),
            fast: true,
            trace: None,
            prefixes: None,
            observer: None,
            interrupt: None,
        }
    }

    /// Replaces the program's seed.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub fn keep(self, keep: Keep) -> Self {
        Self { keep, ..self }
    }

    /// The requests of `arrive trace`, in place of a file's.
    pub fn trace(self, trace: &'a Trace) -> Self {
        Self { trace: Some(trace), ..self }
    }

    /// What the requests of [`Run::trace`] share, in place of what the trace itself says.
    pub fn prefixes(self, prefixes: Option<&'a Prefixes>) -> Self {
        Self { prefixes, ..self }
    }

    pub fn observer(self, observer: &'a mut dyn Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Asked about once a millisecond; `true` ends the run with an error that is `interrupted`.
    pub fn interrupt(self, interrupt: &'a dyn Fn() -> bool) -> Self {
        Self { interrupt: Some(interrupt), ..self }
    }

    /// Visits every resident in every iteration. The report is the same; tests hold the two together.
    pub fn plain_path(self) -> Self {
        Self { fast: false, ..self }
    }

    pub fn run(self) -> Result<Report, RunError> {
        self.simulate().map_err(|error| *error)
    }

    fn simulate(self) -> error::Result<Report> {
        let program = self.program;
        let (code, source) = (Code::of(program), Source::open(program, self.trace, self.prefixes)?);
        let specs = || {
            program.stages.iter().map(|stage| match &stage.kind {
                StageKind::Engine(engine) => Some(&**engine),
                _ => None,
            })
        };
        let engines: Vec<_> = specs().map(|spec| Some(EngineCode::of(program, spec?, self.fast))).collect();
        let queues_sleep = self.fast && !specs().flatten().any(EngineCode::budget_draws);
        let script = Script {
            program,
            code: &code,
            engines: &engines,
            source: &source,
            fast: self.fast,
            queues_sleep,
        };
        let interval = self.observer.as_ref().and_then(|observer| observer.interval());
        let recorder =
            Recorder::new(program, self.keep, self.observer.map(|observer| observer as &mut dyn Observer));
        let mut world = World::new(script, self.seed, recorder, Watchdog::new(self.interrupt));
        let events = clock::run(&mut world, interval)?;
        conclusion::report(world, self.seed, events)
    }
}
