//! A compiled program: what the simulator runs.
//!
//! Names are resolved to indices, constants are folded, and definitions, entries, shorthand and
//! `cost(…)` are gone. An array or family is one declaration with a size; inside it,
//! [`Expr::Member`] is the member's index.

mod engine;
mod expr;
mod real;
mod resource;
mod scaler;
mod stmt;
mod walk;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use engine::{Connector, Engine, EngineRecords, Register, Save, Schedule};
pub use expr::{BinaryOp, Distribution, Expr, PoolFn, Ref, StageFn, Summary, UnaryOp, Var};
pub use resource::{Checkpoints, Offload, Pool, Preempt, Publish, Spill, Stage, StageKind, Window};
pub use scaler::{Scaler, ScalingRules};
pub use stmt::{Demand, Hold, Phase, Position, Prefix, Run, Share, Stmt, StmtKind};
pub(crate) use walk::statements;

/// Indices of the built-in attributes, with which [`Program::attributes`] begins.
pub mod attribute {
    pub const NAMES: [&str; 9] =
        ["serial", "turn_no", "new", "out", "think", "forced", "more", "cached", "computed"];
    pub const SERIAL: usize = 0;
    pub const TURN_NO: usize = 1;
    pub const NEW: usize = 2;
    pub const OUT: usize = 3;
    pub const THINK: usize = 4;
    pub const FORCED: usize = 5;
    pub const MORE: usize = 6;
    pub const CACHED: usize = 7;
    pub const COMPUTED: usize = 8;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub settings: Settings,
    pub attributes: Vec<String>,
    /// In the order of the report.
    pub observations: Vec<String>,
    /// In pool order.
    pub pools: Vec<Pool>,
    /// In stage order.
    pub stages: Vec<Stage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scalers: Vec<Scaler>,
    pub workload: Workload,
    /// Runs at each [`StmtKind::Turn`].
    pub server: Vec<Stmt>,
    pub gauges: Vec<Gauge>,
    pub claims: Vec<Claim>,
    /// It was a 0.1.6 pair, so the lengths in its trace must be whole numbers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_whole_tokens: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Infinite only with [`Arrive::Trace`], whose run ends by itself, or in a program that is never run.
    #[serde(with = "real")]
    pub horizon: f64,
    pub warmup: f64,
    pub seed: u64,
    pub arrivals: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub arrive: Arrive,
    pub trace: Option<TraceFile>,
    /// Only `Set` and `Observe`, as in `turn`.
    pub init: Vec<Stmt>,
    pub turn: Vec<Stmt>,
    pub session: Vec<Stmt>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Arrive {
    #[default]
    None,
    Poisson(f64),
    Renewal(Expr),
    Closed(u32),
    Batch(u32),
    /// A session for each request of a trace: at its timestamp, or in order and `closed` at a time.
    Trace {
        closed: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceFile {
    /// Already joined to the program's folder.
    pub path: PathBuf,
    pub ordered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub name: String,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub name: String,
    pub given: Option<Expr>,
    pub kind: ClaimKind,
    pub test: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimKind {
    EveryIteration { stage: usize, member: usize },
    SomeIteration { stage: usize, member: usize },
    AtEnd,
}
