//! The objects that run a pool's router.

use berth_plan::launch::{PodSelectors, Process, ROUTER_PORT, RouterProgram, SERVER_PORT};
use serde_json::{Value, json};

use super::{Cluster, push};
use crate::container::{ETCD_PORT, etcd_command};
use crate::platforms::PLATFORMS;

/// A gateway asks llm-d's picker on the first port, and the second answers health checks. Both speak gRPC.
const PICKER_PORT: u16 = 9002;
const PICKER_HEALTH_PORT: u16 = 9003;
const INFERENCE_GROUP: &str = "inference.networking.k8s.io";

impl Cluster<'_> {
    pub(super) fn has_picker(&self) -> bool {
        self.pool.router_program() == Some(RouterProgram::LlmD)
    }

    pub(super) fn router_objects(&self, notes: &mut Vec<String>) -> Vec<Value> {
        let Some(router) = &self.pool.router else { return Vec::new() };
        if self.has_picker() {
            return self.picker_objects(router.process(), notes);
        }
        let (pool, name) = (self.pool, self.pool.router_name());
        let [prefill, serving] = [&pool.groups[0], pool.serving()].map(|group| format!("app={}", group.name));
        let pods = PodSelectors { namespace: self.options.namespace(), prefill: &prefill, serving: &serving };
        let watching = router.process_watching(&pods);
        let is_watching = watching.is_some();
        let process = watching.unwrap_or_else(|| router.process());

        let mut objects = Vec::from_iter(self.config_map(&name, &process));
        let mut spec = self.pod_spec(&name, "router", &pool.router_image, &process);
        let container = &mut spec["containers"][0];
        container["ports"] = json!([{"name": "http", "containerPort": ROUTER_PORT}]);
        container["readinessProbe"] = json!({"httpGet": {"path": "/health", "port": ROUTER_PORT}});
        if is_watching {
            objects.extend(self.permission_to_watch(json!([{"apiGroups": [""], "resources": ["pods"]}])));
            spec["serviceAccountName"] = name.clone().into();
        } else {
            // These routers tokenise prompts, so they fetch the model's tokenizer.
            push(container, "env", self.token_variable());
        }
        self.add_draining(&mut spec);
        objects.extend([
            self.single_pod(&name, spec),
            self.service(&pool.name, &name, SERVER_PORT, ROUTER_PORT),
        ]);

        if router.program == RouterProgram::Dynamo {
            let etcd = pool.etcd_name();
            let container =
                json!({"name": "etcd", "image": PLATFORMS.etcd_image, "command": etcd_command(pool)});
            // A Service whose name starts with `etcd` would set variables that etcd reads as flags.
            objects.push(
                self.single_pod(&etcd, json!({"enableServiceLinks": false, "containers": [container]})),
            );
            objects.push(self.service(&etcd, &etcd, ETCD_PORT, ETCD_PORT));
        }
        objects
    }

    /// llm-d's picker, the InferencePool that names it, and the route from a gateway.
    fn picker_objects(&self, mut process: Process, notes: &mut Vec<String>) -> Vec<Value> {
        let (pool, name) = (self.pool, self.pool.router_name());
        process.flag("--pool-namespace", self.options.namespace());
        let mut spec = self.pod_spec(&name, "picker", &pool.router_image, &process);
        spec["serviceAccountName"] = name.clone().into();
        let container = &mut spec["containers"][0];
        // The picker's images start it themselves, from paths that differ.
        container.as_object_mut().map(|fields| fields.shift_remove("command"));
        container["ports"] = json!([{"name": "grpc", "containerPort": PICKER_PORT}]);
        container["readinessProbe"] =
            json!({"grpc": {"port": PICKER_HEALTH_PORT, "service": "inference-extension"}});
        let mut service = self.service(&name, &name, PICKER_PORT, PICKER_PORT);
        service["spec"]["ports"][0]["name"] = "grpc".into();
        service["spec"]["ports"][0]["appProtocol"] = "http2".into();
        let inference_pool = json!({"spec": {
            "selector": {"matchLabels": {"app": pool.serving().name}},
            "targetPorts": [{"number": SERVER_PORT}],
            "endpointPickerRef": {"name": name, "port": {"number": PICKER_PORT}},
        }});

        let mut objects = Vec::from_iter(self.config_map(&name, &process));
        objects.extend(self.permission_to_watch(json!([
            {"apiGroups": [""], "resources": ["pods"]},
            {"apiGroups": [INFERENCE_GROUP], "resources": ["inferencepools"]},
            {"apiGroups": ["inference.networking.x-k8s.io"], "resources": ["inferenceobjectives", "inferencemodelrewrites"]},
        ])));
        objects.extend([self.single_pod(&name, spec), service]);
        objects.push(self.object(
            &format!("{INFERENCE_GROUP}/v1"),
            "InferencePool",
            &pool.name,
            inference_pool,
        ));
        notes.push("The cluster needs a gateway with the Gateway API Inference Extension.".into());
        match &self.options.gateway {
            Some(gateway) => {
                let backend = json!({"group": INFERENCE_GROUP, "kind": "InferencePool", "name": pool.name});
                let route = json!({"spec": {"parentRefs": [{"name": gateway}], "rules": [{"backendRefs": [backend]}]}});
                objects.push(self.object("gateway.networking.k8s.io/v1", "HTTPRoute", &pool.name, route));
            }
            None => notes.push("Name that gateway with --gateway to get the route from it too.".into()),
        }
        objects
    }

    /// A Deployment of one pod. A second router would know only its own share of each replica's load.
    fn single_pod(&self, name: &str, pod_spec: Value) -> Value {
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec});
        let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template});
        self.object("apps/v1", "Deployment", name, json!({"spec": spec}))
    }

    /// The router's account, which may read the resources of `rules` in its own namespace and nothing else.
    fn permission_to_watch(&self, mut rules: Value) -> [Value; 3] {
        const RBAC: &str = "rbac.authorization.k8s.io";
        for rule in rules.as_array_mut().into_iter().flatten() {
            rule["verbs"] = json!(["get", "list", "watch"]);
        }
        let (name, api_version) = (self.pool.router_name(), format!("{RBAC}/v1"));
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.options.namespace()}],
        });
        [
            self.object("v1", "ServiceAccount", &name, json!({})),
            self.object(&api_version, "Role", &name, json!({"rules": rules})),
            self.object(&api_version, "RoleBinding", &name, binding),
        ]
    }
}
