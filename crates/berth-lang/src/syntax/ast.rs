//! A program as written, with definitions already written out.

use std::fmt;

use rustc_hash::FxHashSet;

use crate::program::{BinaryOp, Phase, Position, Share, UnaryOp};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Name<'a> {
    pub text: &'a str,
    pub at: Position,
}

/// `head`, `head[index]`, `head.field` or `head[index].field`.
#[derive(Clone, Debug)]
pub(crate) struct Path<'a> {
    pub head: Name<'a>,
    pub index: Option<Box<Expr<'a>>>,
    pub field: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr<'a> {
    pub at: Position,
    pub kind: ExprKind<'a>,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind<'a> {
    Number(f64),
    Path(Path<'a>),
    Call(&'a str, Vec<Expr<'a>>),
    Draw(&'a str, Vec<Expr<'a>>),
    Unary(UnaryOp, Box<Expr<'a>>),
    /// Folded from the left.
    Chain(Box<Expr<'a>>, Vec<(BinaryOp, Expr<'a>)>),
    Select(Box<[Expr<'a>; 3]>),
    /// The fold, its variable, and its count and term.
    Aggregate(BinaryOp, &'a str, Box<[Expr<'a>; 2]>),
}

#[derive(Debug)]
pub(crate) struct Stmt<'a> {
    pub at: Position,
    pub kind: StmtKind<'a>,
}

pub(crate) type Block<'a> = Vec<Stmt<'a>>;

#[derive(Debug)]
pub(crate) enum StmtKind<'a> {
    Set(Target<'a>, Expr<'a>),
    Observe(Name<'a>, Expr<'a>),
    Mark(Name<'a>),
    Turn,
    End,
    Join,
    If(Expr<'a>, Block<'a>, Block<'a>),
    /// No test for `loop`.
    While(Option<Expr<'a>>, Block<'a>),
    Fork(Block<'a>),
    Choose(Name<'a>, Expr<'a>, Vec<Expr<'a>>),
    Run(Box<Run<'a>>),
    /// No stages for the `tool` that the workload is given.
    Tool(Box<Run<'a>>),
    /// No stages where the entry's relation supplies them.
    Transfer(Box<Run<'a>>, Box<Delivery<'a>>),
    Hold(Box<Hold<'a>>),
    Resize(Resize, Path<'a>, Expr<'a>),
    Release(Path<'a>),
    Drop(Path<'a>),
    Request(Name<'a>, Box<[Expr<'a>; 2]>),
    Call(Box<Call<'a>>),
}

/// What an assignment writes to: an attribute, or a field of a `Cost` record.
#[derive(Debug)]
pub(crate) struct Target<'a> {
    pub name: Name<'a>,
    pub field: Option<&'a str>,
    pub declared: Option<Declared>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Declared {
    Size,
    Cost,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Resize {
    Grow,
    Shrink,
    Load,
}

#[derive(Debug)]
pub(crate) struct Run<'a> {
    pub stages: Vec<Path<'a>>,
    pub phase: Option<Phase>,
    pub work: Expr<'a>,
    pub share: Option<Share>,
    pub growing: Option<Path<'a>>,
    pub latency: Option<Expr<'a>>,
}

/// `from … to … (amount)`.
#[derive(Debug)]
pub(crate) struct Delivery<'a> {
    pub from: Path<'a>,
    pub to: Path<'a>,
    pub amount: Expr<'a>,
}

#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub queue: Path<'a>,
    pub verb: &'a str,
    pub arguments: Vec<Expr<'a>>,
    pub from: Option<Path<'a>>,
    pub to: Option<(Path<'a>, Expr<'a>)>,
}

#[derive(Debug)]
pub(crate) struct Hold<'a> {
    pub clauses: Clauses<'a>,
    pub bindings: Vec<(Name<'a>, Expr<'a>)>,
    pub body: Block<'a>,
    pub lease: Option<(Path<'a>, Expr<'a>)>,
}

/// What a `hold` and a `taking` have in common.
#[derive(Debug)]
pub(crate) struct Clauses<'a> {
    pub at: Position,
    pub demands: Vec<Demand<'a>>,
    pub prefix: Option<Prefix<'a>>,
    pub reuse: Option<Expr<'a>>,
    pub cache: Option<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) struct Demand<'a> {
    pub pool: Path<'a>,
    pub units: Expr<'a>,
    pub reserve: Option<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) enum Prefix<'a> {
    Chain(Vec<(Expr<'a>, Expr<'a>)>),
    Trace,
}

#[derive(Debug, Default)]
pub(crate) struct Ast<'a> {
    pub modules: Vec<&'a str>,
    pub definitions: Vec<Name<'a>>,
    pub items: Vec<Item<'a>>,
    pub workload: Workload<'a>,
    pub server: Block<'a>,
    /// Present exactly in a 0.1.6 pair.
    pub interface: Option<Interface<'a>>,
}

/// What crosses between the workload and the server of a 0.1.6 pair.
#[derive(Debug, Default)]
pub(crate) struct Interface<'a> {
    pub parameters: Vec<Name<'a>>,
    /// Those of the parameters that are `hidden`.
    pub hidden: Vec<Name<'a>>,
    pub replies: Vec<Name<'a>>,
    /// What the workload assigns, and the built-in attributes of its turns. Not what `send` binds.
    pub workload_attributes: FxHashSet<&'a str>,
}

/// A name in `send`, with the expression that gives its value unless it is the workload's own attribute.
#[derive(Debug)]
pub(crate) struct Sent<'a> {
    pub name: Name<'a>,
    pub value: Option<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) enum Item<'a> {
    /// `supplied` if the caller replaced the value.
    Let {
        name: Name<'a>,
        value: Expr<'a>,
        supplied: bool,
    },
    Part(Part<'a>),
    Queue(Queue<'a>),
    Relation(Relation<'a>),
    Gauge(Name<'a>, Expr<'a>),
    Claim(Claim<'a>),
    Scaler(Scaler<'a>),
}

#[derive(Debug)]
pub(crate) struct Scaler<'a> {
    pub family: Path<'a>,
    pub pools: Vec<Path<'a>>,
    /// The name of a member's index, and that member's load.
    pub signal: (Name<'a>, Expr<'a>),
    pub settings: Vec<(Name<'a>, Expr<'a>)>,
}

/// What both `main` and a queue may declare.
#[derive(Debug)]
pub(crate) enum Part<'a> {
    Pool(Pool<'a>),
    Stage(Box<Stage<'a>>),
    Device(Device<'a>),
    Engine(Box<Engine<'a>>),
}

#[derive(Debug)]
pub(crate) struct Pool<'a> {
    pub name: Name<'a>,
    pub size: Option<Expr<'a>>,
    /// `DEVICE`, `ENGINE` or `ENGINE.DEVICE`.
    pub owner: Option<Path<'a>>,
    pub options: Vec<PoolOption<'a>>,
}

#[derive(Debug)]
pub(crate) enum PoolOption<'a> {
    Cap(Expr<'a>),
    Block(Expr<'a>),
    Evict(Vec<Expr<'a>>),
    Queue {
        keys: Vec<Expr<'a>>,
        every: Option<Expr<'a>>,
    },
    /// No keys for `none`.
    Preempt {
        keys: Vec<Expr<'a>>,
        requeue_tail: bool,
    },
    PreemptLeases {
        keys: Vec<Expr<'a>>,
        every: Option<Expr<'a>>,
        suspend_by: Vec<Expr<'a>>,
    },
    ReserveHeld,
    Spill {
        pool: Name<'a>,
        stage: Name<'a>,
        work: Expr<'a>,
        when: Expr<'a>,
    },
    Window {
        tokens: Expr<'a>,
        share: Option<Expr<'a>>,
    },
    State(Expr<'a>),
    Publish(crate::program::Publish),
    Checkpoint {
        every: Expr<'a>,
        slots: Option<Expr<'a>>,
        each: Option<Expr<'a>>,
    },
    Offload {
        cap: Expr<'a>,
        rate: Expr<'a>,
    },
}

/// In a queue, `name` is the word `serve` or `nic`.
#[derive(Debug)]
pub(crate) struct Stage<'a> {
    pub name: Name<'a>,
    pub size: Option<Expr<'a>>,
    pub kind: StageKind<'a>,
    pub latency: Option<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) enum StageKind<'a> {
    Fifo(Option<Expr<'a>>),
    Ps(Expr<'a>),
    Delay,
}

pub(crate) type Capacities<'a> = Vec<(Name<'a>, Expr<'a>)>;

#[derive(Debug)]
pub(crate) struct Device<'a> {
    pub name: Name<'a>,
    pub size: Option<Expr<'a>>,
    pub capacities: Capacities<'a>,
}

/// In a queue, `name` is the queue's, placed at the word `engine`.
#[derive(Debug)]
pub(crate) struct Engine<'a> {
    pub name: Name<'a>,
    pub device: Name<'a>,
    pub capacities: Capacities<'a>,
    pub tokens_cap: Expr<'a>,
    pub granule: Option<Expr<'a>>,
    pub registers: Vec<(Name<'a>, Expr<'a>)>,
    pub scheduler: Scheduler<'a>,
    pub worker: Worker<'a>,
    pub connector: Option<Connector<'a>>,
}

#[derive(Debug)]
pub(crate) struct Scheduler<'a> {
    pub at: Position,
    pub lets: Vec<(Name<'a>, Expr<'a>)>,
    pub steps: Vec<Step<'a>>,
}

#[derive(Debug)]
pub(crate) enum Step<'a> {
    Advance { only: Option<Expr<'a>>, by: Vec<Expr<'a>>, chunk: Option<Expr<'a>> },
    Admit(Box<Admit<'a>>),
    ExclusivePrefill { chunk: Option<Expr<'a>> },
    If(Expr<'a>, Vec<Step<'a>>, Vec<Step<'a>>),
    Set(Name<'a>, Expr<'a>),
}

#[derive(Debug)]
pub(crate) struct Admit<'a> {
    pub only: Option<Expr<'a>>,
    pub test: Option<Expr<'a>>,
    pub chunk: Option<Expr<'a>>,
    /// Where `taking` stands, or would.
    pub taking_at: Position,
    pub taking: Option<Clauses<'a>>,
}

#[derive(Debug)]
pub(crate) struct Worker<'a> {
    pub forward: Expr<'a>,
    pub emits: Option<Expr<'a>>,
    pub depth: Option<Expr<'a>>,
    pub lookahead: Option<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) struct Connector<'a> {
    pub queue: Name<'a>,
    pub per_token: Option<Expr<'a>>,
    pub load: Option<Expr<'a>>,
    pub save: Option<Expr<'a>>,
}

#[derive(Debug)]
pub(crate) struct Queue<'a> {
    pub name: Name<'a>,
    pub size: Option<Expr<'a>>,
    pub roles: Vec<&'a str>,
    pub parts: Vec<Part<'a>>,
    pub entries: Vec<Entry<'a>>,
}

#[derive(Debug)]
pub(crate) struct Entry<'a> {
    pub verb: Name<'a>,
    pub parameter: Option<Name<'a>>,
    pub source: Option<Name<'a>>,
    pub body: Block<'a>,
}

#[derive(Debug)]
pub(crate) struct Relation<'a> {
    pub at: Position,
    pub push: bool,
    pub source: Name<'a>,
    pub reader: Name<'a>,
    pub latency: Option<Expr<'a>>,
    pub share: Share,
}

#[derive(Debug)]
pub(crate) struct Claim<'a> {
    pub name: Name<'a>,
    pub given: Option<Expr<'a>>,
    pub over: Over<'a>,
    pub test: Expr<'a>,
}

#[derive(Debug)]
pub(crate) enum Over<'a> {
    Every(Path<'a>),
    Some(Path<'a>),
    End,
}

#[derive(Debug, Default)]
pub(crate) struct Workload<'a> {
    pub arrive: Arrive<'a>,
    /// The file, and whether it is `ordered`.
    pub trace: Option<(&'a str, bool)>,
    pub hidden: Vec<Name<'a>>,
    /// Emptied once it has been written into `turn`.
    pub send: Vec<Sent<'a>>,
    pub init: Block<'a>,
    pub turn: Block<'a>,
    pub session: Block<'a>,
}

#[derive(Debug, Default)]
pub(crate) enum Arrive<'a> {
    #[default]
    None,
    Poisson(Expr<'a>),
    Renewal(Expr<'a>),
    Closed(Expr<'a>),
    Batch(Expr<'a>),
    /// With the count of `closed`.
    Trace(Option<Expr<'a>>),
}

impl<'a> Name<'a> {
    /// What tells one constant from another: those of a 0.1.6 pair are private to their file.
    pub(crate) fn in_its_file(self) -> (bool, &'a str) {
        (self.at.in_workload, self.text)
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}

/// Without the index, which is how pools, stages and attributes are named.
impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.head.text)?;
        self.field.iter().try_for_each(|field| write!(f, ".{field}"))
    }
}

impl<'a> From<Name<'a>> for Path<'a> {
    fn from(head: Name<'a>) -> Self {
        Self { head, index: None, field: None }
    }
}

impl<'a> From<Path<'a>> for Expr<'a> {
    fn from(path: Path<'a>) -> Self {
        Self { at: path.head.at, kind: ExprKind::Path(path) }
    }
}
