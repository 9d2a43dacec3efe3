//! Claims: statements about a run that are checked as it goes, and never change it.

use berth_lang::program::{Claim, ClaimKind, Expr, Program, Summary};

use crate::engine::Batch;
use crate::error::Result;
use crate::eval::{Locals, Scope};
use crate::report::ClaimReport;
use crate::state::World;
use crate::state::task::TaskId;

#[derive(Default)]
pub(crate) struct Verdict {
    checked: u64,
    failures: u64,
    first: Option<f64>,
    /// The session that failed `given`.
    out_of_scope: Option<u64>,
}

impl Verdict {
    fn record(&mut self, kind: ClaimKind, holds: bool, now: f64) {
        self.checked += 1;
        self.failures += u64::from(!holds);
        if holds == matches!(kind, ClaimKind::SomeIteration { .. }) {
            self.first.get_or_insert(now);
        }
    }
}

/// For each observation, whether a claim reads an aggregate of it.
pub(crate) fn summarised(program: &Program) -> impl Iterator<Item = bool> {
    (0..program.observations.len()).map(|observation| {
        let mut reads = |e: &Expr| matches!(e, Expr::Summary(_, read) if *read == observation);
        program.claims.iter().any(|claim| claim.test.any(&mut reads))
    })
}

pub(crate) fn summary(world: &World<'_>, summary: Summary, observation: usize) -> f64 {
    let values = world.recorder.histories[observation].as_deref().unwrap_or(&[]);
    match summary {
        Summary::Total => values.iter().fold(0.0, |sum, value| sum + value),
        Summary::Count => values.len() as f64,
        Summary::Largest => values.iter().copied().reduce(f64::max).unwrap_or(0.0),
        Summary::Smallest => values.iter().copied().reduce(f64::min).unwrap_or(0.0),
        Summary::PrefixTotal => {
            let mut sorted = values.to_vec();
            sorted.sort_by(f64::total_cmp);
            sorted.iter().fold((0.0, 0.0), |(sum, total), value| (sum + value, total + (sum + value))).1
        }
    }
}

/// Evaluates each `given` for a new session.
#[inline]
pub(crate) fn check_scope(world: &mut World<'_>, id: TaskId) -> Result {
    for (index, claim) in world.script.program.claims.iter().enumerate() {
        if let Some(given) = &claim.given
            && world.recorder.verdicts[index].out_of_scope.is_none()
            && Scope::task(world, id).value(given)? == 0.0
        {
            world.recorder.verdicts[index].out_of_scope = Some(world.tasks[id].serial);
        }
    }
    Ok(())
}

/// Checks the claims over an engine's iterations as one starts.
#[inline]
pub(crate) fn check_iteration(world: &mut World<'_>, engine: usize, batch: &Batch) -> Result {
    for (index, claim) in world.script.program.claims.iter().enumerate() {
        if let ClaimKind::EveryIteration { stage, member } | ClaimKind::SomeIteration { stage, member } =
            claim.kind
            && world.stage_members[stage].start + member == world.engines[engine].stage
            && world.recorder.verdicts[index].out_of_scope.is_none()
        {
            let holds = Scope::engine(world, engine).with(Locals::Batch(batch)).value(&claim.test)? != 0.0;
            world.recorder.verdicts[index].record(claim.kind, holds, world.now);
        }
    }
    Ok(())
}

/// Checks a claim `at end`, and reports on any claim.
pub(crate) fn report(world: &mut World<'_>, index: usize, claim: &Claim) -> Result<ClaimReport> {
    let live = world.recorder.live;
    if claim.kind == ClaimKind::AtEnd && live == 0 && world.recorder.verdicts[index].out_of_scope.is_none() {
        let holds = Scope::machine(world).value(&claim.test)? != 0.0;
        world.recorder.verdicts[index].record(claim.kind, holds, world.now);
    }
    let Verdict { checked, failures, first, out_of_scope } = world.recorder.verdicts[index];
    let (result, note) = match (out_of_scope, claim.kind) {
        (Some(serial), _) => ("out_of_scope", Some(format!("session {serial} fails `given`"))),
        (_, ClaimKind::AtEnd) if live > 0 => {
            let plural = if live == 1 { "" } else { "s" };
            ("not_evaluated", Some(format!("{live} session{plural} live at the end")))
        }
        (_, ClaimKind::SomeIteration { .. }) => {
            (if first.is_some() { "witnessed" } else { "not_witnessed" }, None)
        }
        _ => (if failures == 0 { "holds" } else { "fails" }, None),
    };
    let kind = match claim.kind {
        ClaimKind::EveryIteration { .. } => "every_iteration",
        ClaimKind::SomeIteration { .. } => "some_iteration",
        ClaimKind::AtEnd => "at_end",
    };
    Ok(ClaimReport {
        name: claim.name.clone(),
        kind: kind.into(),
        result: result.into(),
        checked,
        failures,
        first,
        note,
    })
}
