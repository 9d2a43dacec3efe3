//! Writes the choice of a replica, by the rules of real routers.

use super::cache::CacheTiers;
use super::text::Text;
use crate::features::Routing;
use crate::workload::Workload;

/// Under cache affinity, a whole cached prompt is worth waiting behind this many more requests.
pub(crate) const AFFINITY_REQUESTS: u32 = 8;

/// The defaults of `cache_aware` in sglang-router 0.3.2. Its tree of text is trimmed only when it is far larger
/// than any cache.
const SGLANG_LOAD_GAP: u32 = 64;
const SGLANG_LOAD_RATIO: f64 = 1.5;
const SGLANG_LEAST_MATCH: f64 = 0.3;
const SGLANG_RECORD: Record = Record { tokens: 16_000_000, block_tokens: 1 };

/// llm-d's default weights, and its record of 31,250 blocks for each replica.
pub(crate) const LLM_D_MATCH_WEIGHT: u32 = 3;
pub(crate) const LLM_D_QUEUE_WEIGHT: u32 = 2;
pub(crate) const LLM_D_KV_WEIGHT: u32 = 2;
const LLM_D_RECORD: Record = Record { tokens: 31_250 * 64, block_tokens: 64 };

/// The time in which a gateway buffers, tokenises and hashes one prompt token before it can look for a match.
/// llm-d's published benchmarks take 30 to 45 ms longer for a cached prompt of 7,000 tokens than its engine does.
const GATEWAY_S_PER_TOKEN: f64 = 4e-6;

/// What Dynamo credits a block in CPU memory with, where one on the accelerator counts as 1.
const DYNAMO_CPU_CREDIT: f64 = 0.75;

/// A router's own record of the prompts that it has sent to each replica. It never learns of evictions.
struct Record {
    tokens: u32,
    block_tokens: u32,
}

/// The router in front of one pool of replicas.
pub(super) struct Router<'a> {
    pub(super) routing: Routing,
    /// The pool's queue family in the program.
    pub(super) queue: &'a str,
    /// An expression for how many of the family's members, counted from the first, take requests.
    pub(super) ready: &'a str,
    pub(super) cache: &'a CacheTiers,
    pub(super) workload: &'a Workload<'a>,
}

