//! The pages of a capacity, a batch and several pools, and the sections of `plan --explore`.

use berth_plan::{Batch, Capacity, Plan, Pools, Verdict};

use super::chart::Chart;
use super::fleet;
use super::page::{Cell, Figure, Page, Section};
use super::scale::Unit;
use crate::planning::questions::{self, Rows};
use crate::text::{count, duration_s, money, significant};

fn with_table(section: Section, (headings, rows): Rows) -> Section {
    section.table(&headings, rows.into_iter().map(|row| row.into_iter().map(Cell::from).collect()))
}

fn warnings(warnings: &[String]) -> Section {
    Section::new("Before you rent", "")
        .facts(warnings.iter().map(|warning| ("Warning", format!("{warning}."))))
}

pub fn capacity(capacity: &Capacity) -> String {
    capacity_page(capacity).render()
}

pub(super) fn capacity_page(capacity: &Capacity) -> Page {
    let chips = count(capacity.gpus.into(), "chip");
    let headline = match questions::served_at_most(capacity) {
        Some(served) => format!("The limit of {chips} is {served}"),
        None => format!("{chips} cannot meet the targets at any rate"),
    };
    let mut figures = Vec::from_iter(
        capacity.max_rate_rps.map(|rate| Figure::new("Capacity", significant(rate, 3), "requests a second")),
    );
    figures.extend(capacity.users.map(|users| Figure::new("Users", significant(users, 2), "at once")));
    let layouts = Section::new(
        "Layouts",
        "A fleet is replicas × (chips in each). Those marked ~ were sized on a sample.",
    );
    let mut sections =
        vec![warnings(&capacity.warnings), with_table(layouts, questions::capacity_rows(capacity))];
    if let Some(pick) = &capacity.pick {
        figures.extend(fleet::figures(&pick.fleet, &pick.summary));
        sections.extend(super::memory::memory(&pick.deployment, &pick.fleet));
        sections.extend(fleet::launch(&pick.fleet));
        sections.push(fleet::assumptions(&pick.fleet, &capacity.traffic));
    }
    let badges = capacity.pick.iter().map(|pick| fleet::evidence_badge(&pick.fleet)).collect();
    let lead = format!("The limit that binds is {}.", capacity.limit);
    Page { kind: "Capacity", subject: capacity.model.clone(), headline, badges, lead, figures, sections }
}

pub(super) fn batch(plan: &Plan, batch: &Batch) -> Page {
    let job = format!("{} within {}", count(batch.requests, "request"), duration_s(batch.deadline_s));
    let mut sections = vec![with_table(
        Section::new("Fleets", questions::batch_assumption(batch)),
        questions::batch_rows(plan),
    )];
    let (headline, lead, figures) = match &plan.pick {
        Some(pick) => {
            sections.extend(fleet::launch(&pick.fleet));
            let total = money(pick.total_cost.unwrap_or(f64::NAN));
            let figures = vec![
                Figure::new("Total", &total, "start-up included"),
                Figure::new("Takes", duration_s(pick.summary.duration_s), "as predicted"),
            ];
            let lead = format!(
                "The cheapest fleet found that serves {job}, even at the slow end of its error band."
            );
            (format!("Rent {} for {total} in all", pick.fleet.label()), lead, figures)
        }
        None => ("No fleet finishes in time".into(), format!("Nothing is sure to serve {job}."), Vec::new()),
    };
    let badges = plan.pick.iter().map(|pick| fleet::evidence_badge(&pick.fleet)).collect();
    Page { kind: "Batch plan", subject: plan.model.clone(), headline, badges, lead, figures, sections }
}

/// Empty unless the plan was explored.
pub(super) fn exploration(plan: &Plan) -> [Section; 2] {
    let prices = plan.frontier.iter().flatten().map(|point| (point.target_scale * 100.0, point.price_hr));
    let chart =
        Chart::new("Price an hour against the targets", "limits, in % of yours", Unit::Count, Unit::Usd)
            .line("", prices);
    let frontier =
        Section::new("What other targets would cost", "Every limit is multiplied by the same scale.");
    let levers =
        Section::new("What would make it cheaper", "Each row is the cheapest fleet with one more option.");
    let (headings, rows) = questions::lever_rows(plan);
    let rows = rows.into_iter().zip(plan.levers.iter().flatten()).map(|(row, lever)| {
        let mut cells = row.into_iter().map(Cell::from);
        cells.next().map(|name| name.tries(&lever.args)).into_iter().chain(cells).collect()
    });
    [
        levers.table(&headings, rows),
        with_table(frontier.charts(plan.frontier.is_some().then_some(chart)), questions::frontier_rows(plan)),
    ]
}

pub fn pools(pools: &Pools) -> String {
    pools_page(pools).render()
}

pub(super) fn pools_page(pools: &Pools) -> Page {
    let unserved = pools.unserved.iter().map(|name| ("Unserved", format!("No layout can run {name}.")));
    let mut sections = vec![warnings(&pools.warnings).facts(unserved)];
    let mut figures =
        Vec::from_iter(pools.price_hr.map(|price_hr| Figure::new("Total", money(price_hr), "an hour")));
    for (number, pool) in (1..).zip(&pools.pools) {
        let fleet = &pool.pick.fleet;
        figures.push(Figure::new(
            format!("Pool {number}"),
            money(fleet.price_hr.unwrap_or(f64::NAN)),
            fleet.label(),
        ));
        let section = Section::new(
            format!("Pool {number}: {}", fleet.model),
            format!("{}, {}", fleet.label(), fleet.tag()),
        );
        sections.push(with_table(section, questions::pool_rows(pool)).list(&fleet.assumptions));
        if pool.pick.verdict == Verdict::Passes {
            sections.extend(fleet::launch(fleet));
        }
    }
    let names = pools.pools.iter().flat_map(|pool| &pool.workloads).map(|served| &*served.name);
    Page {
        kind: "Serving plan",
        subject: names.collect::<Vec<_>>().join(", "),
        headline: questions::pools_total(pools).unwrap_or("Not every workload passes".into()),
        badges: Vec::new(),
        lead:
            "Workloads of one model share replicas, by priority, where that is cheaper than a pool for each."
                .into(),
        figures,
        sections,
    }
}
