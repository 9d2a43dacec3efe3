//! Writes what a replica keeps of a prompt for later requests.

use berth_catalog::Schedule;
use berth_physics::Replica;

use super::Source;
use super::engine::Role;
use super::text::Text;

/// The prefix cache of one replica.
pub(super) struct CacheTiers {
    block_tokens: u32,
    kept: Kept,
}

enum Kept {
    Nothing,
    /// The traffic shares nothing, so only a preempted request can find blocks again: its own.
    OwnBlocks,
    /// Prompts share the prefixes that this clause describes.
    Prefixes(String),
}

impl CacheTiers {
    pub(super) fn new(source: &Source, replica: &Replica, role: Role) -> Self {
        let pool = &replica.pool;
        let resumes = source.deployment.features.prefix_caching
            && replica.settings.schedule != Schedule::NoEvict
            && !pool.has_state()
            && pool.window_share == 0.0;
        let kept = match (role, source.running.caches_prefixes, source.workload.shared_prefix_tokens) {
            (Role::Decode, ..) => Kept::Nothing,
            (_, true, Some(tokens)) => Kept::Prefixes(format!("prefix (0: {tokens}, serial: inf)")),
            (_, true, None) => Kept::Prefixes("prefix trace".into()),
            (Role::Both, false, _) if resumes => Kept::OwnBlocks,
            (_, false, _) => Kept::Nothing,
        };
        Self { block_tokens: pool.block, kept }
    }

    pub(super) fn shares_prefixes(&self) -> bool {
        matches!(self.kept, Kept::Prefixes(_))
    }

    /// Writes the options of the KV pool that concern cached blocks.
    pub(super) fn write_pool_options(&self, out: &mut Text) {
        if !matches!(self.kept, Kept::Nothing) {
            out.line("evict lru;");
        }
    }

    /// An expression for the tokens of KV that a request takes when the scheduler admits it, where `chunk`
    /// is the most that it can compute in that step.
    pub(super) fn first_allocation(&self, chunk: &str) -> String {
        match self.kept {
            Kept::Nothing => format!("min(request.known, {chunk})"),
            _ => format!("min(request.known, request.hit + {chunk})"),
        }
    }

    /// Writes the clauses that end the scheduler's `taking`.
    pub(super) fn write_taking_clauses(&self, out: &mut Text) {
        let reuse = format!("reuse (floor(request.known - 1, {}))", self.block_tokens);
        match &self.kept {
            Kept::Nothing => {}
            Kept::OwnBlocks => {
                out.line(
                    "// A preempted request finds again whichever of its blocks nobody has needed meanwhile.",
                );
                out.line(reuse);
                out.line("cache (request.finished ? 0 : request.known)");
            }
            Kept::Prefixes(prefix) => {
                out.line("// The last token of a prompt is always computed, for its logits.");
                out.line(reuse);
                out.line(prefix);
                out.line("cache (request.input)");
            }
        }
    }

    /// Writes the body of a prefill replica's entry: it computes `prompt` on the engine `queue`, and leases the KV.
    pub(super) fn write_leased_prefill(&self, out: &mut Text, queue: &str) {
        let hold = "hold seats (cost(seats, 1)), kv (cost(kv, prompt))";
        let Kept::Prefixes(prefix) = &self.kept else {
            out.block(hold, |out| {
                out.line(format!("run {queue} prefill (cost({queue}, prompt)) growing kv;"))
            });
            return out.append(" lease kv (inf);");
        };
        let reuse = format!("reuse (cost(seats, kv, floor(prompt - 1, {})))", self.block_tokens);
        out.line(hold);
        out.block(format!("  {prefix} {reuse}"), |out| {
            out.line(format!("run {queue} prefill (cost({queue}, prompt - cached)) growing kv;"));
        });
        out.append(" cache (cost(seats, kv, prompt)) lease kv (inf);");
    }
}
