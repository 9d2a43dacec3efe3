//! A case's latency and throughput in closed form: close to the simulator's, smooth in the constants,
//! and thousands of times cheaper.

use berth_catalog::Schedule;
use berth_physics::{Batch, Profile, Replica, StepCost, Unrunnable};

use crate::{Case, Figures, Load, Stat};

/// An open loop is taken to spend at most this share of its time on prompts.
const MOST_PREFILL_SHARE: f64 = 0.95;
/// The share of the requests ending during one front-end delay that queue behind each other, as simulated.
const BUNCHING: f64 = 0.6;
const FIXED_POINT_ROUNDS: usize = 12;

pub fn predict(case: &Case, profile: &Profile) -> Result<Figures, Unrunnable> {
    let (_, replica) = case.launched(profile)?;
    Ok(Figures::from_each(closed_form(case, &replica, &replica.cost).map(Some)))
}

/// TTFT and TPOT in milliseconds, and output tokens a second.
pub(crate) fn closed_form(case: &Case, replica: &Replica, cost: &StepCost) -> [f64; 3] {
    let engine = Engine { case, replica, cost };
    let run = match case.load {
        Load::Burst { concurrency } => engine.burst(f64::from(concurrency)),
        Load::Closed { concurrency } => engine.closed(f64::from(concurrency.min(case.requests()))),
        Load::Poisson { rate_rps } => engine.poisson(rate_rps),
    };
    [run.ttft_s * 1e3, run.tpot_s * 1e3, run.output_tok_s]
}

struct Run {
    ttft_s: f64,
    tpot_s: f64,
    output_tok_s: f64,
}

/// Prompts that are all waiting when the first of them starts.
struct Wave {
    /// To the last of their first tokens, and to the mean one.
    prefill_s: f64,
    mean_wait_s: f64,
    /// The mean time from a request's first token to its last.
    decode_s: f64,
    /// Until the last of them ends.
    total_s: f64,
}

struct Engine<'a> {
    case: &'a Case,
    replica: &'a Replica,
    cost: &'a StepCost,
}

