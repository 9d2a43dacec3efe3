//! A plan as one Docker Compose file, for one host.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;

use berth_catalog::SiliconClass;
use berth_files::excerpt;
use berth_plan::launch::{Process, ROUTER_PORT, RouterProgram, SERVER_PORT, Side};
use berth_scenario::{Error, Result};
use serde_json::{Map, Value, json};

use crate::container::{CACHE_FOLDER, ETCD_PORT, FILES_FOLDER, Gaps, etcd_command, node_address_variables};
use crate::options::DeployOptions;
use crate::platforms::PLATFORMS;
use crate::pool::{Group, Pool};
use crate::{File, Rendered};

/// The servers ask for no key, so only this host reaches them unless `--listen` says otherwise.
const DEFAULT_ADDRESS: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// More services than this are not for one host, even without accelerators.
const MAX_REPLICAS: u32 = 64;

#[derive(Default)]
struct Project {
    services: Map<String, Value>,
    configs: Map<String, Value>,
    /// The id of the first accelerator that no service has yet.
    next_chip: u32,
}

pub(crate) fn render(pools: &mut [Pool], options: &DeployOptions, rendered: &mut Rendered) -> Result<()> {
    for pool in pools.iter_mut() {
        if let (Some(policy), Some(serving)) = (pool.autoscale, pool.groups.last_mut()) {
            serving.launch.replicas = policy.max_replicas;
            let most = policy.max_replicas;
            rendered
                .notes
                .push(format!("Compose has no autoscaler, so {} runs its most replicas, {most}.", pool.name));
        }
    }
    check_one_host(pools, &mut rendered.notes)?;

    let mut project = Project::default();
    let first = options.listen.unwrap_or(SocketAddr::from((DEFAULT_ADDRESS, SERVER_PORT)));
    for (pool, offset) in pools.iter().zip(0..) {
        let port = first.port().checked_add(offset).filter(|_| first.port() > 0);
        let port = port
            .ok_or_else(|| Error::invalid("--listen needs a port from 1, with room for one for each pool"))?;
        let listen = SocketAddr::new(first.ip(), port);
        project.add_pool(pool, listen);
        rendered.endpoints.push(format!("http://{listen}/v1"));
    }
    let name = options.name.as_ref().unwrap_or(&pools[0].name);
    let mut document = json!({"name": name, "services": project.services, "volumes": {"cache": {}}});
    if !project.configs.is_empty() {
        document["configs"] = project.configs.into();
    }
    let title = pools.iter().map(|pool| &*pool.summary).collect::<Vec<_>>().join(", and ");
    rendered.files.push(File::yaml("compose.yaml".into(), &title, &[document]));
    Ok(())
}

fn check_one_host(pools: &[Pool], notes: &mut Vec<String>) -> Result<()> {
    let refuse = |cause: String| Err(Error::invalid(format!("{cause}; use --to kubernetes")));
    if pools.iter().any(|pool| pool.router_program() == Some(RouterProgram::LlmD)) {
        return refuse("llm-d's router runs only on Kubernetes".into());
    }
    let groups = || pools.iter().flat_map(|pool| &pool.groups);
    if let Some(group) = groups().find(|group| !["nvidia", "amd", "cpu"].contains(&group.silicon.maker())) {
        return refuse(format!("berth writes no Compose file for {}", excerpt(&group.silicon.key)));
    }
    if let Some(nodes) = groups().map(|group| group.launch.settings.nodes).find(|&nodes| nodes > 1) {
        return refuse(format!("Compose is for one host, and a replica of this plan spans {nodes}"));
    }
    let on_gpus = || groups().filter(|group| group.silicon.class == SiliconClass::Gpu);
    let chips: u32 = on_gpus().map(|group| group.launch.replicas * group.chips_per_node()).sum();
    if let Some(most) = on_gpus().map(|group| group.silicon.chips_per_node).max().filter(|&most| chips > most)
    {
        return refuse(format!(
            "Compose is for one host, which has at most {most} of the plan's {chips} GPUs"
        ));
    }
    if groups().map(|group| group.launch.replicas).sum::<u32>() > MAX_REPLICAS {
        return refuse(format!("Compose is for one host, and the plan has over {MAX_REPLICAS} replicas"));
    }
    if on_gpus().zip(on_gpus().skip(1)).any(|(one, next)| one.silicon.key != next.silicon.key) {
        notes.push(
            "The plan has several kinds of GPU. Check each service's GPU ids against your host's.".into(),
        );
    }
    Ok(())
}

fn service_names(group: &Group) -> impl Iterator<Item = String> {
    (0..group.launch.replicas).map(|number| format!("{}-{number}", group.name))
}

