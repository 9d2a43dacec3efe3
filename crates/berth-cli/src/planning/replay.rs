//! `berth replay`.

use std::path::PathBuf;
use std::sync::Arc;

use berth_files::parse_number;
use berth_physics::Layout;
use berth_plan::{Deployment, Group, SavedPlan, Target};
use berth_report::ReplayFiles;

use super::exit;
use super::flags::{DemandFlags, FeatureFlags};
use super::traffic::TrafficFlags;
use crate::estimating::flags::{self, LayoutFlags, MODEL_HELP, PriceFlags, ProfileFlag, SILICON_HELP, count};
use crate::exit::{Exit, Outcome};
use crate::output;

const FILES: &str = "Files to write";

/// Simulate one fleet on your traffic
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth replay --model llama3-70b --silicon h100-sxm --tp 4 --replicas 2 --rate 5 --prompt 1000 --output 200
  berth replay --plan plan.json --trace conv.csv --rate-scale 1.5 --requests-out requests.csv")]
pub(crate) struct Replay {
    #[arg(long, help = MODEL_HELP, required_unless_present = "plan")]
    model: Option<String>,
    #[arg(long, help = SILICON_HELP, required_unless_present = "plan")]
    silicon: Option<String>,
    /// Identical replicas behind one router [default: 1]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    replicas: Option<u32>,
    /// The fleet and targets of `berth plan --out`; other flags change them
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Multiply every step's time
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = parse_number, allow_negative_numbers = true)]
    slowdown: f64,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    traffic: TrafficFlags,
    /// Ignore arrival times: this many clients each send a request when their last is answered
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true, help_heading = "Traffic")]
    concurrency: Option<u32>,
    #[command(flatten)]
    demand: DemandFlags,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    features: FeatureFlags,
    #[command(flatten)]
    prefill: PrefillFlags,
    #[command(flatten)]
    prices: PriceFlags,
    /// Each request's latencies, as CSV
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    requests_out: Option<PathBuf>,
    /// The serQ program of this replay, with its requests beside it, for `berth simulate`
    #[arg(long, value_name = "FILE.sq", help_heading = FILES)]
    emit_program: Option<PathBuf>,
    /// The scrapes of /metrics that vLLM would have exposed, for `berth diagnose`
    #[arg(long, value_name = "DIR", help_heading = FILES)]
    metrics_out: Option<PathBuf>,
    /// The time between those scrapes
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = berth_files::parse_duration_s, requires = "metrics_out", help_heading = FILES)]
    metrics_interval: f64,
    /// The replay as one page that works offline
    #[arg(long, value_name = "FILE", help_heading = FILES)]
    html: Option<PathBuf>,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Separate prefill replicas (the other flags then describe those that decode)")]
struct PrefillFlags {
    /// [default: 1]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    prefill_replicas: Option<u32>,
    /// [default: --silicon]
    #[arg(long, value_name = "SILICON")]
    prefill_silicon: Option<String>,
    /// [default: --tp]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    prefill_tp: Option<u32>,
    /// [default: 1]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    prefill_pp: Option<u32>,
    /// [default: 1]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    prefill_ep: Option<u32>,
    /// As --dp-attention
    #[arg(long)]
    prefill_dp_attention: bool,
    /// [default: the engine's]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    prefill_max_num_batched_tokens: Option<u32>,
}

impl PrefillFlags {
    /// `saved` with the flags that were given, under the engine and types of `serving`.
    fn over(&self, saved: Option<Group>, serving: &Group) -> Outcome<Option<Group>> {
        let shared = serving.prefill_layout();
        let asked = || (*self != Self::default()).then(|| Group::new(serving.silicon.clone(), shared, 1));
        let Some(base) = saved.or_else(asked) else { return Ok(None) };
        let layout = Layout {
            tp: self.prefill_tp.unwrap_or(base.layout.tp),
            pp: self.prefill_pp.unwrap_or(base.layout.pp),
            ep: self.prefill_ep.unwrap_or(base.layout.ep),
            dp_attention: self.prefill_dp_attention || base.layout.dp_attention,
            max_num_batched_tokens: self
                .prefill_max_num_batched_tokens
                .or(base.layout.max_num_batched_tokens),
            ..shared
        };
        let silicon =
            self.prefill_silicon.as_deref().map(flags::silicon).transpose()?.map_or(base.silicon, Arc::new);
        Ok(Some(Group::new(silicon, layout, self.prefill_replicas.unwrap_or(base.replicas))))
    }
}

