//! Tokens as the client sees them: which is a turn's first, and which gaps count between them.

use berth_lang::program::Phase;

/// What a turn's first admission with a `cache` clause found, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheUse {
    /// What it did not have to compute.
    pub hit: f64,
    /// The part of `hit` that it loaded from an offload.
    pub loaded: f64,
    /// Cached blocks after `hit` that it could not use, because no window or state was saved at their end.
    pub without_checkpoint: f64,
}

/// A turn from `turn;` to its answer. Methods that settle the first token give its latency.
#[derive(Clone, Copy, Default)]
pub(crate) struct Turn {
    /// `None` between turns.
    pub(crate) start: Option<f64>,
    pub(crate) first_token: Option<f64>,
    /// Tokens after the first.
    pub(crate) later: f64,
    pub(crate) admitted: Option<f64>,
    pub(crate) cache_use: Option<CacheUse>,
    pub(crate) preemptions: u32,
    /// The latest prefill token. It may yet be replaced, as a prefill replica's is by the decoder's.
    remembered: Option<f64>,
}

impl Turn {
    pub(crate) fn starting(now: f64) -> Self {
        Self { start: Some(now), ..Self::default() }
    }

    fn settle(&mut self, time: f64) -> Option<f64> {
        let start = self.start.filter(|_| self.first_token.is_none())?;
        self.first_token = Some(time);
        Some(time - start)
    }

    pub(crate) fn decode_starts(&mut self, now: f64) -> Option<f64> {
        self.settle(self.remembered.filter(|&time| time == now)?)
    }

    #[inline]
    pub(crate) fn emit(&mut self, now: f64, phase: Phase, tokens: f64) -> Option<f64> {
        if self.first_token.is_some() {
            self.later += tokens;
            None
        } else if phase == Phase::Prefill {
            self.remembered = Some(now);
            None
        } else {
            self.later += tokens - f64::from(self.remembered.is_none());
            self.settle(self.remembered.unwrap_or(now))
        }
    }

    #[inline]
    pub(crate) fn answer(&mut self) -> Option<f64> {
        self.settle(self.remembered?)
    }
}

/// The last token that a task emitted.
#[derive(Clone, Copy, Default)]
pub(crate) struct LastToken {
    /// Its time, engine and `turn_no`.
    token: Option<(f64, usize, f64)>,
    decoded: bool,
    preempted: bool,
}

impl LastToken {
    /// Whether it was emitted at this time, on this engine and in this turn.
    pub(crate) fn is(&self, time: f64, engine: usize, turn: f64) -> bool {
        self.token == Some((time, engine, turn)) && !self.preempted
    }

    /// A decode on the same engine has gone on emitting until this time.
    pub(crate) fn decode_until(&mut self, time: f64) {
        self.decoded = true;
        self.token = self.token.map(|(_, engine, turn)| (time, engine, turn));
    }

    pub(crate) fn preempt(&mut self) {
        self.preempted = true;
    }

    /// Notes a token, and gives the gap before it if that counts as one between tokens.
    #[inline]
    pub(crate) fn emit(&mut self, now: f64, phase: Phase, engine: usize, turn: f64) -> Option<f64> {
        let last = self.token.filter(|&(_, _, its_turn)| its_turn == turn);
        let decoded = phase == Phase::Decode || (self.decoded && last.is_some());
        let gap = last.filter(|&(_, its_engine, _)| decoded || (self.preempted && its_engine == engine));
        *self = Self { token: Some((now, engine, turn)), decoded, preempted: false };
        gap.map(|(time, ..)| now - time)
    }
}
