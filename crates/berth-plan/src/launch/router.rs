//! The router in front of a fleet's replicas.

use berth_catalog::EngineKind;
use serde_json::json;

use super::process::{Part, Process, Side, Variable, Word};
use super::server::{EVERY_ADDRESS, SERVER_PORT};
use crate::deployment::Deployment;
use crate::features::Routing;
use crate::program::router::{AFFINITY_REQUESTS, LLM_D_KV_WEIGHT, LLM_D_MATCH_WEIGHT, LLM_D_QUEUE_WEIGHT};

/// The port on which the router serves. It differs from the replicas', so that it can share a host with one.
pub const ROUTER_PORT: u16 = 8080;
/// Routers otherwise give up on their replicas after as little as 3 minutes, which a large model's start exceeds.
const REPLICA_START_TIMEOUT_S: u32 = 3600;

/// The program that routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RouterProgram {
    /// SGLang's router, which stands in front of any server with OpenAI's API, and of a split of SGLang.
    Sglang,
    /// vLLM's router, for a split of vLLM and for its sessions.
    Vllm,
    /// `trtllm-serve disaggregated`, for a split of TensorRT-LLM.
    Trtllm,
    /// llm-d's endpoint picker, which a Kubernetes gateway asks where to send each request.
    LlmD,
    /// Dynamo's frontend.
    Dynamo,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Router {
    pub program: RouterProgram,
    routing: Routing,
    /// None if the fleet is not split.
    prefill_replicas: Option<u32>,
    serving_replicas: u32,
}

/// The pods of a fleet on Kubernetes. Each selector is one `label=value`.
pub struct PodSelectors<'a> {
    pub namespace: &'a str,
    pub prefill: &'a str,
    pub serving: &'a str,
}

impl Router {
    /// None if the fleet is always one replica.
    pub(super) fn of(deployment: &Deployment) -> Option<Self> {
        let features = &deployment.features;
        let prefill_replicas = deployment.prefill.as_ref().map(|group| group.replicas);
        let is_split = prefill_replicas.is_some();
        let program = match (features.routing, deployment.serving.layout.engine.kind) {
            (Routing::Dynamo, _) => RouterProgram::Dynamo,
            (Routing::LlmD, _) if !is_split => RouterProgram::LlmD,
            (Routing::Session, EngineKind::Vllm) => RouterProgram::Vllm,
            (_, EngineKind::Vllm) if is_split => RouterProgram::Vllm,
            (_, EngineKind::Trtllm) if is_split => RouterProgram::Trtllm,
            _ => RouterProgram::Sglang,
        };
        let serving_replicas = deployment.serving.replicas;
        let is_needed = is_split || serving_replicas > 1 || features.autoscale.is_some();
        is_needed.then_some(Self { program, routing: features.routing, prefill_replicas, serving_replicas })
    }

    /// The router with a fixed list of replicas, if it takes one.
    pub fn process(&self) -> Process {
        match self.program {
            RouterProgram::Sglang | RouterProgram::Vllm => self.with_listed_replicas(),
            RouterProgram::Trtllm => self.trtllm_process(),
            RouterProgram::LlmD => llm_d_process(),
            RouterProgram::Dynamo => dynamo_process(),
        }
    }

    /// The router as it finds its replicas among a cluster's pods; none if it has no such mode.
    pub fn process_watching(&self, pods: &PodSelectors) -> Option<Process> {
        if !matches!(self.program, RouterProgram::Sglang | RouterProgram::Vllm) {
            return None;
        }
        let mut process = self.without_replicas();
        process
            .switch("--service-discovery")
            .flag("--service-discovery-namespace", pods.namespace)
            .flag("--service-discovery-port", SERVER_PORT);
        match self.prefill_replicas {
            Some(_) => {
                process.flag("--prefill-selector", pods.prefill).flag("--decode-selector", pods.serving)
            }
            None => process.flag("--selector", pods.serving),
        };
        Some(process)
    }

    fn with_listed_replicas(&self) -> Process {
        let each = |side, pattern| Part::EachReplica { side, pattern };
        let mut process = self.without_replicas();
        match (self.prefill_replicas, self.program) {
            (None, _) => process.switch("--worker-urls").word(each(Side::Serving, "http://%s")),
            // 8998 is where SGLang's prefill replicas arrange their transfers.
            (Some(_), RouterProgram::Sglang) => process.word(each(Side::Prefill, "--prefill http://%s 8998")),
            (Some(_), _) => process.word(each(Side::Prefill, "--prefill http://%s")),
        };
        if self.prefill_replicas.is_some() {
            process.word(each(Side::Serving, "--decode http://%s"));
        }
        process
    }

