//! `berth estimate` and `berth premium`, two views of the same estimates.

use berth_files::{parse_duration_s, parse_number};
use berth_physics::Layout;
use berth_placement::{Estimate, Estimator, Workload, rank};
use berth_scenario::Command;
use serde::Serialize;

use super::flags::count;
use crate::exit::{Exit, Outcome};
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// Requests that decode together on a replica
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::DEFAULT_BATCH)]
    batch: u32,
    /// Mean prompt tokens
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::DEFAULT_PROMPT_TOKENS)]
    prompt: u32,
    /// Mean output tokens
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::DEFAULT_OUTPUT_TOKENS)]
    output: u32,
    /// Requests per second, for which replicas are added
    #[arg(long, value_parser = parse_number)]
    rate: Option<f64>,
    /// Target for the time to first token, such as p99:2s
    #[arg(long, value_name = "TARGET", value_parser = p99_ms)]
    ttft: Option<f64>,
    /// Target for the time per output token, such as p99:60ms
    #[arg(long, value_name = "TARGET", value_parser = p99_ms)]
    tpot: Option<f64>,
    /// US$ per chip-hour, for every accelerator shown
    #[arg(long, value_name = "USD", value_parser = parse_number, conflicts_with = "prices")]
    price_hr: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: OptionFlags<Self>,
}

impl TakesOptions for Args {
    const COMMAND: Command = Command::Estimate;
}

fn p99_ms(text: &str) -> Result<f64, String> {
    let (statistic, time) = text.split_once(':').unwrap_or(("p99", text));
    if !statistic.eq_ignore_ascii_case("p99") {
        return Err("an estimate takes p99 targets only; `berth plan` takes others".into());
    }
    parse_duration_s(time).map(|seconds| seconds * 1e3).map_err(|error| error.to_string())
}

pub(super) fn estimate(args: &Args) -> Outcome {
    let (workload, estimates) = ranked(args)?;
    if args.json {
        output::json(&estimates)
    } else {
        output::text(berth_report::estimating::estimates(&workload, &estimates))
    }
}

pub(super) fn premium(args: &Args) -> Outcome {
    #[derive(Serialize)]
    struct Premium<'a> {
        basis: &'static str,
        #[serde(flatten)]
        estimate: &'a Estimate,
    }
    let (workload, estimates) = ranked(args)?;
    if args.json {
        output::json(&Vec::from_iter(
            estimates.iter().map(|estimate| Premium { basis: "PREDICTED", estimate }),
        ))
    } else {
        output::text(berth_report::estimating::premiums(&workload, &estimates))
    }
}

fn ranked(args: &Args) -> Outcome<(Workload, Vec<Estimate>)> {
    let resolved = args.options.resolve()?;
    let asked = resolved.only_workload()?;
    let (model, layout) = (asked.required_model()?, asked.options.layout_over(Layout::default())?);
    let workload = Workload {
        model: model.with_weight_dtype(layout.weight_dtype.unwrap_or(model.weight_dtype())),
        prompt_tokens: args.prompt.into(),
        output_tokens: args.output.into(),
        batch: args.batch,
        p99_ttft_ms: args.ttft,
        p99_tpot_ms: args.tpot,
        arrival_rps: args.rate,
    };
    workload.check()?;
    if let Some(cause) = workload.beyond_context() {
        return Err(Exit::BadInput(cause));
    }

    let silicons = asked.silicons_to_compare();
    let mut prices = asked.prices.as_ref().clone();
    if let Some(price_hr) = args.price_hr {
        silicons.iter().try_for_each(|silicon| prices.set(&silicon.key, price_hr))?;
    }
    let (priced, unpriced): (Vec<_>, Vec<_>) =
        silicons.iter().partition(|silicon| prices.chip_hr(silicon).is_some());
    let names = Vec::from_iter(unpriced.iter().map(|silicon| silicon.key.as_str())).join(", ");
    if priced.is_empty() {
        return Err(Exit::bad_input(format!(
            "no price for {names}; give one with --price-hr or --prices KEY=USD"
        )));
    }
    if !unpriced.is_empty() {
        output::note(format!("skipped for want of a price: {names}; give one with --prices KEY=USD"));
    }

    let fixed_split = asked.options.states_chips();
    let estimator =
        Estimator { workload: &workload, layout, fixed_split, profile: &asked.profile, prices: &prices };
    let mut estimates =
        priced.iter().map(|silicon| estimator.estimate(silicon)).collect::<Result<Vec<_>, _>>()?;
    rank(&mut estimates);
    Ok((workload, estimates))
}
