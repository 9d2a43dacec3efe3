//! `berth plan`.

use std::path::PathBuf;
use std::sync::Arc;

use berth_catalog::{Dtype, Silicon};
use berth_physics::Layout;
use berth_plan::{ApiPrice, Features, PlanJob, Progress, Runner, SavedPlan, Skipped};
use berth_report::text::{harmless, money};
use indicatif::ProgressBar;

use super::exit;
use super::flags::{DemandFlags, FeatureFlags};
use super::traffic::TrafficFlags;
use crate::estimating::flags::{self, EngineFlags, ModelFlag, PriceFlags, ProfileFlag, SiliconsFlag, count};
use crate::exit::{Exit, Outcome};
use crate::output;

const SEARCH: &str = "Search";

/// Find the cheapest fleet that meets latency targets on your traffic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth plan --model llama3-70b --rate 5 --prompt 1000 --output 200 --ttft p99:2s --tpot p99:60ms
  berth plan --model config.json --trace conv.csv --ttft p99:2s --tpot p99:60ms --out plan.json

Exits with status 3 if no fleet passes.")]
pub(crate) struct Plan {
    #[command(flatten)]
    model: ModelFlag,
    /// Save the pick, for `replay`, `sound` and `diagnose` to take as --plan
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the plan as one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    demand: DemandFlags,
    #[command(flatten)]
    traffic: TrafficFlags,
    #[command(flatten, next_help_heading = SEARCH)]
    silicons: SiliconsFlag,
    /// Leave out accelerators that have no measurements behind them
    #[arg(long, help_heading = SEARCH)]
    measured_only: bool,
    /// Tensor parallel sizes [default: every power of two that the model takes]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = count, allow_negative_numbers = true, help_heading = SEARCH)]
    tp: Vec<u32>,
    /// Pipeline stages [default: more than one only for a model that needs several nodes]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = count, allow_negative_numbers = true, help_heading = SEARCH)]
    pp: Vec<u32>,
    /// Expert parallel sizes [default: 1 and --tp]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = count, allow_negative_numbers = true, help_heading = SEARCH)]
    ep: Vec<u32>,
    /// Try only data-parallel attention [default: where tensor parallelism would copy the KV cache]
    #[arg(long, help_heading = SEARCH)]
    dp_attention: bool,
    /// Weight types, as bf16,fp8; precision changes quality [default: the checkpoint's]
    #[arg(long, value_name = "DTYPE,…", value_delimiter = ',', help_heading = SEARCH)]
    weight_dtype: Vec<Dtype>,
    /// Also try separate prefill and decode replicas, and say which kind wins
    #[arg(long, help_heading = SEARCH)]
    disaggregation: bool,
    /// The most replicas [default: 1024]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true, help_heading = SEARCH)]
    max_replicas: Option<u32>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    features: FeatureFlags,
    #[command(flatten)]
    prices: PriceFlags,
    /// An API's US$ for a million prompt and output tokens, to find where self-hosting breaks even
    #[arg(long, value_name = "IN,OUT", value_parser = api_price, allow_hyphen_values = true, help_heading = "Prices")]
    api_price: Option<ApiPrice>,
}

fn api_price(text: &str) -> Result<ApiPrice, String> {
    let prices: Option<Vec<f64>> =
        text.split(',').map(|usd| usd.trim().trim_start_matches('$').parse().ok()).collect();
    match prices.as_deref() {
        Some(&[prompt_per_mtok, output_per_mtok]) => Ok(ApiPrice { prompt_per_mtok, output_per_mtok }),
        _ => Err("give two prices, as in 0.60,2.40".into()),
    }
}

struct Bar(ProgressBar);

impl Runner for Bar {
    fn progress(&self, progress: Progress) {
        match progress {
            Progress::Searching { price_hr, fleets } => {
                self.0.set_message(format!("{fleets} fleets simulated, now at {}/h", money(price_hr)));
            }
            Progress::Stage { name, done } => {
                self.0.set_position(done);
                self.0.set_message(name);
            }
        }
    }
}

