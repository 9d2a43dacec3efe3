//! More users than a trace has: growth, and a steady state of many open sessions.

use berth_files::Result;
use rand::Rng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::sessions::{Play, Sessions, typical_answer_s};
use crate::synthetic::{self, Stream};
use crate::{Playback, Trace};

/// A copy of the users is moved by up to this much, or by this many mean gaps between sessions if that is
/// more, so that copies do not arrive together and the busy hours stay where they are.
const GROWTH_SHIFT_S: f64 = 60.0;
const GROWTH_SHIFT_GAPS: f64 = 4.0;

/// The warm-up of a steady state, in requests for each open session. The first of them fills the cache, and
/// the others let the queue that this makes drain.
const WARMUP_TURNS: f64 = 5.0;
/// The least that a steady state counts: in all, which is enough for a p99, and for each open session.
const LEAST_COUNTED_REQUESTS: f64 = 3_000.0;
const LEAST_COUNTED_TURNS: f64 = 15.0;
/// Up to this many requests, a steady state lasts until every open session has been replaced once.
const TURNOVER_REQUESTS: f64 = 30_000.0;
/// Sessions have settled when their rate is within this share of the stated one. At most so many requests wait for that.
const SETTLED_SHORTFALL: f64 = 0.1;
const MOST_SETTLING_REQUESTS: f64 = 300_000.0;

/// What keeps sessions coming.
#[derive(Clone, Copy)]
pub(crate) enum Demand {
    /// This many sessions are open at once.
    Concurrency(u32),
    /// Sessions open at random, at a pace that makes this many requests a second.
    Rate { requests_per_s: f64, burstiness: f64, slowest_answer_s: Option<f64> },
}

impl Trace {
    /// `factor` times the users over the same hours. Sessions stay whole, and a copy of a session shares with
    /// the original only what many sessions have in common.
    pub fn grown(&self, factor: f64, seed: u64) -> Result<Self> {
        self.check_copies(
            self.requests.len() as f64 * factor,
            "lower `--grow`, or cut the trace with `--window`",
        )?;
        let (sessions, mut random) = (self.sessions(), synthetic::random(seed, Stream::Copies));
        let start_s = |session: usize| self.requests[sessions.of(session)[0] as usize].arrival_s;
        let span_s = start_s(sessions.count() - 1);
        let most_shift_s =
            GROWTH_SHIFT_S.max(GROWTH_SHIFT_GAPS * span_s / sessions.count() as f64).min(span_s);
        let mut shift_s = || (random.random::<f64>() - 0.5) * most_shift_s;
        let shifts_s: Vec<f64> =
            (0..factor.ceil() as u32).map(|copy| if copy == 0 { 0.0 } else { shift_s() }).collect();
        let copies = (0..).zip(shifts_s).flat_map(|(copy, shift_s)| {
            // What a shift moves past one end comes back in at the other. The sessions that are under way at
            // the start of a steady state stay there.
            let stays = move |time_s: f64| shift_s == 0.0 || (time_s == 0.0 && self.playback.skips_fade_out);
            let moved =
                move |time_s: f64| if stays(time_s) { time_s } else { (time_s + shift_s).rem_euclid(span_s) };
            (0..sessions.count()).map(move |session| Play {
                session,
                copy,
                start_s: moved(start_s(session)),
                elapsed_s: 0.0,
            })
        });
        // Of the last copy only a part is taken, but never nothing at all.
        let part = |play: &Play| {
            (play.copy, play.session) == (0, 0) || random.random::<f64>() < factor - f64::from(play.copy)
        };
        let mut grown = self.play(&sessions, copies.filter(part));
        let scaled = |count: u32| (f64::from(count) * factor).ceil() as u32;
        let Playback { concurrency, warmup_requests, .. } = self.playback;
        grown.playback = Playback {
            concurrency: concurrency.map(scaled),
            warmup_requests: scaled(warmup_requests),
            ..self.playback
        };
        Ok(grown)
    }

    /// Starts clients that send single requests as if they had been at work for a while: their first answers
    /// end at different times, and their first requests do not count.
    pub(crate) fn stagger_clients(&mut self, clients: u32) {
        for (nth, request) in (1..=clients).zip(&mut self.requests) {
            let tokens = u64::from(request.output_tokens) * u64::from(nth);
            request.output_tokens = tokens.div_ceil(clients.into()) as u32;
        }
        self.playback.warmup_requests = synthetic::WARMUP_REQUESTS_OF_A_CLIENT * clients;
    }

