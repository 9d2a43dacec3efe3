//! A case's latency and throughput in closed form: close to the simulator's, smooth in the constants,
//! and thousands of times cheaper.

use berth_catalog::Schedule;
use berth_physics::{Batch, Constants, Profile, Replica, StepCost, Unrunnable};

use crate::case::FIGURES;
use crate::{Case, Draft, Figures, Launched, Load, Stat};

/// An open loop is taken to spend at most this share of its time on prompts.
const MOST_PREFILL_SHARE: f64 = 0.9;
/// The share of the requests ending during one front-end delay that queue behind each other, as simulated.
const BUNCHING: f64 = 0.6;
/// A fixed number of rounds keeps the result smooth in the constants.
const FIXED_POINT_ROUNDS: usize = 16;
/// The p99 of TTFT over its mean, in an open loop that keeps up.
const OPEN_LOOP_TAIL: f64 = 1.7;

pub fn predict(case: &Case, profile: &Profile) -> Result<Figures, Unrunnable> {
    let launched = case.launched(profile)?;
    Ok(Figures::from_each(closed_form(case, &launched, &launched.serving.constants, 1.0).map(Some)))
}

/// The figures in their usual order and units. The p99s are rough, but move with the constants as the
/// simulator's do, which is all that a corrected fit needs of them.
pub(crate) fn closed_form(
    case: &Case,
    launched: &Launched,
    constants: &Constants,
    slowdown: f64,
) -> [f64; FIGURES] {
    let engine = |replica, replicas: u32| Engine {
        case,
        replica,
        replicas: f64::from(replicas),
        cost: Replica::cost_with(replica, constants).slowed(slowdown),
        tokens_per_step: case.draft.map_or(1.0, Draft::tokens_per_step),
    };
    let serving = engine(&launched.serving, case.replicas);
    let each = |count: u32| (f64::from(count.min(case.requests())) / serving.replicas).max(1.0);
    let run = match (launched.prefill.as_ref().zip(case.prefill), case.load) {
        (Some((replica, prefill)), _) => serving.behind(&engine(replica, prefill.replicas)),
        (None, Load::Burst { concurrency }) => serving.burst(each(concurrency)),
        (None, Load::Closed { concurrency }) => serving.closed(each(concurrency)),
        (None, Load::Poisson { rate_rps } | Load::Constant { rate_rps }) => {
            serving.open(rate_rps / serving.replicas)
        }
    };
    let ttft_s = if case.stat == Stat::Tail { run.last_ttft_s } else { run.ttft_s };
    let tpot_ms = run.generate_s / (case.output_tokens - 1.0).max(1.0) * 1e3;
    [ttft_s * 1e3, tpot_ms, run.output_tok_s * serving.replicas, run.last_ttft_s * 1e3, tpot_ms]
}

/// What one replica that decodes makes of its share of the load.
struct Run {
    ttft_s: f64,
    /// The longest TTFT, or nearly.
    last_ttft_s: f64,
    /// From a request's first token to its last.
    generate_s: f64,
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
    replicas: f64,
    cost: StepCost,
    tokens_per_step: f64,
}

