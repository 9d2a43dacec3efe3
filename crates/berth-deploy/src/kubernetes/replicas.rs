//! The objects that run a pool's replicas.

use berth_catalog::{EngineKind, SiliconClass};
use berth_files::excerpt;
use berth_plan::launch::{Process, RouterProgram, SERVER_PORT, Side};
use serde_json::{Map, Value, json};

use super::{Cluster, merged, mount, push};
use crate::container::CACHE_FOLDER;
use crate::names::split_label;
use crate::platforms::PLATFORMS;
use crate::pool::{Group, Pool};

const PROBE_PERIOD_S: u32 = 10;
/// The processes of one node talk through shared memory, of which a container has only 64 MB by default.
const SHARED_MEMORY_GIB: u64 = 16;
/// Where SGLang's prefill replicas arrange their transfers.
const SGLANG_BOOTSTRAP_PORT: &str = "8998";

/// The kind of object that runs a group.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Workload {
    Deployment,
    /// For a replica of several nodes.
    LeaderWorkerSet,
    /// For a router that takes a fixed list of replicas, whose addresses must then outlive their pods.
    StatefulSet,
}

impl Workload {
    pub(super) fn of(pool: &Pool, group: &Group) -> Self {
        match pool.router_program() {
            _ if group.launch.settings.nodes > 1 => Self::LeaderWorkerSet,
            Some(RouterProgram::Trtllm) => Self::StatefulSet,
            _ => Self::Deployment,
        }
    }

    pub(super) fn api_version_and_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Deployment => ("apps/v1", "Deployment"),
            Self::LeaderWorkerSet => ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
            Self::StatefulSet => ("apps/v1", "StatefulSet"),
        }
    }
}

/// The Service of a group. It cannot have the group's own name, which a LeaderWorkerSet takes for a Service.
fn service_name(group: &Group) -> String {
    format!("{}-pods", group.name)
}

/// The addresses of a StatefulSet's pods.
pub(super) fn stable_addresses(pool: &Pool, side: Side) -> Vec<String> {
    let groups = pool.groups.iter().filter(|group| group.side == side);
    let pods = groups.flat_map(|group| (0..group.launch.replicas).map(move |number| (group, number)));
    pods.map(|(group, number)| format!("{}-{number}.{}:{SERVER_PORT}", group.name, service_name(group)))
        .collect()
}

