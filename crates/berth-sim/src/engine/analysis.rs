//! Which fast paths an engine's program allows. Each condition keeps a fast path equal to the plain one.

use berth_lang::program::{BinaryOp, Engine, Expr, Pool, PoolFn, Preempt, Program, Schedule, Var};

use super::tape::Tape;
use crate::code::reads_state;
use crate::rules::preemption::is_lifo;

/// The cohort keeps a bucket for each token of a block, and visits one for each token that it emits.
const LARGEST_BLOCK: f64 = 4096.0;
const MOST_EMITTED: f64 = 64.0;

pub(crate) struct EngineCode {
    pub(super) tape: Option<Tape>,
    /// The schedule treats all decodes alike, and nothing depends on which of them grows first.
    pub(super) forms_cohort: bool,
    /// A cohort that cannot grow loses its last resident, whoever it is that runs out of room.
    pub(super) preempts_last: bool,
    /// The same residents and waiters always give the same batch, and nobody watches each iteration.
    pub(super) coasts: bool,
    /// With no other resident and nobody to admit, a cohort of up to this many is the whole batch.
    pub(super) serves_alone: usize,
}

/// Whether an expression reads only these variables and constants.
pub(super) fn reads_only(expr: &Expr, allowed: &[Var]) -> bool {
    !reads_state(expr)
        && !expr.any(&mut |e| {
            matches!(e, Expr::Attribute(_)) || matches!(e, Expr::Var(v) if !allowed.contains(v))
        })
}

fn all(schedule: &[Schedule], test: &impl Fn(&Schedule) -> bool) -> bool {
    schedule.iter().all(|statement| match statement {
        Schedule::If(_, then, otherwise) => test(statement) && all(then, test) && all(otherwise, test),
        _ => test(statement),
    })
}

/// Whether a schedule is sure to serve residents that are all decodes, without a test that could fail.
fn serves_decodes(schedule: &[Schedule]) -> bool {
    let compares = |test: &Expr| {
        use BinaryOp::{And, Eq, Ge, Gt, Le, Lt, Ne, Or};
        matches!(test, Expr::Chain(_, rest) if matches!(rest.last(), Some((Eq | Ne | Lt | Le | Gt | Ge | And | Or, _))))
    };
    let (decoding, empty_batch) = (
        Expr::Var(Var::Decoding),
        Expr::binary(BinaryOp::Eq, Expr::Var(Var::BatchTokens), Expr::Number(0.0)),
    );
    let cannot_fail = all(schedule, &|statement| match statement {
        Schedule::If(test, ..) | Schedule::Admit { test: Some(test), .. } => compares(test),
        _ => true,
    });
    cannot_fail
        && schedule.iter().any(|statement| match statement {
            Schedule::Advance { only, .. } => only.as_ref().is_none_or(|only| *only == decoding),
            Schedule::ExclusivePrefill => true,
            Schedule::If(test, then, _) => *test == empty_batch && serves_decodes(then),
            _ => false,
        })
}

/// Every expression that a pool evaluates for a session other than the one that is executing.
fn keys(pool: &Pool) -> impl Iterator<Item = &Expr> {
    let victims = match &pool.preempt {
        Preempt::None => [&[][..], &[]],
        Preempt::Holds { keys, .. } => [&keys[..], &[]],
        Preempt::Leases { keys, suspend_by, .. } => [&keys[..], suspend_by],
    };
    let spill = pool.spill.iter().flat_map(|spill| [&spill.when, &spill.work]);
    pool.evict_by.iter().chain(victims.into_iter().flatten()).chain(spill)
}

const COUNTS: [Var; 8] = [
    Var::Decoding,
    Var::RunningCount,
    Var::RunningDecoding,
    Var::WaitingCount,
    Var::RunningPreempted,
    Var::WaitingAdmitted,
    Var::BatchTokens,
    Var::BatchPrefilled,
];

impl EngineCode {
    /// Without `fast`, the plain path alone.
    pub(crate) fn of(program: &Program, engine: &Engine, fast: bool) -> Self {
        let memory = engine.memory.map(|pool| &program.pools[pool]);
        let treats_decodes_alike = all(&engine.schedule, &|statement| match statement {
            Schedule::Advance { only, by } => {
                only.iter().all(|only| reads_only(only, &COUNTS[..4]))
                    && by.iter().all(|key| reads_only(key, &COUNTS[..1]))
            }
            _ => true,
        });
        let grows_in_any_order = memory.is_none_or(|pool| {
            let block = pool.block.unwrap_or(1.0);
            block.fract() == 0.0
                && block <= LARGEST_BLOCK
                && pool.spill.is_none()
                && !pool.evict_by.iter().any(reads_state)
        });
        let mut reads_allocation = |e: &Expr| matches!(e, Expr::Pool(PoolFn::Allocated, _));
        let forms_cohort = fast
            && treats_decodes_alike
            && grows_in_any_order
            && engine.depth == 1
            && engine.emits <= MOST_EMITTED
            && !program.pools.iter().flat_map(keys).any(|key| key.any(&mut reads_allocation));

        let lifo =
            memory.is_some_and(|pool| matches!(&pool.preempt, Preempt::Holds { keys, .. } if is_lifo(keys)));
        let cache = engine.taking.as_ref().and_then(|taking| taking.cache.as_ref());
        let repeats = all(&engine.schedule, &|statement| match statement {
            Schedule::If(test, ..) | Schedule::Admit { test: Some(test), .. } => reads_only(test, &COUNTS),
            statement => !matches!(statement, Schedule::Set(..)),
        });
        let limits_stand =
            engine.chunk.iter().chain([&engine.tokens_cap]).all(|limit| reads_only(limit, &COUNTS));
        let tape = Tape::of(&engine.forward).filter(|_| fast);
        let coasts = repeats
            && limits_stand
            && tape.is_some()
            && program.gauges.is_empty()
            && program.claims.is_empty();
        let serves_alone = match engine.tokens_cap {
            Expr::Number(budget) if coasts && serves_decodes(&engine.schedule) => budget as usize,
            _ => 0,
        };
        Self {
            forms_cohort,
            preempts_last: lifo && !cache.is_some_and(reads_state),
            coasts,
            serves_alone,
            tape,
        }
    }

    /// Whether reading the engine's `budget_left` uses up random numbers.
    pub(crate) fn budget_draws(engine: &Engine) -> bool {
        engine
            .chunk
            .iter()
            .chain([&engine.tokens_cap])
            .any(|limit| limit.any(&mut |e| matches!(e, Expr::Draw(..))))
    }
}
