//! What a run measures of its sessions, and what it tells its observer.

use std::ops::ControlFlow;

use berth_lang::program::{Arrive, Program, attribute};

use super::task::Task;
use crate::claims::Verdict;
use crate::observer::{Answer, Observer};
use crate::stats::{Gauge, Keep, Levels, Observation};

pub(crate) const CLIENT_METRICS: [&str; 3] = ["ttft", "tpot", "response"];

pub(crate) struct Recorder<'a> {
    pub(crate) keep: Keep,
    pub(crate) measuring: bool,
    pub(crate) observations: Vec<Observation>,
    /// In the order of [`CLIENT_METRICS`].
    pub(crate) client: [Observation; 3],
    /// By observation, every value from time 0, if a claim reads them.
    pub(crate) histories: Vec<Option<Vec<f64>>>,
    pub(crate) gauges: Vec<Gauge>,
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) live: u64,
    pub(crate) live_level: Levels<1>,
    pub(crate) ended: u64,
    pub(crate) turns: u64,
    pub(crate) stopped: bool,
    plays_requests: bool,
    observer: Option<&'a mut dyn Observer>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(program: &Program, keep: Keep, observer: Option<&'a mut dyn Observer>) -> Self {
        Self {
            keep,
            measuring: program.settings.warmup == 0.0,
            observations: program.observations.iter().map(|_| Observation::new(keep)).collect(),
            client: std::array::from_fn(|_| Observation::new(keep)),
            histories: crate::claims::summarised(program).map(|read| read.then(Vec::new)).collect(),
            gauges: program.gauges.iter().map(|_| Gauge::default()).collect(),
            verdicts: program.claims.iter().map(|_| Verdict::default()).collect(),
            live: 0,
            live_level: Levels::default(),
            ended: 0,
            turns: 0,
            stopped: false,
            plays_requests: matches!(program.workload.arrive, Arrive::Trace { .. }),
            observer,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.observations.iter().chain(&self.client).map(Observation::bytes).sum::<usize>()
            + self.histories.iter().flatten().map(|values| size_of_val(&values[..])).sum::<usize>()
            + self.gauges.iter().map(Gauge::bytes).sum::<usize>()
    }

    pub(crate) fn start_measuring(&mut self, now: f64) {
        (self.measuring, self.live_level, self.ended, self.turns) = (true, Levels::from(now), 0, 0);
    }

    /// What the observer calls a session.
    #[inline]
    pub(crate) fn name_of(&self, session: &Task<'_>) -> u64 {
        if self.plays_requests { session.session.trace_session as u64 } else { session.serial }
    }

    #[inline]
    pub(crate) fn tell(&mut self, news: impl FnOnce(&mut dyn Observer) -> ControlFlow<()>) {
        if let Some(observer) = &mut self.observer {
            self.stopped |= news(&mut **observer).is_break();
        }
    }

    #[inline]
    pub(crate) fn session_arrives(&mut self, now: f64) {
        self.live_level.advance(now, [self.live as f64]);
        self.live += 1;
    }

    #[inline]
    pub(crate) fn session_ends(&mut self, now: f64) {
        self.live_level.advance(now, [self.live as f64]);
        self.live -= 1;
        self.ended += 1;
    }

    pub(crate) fn observe(&mut self, observation: usize, value: f64, now: f64, task: &Task<'_>) {
        if let Some(history) = &mut self.histories[observation] {
            history.push(value);
        }
        if self.measuring && !task.session.is_uncounted {
            self.observations[observation].add(value, now, task.serial, task.attributes[attribute::TURN_NO]);
        }
    }

    #[inline]
    fn client_sample(&mut self, metric: usize, value: f64, now: f64, session: &Task<'_>) {
        if self.measuring && !session.session.is_uncounted {
            self.client[metric].add(value, now, session.serial, session.attributes[attribute::TURN_NO]);
        }
    }

    /// Records a time to first token, if one was just settled.
    #[inline]
    pub(crate) fn first_token(&mut self, ttft: Option<f64>, now: f64, session: &Task<'_>) {
        if let Some(ttft) = ttft.filter(|_| !session.session.is_uncounted) {
            let serial = self.name_of(session);
            self.client_sample(0, ttft, now, session);
            self.tell(|observer| observer.first_token(serial, ttft));
        }
    }

    /// Ends the session's turn.
    #[inline]
    pub(crate) fn answer(&mut self, now: f64, session: &mut Task<'_>) {
        let ttft = session.session.turn.answer();
        self.first_token(ttft, now, session);
        let Some(start) = session.session.turn.start.take() else { return };
        let turn = &session.session.turn;
        if let Some(first_token) = turn.first_token.filter(|_| turn.later > 0.0) {
            self.client_sample(1, (now - first_token) / turn.later, now, session);
        }
        self.client_sample(2, now - start, now, session);
        let serial = self.name_of(session);
        self.tell(|observer| {
            observer.answered(&Answer {
                serial,
                counts: !session.session.is_uncounted,
                start,
                admitted: turn.admitted,
                first_token: turn.first_token,
                end: now,
                cache_use: turn.cache_use.unwrap_or_default(),
                preemptions: turn.preemptions,
                attributes: &session.attributes,
            })
        });
    }
}