impl Engine<'_> {
    fn gaps(&self) -> f64 {
        (self.case.output_tokens - 1.0).max(1.0)
    }

    fn front_end_s(&self) -> f64 {
        self.cost.front_end_s(self.case.prompt_tokens)
    }

    fn mixes(&self) -> bool {
        self.replica.settings.schedule != Schedule::PrefillFirst
    }

    fn equal_lengths(&self) -> bool {
        self.case.spread() == 0.0
    }

    /// How many run at once: requests that grow together peak together, and others overlap at their
    /// mean size.
    fn seats(&self) -> f64 {
        let grown = match self.replica.settings.schedule {
            Schedule::NoEvict => 1.0,
            _ if self.equal_lengths() => 0.7,
            _ => 0.5,
        };
        self.replica.requests_that_fit(self.case.prompt_tokens + grown * self.case.output_tokens).max(1)
            as f64
    }

    fn decodes(&self, sequences: f64) -> Batch {
        self.replica.decode_batch(sequences, self.case.prompt_tokens + self.case.output_tokens / 2.0)
    }

    fn decode_s(&self, sequences: f64) -> f64 {
        self.cost.step_s(&self.decodes(sequences))
    }

    /// The steps that compute `prompts` prompts beside `sequences` decodes: how many, and their time.
    fn prefill(&self, prompts: f64, sequences: f64) -> (f64, f64) {
        let prompt = self.case.prompt_tokens;
        let riders = if self.mixes() { sequences } else { 0.0 };
        let each = (f64::from(self.replica.settings.max_num_batched_tokens) - riders).max(1.0) / prompt;
        let each = if self.replica.chunk_tokens().is_finite() { each } else { each.floor().max(1.0) };
        let steps = (prompts / each).ceil();
        let batch = self.replica.prefill_batch(prompts / steps, prompt) + self.decodes(riders);
        (steps, steps * self.cost.step_s(&batch))
    }

    fn wave(&self, requests: f64) -> Wave {
        let (steps, _) = self.prefill(requests, 0.0);
        let instants = steps.min(requests);
        let later_share = (instants - 1.0) / (2.0 * instants);
        // Those that have their first token decode in the wave's later steps, until they end.
        let ridden = if self.mixes() { (steps * later_share).min(self.gaps()) } else { 0.0 };
        let (steps, prefill_s) = self.prefill(requests, requests * ridden / steps);
        let stalled_s = prefill_s * if self.mixes() { ridden / steps } else { later_share };
        let left = requests * (self.gaps() / steps).min(1.0).max(f64::from(!self.mixes()));
        let decode_s = self.decode_s(left.max(1.0));
        Wave {
            prefill_s,
            mean_wait_s: prefill_s * (1.0 - later_share),
            decode_s: stalled_s + (self.gaps() - ridden) * decode_s,
            total_s: prefill_s + self.gaps() * decode_s,
        }
    }

    /// What one prompt adds to the steps of `sequences` decodes, and the time of its own steps.
    fn stall(&self, sequences: f64) -> (f64, f64) {
        let (steps, own_s) = self.prefill(1.0, sequences);
        let shared_s = if self.mixes() { steps * self.decode_s(sequences.max(1.0)) } else { 0.0 };
        ((own_s - shared_s).max(0.0), own_s)
    }

    /// The steps that an arrival waits out on a busy engine: half of one, and one that is already planned.
    fn steps_waited(&self) -> f64 {
        if self.cost.lookahead() { 1.5 } else { 0.5 }
    }

    fn burst(&self, requests: f64) -> Run {
        let waves = (requests / self.seats()).max(1.0);
        let waves = if self.equal_lengths() { waves.ceil() } else { waves };
        let wave = self.wave(requests / waves);
        let earlier_s = (waves - 1.0) * wave.total_s;
        let wait_s = match self.case.stat {
            Stat::Tail => earlier_s + wave.prefill_s,
            Stat::Mean | Stat::Median => earlier_s / 2.0 + wave.mean_wait_s,
        };
        Run {
            ttft_s: self.front_end_s() + wait_s,
            tpot_s: wave.decode_s / self.gaps(),
            output_tok_s: requests * self.case.output_tokens / (self.front_end_s() + waves * wave.total_s),
        }
    }

    /// The first requests arrive together. Time on others' prompts is conserved: what a request does
    /// not wait out before its first token, it pays after.
    fn closed(&self, clients: f64) -> Run {
        let running = clients.min(self.seats());
        let (first, decode_s) = (self.wave(running), self.decode_s(running));
        let (stall_s, own_s) = self.stall(running - 1.0);
        let others_s = (running - 1.0) * stall_s;
        let (wait_s, generate_s) = if self.equal_lengths() && !self.mixes() {
            // Requests end together and come back together.
            (first.mean_wait_s, first.decode_s)
        } else {
            let ahead = self.steps_waited().min(running - 1.0);
            // With equal lengths a request follows its neighbours: the steps ahead carry their prompts,
            // and so do those of the requests that ended while the first was in the front end.
            let stalls = if self.equal_lengths() {
                (ahead.ceil() + BUNCHING * self.front_end_s() / decode_s).min(running - 1.0)
            } else {
                ahead * others_s / (others_s + self.gaps() * decode_s)
            };
            (
                own_s + ahead * decode_s + stalls * stall_s,
                self.gaps() * decode_s + others_s - stalls * stall_s,
            )
        };
        let first_share = clients / f64::from(self.case.requests());
        let weight = match self.case.stat {
            Stat::Median => first_share.round(),
            Stat::Mean | Stat::Tail => first_share,
        };
        let mean_wait_s = weight * first.mean_wait_s + (1.0 - weight) * wait_s;
        let generate_s = weight * first.decode_s + (1.0 - weight) * generate_s;
        let queued_s = (clients / running - 1.0) * (own_s + generate_s) * (1.0 - first_share / 2.0);
        let front_s = self.front_end_s() + queued_s;
        Run {
            ttft_s: front_s + if self.case.stat == Stat::Tail { first.prefill_s } else { mean_wait_s },
            tpot_s: generate_s / self.gaps(),
            output_tok_s: clients * self.case.output_tokens / (front_s + mean_wait_s + generate_s),
        }
    }

    /// The batch follows from Little's law, and the wait for other prompts from M/D/1.
    fn poisson(&self, rate: f64) -> Run {
        let (mut running, mut tpot_s, mut wait_s) = (1.0, 0.0, 0.0);
        for _ in 0..FIXED_POINT_ROUNDS {
            let (stall_s, own_s) = self.stall(running - 1.0);
            let share = (rate * stall_s).min(MOST_PREFILL_SHARE);
            tpot_s = self.decode_s(running) / (1.0 - share);
            let busy = 1.0 - (1.0 - running).exp();
            wait_s = own_s + busy * self.steps_waited() * tpot_s + share * stall_s / (2.0 * (1.0 - share));
            running = (1.0 + rate * self.gaps() * tpot_s).min(self.seats());
        }
        let requests = f64::from(self.case.requests());
        let drained = self.burst(requests);
        let ttft_s = self.front_end_s() + wait_s;
        let offered = requests * self.case.output_tokens / (requests / rate + ttft_s + self.gaps() * tpot_s);
        Run {
            // Past its capacity a replica works through the requests as through a burst that starts late.
            ttft_s: ttft_s.max(drained.ttft_s - requests / rate / 2.0),
            tpot_s,
            output_tok_s: offered.min(drained.output_tok_s),
        }
    }
}