    /// vLLM's router descends from SGLang's, and they share most flags.
    fn without_replicas(&self) -> Process {
        let (is_split, is_vllm) = (self.prefill_replicas.is_some(), self.program == RouterProgram::Vllm);
        let mut process = Process::default();
        if is_vllm {
            process.switch("vllm-router").switch_if(is_split, "--vllm-pd-disaggregation");
            process.flag("--worker-startup-timeout-secs", REPLICA_START_TIMEOUT_S);
        } else {
            process.command(&["python3", "-m", "sglang_router.launch_router"]);
            process.switch_if(is_split, "--pd-disaggregation");
        }
        // Neither router has a policy of least load. `cache_aware` takes the least loaded replica whenever the
        // loads differ by more than both of its thresholds, so at thresholds of 0 and 1 it always does.
        let (policy, load_gap) = match self.routing {
            Routing::RoundRobin => ("round_robin", None),
            Routing::LeastLoad => ("cache_aware", Some(0)),
            Routing::CacheAffinity => ("cache_aware", Some(AFFINITY_REQUESTS)),
            Routing::Session if is_vllm => ("consistent_hash", None),
            Routing::Session => ("manual", None),
            Routing::Sglang | Routing::LlmD | Routing::Dynamo => ("cache_aware", None),
        };
        process
            .flag("--policy", policy)
            .flag_if("--balance-abs-threshold", load_gap)
            .flag_if("--balance-rel-threshold", load_gap.and(Some(1)));
        // Replicas that only decode have no prefix cache to aim at.
        if is_split && policy == "cache_aware" && load_gap != Some(0) {
            process.flag("--decode-policy", "power_of_two");
        }
        process.flag("--host", EVERY_ADDRESS).flag("--port", ROUTER_PORT);
        process
    }

    fn trtllm_process(&self) -> Process {
        let (prefill_rule, decode_rule) = match self.routing {
            Routing::RoundRobin => ("round_robin", "round_robin"),
            Routing::LeastLoad => ("load_balancing", "load_balancing"),
            _ => ("kv_cache_aware", "load_balancing"),
        };
        let side = |replicas: u32, rule: &str, marker: &str| json!({"num_instances": replicas, "router": {"type": rule}, "urls": [marker]});
        let config = json!({
            "hostname": EVERY_ADDRESS,
            "port": ROUTER_PORT,
            "backend": "pytorch",
            "context_servers": side(self.prefill_replicas.unwrap_or(0), prefill_rule, "PREFILL"),
            "generation_servers": side(self.serving_replicas, decode_rule, "DECODE"),
        });
        // YAML allows a comma after the last entry of a list.
        let each = |side| Part::EachReplica { side, pattern: "\"%s\"," };
        let contents = Word::text(config)
            .fill("\"PREFILL\"", each(Side::Prefill))
            .fill("\"DECODE\"", each(Side::Serving));
        let mut process = Process::new(&["trtllm-serve", "disaggregated"]);
        process.flag("--server_start_timeout", REPLICA_START_TIMEOUT_S);
        process.file_flag("--config_file", "trtllm-router.yaml", contents);
        process
    }

    /// Whether the router reads from the replicas what they store and evict.
    pub(super) fn reads_cache_events(&self) -> bool {
        self.program == RouterProgram::Trtllm
            && !matches!(self.routing, Routing::RoundRobin | Routing::LeastLoad)
    }

    /// What whoever runs the router should know.
    pub(super) fn note(&self) -> Option<String> {
        let session_header = |name| format!("Clients must send each session's id in the header {name}.");
        Some(match (self.routing, self.program) {
            (Routing::RoundRobin | Routing::LeastLoad, _) | (_, RouterProgram::Dynamo) => return None,
            (Routing::Sglang, RouterProgram::Sglang | RouterProgram::Vllm) => return None,
            (Routing::Session, RouterProgram::Vllm) => session_header("X-Session-ID"),
            (Routing::Session, RouterProgram::Sglang) => session_header("X-SMG-Routing-Key"),
            (_, RouterProgram::LlmD) => {
                "llm-d's picker runs on Kubernetes, behind a gateway. `berth deploy` writes \
                                         its Deployment and its InferencePool."
                    .into()
            }
            (routing, _) => format!(
                "The router's policy is the nearest that it has to {routing}, so its cache hits may differ from \
                 those simulated."
            ),
        })
    }
}

fn llm_d_process() -> Process {
    let scorers = [
        ("prefix-cache-scorer", LLM_D_MATCH_WEIGHT),
        ("queue-scorer", LLM_D_QUEUE_WEIGHT),
        ("kv-cache-utilization-scorer", LLM_D_KV_WEIGHT),
    ];
    let weighted = scorers.map(|(name, weight)| json!({"pluginRef": name, "weight": weight}));
    let config = json!({
        "apiVersion": "inference.networking.x-k8s.io/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": scorers.map(|(name, _)| json!({"type": name})),
        "schedulingProfiles": [{"name": "default", "plugins": weighted}],
    });
    let mut process = Process::new(&["epp", "--pool-name"]);
    process.word(Variable::InferencePool).file_flag("--config-file", "llm-d.yaml", Word::text(config));
    process
}

fn dynamo_process() -> Process {
    let mut process = Process::new(&["python3", "-m", "dynamo.frontend"]);
    process.flag("--router-mode", "kv").flag("--http-port", ROUTER_PORT);
    process.set_env("ETCD_ENDPOINTS", Variable::EtcdUrl);
    process
}