impl Project {
    fn add_pool(&mut self, pool: &Pool, listen: SocketAddr) {
        let addresses = |side: Side| -> Vec<String> {
            let names = pool.groups.iter().filter(|group| group.side == side).flat_map(service_names);
            names.map(|name| format!("{name}:{SERVER_PORT}")).collect()
        };
        let gaps = Gaps { pool, addresses: &addresses };
        let is_dynamo = pool.router_program() == Some(RouterProgram::Dynamo);
        if is_dynamo {
            let etcd = json!({
                "image": PLATFORMS.etcd_image,
                "command": etcd_command(pool),
                "expose": [ETCD_PORT],
                "restart": "unless-stopped",
            });
            self.services.insert(pool.etcd_name(), etcd);
        }
        let mut healthy_replicas = Map::new();
        for group in &pool.groups {
            // Each replica is a service of its own, because copies of one service would all get the same GPUs.
            for name in service_names(group) {
                let mut service = self.replica(&gaps, group);
                if is_dynamo {
                    service["depends_on"] = json!([pool.etcd_name()]);
                }
                if pool.router.is_none() {
                    service["ports"] = json!([format!("{listen}:{SERVER_PORT}")]);
                }
                healthy_replicas.insert(name.clone(), json!({"condition": "service_healthy"}));
                self.services.insert(name, service);
            }
        }
        if let Some(router) = &pool.router {
            let mut service = self.service(&gaps, &pool.router_name(), &pool.router_image, &router.process());
            if matches!(router.program, RouterProgram::Dynamo | RouterProgram::Trtllm) {
                // These routers tokenise prompts, so they fetch the model's tokenizer.
                service["environment"]["HF_TOKEN"] = Value::Null;
            }
            service["ports"] = json!([format!("{listen}:{ROUTER_PORT}")]);
            service["depends_on"] = healthy_replicas.into();
            self.services.insert(pool.router_name(), service);
        }
    }

    /// A service that runs the process. Its files become configs whose names start with `owner`.
    fn service(&mut self, gaps: &Gaps, owner: &str, image: &str, process: &Process) -> Value {
        let mut command = gaps.argv(process);
        // Images have different entry points, so the program is always named.
        let mut entrypoint = vec![command.remove(0)];
        let exports: String =
            node_address_variables(process).map(|name| format!("{name}=$$(hostname -i) ")).collect();
        if !exports.is_empty() {
            // The arguments pass through the shell as "$@", and so stay text.
            entrypoint
                .splice(0..0, ["sh".into(), "-c".into(), format!("{exports}exec \"$$@\""), "sh".into()]);
        }
        let mut service = json!({"image": image, "entrypoint": entrypoint, "command": command});
        for (name, value) in gaps.env(process) {
            service["environment"][name] = value.into();
        }
        let mut mounted = Vec::new();
        for (file, contents) in &process.files {
            let config = format!("{owner}-{file}");
            mounted.push(json!({"source": config, "target": format!("{FILES_FOLDER}/{file}")}));
            self.configs.insert(config, json!({"content": gaps.escaped(contents)}));
        }
        if !mounted.is_empty() {
            service["configs"] = mounted.into();
        }
        service["restart"] = "unless-stopped".into();
        service["stop_grace_period"] = format!("{}s", gaps.pool.drain_s).into();
        service
    }

    fn replica(&mut self, gaps: &Gaps, group: &Group) -> Value {
        let pool = gaps.pool;
        let mut service = self.service(gaps, &group.name, &group.image, &group.launch.process);
        // With no value here, the token comes from the environment of `docker compose`.
        service["environment"]["HF_TOKEN"] = Value::Null;
        service["ipc"] = "host".into();
        let checkpoints = pool.local_paths.iter().map(|path| {
            let path = path.replace('$', "$$");
            json!({"type": "bind", "source": path, "target": path, "read_only": true})
        });
        service["volumes"] =
            [json!(format!("cache:{CACHE_FOLDER}"))].into_iter().chain(checkpoints).collect();
        service["healthcheck"] = json!({
            "test": ["CMD", "curl", "-fs", format!("http://localhost:{SERVER_PORT}/health")],
            "timeout": format!("{}s", pool.engine.health_timeout_s),
            "start_period": format!("{}s", pool.start_s),
        });
        match group.silicon.maker() {
            "nvidia" => {
                let ids = self.take_chips(group).map(|id| id.to_string()).collect::<Vec<_>>();
                let device = json!({"driver": "nvidia", "device_ids": ids, "capabilities": ["gpu"]});
                service["deploy"] = json!({"resources": {"reservations": {"devices": [device]}}});
            }
            "amd" => {
                let ids = self.take_chips(group).map(|id| id.to_string()).collect::<Vec<_>>();
                service["environment"]["HIP_VISIBLE_DEVICES"] = ids.join(",").into();
                service["devices"] = json!(["/dev/kfd", "/dev/dri"]);
                service["group_add"] = json!(["video"]);
            }
            _ => {}
        }
        service
    }

    fn take_chips(&mut self, group: &Group) -> Range<u32> {
        let first = self.next_chip;
        self.next_chip += group.chips_per_node();
        first..self.next_chip
    }
}