impl Router<'_> {
    /// The rule that applies to this pool. Without sessions or a cache to aim at, a rule that looks for them
    /// goes in turn or by load.
    fn rule(&self) -> Routing {
        match self.routing {
            Routing::Session if self.workload.trace.turns.is_none() => Routing::RoundRobin,
            Routing::RoundRobin => Routing::RoundRobin,
            Routing::Session if self.cache.computes_prompts => Routing::Session,
            rule if self.cache.shares_prefixes() => rule,
            _ => Routing::LeastLoad,
        }
    }

    /// The pool in which it records the prompts that it has sent, if its rule keeps such a record.
    pub(super) fn record_pool(&self) -> Option<&'static str> {
        matches!(self.rule(), Routing::Sglang | Routing::LlmD).then_some("sent")
    }

    /// Writes what the router keeps for each of the family's `size` members.
    pub(super) fn write_declarations(&self, out: &mut Text, size: &str) {
        let Record { tokens, block_tokens } = match self.rule() {
            Routing::Sglang => SGLANG_RECORD,
            Routing::LlmD => LLM_D_RECORD,
            _ => return,
        };
        let cap = tokens.max(self.workload.longest_tokens().next_multiple_of(block_tokens));
        out.line("// The router's record of the prompts that it has sent to each replica. It never learns of evictions.");
        out.line(format!("pool sent[{size}] {{ cap {cap}; block {block_tokens}; publish computed; }}\n"));
    }

    /// Writes the statements that set the attribute `member` to the chosen replica.
    pub(super) fn write_choice(&self, out: &mut Text, member: &str) {
        let (ready, load) = (self.ready, self.load(member));
        match self.rule() {
            Routing::RoundRobin => {
                out.line("// Round robin.");
                out.line(format!("set {member} = serial - floor(serial, {ready});"));
            }
            Routing::LeastLoad => {
                out.line("// Least load.");
                out.line(format!("choose {member} in {ready} by ({load}{});", self.tie_breaker(member)));
            }
            Routing::Session => {
                out.line("// A session's id is hashed to a replica, whatever the load.");
                out.line(format!("set {member} = floor(request.session_hash * {ready});"));
            }
            Routing::CacheAffinity => self.write_cache_affinity(out, member),
            Routing::Sglang => self.write_sglang(out, member),
            Routing::LlmD => self.write_llm_d(out, member),
            Routing::Dynamo => self.write_dynamo(out, member),
        }
    }

    /// A replica's requests, running or waiting.
    fn load(&self, member: &str) -> String {
        format!("holders({0}[{member}].seats) + queued({0}[{member}].seats)", self.queue)
    }

    /// A second key for `choose`, by which equal replicas take turns. Giving every tie to the first would gather
    /// a light load on it, and its cache would get hits that no real fleet does. Without shared prefixes, equal
    /// replicas are alike.
    fn tie_breaker(&self, member: &str) -> String {
        match self.cache.shares_prefixes() {
            true => format!(", {member} < serial - floor(serial, {})", self.ready),
            false => String::new(),
        }
    }

    /// The prompt tokens that a replica has cached, with those in CPU memory at this credit.
    fn cached(&self, member: &str, cpu_credit: f64) -> String {
        let kv = format!("{}[{member}].kv", self.queue);
        match self.cache.offloads() {
            true => format!("matched({kv}) + {cpu_credit} * max(0, offloaded({kv}) - matched({kv}))"),
            false => format!("matched({kv})"),
        }
    }

    fn write_cache_affinity(&self, out: &mut Text, member: &str) {
        write_gateway(out);
        out.line(format!(
            "// Cache affinity: a prompt that is wholly cached outweighs {AFFINITY_REQUESTS} requests of load."
        ));
        out.line(format!("choose {member} in {} by ({}", self.ready, self.load(member)));
        let cached = self.cached(member, 1.0);
        out.line(format!("  - {AFFINITY_REQUESTS} * ({cached}) / new{});", self.tie_breaker(member)));
    }

    fn write_sglang(&self, out: &mut Text, member: &str) {
        let (ready, least, most) = (self.ready, self.load(member), self.load("busiest"));
        out.line(
            "// SGLang's router takes the longest match, unless that is short or the loads are far apart.",
        );
        out.line(format!("choose {member} in {ready} by ({least}{});", self.tie_breaker(member)));
        out.line(format!("choose busiest in {ready} by (-({most}));"));
        out.line(format!("set least_load = {least};\nset most_load = {most};"));
        let is_balanced = format!(
            "most_load - least_load <= {SGLANG_LOAD_GAP} || most_load <= {SGLANG_LOAD_RATIO} * least_load"
        );
        out.block(format!("if ({is_balanced})"), |out| {
            out.line(format!("choose closest in {ready} by (-matched(sent[closest]));"));
            out.line(format!(
                "if (matched(sent[closest]) > {SGLANG_LEAST_MATCH} * new) {{ set {member} = closest; }}"
            ));
        });
        write_recording(out, member);
    }

    fn write_llm_d(&self, out: &mut Text, member: &str) {
        let Self { queue, ready, .. } = self;
        let (waiting, kv) =
            (|member: &str| format!("queued({queue}[{member}].seats)"), format!("{queue}[{member}].kv"));
        let tie_breaker = self.tie_breaker(member);
        write_gateway(out);
        out.line("// llm-d takes the highest score of prefix match, short queue and free KV.");
        out.line(format!("choose shortest in {ready} by ({});", waiting("shortest")));
        out.line(format!("choose longest in {ready} by (-{});", waiting("longest")));
        out.line(format!("set queue_range = max(1, {} - {});", waiting("longest"), waiting("shortest")));
        out.line(format!(
            "choose {member} in {ready} by (-({LLM_D_MATCH_WEIGHT} * matched(sent[{member}]) / new"
        ));
        out.line(format!(
            "  + {LLM_D_QUEUE_WEIGHT} * ({} - {}) / queue_range",
            waiting("longest"),
            waiting(member)
        ));
        out.line(format!("  + {LLM_D_KV_WEIGHT} * free({kv}) / (free({kv}) + used({kv}))){tie_breaker});"));
        write_recording(out, member);
    }

    fn write_dynamo(&self, out: &mut Text, member: &str) {
        let Self { queue, ready, .. } = self;
        out.line(
            "// Dynamo's KV router takes the least of the prefill to be done there and the KV in use there.",
        );
        out.line(format!(
            "choose {member} in {ready} by (backlog({queue}[{member}]) + used({queue}[{member}].kv)"
        ));
        out.line(format!(
            "  + new - ({}){});",
            self.cached(member, DYNAMO_CPU_CREDIT),
            self.tie_breaker(member)
        ));
    }
}

/// SGLang's router matches text without tokenising it, and Dynamo's tokenises in the engine's place, so only the
/// other routers that look at caches take this time.
fn write_gateway(out: &mut Text) {
    out.line("// The gateway reads the whole prompt before it can look for a match.");
    out.line(format!("run front_end (cost(front_end, {GATEWAY_S_PER_TOKEN:e} * new));"));
}

/// Enters the prompt in the router's record. That takes no time.
fn write_recording(out: &mut Text, member: &str) {
    out.line(format!("hold sent[{member}] (cost(sent, new)) prefix trace {{ }} cache (cost(sent, new));"));
}
