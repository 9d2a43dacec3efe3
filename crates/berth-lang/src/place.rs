//! What an expression may read depends on where it stands.

use crate::program::{Expr, PoolFn, Program, StageFn, Var, attribute};
use crate::syntax::words::{self, CLAIM_VARIABLES, POOL_FUNCTIONS, STAGE_FUNCTIONS, VARIABLES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Constant,
    Renewal,
    Statement,
    Header,
    Prefix,
    QueueKey,
    EvictionKey,
    PreemptionKey,
    Capacity,
    Budget,
    ResidentKey,
    Only,
    Schedule,
    Forward,
    Taking,
    TakingReuse,
    TakingPrefix,
    Load,
    Ending,
    Gauge,
    Signal,
    Iteration,
    Given,
    AtEnd,
}

/// A word that may not stand where it does.
pub(crate) struct Misplaced {
    pub word: String,
    pub hint: &'static str,
}

impl Place {
    pub fn title(self) -> &'static str {
        match self {
            Self::Constant => "a constant",
            Self::Renewal => "a `renewal` gap",
            Self::Statement => "a statement",
            Self::Header => "a hold's header",
            Self::Prefix | Self::TakingPrefix => "a `prefix`",
            Self::QueueKey => "a `queue by` key",
            Self::EvictionKey => "an `evict by` key or a `spill`",
            Self::PreemptionKey => "a `preempt by` key",
            Self::Capacity => "a `ps` capacity",
            Self::Budget => "`tokens cap` or `each at most`",
            Self::ResidentKey => "an `advance running by` key",
            Self::Only => "an `only`",
            Self::Schedule => "a schedule's `if`, `while` or `set`",
            Self::Forward => "`forward`",
            Self::Taking => "a `taking`",
            Self::TakingReuse => "a request's `reuse`",
            Self::Load => "a connector's `load`",
            Self::Ending => "a request's `cache` or `save`",
            Self::Gauge => "a gauge",
            Self::Signal => "a scaler's `signal`",
            Self::Iteration => "a claim over iterations",
            Self::Given => "a claim's `given`",
            Self::AtEnd => "a claim `at end`",
        }
    }

    /// Whether a scheduler reads it, and so may not read `hidden` attributes.
    pub fn is_schedulers(self) -> bool {
        self.has_session() && !matches!(self, Self::Statement | Self::Given)
    }

    fn has_session(self) -> bool {
        use Place::*;
        !matches!(
            self,
            Constant | Renewal | Capacity | Budget | Schedule | Forward | Gauge | Signal | Iteration | AtEnd
        )
    }

    fn draws(self) -> bool {
        use Place::*;
        matches!(self, Renewal | Statement | EvictionKey | Capacity | Budget | Forward | Ending)
    }

    fn reads_state(self) -> bool {
        use Place::*;
        !matches!(self, Constant | Renewal | Prefix | TakingPrefix | Given | AtEnd)
    }

    fn reads_attribute(self, read: usize) -> bool {
        match self {
            Self::Prefix => !matches!(read, attribute::CACHED | attribute::COMPUTED),
            Self::PreemptionKey => read != attribute::COMPUTED,
            _ => self.has_session(),
        }
    }

    fn reads_variable(self, variable: Var) -> bool {
        use {Place::*, Var::*};
        match variable {
            Now => self == AtEnd || self.reads_state() && !matches!(self, Only | Schedule | Gauge),
            Waited => self == QueueKey,
            Size | Age | Last | Waiting => self == EvictionKey,
            Admission | Decoding => matches!(self, PreemptionKey | ResidentKey | Only),
            Position => self == PreemptionKey,
            Remaining => matches!(self, ResidentKey | Only),
            Present => self == Capacity,
            RunningCount => matches!(self, Budget | ResidentKey | Only | Schedule | Iteration),
            RunningDecoding | RunningKvDecode | RunningKvPrefill | WaitingCount => {
                matches!(self, Budget | ResidentKey | Only | Schedule)
            }
            RunningPreempted | WaitingAdmitted => self == Schedule,
            BatchTokens | BatchPrefilled => matches!(self, Schedule | Forward | Iteration),
            BatchDecoding | BatchKvDecode | BatchKvPrefill | BatchAttention => {
                matches!(self, Forward | Iteration)
            }
            RequestInput | RequestOutput | RequestKnown => {
                matches!(self, Taking | TakingReuse | TakingPrefix | Load | Ending)
            }
            RequestPreempted => matches!(self, Taking | TakingReuse | Load),
            RequestHit => matches!(self, Taking | Load),
            RequestLoaded => self == Taking,
            RequestFinished => self == Ending,
            RequestClass | RequestSessionHash => self.has_session() && self != EvictionKey,
            Demand | Served | Arrived => self == Iteration,
        }
    }

    fn reads_pool(self, function: PoolFn) -> bool {
        match function {
            PoolFn::BlockSize => !matches!(self, Self::Constant | Self::Renewal),
            PoolFn::CachedIn | PoolFn::Allocated => {
                self.reads_state() && !matches!(self, Self::Gauge | Self::Signal | Self::Iteration)
            }
            PoolFn::Matched | PoolFn::Offloaded => self.reads_state() && self.has_session(),
            _ => self.reads_state(),
        }
    }

    fn reads_stage(self, function: StageFn) -> bool {
        use Place::*;
        match function {
            _ if !self.reads_state() => false,
            StageFn::Queue | StageFn::Busy => true,
            // A scaler wakes no queue or engine when it acts, so only what is read afresh may depend on it.
            StageFn::Ready | StageFn::Paid => matches!(self, Statement | Gauge | Signal),
            StageFn::Work | StageFn::Backlog => !matches!(self, Only | Schedule | Gauge | Iteration),
            StageFn::BudgetLeft => !matches!(self, PreemptionKey | Budget | Gauge | Signal | Iteration),
            _ => self != Iteration,
        }
    }

    fn reads_registers(self) -> bool {
        use Place::*;
        !matches!(self, Statement | EvictionKey | PreemptionKey | Capacity | Ending | Signal)
            && (self.reads_state() || self == AtEnd)
    }

    /// The first thing that `expr` reads and may not.
    pub fn misplaced(self, expr: &Expr, program: &Program) -> Option<Misplaced> {
        let state = "the state of pools and stages is not settled there, or is what it helps to decide";
        expr.find_map(|term| {
            let (word, hint) = match *term {
                Expr::Attribute(read) if !self.reads_attribute(read) => {
                    let hint = match self.has_session() {
                        true => "it changes at every admission or preemption",
                        false => "an attribute belongs to one session, and none is at hand there",
                    };
                    (program.attributes.get(read).map(String::as_str), hint)
                }
                Expr::Var(read) if !self.reads_variable(read) => {
                    (words::spelling(&VARIABLES, read).or(words::spelling(&CLAIM_VARIABLES, read)), home(read))
                }
                Expr::Draw(..) if !self.draws() => (Some("~"), "draw into an attribute first, with `set`"),
                Expr::Pool(read, _) if !self.reads_pool(read) => (words::spelling(&POOL_FUNCTIONS, read), state),
                Expr::Stage(read, _) if !self.reads_stage(read) => (words::spelling(&STAGE_FUNCTIONS, read), state),
                Expr::Price(..) if !self.reads_stage(StageFn::EstRho) => (Some("price"), state),
                Expr::Register { stage, register } if !self.reads_registers() => {
                    let engine = program.stages.get(stage).and_then(|stage| stage.as_engine());
                    let name = engine.and_then(|engine| engine.registers.get(register)).map(|r| r.name.as_str());
                    (name.or(Some("state")), "a register is read by its engine, by the admissions that it makes, by gauges and claims")
                }
                Expr::Summary(read, _) if self != Self::AtEnd => {
                    (words::spelling(&words::SUMMARIES, read), "only a claim `at end` sums up an observation")
                }
                _ => return None,
            };
            Some(Misplaced { word: word.unwrap_or("?").to_owned(), hint })
        })
    }
}

