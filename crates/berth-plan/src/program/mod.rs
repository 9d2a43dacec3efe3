//! A deployment as a serQ program.

use std::path::Path;
use std::sync::LazyLock;

use berth_catalog::{EngineKind, Schedule};
use berth_physics::Replica;
use minijinja::Environment;
use serde::Serialize;

use crate::deployment::{Deployment, Group, Running};
use crate::error::{Error, Result, within};
use crate::features::{Routing, Speculation};
use crate::fleet::Fleet;
use crate::workload::Workload;

/// Names in `fleet.sq.j2`.
pub(crate) const SERVING_QUEUE: &str = "replica";
pub(crate) const PREFILL_QUEUE: &str = "prefiller";
pub(crate) const CHOSEN_REPLICA: &str = "j";

/// SGLang holds back a share of each request's remaining output, which decays from 0.7 to 0.1.
const SGLANG_OUTPUT_RESERVE: f64 = 0.3;
/// Under cache affinity, a whole cached prompt is worth waiting behind this many more requests.
const AFFINITY_REQUESTS: u32 = 8;
/// The handshake before a transfer of KV.
const TRANSFER_LATENCY_S: f64 = 0.002;

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax =
        minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    templates.set_syntax(syntax.expect("the syntax is valid"));
    templates.add_template("fleet", include_str!("fleet.sq.j2")).expect("the template is valid");
    templates
});

#[derive(Serialize)]
struct FleetText<'a> {
    title: &'a str,
    trace_file: Option<&'a str>,
    concurrency: Option<u32>,
    serving: EngineText,
    prefill: Option<EngineText>,
    front_end: String,
    prefix: Option<String>,
    routing: Routing,
    affinity_requests: u32,
    transfer_latency_s: f64,
}

#[derive(Serialize)]
struct EngineText {
    replicas: u32,
    kv_capacity: u64,
    kv_options: String,
    block: u32,
    max_num_seqs: u32,
    max_num_batched_tokens: u32,
    chunk: String,
    whole_prompts: bool,
    prefill_first: bool,
    output_reserve: f64,
    resumes: bool,
    functions: Vec<String>,
    forward: String,
    emits: Option<f64>,
    depth: u32,
    lookahead: bool,
    link_tokens_s: f64,
}

/// A deployment under some traffic, with every step `slowdown` times as long.
pub(crate) struct Source<'a> {
    pub(crate) deployment: &'a Deployment,
    pub(crate) running: &'a Running,
    pub(crate) workload: &'a Workload<'a>,
    pub(crate) slowdown: f64,
}