impl Plan {
    pub(super) fn run(self) -> Outcome {
        let (trace, mut inputs) = (self.traffic.traffic().trace, vec![PathBuf::from(&self.model.model)]);
        inputs.extend(self.silicons.silicon.iter().chain(&self.prices.prices).map(PathBuf::from));
        inputs.extend(trace.into_iter().chain(self.profile.profile.clone()));
        berth_files::spare_inputs(inputs, self.out.iter().chain(&self.html))?;
        let job = self.job()?;
        let context = job.layout.max_model_len.unwrap_or(job.model.context_tokens);
        let trace = self.traffic.load(Some(context))?.trace;
        let workload = self.demand.workload(&trace);
        let bar = Bar(output::progress(Progress::STAGES));
        let plan = berth_plan::plan(&job, &workload, &bar);
        bar.0.finish_and_clear();
        let mut plan = plan?;

        if plan.targets != workload.targets {
            output::note("no target bounds the wait for a first token, so --ttft p99:10s is assumed");
        }
        plan.unpriced_note().iter().for_each(|note| output::note(harmless(note)));
        if !self.silicons.silicon.is_empty() && plan.searched.layouts > 0 {
            for Skipped { silicon, reason } in plan.skipped.iter().filter(|it| it.reason != Skipped::NO_PRICE)
            {
                output::note(harmless(&format!("{silicon} is skipped: {reason}")));
            }
        }
        for candidate in plan.pick.iter_mut().chain(&mut plan.closest).chain(&mut plan.alternatives) {
            self.complete(&mut candidate.fleet.replay_args)?;
        }
        let saved = self.out.as_deref().zip(plan.pick.as_ref());
        if let Some((path, pick)) = saved {
            SavedPlan::new(pick, &plan.traffic).save(path).map_err(exit)?;
        }
        if let Some(path) = &self.html {
            let page = berth_report::html::plan(&plan, plan.replay_shown(&workload)?.as_ref());
            berth_files::write(path, page).map_err(Exit::failed)?;
        }
        match self.json {
            true => output::json(&plan)?,
            false => output::text(berth_report::planning::plan(&plan, saved.map(|(path, _)| path)))?,
        }
        plan.pick.map(drop).ok_or(Exit::NoFleet)
    }

    fn job(&self) -> Outcome<PlanJob> {
        let defaults = PlanJob::new(self.model.load()?);
        let silicons = self.silicons.load()?;
        Ok(PlanJob {
            layout: self.engine.over(Layout::default()),
            tp: self.tp.clone(),
            pp: self.pp.clone(),
            ep: self.ep.clone(),
            dp_attention: self.dp_attention.then_some(true),
            weight_dtypes: self.weight_dtype.clone(),
            features: self.features.over(Features::default()),
            prices: Arc::new(self.prices.load(&silicons)?),
            profile: Arc::new(self.profile.load()?),
            max_replicas: self.max_replicas.unwrap_or(defaults.max_replicas),
            measured_only: self.measured_only,
            disaggregation: self.disaggregation,
            api_price: self.api_price,
            silicons,
            model: defaults.model,
        })
    }

    /// Adds the files behind a fleet, which only the command line knows.
    fn complete(&self, replay_args: &mut Vec<String>) -> Outcome {
        for file in self.silicons.silicon.iter().filter(|name| Silicon::find(name).is_err()) {
            let by_key = format!("silicon={}", flags::silicon(file)?.key);
            for arg in replay_args.iter_mut() {
                if let Some(dashes) = arg.strip_suffix(&by_key) {
                    *arg = format!("{dashes}silicon={file}");
                }
            }
        }
        let PriceFlags { prices, spot, region } = &self.prices;
        replay_args.extend(prices.iter().map(|prices| format!("--prices={prices}")));
        replay_args.extend(spot.then(|| "--spot".to_owned()));
        replay_args.extend(region.iter().map(|region| format!("--region={region}")));
        replay_args.extend(self.profile.profile.iter().map(|path| format!("--profile={}", path.display())));
        Ok(())
    }
}
