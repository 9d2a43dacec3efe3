//! Engines: their schedule, their requests and their connector.

use serde::{Deserialize, Serialize};

use super::{Expr, Hold, Position, Stmt, real};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub at: Position,
    /// The pool whose member `i` is the memory of member `i`.
    pub memory: Option<usize>,
    pub tokens_cap: Expr,
    /// `each at most`, with the schedule's `let`s written in.
    pub chunk: Option<Expr>,
    /// 0 without a granule.
    #[serde(with = "real")]
    pub granule: f64,
    pub registers: Vec<Register>,
    pub schedule: Vec<Schedule>,
    /// With the device's functions written in.
    pub forward: Expr,
    /// Mean tokens that a decode yields in a step; 1 by default.
    pub emits: f64,
    /// Iterations that may be in flight; 1 by default.
    pub depth: usize,
    /// Whether an iteration is planned while the one before it runs.
    pub lookahead: bool,
    /// Never has a `lease`.
    pub taking: Option<Hold>,
    pub connector: Option<Connector>,
    /// Absent from a queue's engine that has no `taking`.
    pub records: Option<EngineRecords>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Register {
    pub name: String,
    pub initial: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    /// `by` is empty for admission order.
    Advance {
        only: Option<Expr>,
        by: Vec<Expr>,
    },
    Admit {
        only: Option<Expr>,
        test: Option<Expr>,
    },
    /// Followed by one `Admit`, and by nothing else.
    ExclusivePrefill,
    If(Expr, Vec<Schedule>, Vec<Schedule>),
    /// A register and its value.
    Set(usize, Expr),
}

/// The attributes `E.admitted`, `E.first`, `E.reused` and `E.prefill`, and the last two's observations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineRecords {
    pub admitted: usize,
    pub first: usize,
    pub reused: usize,
    pub prefill: usize,
    pub reused_observation: usize,
    pub prefill_observation: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connector {
    /// `request.loaded`. It must give 0 where an entry is called without `from`, and without a `load`.
    pub load: Expr,
    /// Run when that is positive, which they read from the attribute `loaded`: the join, the copy,
    /// the `Load` and the `Release`.
    pub load_steps: Vec<Stmt>,
    pub save: Option<Save>,
    /// The attributes `E.loaded` and `E.load_done`, and the former's observation.
    pub loaded: usize,
    pub load_done: usize,
    pub loaded_observation: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Save {
    pub amount: Expr,
    /// The attribute `E.saved`.
    pub saved: usize,
    /// Run once `saved` is set: the hold on the second-level pool, with its body.
    pub steps: Vec<Stmt>,
}