impl Cluster<'_> {
    pub(super) fn replica_objects(&self, notes: &mut Vec<String>) -> Vec<Value> {
        let pool = self.pool;
        let mut objects = Vec::new();
        for group in &pool.groups {
            objects.extend(self.config_map(&group.name, &group.launch.process));
            objects.push(self.workload(group));
            // Without a router, the replica's Service is the one that clients use.
            let name = if pool.router.is_some() { service_name(group) } else { pool.name.clone() };
            let mut service = self.service(&name, &group.name, SERVER_PORT, SERVER_PORT);
            if Workload::of(pool, group) == Workload::StatefulSet {
                service["spec"]["clusterIP"] = "None".into();
            }
            objects.push(service);
            notes.extend(self.notes_on(group));
        }
        for path in &pool.local_paths {
            notes.push(format!("Each node must have the checkpoint at {}.", excerpt(path)));
        }
        objects
    }

    fn notes_on(&self, group: &Group) -> Vec<String> {
        let mut notes = Vec::new();
        if self.node_selector(group).is_empty() && group.silicon.class != SiliconClass::Cpu {
            let key = excerpt(&group.silicon.key);
            notes.push(format!(
                "Pods may land on any accelerator. Give the label of your {key} nodes with --node-selector."
            ));
        }
        if group.launch.settings.nodes > 1 {
            notes.push("The cluster needs the LeaderWorkerSet controller.".into());
        }
        if group.launch.settings.nodes > 1 || group.side == Side::Prefill {
            notes.push(
                "The plan counts on a fast network between pods. Add your cluster's RDMA resources to them."
                    .into(),
            );
        }
        notes
    }

    fn workload(&self, group: &Group) -> Value {
        let (process, workload) = (&group.launch.process, Workload::of(self.pool, group));
        // Applying a count again would undo the autoscaler's work, so a scaled group states none.
        let is_scaled = self.pool.autoscale.is_some() && group.side == Side::Serving;
        let count = if is_scaled { json!({}) } else { json!({"replicas": group.launch.replicas}) };
        let serving_pod = self.serving_pod(group, &process.on_first_node());
        let selector = json!({"matchLabels": {"app": group.name}});
        let spec = match workload {
            Workload::Deployment => {
                json!({"progressDeadlineSeconds": self.pool.start_s, "selector": selector, "template": serving_pod})
            }
            Workload::StatefulSet => json!({
                "serviceName": service_name(group),
                "podManagementPolicy": "Parallel",
                "selector": selector,
                "template": serving_pod,
            }),
            Workload::LeaderWorkerSet => json!({
                // The leader cannot be ready before its workers have started.
                "startupPolicy": "LeaderCreated",
                "leaderWorkerTemplate": {
                    "size": group.launch.settings.nodes,
                    "restartPolicy": "RecreateGroupOnPodRestart",
                    "leaderTemplate": serving_pod,
                    // A worker serves no HTTP, so it has no probes, and no label that a Service or router selects.
                    "workerTemplate": {"spec": self.engine_pod_spec(group, &process.on_other_nodes())},
                },
            }),
        };
        let (api_version, kind) = workload.api_version_and_kind();
        self.object(api_version, kind, &group.name, json!({"spec": merged(count, spec)}))
    }

    /// The template of a pod that takes requests.
    fn serving_pod(&self, group: &Group, process: &Process) -> Value {
        let (pool, engine) = (self.pool, self.pool.engine);
        let mut spec = self.engine_pod_spec(group, process);
        let probe = |failures: u32| {
            json!({
                "httpGet": {"path": "/health", "port": SERVER_PORT},
                "periodSeconds": PROBE_PERIOD_S,
                "timeoutSeconds": engine.health_timeout_s,
                "failureThreshold": failures,
            })
        };
        let container = &mut spec["containers"][0];
        container["ports"] = json!([{"name": "http", "containerPort": SERVER_PORT}]);
        container["startupProbe"] = probe(pool.start_s.div_ceil(PROBE_PERIOD_S));
        container["readinessProbe"] = probe(3);

        let mut labels = json!({"app": group.name});
        if self.has_picker() {
            // The picker reads one of these two, depending on its release.
            labels["llm-d.ai/engine-type"] = engine.llm_d_name.clone().into();
            labels["inference.networking.k8s.io/engine-type"] = engine.llm_d_name.clone().into();
        }
        let is_dynamo = pool.router_program() == Some(RouterProgram::Dynamo);
        let mut annotations = json!({
            "prometheus.io/scrape": "true",
            "prometheus.io/port": SERVER_PORT.to_string(),
            "prometheus.io/path": if is_dynamo { "/metrics" } else { &engine.metrics_path },
        });
        if group.side == Side::Prefill && group.launch.settings.engine.kind == EngineKind::Sglang {
            annotations["sglang.ai/bootstrap-port"] = SGLANG_BOOTSTRAP_PORT.into();
        }
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    /// What every pod of a replica has: its chips, its memory and its weights.
    fn engine_pod_spec(&self, group: &Group, process: &Process) -> Value {
        let mut spec = self.pod_spec(&group.name, "engine", &group.image, process);
        push(&mut spec["containers"][0], "env", self.token_variable());
        if let Some(resource) = PLATFORMS.chip_resources.get(group.silicon.maker()) {
            spec["containers"][0]["resources"]["limits"][resource] = group.chips_per_node().into();
            push(
                &mut spec,
                "tolerations",
                json!({"key": resource, "operator": "Exists", "effect": "NoSchedule"}),
            );
        }
        let node_selector = self.node_selector(group);
        if !node_selector.is_empty() {
            spec["nodeSelector"] = node_selector.into();
        }

        let node_offload_bytes =
            group.launch.offload_bytes.map(|bytes| bytes / f64::from(group.launch.settings.nodes));
        let offload_gib = node_offload_bytes.map(|bytes| (bytes / f64::from(1 << 30)).ceil() as u64);
        // An engine may keep its offloaded KV in shared memory.
        let memory = format!("{}Gi", SHARED_MEMORY_GIB + offload_gib.unwrap_or(0));
        if offload_gib.is_some() {
            spec["containers"][0]["resources"]["requests"]["memory"] = memory.clone().into();
        }
        mount(&mut spec, "shm", "/dev/shm", json!({"emptyDir": {"medium": "Memory", "sizeLimit": memory}}));
        let cache = match &self.options.cache_claim {
            Some(claim) => json!({"persistentVolumeClaim": {"claimName": claim}}),
            None => json!({"emptyDir": {}}),
        };
        mount(&mut spec, "cache", CACHE_FOLDER, cache);
        for (number, path) in self.pool.local_paths.iter().enumerate() {
            mount(&mut spec, &format!("checkpoint-{number}"), path, json!({"hostPath": {"path": path}}));
        }
        self.add_draining(&mut spec);
        spec
    }

    /// The labels that the options give, or else those known for the accelerator.
    fn node_selector(&self, group: &Group) -> Map<String, Value> {
        let options = self.options;
        let shares_chips = group.silicon.key == self.pool.serving().silicon.key;
        let given = match group.side {
            Side::Prefill if !options.prefill_node_selector.is_empty() || !shares_chips => {
                &options.prefill_node_selector
            }
            _ => &options.node_selector,
        };
        let mut labels = given.clone();
        if given.is_empty() {
            labels.extend(PLATFORMS.node_labels.get(&group.silicon.key).cloned());
            let topology = PLATFORMS.tpu_topologies.get(&group.launch.settings.chips().to_string());
            let topology = topology.filter(|_| group.silicon.class == SiliconClass::Tpu);
            labels.extend(topology.map(|shape| format!("cloud.google.com/gke-tpu-topology={shape}")));
        }
        labels
            .iter()
            .filter_map(|label| split_label(label))
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }
}
