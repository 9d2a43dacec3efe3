//! One run, or the mean of several, as tables.

use berth_sim::{ObserveReport, PoolReport, Report, StageReport};

use super::estimate::Estimate;
use crate::text::{Style, Table, count, harmless, labelled, significant};

/// Members of one array that get a row.
const SHOWN_MEMBERS: usize = 16;

type Column<T> = (&'static str, fn(&T) -> f64);

const STAGE_COLUMNS: [Column<StageReport>; 6] = [
    (">jobs", |stage| stage.mean_number),
    (">utilization", |stage| stage.utilization),
    (">completed", |stage| stage.completed as f64),
    (">throughput", |stage| stage.throughput),
    (">wait", |stage| stage.mean_wait),
    (">service", |stage| stage.mean_service),
];
const ENGINE_COLUMNS: [Column<StageReport>; 6] = [
    (">iterations", |engine| engine.iterations as f64),
    (">decode batch", |engine| engine.mean_decode_batch),
    (">decode step", |engine| engine.mean_decode_step),
    (">mean ITL", |engine| engine.mean_itl),
    (">p50 ITL", |engine| engine.itl_p50),
    (">p99 ITL", |engine| engine.itl_p99),
];
const POOL_COLUMNS: [Column<PoolReport>; 7] = [
    (">used", |pool| pool.mean_used),
    (">cached", |pool| pool.mean_cached),
    (">queue", |pool| pool.mean_queue),
    (">wait", |pool| pool.mean_wait),
    (">admissions", |pool| pool.admissions as f64),
    (">preemptions", |pool| pool.preemptions as f64),
    (">evicted", |pool| pool.evicted_units),
];

/// The reports are of one program, under different seeds.
pub fn tables(reports: &[Report]) -> String {
    let Some(first) = reports.first() else { return String::new() };
    let runs = Runs(reports);
    let stage = |stage: &StageReport| (stage.name.clone(), stage.index);
    let sections = [
        runs.heading(first),
        runs.observations("client", |report| &report.client),
        runs.observations("observation", |report| &report.observes),
        runs.gauges(first),
        runs.members("stage", |report| &report.stages, |row| Some(stage(row)), &STAGE_COLUMNS),
        runs.members(
            "engine",
            |report| &report.stages,
            |row| (row.iterations > 0).then(|| stage(row)),
            &ENGINE_COLUMNS,
        ),
        runs.members(
            "pool",
            |report| &report.pools,
            |row| Some((row.name.clone(), row.index)),
            &POOL_COLUMNS,
        ),
        runs.claims(first),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(super) fn member(name: &str, index: Option<usize>) -> String {
    index.map_or_else(|| harmless(name), |index| format!("{}[{index}]", harmless(name)))
}

fn figure(value: f64, ci: f64) -> String {
    match (value.is_finite(), ci.is_finite() && ci > value.abs() * f64::EPSILON.sqrt()) {
        (false, _) if value.is_nan() => "-".to_owned(),
        (false, _) => value.to_string(),
        (true, false) => significant(value, 4),
        (true, true) => format!("{} ±{}", significant(value, 4), significant(ci, 2)),
    }
}

fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new(headings);
    let rows = rows.into_iter().map(|row| _ = table.row(row)).count();
    if rows == 0 { String::new() } else { table.to_string() }
}

struct Runs<'r>(&'r [Report]);

impl Runs<'_> {
    fn cell(&self, statistic: impl Fn(&Report) -> f64) -> String {
        self.cell_with_own_interval(|report| (statistic(report), f64::NAN))
    }

    /// One run shows its own interval, by batch means.
    fn cell_with_own_interval(&self, statistic: impl Fn(&Report) -> (f64, f64)) -> String {
        let (value, ci) = match self.0 {
            [only] => statistic(only),
            reports => {
                let estimate = Estimate::of(reports.iter().map(|report| statistic(report).0));
                (estimate.mean, estimate.ci)
            }
        };
        figure(value, ci)
    }

    fn heading(&self, first: &Report) -> String {
        let (seeds, interval) = match self.0 {
            [_, .., last] => (format!("seeds {} to {}", first.seed, last.seed), "over the seeds"),
            _ => (format!("seed {}", first.seed), "by batch means"),
        };
        let run = format!(
            "{seeds}, measured from time {} to {}; {}",
            significant(first.warmup, 6),
            self.cell(|report| report.end),
            Style::Dim.paint(format!("± is a 95% interval, {interval}"))
        );
        let sessions = format!(
            "{} arrived, {} ended, {} live on average; {} turns",
            self.cell(|report| report.arrivals as f64),
            self.cell(|report| report.ended as f64),
            self.cell(|report| report.mean_live),
            self.cell(|report| report.turns as f64),
        );
        labelled("Run", run) + &labelled("Sessions", sessions)
    }

    fn observations(&self, title: &str, list: fn(&Report) -> &[ObserveReport]) -> String {
        let is_shown =
            |row: &usize| title != "client" || self.0.iter().any(|report| list(report)[*row].count > 0);
        let rows = (0..list(&self.0[0]).len()).filter(is_shown).map(|row| {
            vec![
                harmless(&list(&self.0[0])[row].name),
                self.cell(|report| list(report)[row].count as f64),
                self.cell_with_own_interval(|report| (list(report)[row].mean, list(report)[row].ci)),
                self.cell(|report| list(report)[row].p99),
                self.cell(|report| list(report)[row].cv2),
            ]
        });
        table(&[title, ">count", ">mean", ">p99", ">cv²"], rows)
    }

    fn gauges(&self, first: &Report) -> String {
        let rows = first.gauges.iter().enumerate().map(|(row, gauge)| {
            vec![
                harmless(&gauge.name),
                self.cell_with_own_interval(|report| (report.gauges[row].mean, report.gauges[row].ci)),
                self.cell(|report| report.gauges[row].min),
                self.cell(|report| report.gauges[row].max),
            ]
        });
        table(&["gauge", ">mean", ">min", ">max"], rows)
    }

    /// A row is shown if `label` gives it a name and an index in any run.
    fn members<T>(
        &self,
        title: &str,
        list: fn(&Report) -> &[T],
        label: impl Fn(&T) -> Option<(String, Option<usize>)>,
        columns: &[Column<T>],
    ) -> String {
        let rows = (0..list(&self.0[0]).len()).filter_map(|row| {
            let (name, index) = self.0.iter().find_map(|report| label(&list(report)[row]))?;
            let cells =
                columns.iter().map(|(_, statistic)| self.cell(|report| statistic(&list(report)[row])));
            match index.unwrap_or(0) {
                0..SHOWN_MEMBERS => Some([member(&name, index)].into_iter().chain(cells).collect()),
                SHOWN_MEMBERS => Some(vec![format!("… --json has the rest of {}", harmless(&name))]),
                _ => None,
            }
        });
        table(&Vec::from_iter([title].into_iter().chain(columns.iter().map(|(heading, _)| *heading))), rows)
    }

    fn claims(&self, first: &Report) -> String {
        let rows = first.claims.iter().enumerate().map(|(row, claim)| {
            let result = if let [_] = self.0 {
                let since = claim.first.map(|time| format!(", first at time {}", significant(time, 6)));
                let note = claim.note.as_ref().map(|note| format!(" ({note})"));
                claim.result.replace('_', " ") + &since.unwrap_or_default() + &note.unwrap_or_default()
            } else {
                let mut results: Vec<_> = self.0.iter().map(|report| &report.claims[row].result).collect();
                results.sort();
                let tally = |same: &[&String]| {
                    format!("{} in {}", same[0].replace('_', " "), count(same.len() as u64, "run"))
                };
                results.chunk_by(PartialEq::eq).map(tally).collect::<Vec<_>>().join(", ")
            };
            let (checked, failures) =
                (self.cell(|r| r.claims[row].checked as f64), self.cell(|r| r.claims[row].failures as f64));
            vec![harmless(&claim.name), checked, failures, result]
        });
        table(&["claim", ">checked", ">false", "result"], rows)
    }
}
