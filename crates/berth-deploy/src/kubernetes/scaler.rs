//! The KEDA ScaledObject that carries out a plan's scaling policy.

use berth_plan::autoscale::policy::{
    RATE_LIMIT_PERIOD_S, SCALE_DOWN_PERCENT, SCALE_DOWN_WINDOW_S, SCALE_UP_PERCENT, SCALE_UP_REPLICAS,
    SCALE_UP_WINDOW_S, SCRAPE_INTERVAL_S, SYNC_PERIOD_S, ScalingSignal,
};
use berth_scenario::{Error, Result};
use serde_json::{Value, json};

use super::Cluster;
use super::replicas::Workload;

/// Where the Prometheus operator's usual installation serves.
const DEFAULT_PROMETHEUS: &str = "http://prometheus-operated.monitoring.svc:9090";

impl Cluster<'_> {
    pub(super) fn scaler_objects(&self, notes: &mut Vec<String>) -> Result<Vec<Value>> {
        let Some(policy) = self.pool.autoscale else { return Ok(Vec::new()) };
        let group = self.pool.serving();
        let (api_version, kind) = Workload::of(self.pool, group).api_version_and_kind();
        let limit = |kind: &str, value: u32| json!({"type": kind, "value": value, "periodSeconds": RATE_LIMIT_PERIOD_S});
        let behavior = json!({
            "scaleUp": {
                "stabilizationWindowSeconds": SCALE_UP_WINDOW_S,
                "selectPolicy": "Max",
                "policies": [limit("Pods", SCALE_UP_REPLICAS), limit("Percent", SCALE_UP_PERCENT)],
            },
            "scaleDown": {
                "stabilizationWindowSeconds": SCALE_DOWN_WINDOW_S,
                "selectPolicy": "Max",
                "policies": [limit("Percent", SCALE_DOWN_PERCENT)],
            },
        });
        let prometheus = self.options.prometheus.as_deref().unwrap_or(DEFAULT_PROMETHEUS);
        let trigger = json!({
            "type": "prometheus",
            // The query gives the whole fleet's value, and the threshold is for one replica.
            "metricType": "AverageValue",
            "metadata": {
                "serverAddress": prometheus,
                "query": self.query(policy.signal)?,
                "threshold": policy.threshold.to_string(),
                // An empty result would otherwise count as no load, and shrink a fleet that is merely not scraped.
                "ignoreNullValues": "false",
            },
        });
        let spec = json!({
            "scaleTargetRef": {"apiVersion": api_version, "kind": kind, "name": group.name},
            "minReplicaCount": policy.min_replicas,
            "maxReplicaCount": policy.max_replicas,
            "pollingInterval": SYNC_PERIOD_S,
            "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}},
            "triggers": [trigger],
        });
        notes.push(format!(
            "The cluster needs KEDA, and a Prometheus at {prometheus} that scrapes the pods every \
             {SCRAPE_INTERVAL_S} s and labels them with `namespace` and `pod`."
        ));
        Ok(vec![self.object("keda.sh/v1alpha1", "ScaledObject", &group.name, json!({"spec": spec}))])
    }

    /// PromQL for the signal, summed over the replicas that decode.
    fn query(&self, signal: ScalingSignal) -> Result<String> {
        let (group, engine) = (self.pool.serving(), self.pool.engine);
        let pod_suffix = match Workload::of(self.pool, group) {
            Workload::Deployment => "[a-z0-9]+-[a-z0-9]+",
            // A leader has its replica's number, and a worker one more number after that.
            Workload::LeaderWorkerSet => "[0-9]+",
            Workload::StatefulSet => {
                return Err(Error::invalid(
                    "TensorRT-LLM's router takes a fixed list of replicas, so its split cannot be autoscaled; plan \
                     with --routing dynamo, or with --engine vllm or sglang",
                ));
            }
        };
        let pods = format!(r#"namespace="{}",pod=~"{}-{pod_suffix}""#, self.options.namespace(), group.name);
        // Ranks of data-parallel attention have requests of their own. Any other series of one pod repeat the same
        // requests or a part of them, such as those of each tensor rank or priority.
        let of_each_rank = |metric: &str| format!("max by (pod, engine, dp_rank) ({metric}{{{pods}}})");
        let total = |metric: &str| format!("sum({})", of_each_rank(metric));
        match (signal, &engine.kv_usage) {
            (ScalingSignal::InFlight, _) => {
                Ok(format!("{} + {}", total(&engine.running), total(&engine.waiting)))
            }
            (ScalingSignal::Queue, _) => Ok(total(&engine.waiting)),
            (ScalingSignal::Kv, Some(metric)) => Ok(format!("sum(avg by (pod) ({}))", of_each_rank(metric))),
            (ScalingSignal::Kv, None) => Err(Error::invalid(
                "this engine does not report its KV use; plan with --scale-on in-flight or queue",
            )),
        }
    }
}
