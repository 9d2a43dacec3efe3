//! `berth deploy`.

use std::net::SocketAddr;
use std::path::PathBuf;

use berth_deploy::{DeployOptions, Deployed, Platform};
use berth_report::text::{harmless, labelled};
use berth_scenario::SavedPlan;

use crate::exit::Outcome;
use crate::output;

const CONTAINERS: &str = "Containers";
const KUBERNETES: &str = "Kubernetes";

/// Write the files that start a saved plan on Kubernetes or with Docker Compose
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth deploy --plan plan.json --to kubernetes --out manifests --namespace llm
  berth deploy --plan plan.json --to compose --out .")]
pub(crate) struct Deploy {
    /// A plan that `berth plan --out` wrote
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// kubernetes, or compose for one host
    #[arg(long, value_name = "PLATFORM")]
    to: Platform,
    /// The folder to write into; it is created if need be
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// The start of every object's and file's name [default: the model's]
    #[arg(long)]
    name: Option<String>,
    /// Write only the pool that serves this workload
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    /// The engine's image [default: that of the planned release]
    #[arg(long, help_heading = CONTAINERS)]
    image: Option<String>,
    /// The router's image
    #[arg(long, value_name = "IMAGE", help_heading = CONTAINERS)]
    router_image: Option<String>,
    /// The checkpoint to serve, as a Hugging Face id or a path on the host [default: the plan's]
    #[arg(long, value_name = "ID|PATH", help_heading = CONTAINERS)]
    checkpoint: Option<String>,
    /// The draft's checkpoint [default: the plan's]
    #[arg(long, value_name = "ID|PATH", help_heading = CONTAINERS)]
    draft_model: Option<String>,
    /// How long a stopping replica may take to finish its requests [default: from the plan's latencies]
    #[arg(long, value_name = "TIME", value_parser = berth_files::parse_duration_s, help_heading = CONTAINERS)]
    drain: Option<f64>,
    /// The namespace of every object [default: default]
    #[arg(long, value_name = "NAME", help_heading = KUBERNETES)]
    namespace: Option<String>,
    /// Labels of the nodes to run on [default: the accelerator's usual label]
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., help_heading = KUBERNETES)]
    node_selector: Vec<String>,
    /// The same for prefill replicas
    #[arg(long, value_name = "KEY=VALUE", num_args = 1.., help_heading = KUBERNETES)]
    prefill_node_selector: Vec<String>,
    /// The Secret whose key `token` is the Hugging Face token [default: hf-token]
    #[arg(long, value_name = "NAME", help_heading = KUBERNETES)]
    token_secret: Option<String>,
    /// A PersistentVolumeClaim that keeps weights and compiled graphs between starts
    #[arg(long, value_name = "NAME", help_heading = KUBERNETES)]
    cache_claim: Option<String>,
    /// The Prometheus that the autoscaler asks [default: http://prometheus-operated.monitoring.svc:9090]
    #[arg(long, value_name = "URL", help_heading = KUBERNETES)]
    prometheus: Option<String>,
    /// The Gateway that routes to the InferencePool of --routing llm-d
    #[arg(long, value_name = "NAME", help_heading = KUBERNETES)]
    gateway: Option<String>,
    /// Where the host serves; each further pool takes the next port [default: 127.0.0.1:8000]
    #[arg(long, value_name = "ADDRESS:PORT", help_heading = "Compose")]
    listen: Option<SocketAddr>,
}

impl Deploy {
    pub(super) fn run(self) -> Outcome {
        let options = DeployOptions {
            to: self.to,
            name: self.name,
            workload: self.workload,
            image: self.image,
            router_image: self.router_image,
            checkpoint: self.checkpoint,
            draft_model: self.draft_model,
            drain_s: self.drain,
            namespace: self.namespace,
            node_selector: self.node_selector,
            prefill_node_selector: self.prefill_node_selector,
            token_secret: self.token_secret,
            cache_claim: self.cache_claim,
            prometheus: self.prometheus,
            gateway: self.gateway,
            listen: self.listen,
            force: self.force,
            confined: false,
        };
        let deployed = berth_deploy::deploy(&SavedPlan::load(&self.plan)?.pools, &options, &self.out)?;
        if self.json { output::json(&deployed) } else { output::text(text(&deployed)) }
    }
}

fn text(deployed: &Deployed) -> String {
    let files: Vec<_> = deployed.files.iter().map(|path| path.display().to_string()).collect();
    let start = std::slice::from_ref(&deployed.start_command);
    let sections =
        [("Wrote", &files[..]), ("Start", start), ("Serves", &deployed.endpoints), ("Note", &deployed.notes)];
    let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    filled
        .map(|(label, lines)| {
            labelled(label, lines.iter().map(|line| harmless(line)).collect::<Vec<_>>().join("\n"))
        })
        .collect()
}
