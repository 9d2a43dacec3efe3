//! `capacity`.

use berth_plan::{Hardware, Interrupt, Progress, Runner};
use berth_scenario::{Error, Resolved, ResolvedWorkload, Result, SavedPlan, SavedPool};

use crate::{Answer, Findings, PlanAnswer, PlanFiles};

/// The rate at which traffic without one is first drawn. The search starts from the bounds, not from this.
const NOMINAL_RATE_RPS: f64 = 1.0;

pub fn capacity(
    resolved: &Resolved,
    files: &PlanFiles,
    runner: &dyn Runner,
    interrupt: Option<Interrupt>,
) -> Result<PlanAnswer> {
    files.check(resolved)?;
    let mut asked = resolved.only_workload()?.clone();
    let hardware = hardware(&mut asked)?;
    let job = asked.plan_job()?;
    let mut traffic = asked.traffic()?;
    // The users are the answer, so a count of them that a plan or a scenario states is set aside.
    traffic.concurrency = None;
    if !asked.options.has("trace") && !asked.options.has("prometheus") {
        traffic.rate = traffic.rate.or(Some(NOMINAL_RATE_RPS));
    }
    let demand = match asked.demand_of(&traffic, Some(job.context_tokens())) {
        // A trace without times is read only with a rate, which the user came here to ask for.
        Err(refusal) if refusal.to_string().contains(berth_traffic::NO_ARRIVAL_TIMES) => {
            traffic.rate = Some(NOMINAL_RATE_RPS);
            asked.options.set("rate", &NOMINAL_RATE_RPS.into())?;
            asked.demand_of(&traffic, Some(job.context_tokens()))?
        }
        read => read?,
    };
    let found = berth_plan::capacity(&job, &hardware, &demand.workload(interrupt), runner);
    runner.progress(Progress::Finished);
    let mut found = found?;
    found.warnings.iter().for_each(|warning| asked.loader.warn(warning));

    let mut saved = None;
    if let Some((pick, rate_rps)) = found.pick.as_mut().zip(found.max_rate_rps) {
        asked.name_files_in(&mut pick.fleet.replay_args)?;
        if files.wants_saved_plan() {
            let pool = SavedPool::new(vec![asked.name.clone()], pick, &found.traffic);
            // The saved plan is that of the traffic that was found.
            asked.options.retain(|option| !matches!(&*option.key, "concurrency" | "rate_scale" | "grow"));
            match traffic.trace.is_some() && demand.traffic.trace.turns.is_some() {
                true => asked.options.set(
                    "grow",
                    &(rate_rps / demand.traffic.trace.summary().rate_rps.unwrap_or(rate_rps)).into(),
                )?,
                false => asked.options.set("rate", &rate_rps.into())?,
            }
            saved = Some(SavedPlan::new(std::slice::from_ref(&asked), vec![pool])?);
        }
    }
    let page = files.wants_page().then(|| berth_report::html::capacity(&found));
    let answer = Answer::new(&found, berth_report::planning::capacity(&found));
    files.write(
        PlanAnswer {
            answer,
            has_pick: found.pick.is_some(),
            saved,
            page,
            findings: Findings::Capacity(Box::new(found)),
        },
        asked.loader,
    )
}

/// A saved plan's fleet as it is, unless a flag names other hardware or another layout.
fn hardware(asked: &mut ResolvedWorkload) -> Result<Hardware> {
    let gpus = asked.changes.one::<u32>("gpus")?;
    if let Some(planned) = asked.planned.clone() {
        let keeps_silicon = !asked.changes.has("silicon");
        if keeps_silicon {
            asked.silicons = vec![planned.deployment.serving.silicon.as_ref().clone()];
        }
        if keeps_silicon && gpus.is_none() {
            return planned_fleet(asked);
        }
        return Ok(Hardware::Chips(gpus.unwrap_or(planned.deployment.chips())));
    }
    let owned = match &asked.silicons[..] {
        [only] => asked.prices.owned().get(&only.key).copied(),
        _ => None,
    };
    let chips = gpus.or(owned).filter(|_| !asked.silicons.is_empty());
    chips.map(Hardware::Chips).ok_or_else(|| Error::Usage("give --silicon and --gpus, or --plan".into()))
}

fn planned_fleet(asked: &ResolvedWorkload) -> Result<Hardware> {
    let mut fleet = asked.deployment()?;
    if fleet.features.autoscale.take().is_some() {
        asked.loader.warn("the plan is autoscaled, and this is the capacity of its most replicas");
    }
    Ok(Hardware::Fleet(Box::new(fleet)))
}