    /// Traffic in a steady state, drawn from this trace's sessions.
    ///
    /// It starts with as many sessions as are open at any moment, each at a random point of its life, and
    /// then new ones open. Neither the start, which fills the caches, nor the fading end counts.
    pub(crate) fn steady_state(&self, demand: Demand, seed: u64) -> Result<Self> {
        let sessions = self.sessions();
        let durations_s: Vec<f64> = sessions.iter().map(|session| self.session_duration_s(session)).collect();
        let mean_duration_s = durations_s.iter().sum::<f64>() / sessions.count() as f64;
        let mean_turns = self.requests.len() as f64 / sessions.count() as f64;
        let (open, counted, burstiness, concurrency) = match demand {
            Demand::Concurrency(open) => (f64::from(open), LEAST_COUNTED_REQUESTS, 1.0, Some(open)),
            Demand::Rate { requests_per_s, burstiness, .. } => {
                let counted = synthetic::default_requests(requests_per_s) as f64;
                (requests_per_s / mean_turns * mean_duration_s, counted, burstiness, None)
            }
        };
        let counted = counted.max(open * LEAST_COUNTED_TURNS).max((open * mean_turns).min(TURNOVER_REQUESTS));
        let mut warmup_requests = open * WARMUP_TURNS;
        if let Demand::Rate { requests_per_s, slowest_answer_s: Some(answer_s), .. } = demand {
            let typical_s = self.requests.iter().map(typical_answer_s).sum::<f64>() / sessions.count() as f64;
            let slowest_duration_s = mean_duration_s + (mean_turns * answer_s - typical_s).max(0.0);
            let settling_requests = requests_per_s * settling_s(mean_duration_s, slowest_duration_s);
            warmup_requests = warmup_requests.max(settling_requests.min(MOST_SETTLING_REQUESTS));
        }
        let remedy = "ask for fewer users, and multiply the replicas";
        self.check_copies(warmup_requests + counted + open * mean_turns, remedy)?;
        let new_sessions = ((warmup_requests + counted) / mean_turns).ceil() as usize + 1;
        let starts_s = synthetic::times(new_sessions + 1, open / mean_duration_s, burstiness, seed)?;

        let mut random = synthetic::random(seed, Stream::Copies);
        let under_way = under_way(&durations_s, open.round() as usize, &mut random);
        let new = shuffled_rounds(&sessions, random)
            .zip(&starts_s[1..])
            .map(|(session, &start_s)| (session, start_s, 0.0));
        let mut plays_so_far = vec![0; sessions.count()];
        let plays = under_way.into_iter().map(|(session, elapsed_s)| (session, 0.0, elapsed_s)).chain(new);
        let plays = plays.map(|(session, start_s, elapsed_s)| {
            plays_so_far[session] += 1;
            Play { session, copy: plays_so_far[session], start_s, elapsed_s }
        });
        let playback = Playback {
            concurrency,
            warmup_s: 0.0,
            warmup_requests: warmup_requests as u32,
            skips_fade_out: true,
        };
        Ok(Self { playback, counted: None, ..self.play(&sessions, plays) })
    }
}

/// Sessions that last longer than they were drawn to are too few at first, and send too few requests. Their number
/// catches up over the life of one session. This is when the rate is nearly right.
fn settling_s(drawn_duration_s: f64, real_duration_s: f64) -> f64 {
    let first_shortfall = 1.0 - drawn_duration_s / real_duration_s;
    real_duration_s * (1.0 - SETTLED_SHORTFALL / first_shortfall).max(0.0)
}

/// Sessions as one finds them at a random moment, each with how long it has lasted. A long session is found
/// more often, so the points are spread evenly over all the sessions' time, laid end to end.
fn under_way(durations_s: &[f64], count: usize, random: &mut ChaCha8Rng) -> Vec<(usize, f64)> {
    let step_s = durations_s.iter().sum::<f64>() / count as f64;
    let (mut session, mut passed_s) = (0, 0.0);
    let mut found: Vec<_> = (0..count)
        .map(|point| {
            let time_s = (point as f64 + random.random::<f64>()) * step_s;
            while session + 1 < durations_s.len() && passed_s + durations_s[session] < time_s {
                (session, passed_s) = (session + 1, passed_s + durations_s[session]);
            }
            (session, time_s - passed_s)
        })
        .collect();
    found.shuffle(random);
    found
}

/// Every session once in a random order, then again, without end.
fn shuffled_rounds(sessions: &Sessions, mut random: ChaCha8Rng) -> impl Iterator<Item = usize> {
    let count = sessions.count();
    let round = move || {
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut random);
        order
    };
    std::iter::repeat_with(round).flatten()
}