impl Engine<'_> {
    /// The steps in which a request decodes.
    fn gaps(&self) -> f64 {
        ((self.case.output_tokens - 1.0) / self.tokens_per_step).max(1.0)
    }

    fn requests(&self) -> f64 {
        (f64::from(self.case.requests()) / self.replicas).max(1.0)
    }

    fn front_end_s(&self) -> f64 {
        self.cost.front_end_s(self.case.prompt_tokens)
    }

    fn mixes(&self) -> bool {
        self.replica.settings.schedule != Schedule::PrefillFirst
    }

    fn equal_lengths(&self) -> bool {
        self.case.lengths().are_equal()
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

    /// In a steady state the token limit holds the batch too: each decode brings its share of a prompt.
    fn steady_seats(&self) -> f64 {
        if !self.mixes() || self.replica.chunk_tokens().is_infinite() {
            return self.seats();
        }
        let budget = f64::from(self.replica.settings.max_num_batched_tokens);
        self.seats().min(budget / (1.0 + self.case.prompt_tokens / self.gaps())).max(1.0)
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
        let steps = (prompts / each).ceil().max((prompt / self.replica.chunk_tokens()).ceil());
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
        // The server takes the requests in one after another, while the engine works on the first.
        let ranks = f64::from(self.replica.settings.attention_dp());
        let intake_s = (requests - 1.0) / ranks * self.cost.intake_s(self.case.prompt_tokens);
        Wave {
            prefill_s: prefill_s.hypot(intake_s),
            mean_wait_s: (prefill_s * (1.0 - later_share)).hypot(intake_s / 2.0),
            decode_s: stalled_s + (self.gaps() - ridden) * decode_s,
            total_s: prefill_s + self.gaps() * decode_s,
        }
    }

    /// How many prompts the engine lets in at once, if it holds them back for its ranks.
    fn gathered(&self, sequences: f64) -> f64 {
        let ranks = f64::from(self.replica.settings.attention_dp());
        self.cost.gather_steps().map_or(1.0, |steps| (1.0 + steps * sequences / self.gaps()).min(ranks))
    }

    /// What one prompt adds to the steps of `sequences` decodes, and the time of its own steps. The more
    /// requests end in a step, or while the engine gathers prompts, the more prompts share their steps.
    fn stall(&self, sequences: f64) -> (f64, f64) {
        let decode_s = self.decode_s(sequences.max(1.0));
        let ending = (sequences / self.gaps()).clamp(1e-6, sequences.max(1e-6));
        let together = (ending / -(-ending).exp_m1()).max(self.gathered(sequences));
        let (steps, own_s) = self.prefill(together, sequences);
        let shared_s = if self.mixes() { steps * decode_s } else { 0.0 };
        ((own_s - shared_s).max(0.0) / together, own_s)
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
        Run {
            ttft_s: self.front_end_s() + earlier_s / 2.0 + wave.mean_wait_s,
            last_ttft_s: self.front_end_s() + earlier_s + wave.prefill_s,
            generate_s: wave.decode_s,
            output_tok_s: requests * self.case.output_tokens / (self.front_end_s() + waves * wave.total_s),
        }
    }

    /// The first requests arrive together. Time on others' prompts is conserved: what a request does
    /// not wait out before its first token, it pays after.
    fn closed(&self, clients: f64) -> Run {
        let running = clients.min(self.steady_seats());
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
        let first_share = (clients / self.requests()).min(1.0);
        let weight = match self.case.stat {
            Stat::Median => first_share.round(),
            Stat::Mean | Stat::Tail => first_share,
        };
        let mean_wait_s = weight * first.mean_wait_s + (1.0 - weight) * wait_s;
        let generate_s = weight * first.decode_s + (1.0 - weight) * generate_s;
        let queued_s = (clients / running - 1.0) * (own_s + generate_s) * (1.0 - first_share / 2.0);
        let held_s = (self.gathered(running) - 1.0) / 2.0 * generate_s / running;
        let front_s = self.front_end_s() + queued_s + held_s;
        Run {
            ttft_s: front_s + mean_wait_s,
            last_ttft_s: front_s + first.prefill_s,
            generate_s,
            output_tok_s: clients * self.case.output_tokens / (front_s + mean_wait_s + generate_s),
        }
    }

    /// The batch follows from Little's law, and the wait for other prompts from M/D/1.
    fn open(&self, rate: f64) -> Run {
        let requests = self.requests();
        let most_running = self.steady_seats().min(requests);
        let randomness = if matches!(self.case.load, Load::Constant { .. }) { 0.1 } else { 1.0 };
        let (mut running, mut generate_s, mut wait_s) = (1.0, 0.0, 0.0);
        for _ in 0..FIXED_POINT_ROUNDS {
            let (stall_s, own_s) = self.stall(running - 1.0);
            let decode_s = self.decode_s(running);
            generate_s = self.gaps() * decode_s + (running - 1.0) * stall_s;
            let share = (rate * stall_s).min(MOST_PREFILL_SHARE);
            let busy = 1.0 - (1.0 - running).exp();
            let behind_prompts_s = randomness * share * stall_s * (1.0 + 0.5 / (1.0 - share));
            wait_s = own_s + busy * self.steps_waited() * decode_s + behind_prompts_s;
            running = (1.0 + rate * generate_s).min(most_running);
        }
        // Past its capacity a replica works through the requests as through a burst that starts late.
        let (drained, sending_s) = (self.burst(requests), requests / rate);
        let ttft_s = self.front_end_s() + wait_s;
        let offered = requests * self.case.output_tokens / (sending_s + ttft_s + generate_s);
        Run {
            ttft_s: ttft_s.max(drained.ttft_s - sending_s / 2.0),
            last_ttft_s: (ttft_s * OPEN_LOOP_TAIL).max(drained.last_ttft_s - sending_s),
            generate_s,
            output_tok_s: offered.min(drained.output_tok_s),
        }
    }

    /// The replicas that decode, behind those that `prefill`. The slower side sets the rate, and the
    /// clients that it cannot serve yet wait for their first token.
    fn behind(&self, prefill: &Self) -> Run {
        let case = self.case;
        let requests = f64::from(case.requests());
        let clients = case.load.concurrency().map_or(requests, f64::from).min(requests);
        let budget = f64::from(prefill.replica.settings.max_num_batched_tokens);
        let fullest = (budget / case.prompt_tokens).min(clients).max(1.0);
        let most_rps = prefill.replicas * fullest / prefill.prefill(fullest, 0.0).1;
        let fixed_s = self.front_end_s() + self.cost.handover_s();
        let (mut running, mut together) = (1.0, 1.0);
        let (mut rate, mut ttft_s, mut generate_s) = (0.0, 0.0, 0.0);
        for _ in 0..FIXED_POINT_ROUNDS {
            let (decode_s, prompt_s) = (self.decode_s(running), prefill.prefill(together, 0.0).1);
            let arrivals = rate / prefill.replicas * prompt_s;
            generate_s = self.gaps() * decode_s;
            ttft_s = fixed_s + prompt_s * (1.0 + arrivals.min(1.0)) + (1.0 + self.steps_waited()) * decode_s;
            let offered = case.load.rate_rps().unwrap_or(clients / (ttft_s + generate_s));
            rate = offered.min(most_rps).min(self.replicas * self.seats() / generate_s);
            running = (rate * generate_s / self.replicas).max(1.0);
            together = arrivals.clamp(1.0, fullest);
        }
        let (queued_s, first_wave_s) = match case.load.rate_rps() {
            Some(offered) => (requests * (1.0 / rate - 1.0 / offered) / 2.0, 0.0),
            None => (clients / rate - generate_s - ttft_s, (clients - 1.0) / most_rps),
        };
        let first_share =
            if case.stat == Stat::Median { (clients / requests).round() } else { clients / requests };
        let ttft_s = ttft_s + queued_s.max(0.0);
        Run {
            ttft_s: ttft_s + first_share * first_wave_s / 2.0,
            last_ttft_s: ttft_s + first_wave_s,
            generate_s,
            output_tok_s: rate * case.output_tokens / self.replicas,
        }
    }
}
