//! Expressions, and the arithmetic that constant folding and the simulator share.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    Number(#[serde(with = "super::real")] f64),
    Attribute(usize),
    Var(Var),
    /// The index of the family member that is evaluated: in a pool's keys, a `ps` capacity, and
    /// everything in an [`Engine`](super::Engine). In an entry's body `self` is the call's index instead.
    Member,
    /// A register of the engine at this stage, which is not a family.
    Register {
        stage: usize,
        register: usize,
    },
    Unary(UnaryOp, Box<Expr>),
    /// `first op₁ e₁ op₂ e₂ …` folded from the left, so that a long sum is wide and not deep.
    Chain(Box<Expr>, Vec<(BinaryOp, Expr)>),
    /// Test, value if it is not 0, value if it is.
    Select(Box<[Expr; 3]>),
    Draw(Distribution, Vec<Expr>),
    Pool(PoolFn, Ref),
    Stage(StageFn, Ref),
    /// `price(S, a, d)`.
    Price(Ref, Box<[Expr; 2]>),
    /// An aggregate of the observation at this index, in a claim `at end`.
    Summary(Summary, usize),
}

/// A member of the pool or stage declared at `declaration`; member 0 without an index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ref {
    pub declaration: usize,
    pub index: Option<Box<Expr>>,
}

/// A context variable. A claim's bare names are the `Batch…` ones, and `residents` is `RunningCount`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Var {
    Now,
    Waited,
    Size,
    Age,
    Last,
    Waiting,
    Admission,
    Decoding,
    Position,
    Remaining,
    Present,
    RunningCount,
    RunningDecoding,
    RunningKvDecode,
    RunningKvPrefill,
    RunningPreempted,
    WaitingCount,
    WaitingAdmitted,
    BatchTokens,
    BatchPrefilled,
    BatchDecoding,
    BatchKvDecode,
    BatchKvPrefill,
    BatchAttention,
    RequestInput,
    RequestOutput,
    RequestKnown,
    RequestPreempted,
    RequestHit,
    RequestLoaded,
    RequestFinished,
    RequestClass,
    RequestSessionHash,
    Demand,
    Served,
    Arrived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UnaryOp {
    Neg,
    Not,
    Abs,
    Floor,
    Ceil,
    Sqrt,
    Exp,
    Ln,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Min,
    Max,
    /// `floor(x, s)`.
    FloorTo,
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    Exp,
    Det,
    Uniform,
    Erlang,
    H2,
    Bernoulli,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PoolFn {
    Used,
    Free,
    Queued,
    Holders,
    CachedIn,
    Allocated,
    BlockSize,
    Matched,
    Offloaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StageFn {
    Queue,
    Busy,
    Work,
    BudgetLeft,
    EstLambda,
    EstRho,
    EstWait,
    Backlog,
    /// This and the next are of a whole family, which is named without an index.
    Ready,
    Paid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Summary {
    Total,
    Count,
    Largest,
    Smallest,
    PrefixTotal,
}

impl UnaryOp {
    #[inline]
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Not => f64::from(x == 0.0),
            Self::Abs => x.abs(),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Ln => x.ln(),
        }
    }
}

impl BinaryOp {
    /// The result, if the left operand decides it and the right one must not be evaluated.
    #[inline]
    pub fn shortcut(self, left: f64) -> Option<f64> {
        match self {
            Self::And if left == 0.0 => Some(0.0),
            Self::Or if left != 0.0 => Some(1.0),
            _ => None,
        }
    }

    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Pow => a.powf(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::FloorTo => (a / b).floor() * b,
            Self::Lt => f64::from(a < b),
            Self::Le => f64::from(a <= b),
            Self::Gt => f64::from(a > b),
            Self::Ge => f64::from(a >= b),
            Self::Eq => f64::from(a == b),
            Self::Ne => f64::from(a != b),
            Self::And => f64::from(a != 0.0 && b != 0.0),
            Self::Or => f64::from(a != 0.0 || b != 0.0),
        }
    }
}

impl Distribution {
    pub fn arity(self) -> usize {
        match self {
            Self::Exp | Self::Det | Self::Bernoulli => 1,
            Self::Uniform | Self::Erlang | Self::H2 => 2,
        }
    }
}

impl Expr {
    pub fn binary(op: BinaryOp, left: Expr, right: Expr) -> Expr {
        match left {
            Expr::Chain(first, mut rest) => {
                rest.push((op, right));
                Expr::Chain(first, rest)
            }
            left => Expr::Chain(Box::new(left), vec![(op, right)]),
        }
    }

    /// Whether this expression or any inside it, indices included, passes the test.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        test(self)
            || match self {
                Self::Unary(_, operand) => operand.any(test),
                Self::Chain(first, rest) => first.any(test) || rest.iter().any(|(_, e)| e.any(test)),
                Self::Select(parts) => parts.iter().any(|e| e.any(test)),
                Self::Draw(_, arguments) => arguments.iter().any(|e| e.any(test)),
                Self::Pool(_, of) | Self::Stage(_, of) => of.index.as_ref().is_some_and(|e| e.any(test)),
                Self::Price(of, arguments) => {
                    of.index.as_deref().into_iter().chain(arguments.iter()).any(|e| e.any(test))
                }
                Self::Number(_)
                | Self::Attribute(_)
                | Self::Var(_)
                | Self::Member
                | Self::Register { .. }
                | Self::Summary(..) => false,
            }
    }
}
