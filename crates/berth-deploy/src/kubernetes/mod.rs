//! A pool as Kubernetes objects: a file for its replicas, one for its router and one for its autoscaler.

mod replicas;
mod router;
mod scaler;

use berth_plan::launch::{Process, SERVER_PORT};
use berth_scenario::Result;
use serde_json::{Map, Value, json};

use crate::container::{FILES_FOLDER, Gaps, node_address_variables};
use crate::options::DeployOptions;
use crate::pool::Pool;
use crate::{File, Rendered};

/// A stopping pod keeps serving for this long, while routers and Services forget it.
const FORGET_S: u32 = 30;

/// One pool on one cluster.
struct Cluster<'a> {
    pool: &'a Pool,
    options: &'a DeployOptions,
    gaps: Gaps<'a>,
}

pub(crate) fn render(pool: &Pool, options: &DeployOptions, rendered: &mut Rendered) -> Result<()> {
    let addresses = |side| replicas::stable_addresses(pool, side);
    let cluster = Cluster { pool, options, gaps: Gaps { pool, addresses: &addresses } };
    let files = [
        ("", "The replicas", cluster.replica_objects(&mut rendered.notes)),
        ("-router", "The router", cluster.router_objects(&mut rendered.notes)),
        ("-scaler", "The autoscaler", cluster.scaler_objects(&mut rendered.notes)?),
    ];
    for (suffix, subject, objects) in files.into_iter().filter(|(.., objects)| !objects.is_empty()) {
        let title = format!("{subject} of {}", pool.summary);
        rendered.files.push(File::yaml(format!("{}{suffix}.yaml", pool.name), &title, &objects));
    }
    rendered.endpoints.push(match (cluster.has_picker(), &options.gateway) {
        (false, _) => format!("http://{}.{}:{SERVER_PORT}/v1", pool.name, options.namespace()),
        (true, Some(gateway)) => format!("/v1 of the gateway {gateway}"),
        (true, None) => format!("a gateway's route to the InferencePool {}", pool.name),
    });
    Ok(())
}

impl Cluster<'_> {
    /// `body` has the fields that follow `metadata`.
    fn object(&self, api_version: &str, kind: &str, name: &str, body: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.options.namespace()});
        merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), body)
    }

    /// A Service on `port` for the pods labelled `app`.
    fn service(&self, name: &str, app: &str, port: u16, target_port: u16) -> Value {
        let ports = json!([{"name": "http", "port": port, "targetPort": target_port}]);
        self.object("v1", "Service", name, json!({"spec": {"selector": {"app": app}, "ports": ports}}))
    }

    /// A ConfigMap with the process's files, if it has any.
    fn config_map(&self, name: &str, process: &Process) -> Option<Value> {
        let files =
            process.files.iter().map(|(file, contents)| (file.to_string(), self.gaps.plain(contents).into()));
        let data: Map<_, _> = files.collect();
        (!data.is_empty()).then(|| self.object("v1", "ConfigMap", name, json!({"data": data})))
    }

    /// The start of a pod's `spec`: one container that runs the process, with the files of the ConfigMap `name`.
    fn pod_spec(&self, name: &str, container_name: &str, image: &str, process: &Process) -> Value {
        let mut arguments = self.gaps.argv(process);
        // Images have different entry points, so the program is always named.
        let first_flag = arguments.iter().position(|word| word.starts_with("--")).unwrap_or(1);
        let command: Vec<_> = arguments.drain(..first_flag).collect();
        // A Service named `vllm` would otherwise set VLLM_PORT to a URL, which stops vLLM from starting.
        let mut spec = json!({
            "enableServiceLinks": false,
            "containers": [{"name": container_name, "image": image, "command": command, "args": arguments}],
        });
        let container = &mut spec["containers"][0];
        for (variable, value) in self.gaps.env(process) {
            push(container, "env", json!({"name": variable, "value": value}));
        }
        for variable in node_address_variables(process) {
            push(
                container,
                "env",
                json!({"name": variable, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}),
            );
        }
        if !process.files.is_empty() {
            mount(&mut spec, "files", FILES_FOLDER, json!({"configMap": {"name": name}}));
        }
        spec
    }

    /// The hub's token. The Secret is optional, as open models need none.
    fn token_variable(&self) -> Value {
        let secret = self.options.token_secret.as_deref().unwrap_or("hf-token");
        json!({"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": secret, "key": "token", "optional": true}}})
    }

    /// Lets a pod finish its requests when it is stopped.
    fn add_draining(&self, spec: &mut Value) {
        spec["containers"][0]["lifecycle"] =
            json!({"preStop": {"exec": {"command": ["sleep", FORGET_S.to_string()]}}});
        spec["terminationGracePeriodSeconds"] = (FORGET_S + self.pool.drain_s).into();
    }
}

/// The fields of two objects, in order.
fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut first, second) {
        fields.extend(more);
    }
    first
}

/// Adds to the list in `field`, which need not exist yet.
fn push(object: &mut Value, field: &str, item: Value) {
    match &mut object[field] {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

/// Gives the pod a volume, and mounts it in the pod's container.
fn mount(spec: &mut Value, name: &str, path: &str, source: Value) {
    let mut mounted = json!({"name": name, "mountPath": path});
    if source.get("hostPath").is_some() {
        mounted["readOnly"] = true.into();
    }
    push(&mut spec["containers"][0], "volumeMounts", mounted);
    push(spec, "volumes", merged(json!({"name": name}), source));
}
