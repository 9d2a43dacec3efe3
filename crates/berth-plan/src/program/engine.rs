//! Writes one replica: its device, its scheduler, the cost of its steps, and its pools of seats and KV.

use berth_catalog::{EngineKind, Schedule};
use berth_physics::{Replica, StepCost, StepProgram};

use super::cache::CacheTiers;
use super::text::Text;
use super::workload::Precedence;
use super::{PREFILL_QUEUE, SERVING_QUEUE, Source};
use crate::features::Speculation;

/// SGLang holds back a share of each request's remaining output, which decays from 0.7 to 0.1.
const SGLANG_OUTPUT_RESERVE: f64 = 0.3;

/// The part of a request that a replica computes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Both,
    Prefill,
    Decode,
}

pub(super) struct Engine<'a> {
    source: &'a Source<'a>,
    pub(super) replica: &'a Replica,
    pub(super) role: Role,
    pub(super) cache: CacheTiers,
}

impl<'a> Engine<'a> {
    pub(super) fn new(source: &'a Source<'a>, replica: &'a Replica, role: Role) -> Self {
        Self { source, replica, role, cache: CacheTiers::new(source, replica, role) }
    }

    /// The name of its queue family in the program.
    pub(super) fn queue(&self) -> &'static str {
        if self.role == Role::Prefill { PREFILL_QUEUE } else { SERVING_QUEUE }
    }

    /// Writes the parts of a queue that make one replica.
    pub(super) fn write(&self, out: &mut Text) {
        let settings = &self.replica.settings;
        let StepProgram { functions, forward } = self.cost().program();
        out.block("device gpu", |out| {
            out.line(format!("kv cap {};  // tokens of KV cache", self.replica.pool.capacity as u64));
            functions.iter().for_each(|function| out.line(function));
        });
        out.block("engine on gpu", |out| {
            out.line(format!("seats cap {};  // --max-num-seqs", settings.max_num_seqs));
            out.line(format!("tokens cap {};  // --max-num-batched-tokens", settings.max_num_batched_tokens));
            if self.runs_prompts_whole() {
                out.line("granule inf;  // a prompt joins a step only whole");
            }
            if self.role == Role::Decode {
                out.line("// A preempted request is computed again here.");
                out.line(format!(
                    "connector {PREFILL_QUEUE} {{ load (request.preempted ? 0 : request.input); }}"
                ));
            }
            out.block("scheduler", |out| self.write_scheduler(out));
            out.block("worker", |out| self.write_worker(out, &forward));
        });
        out.blank_line();
        self.write_pools(out);
    }

    fn speculation(&self) -> Option<&'a Speculation> {
        self.source.deployment.features.speculation.as_ref().filter(|_| self.role != Role::Prefill)
    }

    pub(super) fn cost(&self) -> StepCost {
        let cost = self.replica.cost.slowed(self.source.slowdown);
        if self.role == Role::Decode { cost.behind_prefill() } else { cost }
    }

    /// The test that holds prompts back until each rank can take one, if the engine does that. The
    /// engine gives up after a number of steps. A schedule cannot count those, so the test counts the
    /// prompts that arrive in them on average: as many as there are requests that end.
    fn gathered(&self) -> Option<String> {
        let steps = self.cost().gather_steps().filter(|_| self.role == Role::Both)?;
        let requests = &self.source.workload.trace.requests;
        let output_tokens: f64 = requests.iter().map(|request| f64::from(request.output_tokens)).sum();
        let tokens_per_step = self.speculation().map_or(1.0, Speculation::tokens_per_step);
        let ending_share = steps * tokens_per_step * requests.len() as f64 / output_tokens.max(1.0);
        let ranks = self.replica.settings.attention_dp();
        Some(format!("waiting.count >= min({ranks}, 0.5 + {ending_share:.6} * running.decoding)"))
    }

    fn runs_prompts_whole(&self) -> bool {
        let (requests, most) = (&self.source.workload.trace.requests, self.replica.settings.chunk_tokens());
        self.replica.chunk_tokens().is_infinite()
            && requests.iter().all(|request| request.prompt_tokens <= most)
    }

    /// The share of a request's output for which there must be room before it is admitted.
    fn output_reserve(&self) -> f64 {
        match (self.role, self.replica.settings.schedule, self.replica.settings.engine.kind) {
            (Role::Prefill, ..) => 0.0,
            (_, Schedule::NoEvict, _) => 1.0,
            (_, _, EngineKind::Sglang) => SGLANG_OUTPUT_RESERVE,
            _ => 0.0,
        }
    }

    fn write_scheduler(&self, out: &mut Text) {
        let settings = &self.replica.settings;
        // A prompt stays on one rank, so it gets at most that rank's share of the step.
        let chunk = match settings.attention_dp() > 1 && !self.runs_prompts_whole() {
            true => format!(" each at most ({})", settings.chunk_tokens()),
            false => String::new(),
        };
        let prefill_first = self.role == Role::Both && settings.schedule == Schedule::PrefillFirst;
        if prefill_first {
            out.line("// Prompts go first, in steps of their own; decodes run when no prompt can.");
            out.line(format!("advance running only (!decoding){chunk};"));
        } else {
            out.line("// Running requests go first, and new prompts share what is left of the step.");
            out.line(format!("advance running{chunk};"));
        }
        let mut admits = "running.preempted == 0".to_owned();
        if let Some(gathered) = self.gathered() {
            out.line("// Prompts are held back for a while, so that the ranks prefill side by side.");
            admits += &format!(" && (waiting.admitted > 0 || {gathered})");
        }
        out.line(format!("admit waiting while ({admits}){chunk}"));
        if self.role != Role::Prefill {
            out.indented(|out| self.write_taking(out));
        }
        out.append(";");
        if prefill_first {
            out.line(format!("if (batch.tokens == 0) {{ advance running only (decoding){chunk}; }}"));
        }
    }

    /// What a request takes when it is admitted.
    fn write_taking(&self, out: &mut Text) {
        let tokens = match self.role {
            Role::Decode => "request.known".to_owned(),
            _ => self.cache.first_allocation(&format!("budget_left({})", self.queue())),
        };
        let (room_for, reserve) = match self.output_reserve() {
            0.0 => ("the whole prompt", "request.known".to_owned()),
            1.0 => ("the prompt and its whole output", "request.input + request.output".to_owned()),
            share => (
                "the prompt and a share of its output",
                format!("max(request.known, request.input + {share} * request.output)"),
            ),
        };
        out.line(format!("taking seats (1), kv ({tokens})"));
        out.line(format!("// There must be room for {room_for}."));
        out.line(format!("reserve ({reserve})"));
        self.cache.write_taking_clauses(out);
    }

    fn write_worker(&self, out: &mut Text, forward: &str) {
        out.line("// The seconds that a step takes.");
        out.line(format!("forward ({forward});"));
        if let Some(tokens) = self.speculation().map(Speculation::tokens_per_step) {
            out.line(format!("emits ({tokens});  // the tokens that a step of speculative decoding yields"));
        }
        if self.replica.settings.pp > 1 {
            out.line(format!("depth ({});  // steps in the pipeline at once", self.replica.settings.pp));
        }
        // A step that is planned ahead would count the last prompt of a gathering, but could not admit it.
        if self.replica.cost.lookahead() && self.gathered().is_none() {
            out.line("lookahead (1);  // the next step is planned while this one runs");
        }
    }

    fn write_pools(&self, out: &mut Text) {
        let (pool, precedence) = (&self.replica.pool, Precedence::of(self.source.workload));
        out.line(format!("pool seats on {} {{ {} }}", self.queue(), precedence.admission));
        out.block("pool kv on gpu", |out| {
            out.line(format!("block {};", pool.block));
            if pool.window_share > 0.0 {
                out.line(format!("window ({}) share ({});", pool.window_tokens, pool.window_share));
            }
            if pool.state > 0.0 {
                out.line(format!("state ({});", pool.state));
            }
            if self.role != Role::Prefill {
                out.line(precedence.explanation);
                out.line(precedence.preemption);
            }
            if self.output_reserve() > 0.0 {
                out.line("reserve held;");
            }
            self.cache.write_pool_options(out);
        });
    }
}