impl Replay {
    pub(super) fn run(self) -> Outcome {
        let files = ReplayFiles {
            requests_out: self.requests_out.clone(),
            emit_program: self.emit_program.clone(),
            metrics_out: self.metrics_out.clone(),
            metrics_interval_s: self.metrics_interval,
            html: self.html.clone(),
        };
        let named = self.model.iter().chain(&self.silicon).chain(&self.prices.prices).map(PathBuf::from);
        let inputs = [self.traffic.traffic().trace, self.plan.clone(), self.profile.profile.clone()];
        berth_files::spare_inputs(named.chain(inputs.into_iter().flatten()), files.paths())?;
        let (deployment, saved_targets) = self.deployment()?;
        let context = deployment.serving.layout.max_model_len.unwrap_or(deployment.model.context_tokens);
        let trace = self.traffic.load(Some(context))?.trace;
        let mut workload = self.demand.workload(&trace);
        workload.concurrency = self.concurrency;
        let restated = |saved: &Target| workload.targets.iter().any(|given| given.metric == saved.metric);
        let kept: Vec<_> = saved_targets.into_iter().filter(|saved| !restated(saved)).collect();
        workload.targets.extend(kept);

        let replay = files.replay(&deployment, &workload, self.slowdown).map_err(exit)?;
        if let Some(path) = &self.emit_program {
            let requests = berth_plan::emitted_trace_name(path);
            output::note(format_args!("{} reads its requests from {requests}, beside it", path.display()));
        }
        match self.json {
            true => output::json(&replay),
            false => {
                output::text(berth_report::planning::replay(&replay, &trace.summary(), self.concurrency))
            }
        }
    }

    /// The saved plan, if any, with the flags that were given; and that plan's targets.
    fn deployment(&self) -> Outcome<(Deployment, Vec<Target>)> {
        let model = self.model.as_deref().map(flags::model).transpose()?.map(Arc::new);
        let silicon = self.silicon.as_deref().map(flags::silicon).transpose()?.map(Arc::new);
        let (mut deployment, targets) = match (&self.plan, model, silicon) {
            (Some(path), model, silicon) => {
                let SavedPlan { mut deployment, targets, .. } = SavedPlan::load(path)?;
                deployment.model = model.unwrap_or(deployment.model);
                deployment.serving.silicon = silicon.unwrap_or(deployment.serving.silicon);
                (deployment, targets)
            }
            (None, Some(model), Some(silicon)) => {
                let serving = Group::new(silicon, Layout::default(), 1);
                (Deployment::new(model, serving, Arc::default()), Vec::new())
            }
            _ => return Err(Exit::bad_input("give --model and --silicon, or --plan")),
        };
        let serving = &mut deployment.serving;
        serving.layout = self.layout.over(serving.layout)?;
        serving.replicas = self.replicas.unwrap_or(serving.replicas);
        deployment.prefill = self.prefill.over(deployment.prefill.take(), serving)?;
        deployment.features = self.features.over(deployment.features);
        if self.profile.profile.is_some() {
            deployment.profile = Arc::new(self.profile.load()?);
        }
        let PriceFlags { prices, spot, region } = &self.prices;
        if !prices.is_empty() || *spot || region.is_some() {
            let groups = deployment.prefill.iter().chain([&deployment.serving]);
            let silicons: Vec<_> = groups.map(|group| group.silicon.as_ref().clone()).collect();
            deployment.prices = Arc::new(self.prices.load(&silicons)?);
        }
        Ok((deployment, targets))
    }
}
