//! The answers to the planner's other questions: a capacity, a batch, several pools, and what would be cheaper.
//! The rows of their tables are shared with the pages.

use berth_plan::{Batch, Candidate, Capacity, Plan, Pool, Pools, Target, Verdict};

use super::fleet::{attained, basis, headline, launch, rental, section};
use crate::text::{
    Style, Table, count, duration_ms, duration_s, harmless, labelled, money, percent, significant, thousands,
};

/// Headings, of which those over figures start with `>`, and rows.
pub(crate) type Rows = (Vec<&'static str>, Vec<Vec<String>>);

fn table((headings, rows): Rows) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut table = Table::new(headings);
    rows.into_iter().for_each(|row| _ = table.row(row));
    format!("\n{table}\n")
}

fn limits(targets: &[Target]) -> String {
    let limits = targets.iter().map(|target| format!("{} {}", target.label(), duration_ms(target.limit_ms)));
    limits.collect::<Vec<_>>().join(", ")
}

fn mean_lengths(traffic: &berth_traffic::Summary) -> String {
    let [prompt, output] =
        [traffic.prompt_tokens.mean, traffic.output_tokens.mean].map(|mean| thousands(mean.round() as u64));
    format!("{prompt} prompt and {output} output tokens on average")
}

fn verdict(fleet: &Candidate) -> String {
    match fleet.verdict {
        Verdict::Passes if fleet.reason.is_empty() => "passes".into(),
        Verdict::Passes => format!("passes: {}", fleet.reason),
        Verdict::Marginal => format!("marginal: {}", fleet.reason),
        Verdict::Fails => format!("fails: {}", fleet.reason),
    }
}

fn price(usd: Option<f64>) -> String {
    usd.map_or("no price".into(), money)
}

/// As in `12.5 requests a second, or about 140 users at once`.
pub(crate) fn served_at_most(capacity: &Capacity) -> Option<String> {
    let (rate_rps, users) = capacity.max_rate_rps.zip(capacity.users)?;
    Some(format!(
        "{} requests a second, or about {} users at once",
        significant(rate_rps, 3),
        significant(users, 2)
    ))
}

pub(crate) fn capacity_rows(capacity: &Capacity) -> Rows {
    let pick = capacity
        .pick
        .as_ref()
        .zip(capacity.max_rate_rps)
        .map(|(pick, rate_rps)| (pick.fleet.label(), rate_rps));
    let others = capacity.alternatives.iter().map(|other| (format!("{} ~", other.fleet), other.max_rate_rps));
    let rows = pick.into_iter().chain(others).map(|(fleet, rate_rps)| vec![fleet, significant(rate_rps, 3)]);
    (vec!["fleet", ">requests/s"], rows.collect())
}

pub fn capacity(capacity: &Capacity) -> String {
    let mut text = labelled("Model", harmless(&capacity.model));
    text += &labelled("Requests", mean_lengths(&capacity.traffic));
    text += &labelled("Targets", limits(&capacity.targets));
    text += "\n";
    let Some((pick, served)) = capacity.pick.as_ref().zip(served_at_most(capacity)) else {
        let none = Style::Bad
            .paint(format!("{} cannot meet the targets at any rate", count(capacity.gpus.into(), "chip")));
        let reasons = capacity
            .skipped
            .iter()
            .map(|skipped| harmless(&format!("{}: {}", skipped.silicon, skipped.reason)));
        return text
            + &labelled("No fleet", none)
            + &section("Limit", &Vec::from_iter([capacity.limit.clone()].into_iter().chain(reasons)));
    };
    let latencies = pick.summary.targets.iter().map(attained).collect::<Vec<_>>().join(", ");
    text += &labelled("Capacity", Style::Bold.paint(served));
    text += &labelled("Limit", &capacity.limit);
    text += &section("Fleet", &[headline(&pick.fleet, &pick.summary), latencies, basis(&pick.fleet)]);
    text += &if capacity.alternatives.is_empty() { "\n".into() } else { table(capacity_rows(capacity)) };
    let sampled =
        (!capacity.alternatives.is_empty()).then(|| "Fleets marked ~ were sized on a sample.".into());
    let assumptions = pick.fleet.assumptions.iter().cloned().chain(sampled);
    text + &launch(&pick.fleet) + &section("Assumes", &assumptions.collect::<Vec<_>>())
}

pub(crate) fn batch_rows(plan: &Plan) -> Rows {
    let row = |fleet: &Candidate| {
        let figures =
            [price(fleet.total_cost), price(fleet.fleet.price_hr), duration_s(fleet.summary.duration_s)];
        [vec![fleet.fleet.label()], figures.into(), vec![fleet.fleet.tag().into(), verdict(fleet)]].concat()
    };
    let rows = plan.pick.iter().chain(&plan.closest).chain(&plan.alternatives).map(row);
    (vec!["fleet", ">total", ">an hour", ">takes", "basis", "verdict"], rows.collect())
}

pub(crate) fn batch_assumption(batch: &Batch) -> String {
    format!(
        "Starting up takes {} and is paid for. Clients then keep every replica busy.",
        duration_s(batch.start_up_s)
    )
}

