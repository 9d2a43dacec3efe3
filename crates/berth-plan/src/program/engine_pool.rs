//! Writes pools of identical replicas, the transfer of KV between two pools, and a request's path through them.

use super::engine::{Engine, Role};
use super::router::Router;
use super::scaler::Scaler;
use super::text::Text;
use super::{CHOSEN_REPLICA, PREFILL_QUEUE, SERVING_QUEUE, Source};
use crate::autoscale::policy::ScalingPolicy;
use crate::deployment::Group;
use crate::features::Features;
use crate::workload::Workload;

/// The attribute that holds the index of a request's prefill replica.
pub(crate) const CHOSEN_PREFILLER: &str = "i";

/// The pools of a deployment.
pub(super) struct Pools<'a> {
    prefill: Option<Pool<'a>>,
    serving: Pool<'a>,
}

impl<'a> Pools<'a> {
    pub(super) fn new(source: &'a Source<'a>) -> Self {
        let Source { deployment, started, .. } = source;
        let pool = |group: &Group, replica, role| Pool {
            engine: Engine::new(source, replica, role),
            replicas: group.replicas - deployment.features.spare,
            features: &deployment.features,
            workload: source.workload,
        };
        let prefill = deployment.prefill.as_ref().zip(started.prefill.as_ref());
        let role = if prefill.is_some() { Role::Decode } else { Role::Both };
        Self {
            prefill: prefill.map(|(group, replica)| pool(group, replica, Role::Prefill)),
            serving: pool(&deployment.serving, &started.serving, role),
        }
    }

    /// Writes what stands above `fn main()`.
    pub(super) fn write_constants(&self, out: &mut Text) {
        if self.prefill.is_some() {
            out.line("use \"std/kvt\";\nuse \"std/share\";");
        }
        out.blank_line();
        for pool in self.prefill.iter().chain([&self.serving]) {
            let size = pool.policy().map_or(pool.replicas, |policy| policy.max_replicas);
            out.line(format!("let {} = {size};", pool.size_name()));
        }
    }

    /// Writes the stages that a request passes before it reaches an engine.
    pub(super) fn write_front_end(&self, out: &mut Text) {
        let servers = |pool: &Pool| match pool.engine.replica.settings.attention_dp() {
            1 => pool.size_name(),
            ranks => format!("{ranks} * {}", pool.size_name()),
        };
        let servers: Vec<_> = self.prefill.iter().chain([&self.serving]).map(servers).collect();
        out.line("// Each server reads and tokenises one request at a time.");
        out.line(format!("stage intake : fifo({});", servers.join(" + ")));
        out.line("// The network, and queues between a server's processes.");
        out.line("stage front_end : delay;");
    }

    pub(super) fn write_declarations(&self, out: &mut Text) {
        let Some(prefill) = &self.prefill else { return self.serving.write_queue(out) };
        prefill.write_queue(out);
        out.blank_line();
        self.serving.write_queue(out);
        let handover_s = self.serving.engine.replica.cost.handover_s();
        out.line(format!(
            "kvt.nixl_pull ({PREFILL_QUEUE}, {SERVING_QUEUE}, latency = {handover_s:.6}, share = share.maxmin);"
        ));
    }

    /// Writes the statements that route a request and serve it.
    pub(super) fn write_request_path(&self, out: &mut Text) {
        let cost = self.serving.engine.cost();
        out.line(format!("run intake (cost(intake, {}));", cost.intake_program("new")));
        out.line(format!("run front_end (cost(front_end, {:.8}));", cost.transit_s()));
        let mut decode = format!("{SERVING_QUEUE}[{CHOSEN_REPLICA}].decode (new)");
        if let Some(prefill) = &self.prefill {
            prefill.write_choice(out, CHOSEN_PREFILLER);
            out.line(format!("{PREFILL_QUEUE}[{CHOSEN_PREFILLER}].prefill (new);"));
            decode += &format!(" from {PREFILL_QUEUE}[{CHOSEN_PREFILLER}]");
        }
        self.serving.write_choice(out, CHOSEN_REPLICA);
        out.line(decode + ";");
    }
}

/// Identical replicas behind one router: a queue family of the program.
struct Pool<'a> {
    engine: Engine<'a>,
    /// Those that are up, so without the spares.
    replicas: u32,
    features: &'a Features,
    workload: &'a Workload<'a>,
}

impl Pool<'_> {
    /// The constant that holds the number of replicas.
    fn size_name(&self) -> String {
        format!("{}s", self.engine.queue())
    }

    fn write_queue(&self, out: &mut Text) {
        let (queue, role) = (self.engine.queue(), self.engine.role);
        let entry = if role == Role::Prefill { "prefill" } else { "decode" };
        self.router(&self.size_name()).write_declarations(out, &self.size_name());
        out.block(format!("queue {queue}[{}] : {entry}", self.size_name()), |out| {
            self.engine.write(out);
            if role != Role::Both {
                out.line(format!("nic ps({});  // tokens of KV a second", self.link_tokens_s()));
            }
            out.blank_line();
            match role {
                Role::Both => out.line(format!("decode (prompt) {{ {queue} (prompt, out); }}")),
                Role::Decode => {
                    out.line(format!("decode (prompt) from {PREFILL_QUEUE} {{ {queue} (prompt, out); }}"));
                }
                Role::Prefill => {
                    out.line("// The prompt's KV stays here until a decoding replica has read it.");
                    out.block("prefill (prompt)", |out| self.engine.cache.write_leased_prefill(out, queue));
                }
            }
        });
        self.write_scaler(out);
    }

    /// Each chip moves its own part of the cache, so ranks that hold copies move them too.
    fn link_tokens_s(&self) -> f64 {
        let replica = self.engine.replica;
        let link_bytes_s = self.features.kv_link_gb_s.unwrap_or(replica.settings.node_link_gb_s) * 1e9;
        (link_bytes_s * replica.pool.capacity / replica.memory.kv_bytes).ceil()
    }

    fn write_choice(&self, out: &mut Text, member: &str) {
        let ready = self.policy().map_or(self.size_name(), |_| format!("ready({})", self.engine.queue()));
        self.router(&ready).write_choice(out, member);
    }

    fn policy(&self) -> Option<ScalingPolicy> {
        self.features.autoscale.filter(|_| self.engine.role != Role::Prefill)
    }

    fn write_scaler(&self, out: &mut Text) {
        let Some(policy) = self.policy() else { return };
        let router_record = self.router(&self.size_name()).record_pool();
        out.blank_line();
        Scaler { policy, replica: self.engine.replica, workload: self.workload, router_record }.write(out);
    }

    fn router<'r>(&'r self, ready: &'r str) -> Router<'r> {
        let (queue, cache) = (self.engine.queue(), &self.engine.cache);
        Router { routing: self.features.routing, queue, ready, cache, workload: self.workload }
    }
}
