//! Flags that `plan` and `replay` share.

use berth_files::parse_number;
use berth_plan::{Features, Metric, Routing, Speculation, Target, Workload};
use berth_traffic::Trace;

use crate::estimating::flags::count;

#[derive(clap::Args)]
#[command(next_help_heading = "Targets")]
pub(super) struct DemandFlags {
    /// Time to first token, as p99:2s; may be given for several percentiles
    #[arg(long, value_name = "pN:TIME", value_parser = |text: &str| Target::parse(Metric::Ttft, text), allow_hyphen_values = true)]
    ttft: Vec<Target>,
    /// A request's mean time for each later token, as p99:60ms
    #[arg(long, value_name = "pN:TIME", value_parser = |text: &str| Target::parse(Metric::Tpot, text), allow_hyphen_values = true)]
    tpot: Vec<Target>,
    /// Time to the last token, as p90:20s
    #[arg(long, value_name = "pN:TIME", value_parser = |text: &str| Target::parse(Metric::E2e, text), allow_hyphen_values = true)]
    e2e: Vec<Target>,
    /// Every prompt starts with the same this many tokens, which a prefix cache can keep
    #[arg(long, value_name = "TOKENS", value_parser = count, allow_negative_numbers = true, help_heading = "Traffic")]
    shared_prefix: Option<u32>,
}

impl DemandFlags {
    pub(super) fn workload<'a>(&self, trace: &'a Trace) -> Workload<'a> {
        let mut workload = Workload::new(trace);
        workload.targets = [&self.ttft[..], &self.tpot, &self.e2e].concat();
        workload.shared_prefix_tokens = self.shared_prefix;
        workload
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Deployment")]
pub(super) struct FeatureFlags {
    /// round-robin, least-load or cache-affinity [default: least-load]
    #[arg(long)]
    routing: Option<Routing>,
    /// Compute every prompt whole, even where the traffic shares prefixes
    #[arg(long)]
    no_prefix_caching: bool,
    /// Keep the targets with this many replicas down; they count among the replicas and in the price
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    spare: Option<u32>,
    /// The link from prefill to decode replicas in GB/s for each chip [default: --node-link-gb-s]
    #[arg(long, value_name = "GB_S", value_parser = parse_number, allow_negative_numbers = true)]
    kv_link_gb_s: Option<f64>,
    /// Decode speculatively, with this many draft tokens a step
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true, requires = "acceptance_rate")]
    draft_tokens: Option<u32>,
    /// The chance that a draft token is accepted once those before it were
    #[arg(long, value_name = "SHARE", value_parser = parse_number, allow_negative_numbers = true, requires = "draft_tokens")]
    acceptance_rate: Option<f64>,
    /// The time to draft a token, as a share of the model's decode step [default: 0.05]
    #[arg(long, value_name = "SHARE", value_parser = parse_number, allow_negative_numbers = true, requires = "draft_tokens")]
    draft_cost: Option<f64>,
    /// The draft's checkpoint for the launch line, or `mtp` for the model's own prediction layers
    #[arg(long, value_name = "NAME", requires = "draft_tokens")]
    draft_model: Option<String>,
}

impl FeatureFlags {
    /// `base` with the flags that were given.
    pub(super) fn over(&self, base: Features) -> Features {
        let speculation =
            self.draft_tokens.zip(self.acceptance_rate).map(|(draft_tokens, acceptance_rate)| Speculation {
                draft_tokens,
                acceptance_rate,
                draft_cost: self.draft_cost.unwrap_or(Speculation::DEFAULT_DRAFT_COST),
                draft_model: self.draft_model.clone(),
            });
        Features {
            routing: self.routing.unwrap_or(base.routing),
            prefix_caching: base.prefix_caching && !self.no_prefix_caching,
            speculation: speculation.or(base.speculation),
            kv_link_gb_s: self.kv_link_gb_s.or(base.kv_link_gb_s),
            spare: self.spare.unwrap_or(base.spare),
            ..base
        }
    }
}