fn home(variable: Var) -> &'static str {
    use Var::*;
    match variable {
        Now => "the clock moves between events, and this is read only at events",
        Waited => "it belongs in a pool's `queue by`",
        Size | Age | Last | Waiting => "it belongs in a pool's `evict by` or `spill`",
        Admission | Decoding => "it belongs in `preempt by`, `advance running by` or `only`",
        Position => "it belongs in a pool's `preempt by`",
        Remaining => "it belongs in `advance running by` or `only`",
        Present => "it belongs in a `ps` capacity",
        RunningCount | RunningDecoding | RunningKvDecode | RunningKvPrefill | WaitingCount => {
            "it belongs in an engine's `tokens cap` or schedule; `forward` reads `batch.…`"
        }
        RunningPreempted | WaitingAdmitted => "it belongs in a schedule's `if`, `while` or `set`",
        BatchTokens | BatchPrefilled | BatchDecoding | BatchKvDecode | BatchKvPrefill | BatchAttention => {
            "it belongs in an engine's `forward`"
        }
        RequestFinished => "it belongs in a request's `cache` or a connector's `save`",
        RequestInput | RequestOutput | RequestKnown | RequestPreempted | RequestHit | RequestLoaded => {
            "it belongs in an engine's `taking`"
        }
        RequestClass | RequestSessionHash => "it belongs to one request, and none is at hand there",
        Demand | Served | Arrived => "it belongs in a claim over iterations",
    }
}