impl Source<'_> {
    pub(crate) fn text(&self, title: &str, trace_file: Option<&str>) -> Result<String> {
        within("--slowdown", self.slowdown, 0.01..=100.0)?;
        let Self { deployment, running, workload, .. } = *self;
        let mut serving =
            self.engine(&deployment.serving, &running.serving, deployment.features.speculation.as_ref());
        let prefill = deployment.prefill.as_ref().zip(running.prefill.as_ref());
        serving.prefill_first &= prefill.is_none();
        let text = FleetText {
            title,
            trace_file,
            concurrency: workload.concurrency,
            serving,
            prefill: prefill.map(|(group, replica)| self.engine(group, replica, None)),
            front_end: running.serving.cost.front_end_program("new"),
            prefix: running.caches_prefixes.then(|| match workload.shared_prefix_tokens {
                Some(tokens) => format!("prefix (0: {tokens}, serial: inf)"),
                None => "prefix trace".into(),
            }),
            routing: deployment.features.routing,
            affinity_requests: AFFINITY_REQUESTS,
            transfer_latency_s: TRANSFER_LATENCY_S,
        };
        let template = TEMPLATES.get_template("fleet").expect("the template was added");
        template.render(minijinja::value::Serde(text)).map_err(Error::new)
    }

    fn engine(&self, group: &Group, replica: &Replica, speculation: Option<&Speculation>) -> EngineText {
        let (settings, pool, features) = (&replica.settings, &replica.pool, &self.deployment.features);
        let cost = replica.cost.slowed(self.slowdown);
        let mut step = speculation.map_or(cost, |draft| cost.verifying(draft.draft_tokens)).program();
        if let Some(draft) = speculation {
            let draft_s = draft.draft_cost * cost.step_s(&replica.decode_batch(1.0, 0.0));
            step.functions.push("// Drafting, one token after another.".into());
            step.functions
                .push(format!("draft_s (decodes) = min(decodes, 1) * {} * {draft_s:e};", draft.draft_tokens));
            step.forward += " + draft_s(batch.decoding)";
        }
        let mut kv_options = format!("block {};", pool.block);
        if pool.window_share > 0.0 {
            kv_options += &format!(" window ({}) share ({});", pool.window_tokens, pool.window_share);
        }
        if pool.state > 0.0 {
            kv_options += &format!(" state ({});", pool.state);
        }
        let link_bytes_s = features.kv_link_gb_s.unwrap_or(settings.node_link_gb_s) * 1e9;
        EngineText {
            replicas: group.replicas - features.spare,
            kv_capacity: pool.capacity as u64,
            kv_options,
            block: pool.block,
            max_num_seqs: settings.max_num_seqs,
            max_num_batched_tokens: settings.max_num_batched_tokens,
            chunk: match settings.attention_dp() {
                1 => String::new(),
                _ => format!(" each at most ({})", settings.chunk_tokens()),
            },
            whole_prompts: replica.chunk_tokens().is_infinite()
                && self.workload.trace.requests.iter().all(|r| r.prompt_tokens <= settings.chunk_tokens()),
            prefill_first: settings.schedule == Schedule::PrefillFirst,
            output_reserve: match (settings.schedule, settings.engine.kind) {
                (Schedule::NoEvict, _) => 1.0,
                (_, EngineKind::Sglang) => SGLANG_OUTPUT_RESERVE,
                _ => 0.0,
            },
            resumes: features.prefix_caching
                && settings.schedule != Schedule::NoEvict
                && pool.state == 0.0
                && pool.window_share == 0.0,
            functions: step.functions,
            forward: step.forward,
            emits: speculation.map(Speculation::tokens_per_step),
            depth: settings.pp,
            lookahead: cost.lookahead(),
            // Each chip moves its own part of the cache, so ranks that hold copies move them too.
            link_tokens_s: (link_bytes_s * pool.capacity / replica.memory.kv_bytes).ceil(),
        }
    }
}

/// Writes the program that [`replay`](crate::replay) runs, and beside it the requests that it reads.
pub fn emit_program(deployment: &Deployment, workload: &Workload, slowdown: f64, path: &Path) -> Result<()> {
    workload.check()?;
    let running = deployment.start(workload)?;
    let fleet = Fleet::new(deployment, &running, workload);
    let title = format!("{} on {} under {}.", fleet.model, fleet.label(), fleet.serving.settings.engine);
    // A comment ends at a line break.
    let title = title.replace(char::is_control, " ");
    let trace_file = emitted_trace_name(path);
    let text =
        Source { deployment, running: &running, workload, slowdown }.text(&title, Some(&trace_file))?;
    berth_files::write_with(path.with_file_name(&trace_file), |out| workload.trace.write_csv(out))
        .and_then(|()| berth_files::write(path, text))
        .map_err(|error| Error::Unwritable(error.to_string()))
}

/// The name of the file of requests that [`emit_program`] writes beside `program`.
pub fn emitted_trace_name(program: &Path) -> String {
    // A program's strings have no escapes.
    let stem = program.file_stem().unwrap_or_default().to_string_lossy();
    stem.replace(|c: char| c == '"' || c.is_control(), "_") + ".trace.csv"
}
