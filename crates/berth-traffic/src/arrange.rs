//! From the requests that were read or drawn to those that are played: times, cuts, pace, users and warm-up.

use berth_files::{Error, Result, thousands};

use crate::population::Demand;
use crate::trace::MAX_SPAN_S;
use crate::{Loaded, Trace, Traffic, synthetic};

/// A trace with fewer sessions than this for each open one cannot keep that many open, so more are drawn.
const LEAST_SESSIONS_FOR_EACH_OPEN: usize = 2;

impl Traffic {
    pub(crate) fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub(crate) fn demand(&self) -> Option<Demand> {
        let burstiness = self.burstiness.unwrap_or(1.0);
        let slowest_answer_s = self.slowest_answer_s;
        let by_rate =
            self.rate.map(|requests_per_s| Demand::Rate { requests_per_s, burstiness, slowest_answer_s });
        self.concurrency.map(Demand::Concurrency).or(by_rate)
    }

    /// The same traffic with `--grow` folded into the figures that it multiplies, where there are any.
    /// A trace at its own times has none, and is copied instead.
    pub(crate) fn with_growth_folded_in(&self, has_trace: bool) -> Self {
        let Some(factor) = self.grow.filter(|_| !has_trace || self.concurrency.is_some()) else {
            return self.clone();
        };
        let grown = |count: f64| (count * factor).round().max(1.0);
        Self {
            grow: None,
            rate: self.rate.map(|rate| rate * factor),
            concurrency: self.concurrency.map(|open| grown(open.into()) as u32),
            requests: self.requests.map(|count| if has_trace { count } else { grown(count as f64) as u64 }),
            ..self.clone()
        }
    }

    /// Gives times to a trace that has none. Sessions move whole, and `--rate` counts their turns.
    pub(crate) fn give_times(&self, trace: &mut Trace) -> Result<()> {
        let burstiness = self.burstiness.unwrap_or(1.0);
        if trace.turns.is_none() {
            trace.requests.iter_mut().for_each(|request| request.arrival_s = 0.0);
            return self
                .rate
                .map_or(Ok(()), |rate| synthetic::time(&mut trace.requests, rate, burstiness, self.seed()));
        }
        if trace.requests.iter().all(|request| request.arrival_s == 0.0) {
            trace.time_turns();
        }
        let sessions = trace.sessions();
        let starts_s = match self.rate {
            Some(rate) => {
                let sessions_per_s = rate * sessions.count() as f64 / trace.requests.len() as f64;
                synthetic::times(sessions.count(), sessions_per_s, burstiness, self.seed())?
            }
            None => {
                let open = self.concurrency.unwrap_or(1) as usize;
                let total_s: f64 = sessions.iter().map(|session| trace.session_duration_s(session)).sum();
                let gap_s = total_s / sessions.count() as f64 / open as f64;
                (1..=sessions.count()).map(|nth| nth.saturating_sub(open) as f64 * gap_s).collect()
            }
        };
        trace.move_sessions(&sessions, starts_s.into_iter());
        Ok(())
    }

    /// Cuts the requests, fits them to the context, sets their pace, adds users, and marks the warm-up.
    /// `--rate` changes the pace only of a trace that has its `own_times`; any other was timed by it.
    pub(crate) fn arrange(
        &self,
        mut loaded: Loaded,
        own_times: bool,
        context_tokens: Option<u32>,
    ) -> Result<Loaded> {
        if let Some(window) = self.window()? {
            loaded.trace = window.cut(&loaded.trace)?;
        }
        if let Some(count) = self.requests {
            let end = loaded.trace.counted_range().start + count as usize;
            if end < loaded.trace.requests.len() {
                loaded.trace = loaded.trace.slice(0..end);
            }
        }
        let to_rate = match (self.rate.filter(|_| own_times), loaded.trace.rate_rps()) {
            (Some(asked), Some(own)) => asked / own,
            (Some(_), None) if loaded.trace.requests.len() > 1 => {
                return Err(Error::new("`--rate` cannot spread requests that all arrive at once"));
            }
            _ => 1.0,
        };
        if let Some(context_tokens) = context_tokens {
            loaded.fit(context_tokens, self.too_long)?;
        }
        loaded.trace.scale_rate(to_rate * self.rate_scale.unwrap_or(1.0));
        if !(..=MAX_SPAN_S).contains(&loaded.trace.duration_s()) {
            return Err(Error::new("the traffic would last more than ten years").remedy("raise its rate"));
        }
        if let Some(factor) = self.grow.filter(|&factor| factor != 1.0) {
            loaded.trace = loaded.trace.grown(factor, self.seed())?;
        }
        if let Some(open) = self.concurrency {
            self.keep_open(&mut loaded, open)?;
        }
        self.warmup.map_or(Ok(()), |warmup_s| mark_warmup(&mut loaded.trace, warmup_s))?;
        Ok(loaded)
    }

    /// Draws more sessions from a trace that has too few to keep `open` of them open.
    fn keep_open(&self, loaded: &mut Loaded, open: u32) -> Result<()> {
        let trace = &mut loaded.trace;
        trace.playback.concurrency = Some(open);
        let sessions = trace.session_count();
        let is_enough = match (sessions, self.requests) {
            (Some(sessions), None) => sessions >= LEAST_SESSIONS_FOR_EACH_OPEN * open as usize,
            _ => sessions.unwrap_or(trace.requests.len()) >= open as usize,
        };
        if is_enough || loaded.origin.file.is_none() {
            return Ok(());
        }
        let (count, what) = sessions.map_or((trace.requests.len(), "requests"), |count| (count, "sessions"));
        *trace = trace.steady_state(Demand::Concurrency(open), self.seed())?;
        loaded.notes.push(format!(
            "{} {what} cannot keep {} open, so copies are drawn, which share only what the originals share with \
             each other",
            thousands(count as u64),
            thousands(open.into())
        ));
        if let Some(rate_rps) = loaded.trace.rate_rps().filter(|_| sessions.is_some()) {
            let cycle_s = f64::from(open) / rate_rps;
            loaded.notes.push(format!(
                "with the trace's pauses, an open session sends a request about every {cycle_s:.0}s; if your \
                 users are busier, shorten the pauses with `--rate-scale`"
            ));
        }
        Ok(())
    }
}

/// A stated warm-up replaces the default one. At the trace's own times it is known beforehand which requests
/// it covers; with `--concurrency`, only the simulation can tell.
fn mark_warmup(trace: &mut Trace, warmup_s: f64) -> Result<()> {
    trace.playback.warmup_requests = 0;
    if trace.playback.concurrency.is_some() {
        trace.playback.warmup_s = warmup_s;
        return Ok(());
    }
    let counted = trace.counted_range();
    let start_s = trace.requests.get(counted.start).map_or(0.0, |first| first.arrival_s);
    let first = trace.between(0.0, start_s + warmup_s).end;
    if first >= counted.end {
        let span_s = counted.end.checked_sub(1).map_or(0.0, |last| trace.requests[last].arrival_s - start_s);
        return Err(Error::new("no request arrives after the warm-up")
            .remedy(format!("the traffic lasts {span_s:.0}s; shorten `--warmup`")));
    }
    trace.count_only(first..trace.requests.len());
    Ok(())
}
