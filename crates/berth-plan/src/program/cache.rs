//! Writes what a replica keeps of a prompt for later requests: on the accelerator, and in CPU memory.

use berth_catalog::{EngineKind, Link, Schedule};
use berth_physics::{Replica, StatePool};

use super::Source;
use super::engine::Role;
use super::text::Text;
use crate::deployment::{Deployment, StartedFleet};

/// SGLang saves a recurrent state this often in a decode (`--mamba-track-interval`).
const SGLANG_CHECKPOINT_TOKENS: u32 = 256;

/// An H100 copies about 50 GB/s from CPU memory, over a PCIe 5 slot whose nominal rate is 64 GB/s.
const PCIE5_NOMINAL_GB_S: f64 = 64.0;
const PCIE_EFFICIENCY: f64 = 50.0 / PCIE5_NOMINAL_GB_S;

/// The prefix cache of one replica.
pub(super) struct CacheTiers {
    block_tokens: u32,
    /// False on the decoding side of a split, where a router has no prompts to place.
    pub(super) computes_prompts: bool,
    kept: Kept,
}

enum Kept {
    Nothing,
    /// The traffic shares nothing, so only a preempted request can find blocks again: its own.
    OwnBlocks,
    Prefixes {
        engine: EngineKind,
        /// The model has sliding or recurrent layers.
        needs_checkpoints: bool,
        /// The slots of a separate pool of recurrent states, over all ranks.
        state_pool: Option<StatePool>,
        offload: Option<Offload>,
    },
}

/// CPU memory for KV, in the units of the replica's KV pool.
#[derive(Clone, Copy)]
pub(crate) struct Offload {
    pub(crate) capacity: f64,
    /// Each chip loads its own part over its own link, at this rate.
    pub(crate) link_gb_s: f64,
    units_per_s: f64,
}

impl Offload {
    /// That of the replicas that compute prompts, if they offload and the traffic has prefixes to keep.
    pub(crate) fn of(deployment: &Deployment, started: &StartedFleet) -> Option<Self> {
        let gb = deployment.features.kv_offload_gb.filter(|&gb| gb > 0.0 && started.caches_prefixes)?;
        let silicon = &deployment.prefill.as_ref().unwrap_or(&deployment.serving).silicon;
        let replica = started.prefill.as_ref().unwrap_or(&started.serving);
        let nominal_gb_s = match silicon.link {
            Link::Pcie => silicon.link_gb_s,
            _ if silicon.family == "ampere" => PCIE5_NOMINAL_GB_S / 2.0,
            _ => PCIE5_NOMINAL_GB_S,
        };
        let (link_gb_s, unit_bytes_of_a_chip) =
            (nominal_gb_s * PCIE_EFFICIENCY, replica.memory.kv_bytes / replica.pool.capacity);
        Some(Self {
            capacity: (gb * 1e9 / unit_bytes_of_a_chip / f64::from(replica.settings.chips())).ceil(),
            link_gb_s,
            units_per_s: (link_gb_s * 1e9 / unit_bytes_of_a_chip).ceil(),
        })
    }
}

impl CacheTiers {
    pub(super) fn new(source: &Source, replica: &Replica, role: Role) -> Self {
        let (pool, features) = (&replica.pool, &source.deployment.features);
        let needs_checkpoints = pool.has_state() || pool.window_share > 0.0;
        let resumes =
            features.prefix_caching && replica.settings.schedule != Schedule::NoEvict && !needs_checkpoints;
        let kept = match (role, source.started.caches_prefixes) {
            (Role::Both | Role::Prefill, true) => Kept::Prefixes {
                engine: replica.settings.engine.kind,
                needs_checkpoints,
                state_pool: (pool.state_pool)
                    .map(|own| StatePool { slots: own.slots * u64::from(pool.ranks), ..own }),
                offload: Offload::of(source.deployment, source.started),
            },
            (Role::Both, false) if resumes => Kept::OwnBlocks,
            _ => Kept::Nothing,
        };
        Self { block_tokens: pool.block, computes_prompts: role != Role::Decode, kept }
    }

    pub(super) fn shares_prefixes(&self) -> bool {
        matches!(self.kept, Kept::Prefixes { .. })
    }

    pub(super) fn offloads(&self) -> bool {
        matches!(self.kept, Kept::Prefixes { offload: Some(_), .. })
    }

    /// Writes the options of the KV pool that concern cached blocks.
    pub(super) fn write_pool_options(&self, out: &mut Text) {
        let Kept::Prefixes { engine, needs_checkpoints, state_pool, offload } = self.kept else { return };
        if engine == EngineKind::Vllm {
            out.line(
                "// A block is shared from the step that is to compute it, and held once for all who use it.",
            );
            out.line("publish scheduled;");
        } else {
            out.line("// A block is shared once it is computed, and held once for all who use it.");
            out.line("publish computed;");
        }
        if needs_checkpoints && engine == EngineKind::Sglang {
            let slots =
                state_pool.map(|pool| format!(" slots ({}) each ({})", pool.slots, pool.slots_per_request));
            out.line("// A hit needs the window or state at its end, which is saved after each chunk and while decoding.");
            out.line(format!("checkpoint every ({SGLANG_CHECKPOINT_TOKENS}){};", slots.unwrap_or_default()));
        }
        if let Some(Offload { capacity, units_per_s, .. }) = offload {
            out.line("// Prompts are also copied to CPU memory, from which a later request loads what is gone here.");
            out.line(format!("offload ({capacity}) rate ({units_per_s});"));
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
        match self.kept {
            Kept::Nothing => {}
            Kept::OwnBlocks => {
                out.line(
                    "// A preempted request finds again whichever of its blocks nobody has needed meanwhile.",
                );
                out.line(reuse);
                out.line("cache (request.finished ? 0 : request.known)");
            }
            Kept::Prefixes { .. } => {
                out.line("// The last token of a prompt is always computed, for its logits.");
                out.line(reuse);
                out.line(
                    "// The trace says what prompts share, and the output stays cached for the next turn.",
                );
                out.line("prefix trace cache (request.known)");
            }
        }
    }

    /// Writes the body of a prefill replica's entry: it computes `prompt` on the engine `queue`, and leases the KV.
    pub(super) fn write_leased_prefill(&self, out: &mut Text, queue: &str) {
        let hold = "hold seats (cost(seats, 1)), kv (cost(kv, prompt))";
        if !self.shares_prefixes() {
            out.block(hold, |out| {
                out.line(format!("run {queue} prefill (cost({queue}, prompt)) growing kv;"))
            });
            return out.append(" lease kv (inf);");
        }
        let reuse = format!("reuse (cost(seats, kv, floor(prompt - 1, {})))", self.block_tokens);
        out.line(hold);
        out.block(format!("  prefix trace {reuse}"), |out| {
            out.line(format!("run {queue} prefill (cost({queue}, prompt - cached)) growing kv;"));
        });
        out.append(" cache (cost(seats, kv, prompt)) lease kv (inf);");
    }
}
