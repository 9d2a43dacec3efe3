//! Statements.

use serde::{Deserialize, Serialize};

use super::{Expr, Ref};

/// A place in the source, counted from 1, that a run error names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
    /// It is in the workload file of a 0.1.6 pair.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_workload: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stmt {
    pub at: Position,
    pub kind: StmtKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StmtKind {
    /// An attribute and its value.
    Set(usize, Expr),
    /// An observation and its value.
    Observe(usize, Expr),
    Turn,
    End,
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// `loop` is a `While` whose test is 1.
    While(Expr, Vec<Stmt>),
    Choose {
        attribute: usize,
        count: Expr,
        keys: Vec<Expr>,
    },
    Run(Run),
    Hold {
        hold: Box<Hold>,
        body: Vec<Stmt>,
    },
    Grow(Ref, Expr),
    Shrink(Ref, Expr),
    Load(Ref, Expr),
    Release(Ref),
    Drop(Ref),
    Fork(Vec<Stmt>),
    Join,
    Request {
        engine: Ref,
        input: Expr,
        output: Expr,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// At least one. A run over several is a flow and has a `share`.
    pub stages: Vec<Ref>,
    /// Present exactly on an engine.
    pub phase: Option<Phase>,
    pub work: Expr,
    pub share: Option<Share>,
    pub growing: Option<Ref>,
    /// The wait before the work begins, which is never on an engine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Prefill,
    Decode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Share {
    MaxMin,
    Bottleneck,
}

/// The clauses of a `hold`, or of an engine's `taking`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// At least one.
    pub demands: Vec<Demand>,
    pub prefix: Option<Prefix>,
    pub reuse: Option<Expr>,
    pub cache: Option<Expr>,
    /// The leased pool, as an index into `demands`, and the lease's time.
    pub lease: Option<(usize, Expr)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub pool: Ref,
    pub units: Expr,
    pub reserve: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Prefix {
    /// Keys and lengths.
    Chain(Vec<(Expr, Expr)>),
    /// What the session's request shares with others in its trace, then `(serial: inf)`.
    Trace,
}
