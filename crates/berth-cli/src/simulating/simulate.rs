//! `berth simulate`.

use std::path::{Path, PathBuf};

use berth_lang::Program;
use berth_lang::program::Position;
use berth_report::simulating::{Format, cautions, diagram, replications_json, tables};
use berth_report::text::{count, harmless};
use berth_sim::{Keep, Report, Run, RunError};
use rayon::prelude::*;

use super::flags::RunFlags;
use crate::exit::{Exit, Outcome};
use crate::output;

const MAX_SEEDS: u64 = 1_000;
/// Rows of pools and stages in the reports of all seeds together, which are held until the end.
const MAX_REPORT_ROWS: u64 = 250_000;
const SHOWN_CAUTIONS: usize = 8;

pub(super) const EXAMPLES: &str = "Examples:
  berth simulate examples/engine.sq --horizon 600 --warmup 60 --set rate=12
  berth simulate examples/queue.sq --horizon 10000 --seeds 10
  berth simulate examples/desk.sq --workload examples/visitors.sq --horizon 10
  berth simulate examples/split.sq --draw split.svg";

#[derive(clap::Args)]
pub(crate) struct Simulate {
    /// The program: source text, a compiled `.json`, or `-` for standard input
    program: PathBuf,
    #[command(flatten)]
    run: RunFlags,
    /// Run this many seeds in parallel, from --seed up, and give 95% intervals over them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_SEEDS), allow_negative_numbers = true)]
    seeds: Option<u64>,
    /// Only check that the program compiles
    #[arg(long, conflicts_with = "seeds")]
    check: bool,
    /// Only draw the program: to a .svg or .tex file, or as `svg` or `tikz` to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "svg", conflicts_with_all = ["seeds", "check", "json"])]
    draw: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Simulate {
    pub(super) fn run(self) -> Outcome {
        let options = self.run.options(self.check || self.draw.is_some())?;
        let source = berth_files::read_text(&self.program)?;
        let workload = options.workload.as_ref().and_then(|workload| {
            Some(File { path: workload.path.as_deref()?, source: &workload.text, workload: None })
        });
        let file = File { path: &self.program, source: &source, workload: workload.as_ref() };
        let program = berth_lang::compile_file(file.path, file.source, &options)
            .map_err(|error| file.blame(error.position(), error))?;
        if let Some(target) = &self.draw {
            return draw(&program, target);
        } else if self.check {
            return checked(&program, &file, self.json);
        }
        let reports = replicate(&program, &file, self.seeds.unwrap_or(1))?;
        warn(&reports);
        match (self.json, self.seeds) {
            (false, _) => output::text(tables(&reports)),
            (true, None) => output::text(reports[0].json()),
            (true, Some(_)) => output::json(&replications_json(&reports).map_err(Exit::failed)?),
        }
    }
}

struct File<'p> {
    path: &'p Path,
    source: &'p str,
    /// The other file of a 0.1.6 pair.
    workload: Option<&'p File<'p>>,
}

impl File<'_> {
    fn name(&self) -> String {
        if self.path == Path::new("-") {
            "standard input".to_owned()
        } else {
            harmless(&self.path.to_string_lossy())
        }
    }

    /// The file that a position is in.
    fn containing(&self, at: Option<Position>) -> &Self {
        self.workload.filter(|_| at.is_some_and(|at| at.in_workload)).unwrap_or(self)
    }

    /// An error that has a position begins with it.
    fn blame(&self, at: Option<Position>, error: impl std::fmt::Display) -> Exit {
        Exit::bad_input(format!(
            "{}:{}{error}",
            self.containing(at).name(),
            if at.is_some() { "" } else { " " }
        ))
    }

    fn failure(&self, error: &RunError, seed: Option<u64>) -> Exit {
        let is_source = !self.source.trim_start().starts_with('{');
        let quoted = error
            .at
            .filter(|_| is_source)
            .and_then(|at| berth_lang::quote(self.containing(Some(at)).source, at));
        let lines = [Some(error.to_string()), quoted, seed.map(|seed| format!("note: with --seed {seed}"))];
        self.blame(error.at, lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    }
}

fn draw(program: &Program, target: &Path) -> Outcome {
    if let Ok(format) = target.to_string_lossy().parse() {
        return output::text(diagram(program, format));
    }
    let format =
        match target.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => Format::Svg,
            Some("tex" | "tikz") => Format::Tikz,
            _ => {
                return Err(Exit::bad_input(
                    "--draw takes a file ending in .svg or .tex, or the word `svg` or `tikz`",
                ));
            }
        };
    Ok(berth_files::write(target, diagram(program, format))?)
}

fn checked(program: &Program, file: &File, json: bool) -> Outcome {
    let (pools, stages) = members(program);
    if json {
        return output::json(&serde_json::json!({ "valid": true, "pools": pools, "stages": stages }));
    }
    output::text(format!("{} is valid: {}, {}", file.name(), count(pools, "pool"), count(stages, "stage")))
}

fn members(program: &Program) -> (u64, u64) {
    let pools: usize = program.pools.iter().map(|pool| pool.members()).sum();
    (pools as u64, program.stages.iter().map(|stage| stage.members() as u64).sum())
}

fn replicate(program: &Program, file: &File, seeds: u64) -> Outcome<Vec<Report>> {
    let (pools, stages) = members(program);
    let most = MAX_REPORT_ROWS / (pools + stages + program.observations.len() as u64).max(1);
    if seeds > most {
        return Err(Exit::bad_input(format!(
            "a program with this many pools and stages takes --seeds {most} at most"
        )));
    }
    let bar = (seeds > 1).then(|| output::progress(seeds));
    let run = |offset: u64| {
        let seed = program.settings.seed.wrapping_add(offset);
        let outcome = Run::new(program).seed(seed).keep(Keep::Values).run();
        bar.iter().for_each(|bar| bar.inc(1));
        outcome.map(without_samples).map_err(|error| file.failure(&error, (seeds > 1).then_some(seed)))
    };
    if seeds == 1 { Ok(vec![run(0)?]) } else { (0..seeds).into_par_iter().map(run).collect() }
}

fn without_samples(mut report: Report) -> Report {
    report.observes.iter_mut().chain(&mut report.client).for_each(|observe| observe.samples = Vec::new());
    report.gauges.iter_mut().for_each(|gauge| (gauge.times, gauge.values) = (Vec::new(), Vec::new()));
    report
}

fn warn(reports: &[Report]) {
    let of_run = |report: &Report| {
        let seed = if reports.len() > 1 { format!("seed {}: ", report.seed) } else { String::new() };
        cautions(report).into_iter().map(move |caution| format!("{seed}{caution}"))
    };
    let mut all = reports.iter().flat_map(of_run);
    all.by_ref().take(SHOWN_CAUTIONS).for_each(output::warning);
    if let more @ 1.. = all.count() {
        output::warning(format!("and {more} more like these"));
    }
}
