//! An engine's schedule can make progress, and its registers are read in step with its iterations.

use super::{holds, sites};
use crate::error::{Error, Result, refuse};
use crate::lower::Facts;
use crate::place::Place;
use crate::program::{BinaryOp, Engine, Expr, Position, Program, Schedule, StageFn, UnaryOp, Var};

pub(super) fn check(program: &Program, facts: &Facts) -> Result<()> {
    for (stage, engine) in program.engines() {
        let at = facts.schedulers.iter().find(|(of, _)| *of == stage).map_or(engine.at, |(_, at)| *at);
        if !always_serves(&engine.schedule) {
            refuse!(at, "a path through the scheduler neither advances nor admits";
                "every path needs an `advance running` or an `admit waiting`");
        } else if let Some(chunk) =
            engine.chunk.as_ref().and_then(Expr::as_number).filter(|chunk| engine.granule > *chunk)
            && engine.granule > 0.0
        {
            refuse!(
                at,
                "the granule of {} exceeds the chunk of {chunk}, so a long prompt never starts",
                engine.granule
            );
        }
        check_exclusive(at, engine)?;
        engine.taking.iter().try_for_each(|taking| holds::check_cache(at, taking, program))?;
    }
    sites::each(program, &mut |site, expr| {
        let found = expr.find_map(|term| match term {
            Expr::Register { stage, register } if site.engine != Some(*stage) && !site.only_watches() => {
                let name = &program.stages[*stage].as_engine()?.registers[*register].name;
                Some(format!("the register `{name}` is read apart from its engine's iterations"))
            }
            Expr::Stage(StageFn::BudgetLeft, of)
                if site.place == Place::Schedule && site.engine == Some(of.declaration) =>
            {
                Some(
                    "a schedule's `if`, `while` and `set` may not read their own engine's `budget_left`"
                        .to_owned(),
                )
            }
            _ => None,
        });
        found.map_or(Ok(()), |cause| Err(Error::new(cause).or_at(site.at)))
    })
}

fn always_serves(schedule: &[Schedule]) -> bool {
    schedule.iter().any(|step| match step {
        Schedule::If(_, then, otherwise) => always_serves(then) && always_serves(otherwise),
        Schedule::Set(..) => false,
        _ => true,
    })
}

fn check_exclusive(at: Position, engine: &Engine) -> Result<()> {
    let preempted = || Expr::Var(Var::RunningPreempted);
    let none_preempted = [
        Expr::binary(BinaryOp::Eq, preempted(), Expr::Number(0.0)),
        Expr::Unary(UnaryOp::Not, Box::new(preempted())),
    ];
    match &engine.schedule[..] {
        _ if !engine.steps().any(|step| *step == Schedule::ExclusivePrefill) => Ok(()),
        [Schedule::ExclusivePrefill, Schedule::Admit { only: None, test: Some(test) }]
            if none_preempted.contains(test) && engine.granule == 0.0 =>
        {
            Ok(())
        }
        _ => refuse!(at, "`exclusive prefill` has one schedule, with no `only` and no `granule`";
            "write `exclusive prefill; admit waiting while (running.preempted == 0) …;`"),
    }
}
