//! `fit`.

use std::path::PathBuf;

use berth_fit::{Case, CaseTable, FitOptions, Simulators};
use berth_report::fitting::{accuracy_plot, fit_report};

use crate::exit::{Exit, Outcome};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Fit the cost model's constants to a table of measured runs on many deployments
    #[command(after_help = "Example:\n  berth fit runs.csv --out profile.json --plot accuracy.svg")]
    Fit(Fit),
}

#[derive(clap::Args)]
pub(crate) struct Fit {
    /// Tables of cases as `sweep` takes, with ttft_ms, tpot_ms or output_tok_s measured
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// A folder in which a model ORG/NAME is looked up as ORG--NAME.json first
    #[arg(long, value_name = "DIR")]
    models: Option<PathBuf>,
    /// Parts that the deployments are dealt into; each is predicted by a fit on the others
    #[arg(long, default_value_t = FitOptions::default().folds)]
    folds: usize,
    /// Deals the deployments into folds
    #[arg(long, default_value_t = FitOptions::default().seed)]
    seed: u64,
    /// Write the profile, for --profile
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw left-out predictions against measurements, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        let Self::Fit(fit) = self;
        berth_files::spare_inputs(&fit.cases, fit.out.iter().chain(&fit.plot))?;
        let mut cases = Vec::new();
        for path in &fit.cases {
            let table = path.file_name().unwrap_or_default().to_string_lossy();
            let read = CaseTable::read(path, fit.models.as_deref())?.into_cases()?;
            cases.extend(read.into_iter().map(|case| Case { table: table.to_string(), ..case }));
        }
        let options = FitOptions { folds: fit.folds, seed: fit.seed };
        let simulators =
            Simulators { predicted: &berth_plan::simulate_cases, slow_end: &berth_plan::simulate_slow_ends };
        let fitted =
            berth_fit::fit(&cases, &options, Some(simulators)).map_err(|error| match &fit.cases[..] {
                [only] => error.in_file(only.display()),
                _ => error,
            })?;
        if let Some(path) = &fit.out {
            fitted.profile.save(path).map_err(Exit::failed)?;
        }
        if let Some(path) = &fit.plot {
            berth_files::write(path, accuracy_plot(&cases, &fitted.left_out).as_bytes())
                .map_err(Exit::failed)?;
        }
        if fit.json { output::json(&fitted.report) } else { output::text(fit_report(&fitted.report)) }
    }
}
