//! Pools and stages.

use serde::{Deserialize, Serialize};

use super::{Engine, Expr, real};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub name: String,
    /// `None` for a scalar.
    pub size: Option<usize>,
    #[serde(with = "real")]
    pub cap: f64,
    pub block: Option<f64>,
    /// Empty for `lru`.
    pub evict_by: Vec<Expr>,
    /// Empty for `fifo`.
    pub queue_by: Vec<Expr>,
    pub queue_every: Option<f64>,
    pub preempt: Preempt,
    pub reserve_held: bool,
    pub spill: Option<Spill>,
    /// The engine's stage whose member `i` admits the queue of member `i`.
    pub admitted_by: Option<usize>,
    pub window: Option<Window>,
    /// Units that each hold takes besides its tokens.
    pub state: f64,
    /// When a hold shares the blocks of its prefill. Without it, only when the hold ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish: Option<Publish>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<Checkpoints>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offload: Option<Offload>,
}

/// The moment at which a chunk of a prefill enters the prefix cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Publish {
    /// When it joins a batch, so that a request admitted to the same batch already finds it.
    Scheduled,
    /// When its iteration ends.
    Computed,
}

/// A window or state is saved after each chunk of a prefill too, and at a multiple of `every` in a decode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoints {
    pub every: f64,
    /// The most that are kept, less `slots_of_a_holder` for each holder.
    #[serde(with = "real")]
    pub slots: f64,
    pub slots_of_a_holder: f64,
}

/// Each member copies the prompts that it publishes to a second cache of `cap` units, and loads them back from
/// there at `rate` units a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offload {
    pub cap: f64,
    pub rate: f64,
}

/// A share of each token's units, above 0 and at most 1, is kept only for the last `tokens` of a hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub tokens: f64,
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Preempt {
    None,
    /// `lifo` is the one key `Unary(Neg, Var(Admission))`.
    Holds {
        keys: Vec<Expr>,
        requeue_tail: bool,
    },
    /// `suspend_by` is empty where victims' leases end.
    Leases {
        keys: Vec<Expr>,
        every: Option<f64>,
        suspend_by: Vec<Expr>,
    },
}

/// Evicted pieces go to member 0 of `pool`, by a job on member 0 of `stage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spill {
    pub pool: usize,
    pub stage: usize,
    pub work: Expr,
    pub when: Expr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// `None` for a scalar.
    pub size: Option<usize>,
    pub kind: StageKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StageKind {
    Fifo {
        servers: usize,
    },
    /// Also `ps(present)`.
    Delay,
    /// The capacity is a `Number` on a stage that flows share.
    Ps(Expr),
    Engine(Box<Engine>),
}

impl Pool {
    pub fn members(&self) -> usize {
        self.size.unwrap_or(1)
    }
}

impl Stage {
    pub fn members(&self) -> usize {
        self.size.unwrap_or(1)
    }
}