pub(super) fn batch(plan: &Plan, batch: &Batch) -> String {
    let mut text = labelled("Model", harmless(&plan.model));
    text += &labelled(
        "Batch",
        format!("{} of {}", count(batch.requests, "request"), mean_lengths(&plan.traffic)),
    );
    text += &labelled("Deadline", duration_s(batch.deadline_s));
    text += &section("Targets", &Vec::from_iter((!plan.targets.is_empty()).then(|| limits(&plan.targets))));
    text += "\n";
    let Some(pick) = &plan.pick else {
        let why = plan
            .closest
            .as_ref()
            .map_or("no layout runs this model within the targets", |closest| &closest.reason);
        let none = Style::Bad.paint(format!("nothing is sure to finish in time: {why}"));
        return text
            + &labelled("No fleet", none)
            + &table(batch_rows(plan))
            + &labelled("Assumes", batch_assumption(batch));
    };
    let total = Style::Bold.paint(format!("{} in all", price(pick.total_cost)));
    let time = format!(
        "{total}, done in {}, and in time even at the slow end of its error band",
        duration_s(pick.summary.duration_s)
    );
    text += &section("Pick", &[headline(&pick.fleet, &pick.summary), time, basis(&pick.fleet)]);
    text += &(rental(&pick.fleet) + &table(batch_rows(plan)) + &launch(&pick.fleet));
    text + &section("Assumes", &[vec![batch_assumption(batch)], pick.fleet.assumptions.clone()].concat())
}

pub(crate) fn frontier_rows(plan: &Plan) -> Rows {
    let row = |point: &berth_plan::FrontierPoint| {
        let targets: Vec<_> = plan.targets.iter().map(|target| target.loosened(point.target_scale)).collect();
        vec![format!("{}×", point.target_scale), limits(&targets), money(point.price_hr), point.fleet.clone()]
    };
    (vec![">scale", "targets", ">an hour", "fleet"], plan.frontier.iter().flatten().map(row).collect())
}

pub(crate) fn lever_rows(plan: &Plan) -> Rows {
    let row = |lever: &berth_plan::Lever| {
        let saving = match lever.saving_hr {
            Some(saving_hr) if saving_hr > 0.0 => percent(saving_hr / (saving_hr + lever.price_hr)),
            Some(_) => "nothing".into(),
            None => String::new(),
        };
        let name = format!("{}{}", lever.name, if lever.changes_quality { " (changes quality)" } else { "" });
        vec![name, money(lever.price_hr), saving, lever.fleet.clone(), lever.args.join(" ")]
    };
    (vec!["lever", ">an hour", ">saves", "fleet", "add"], plan.levers.iter().flatten().map(row).collect())
}

/// What `--explore` found, or for a 16-bit checkpoint a pointer to it.
pub(super) fn exploration(plan: &Plan) -> String {
    if plan.frontier.is_none() {
        let is_16_bit =
            plan.pick.as_ref().is_some_and(|pick| pick.fleet.serving.settings.weight_dtype.bits() >= 16);
        let hint = is_16_bit
            .then(|| "--explore shows what fp8 weights, other engines and looser targets would save".into());
        return section("Cheaper", &Vec::from_iter(hint));
    }
    format!(
        "\n{}{}",
        labelled("Explore", "the price with other targets, and with one more option"),
        table(frontier_rows(plan))
    ) + table(lever_rows(plan)).trim_start_matches('\n')
}

pub(crate) fn pool_rows(pool: &Pool) -> Rows {
    let row = |served: &berth_plan::ServedWorkload| {
        let latencies = served
            .targets
            .iter()
            .map(|it| format!("{} of {}", attained(it), duration_ms(it.target.limit_ms)));
        let priority = served.priority.map_or("none".into(), |priority| priority.to_string());
        vec![served.name.clone(), priority, latencies.collect::<Vec<_>>().join(", "), verdict(&pool.pick)]
    };
    (
        vec!["workload", ">priority", "latency and its target", "verdict"],
        pool.workloads.iter().map(row).collect(),
    )
}

/// As in `$8.07/h for 2 pools, against $10.76/h apart`. None unless every workload passes.
pub(crate) fn pools_total(pools: &Pools) -> Option<String> {
    let price_hr = pools.price_hr?;
    let apart = pools.separate_price_hr.filter(|&apart_hr| apart_hr > price_hr + 1e-6);
    let apart =
        apart.map(|apart_hr| format!(", against {}/h with a rented pool for each workload", money(apart_hr)));
    Some(format!(
        "{}/h for {}{}",
        money(price_hr),
        count(pools.pools.len() as u64, "pool"),
        apart.unwrap_or_default()
    ))
}

pub fn pools(pools: &Pools) -> String {
    let mut text = match pools_total(pools) {
        Some(total) => labelled("Total", Style::Bold.paint(total)),
        None => {
            labelled("No fleet", Style::Bad.paint("not every workload passes; the closest fleets are shown"))
        }
    };
    let unserved = pools
        .unserved
        .iter()
        .map(|name| harmless(&format!("{name}: no layout can run its model on its traffic")));
    text += &section("Unserved", &unserved.collect::<Vec<_>>());
    for (number, pool) in (1..).zip(&pools.pools) {
        let fleet = &pool.pick.fleet;
        let lines = [harmless(&fleet.model), headline(fleet, &pool.pick.summary), basis(fleet)];
        text += &format!(
            "\n{}{}{}",
            section(&format!("Pool {number}"), &lines),
            rental(fleet),
            table(pool_rows(pool))
        );
        if pool.pick.verdict == Verdict::Passes {
            text += &(launch(fleet) + &section("Assumes", &fleet.assumptions));
        }
    }
    text
}
