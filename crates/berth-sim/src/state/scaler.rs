//! A scaler's members and its memory of past decisions.

use std::collections::VecDeque;

use berth_lang::program;

/// The first `ready` members take work, and the next ones are starting. A member that stops is always the newest.
pub(crate) struct Scaler<'a> {
    pub(crate) spec: &'a program::Scaler,
    most: usize,
    pub(crate) ready: usize,
    /// When each starting member will have started, oldest first.
    starting: VecDeque<f64>,
    /// The stopped members that still have work. One that is asked for again is ready only once it has drained.
    pub(crate) draining: Vec<usize>,
    /// The signal that the next decision will read, once it has been taken.
    pub(crate) reading: Option<f64>,
    decisions: u64,
    /// Recent recommendations with their times, oldest first.
    recommendations: VecDeque<(f64, usize)>,
    /// When the count recently changed, and what it was before.
    changes: VecDeque<(f64, usize)>,
}

impl<'a> Scaler<'a> {
    pub(crate) fn new(spec: &'a program::Scaler, most: usize) -> Self {
        let initial = spec.initial as usize;
        Self {
            spec,
            most,
            ready: initial,
            starting: VecDeque::new(),
            draining: Vec::new(),
            reading: None,
            decisions: 0,
            // As in Kubernetes, the first count stands as a recommendation, so it lasts for a window.
            recommendations: [(0.0, initial)].into(),
            changes: VecDeque::new(),
        }
    }

    /// The members that are ready or starting.
    fn wanted(&self) -> usize {
        self.ready + self.starting.len()
    }

    pub(crate) fn paid(&self) -> usize {
        self.wanted() + self.draining.len()
    }

    pub(crate) fn next_decision_time(&self) -> f64 {
        (self.decisions + 1) as f64 * self.spec.period
    }

    pub(crate) fn next_reading_time(&self) -> f64 {
        if self.reading.is_some() { f64::INFINITY } else { self.next_decision_time() - self.spec.delay }
    }

    /// When the next member becomes ready, unless it has to drain first.
    pub(crate) fn next_start_time(&self) -> f64 {
        let next = self.starting.front().filter(|_| !self.draining.contains(&self.ready));
        next.copied().unwrap_or(f64::INFINITY)
    }

    pub(crate) fn finish_starts(&mut self, now: f64) {
        while self.next_start_time() <= now {
            self.starting.pop_front();
            self.ready += 1;
        }
    }

    /// Starts or stops members for this load, which is summed over the family.
    pub(crate) fn decide(&mut self, now: f64, load: f64) {
        self.decisions += 1;
        let recommended = self.recommend(load);
        let stable = self.stabilise(now, recommended);
        let count = self.limit_rate(now, stable).clamp(self.spec.least as usize, self.most);
        if count != self.wanted() {
            self.changes.push_back((now, self.wanted()));
        }
        self.draining.extend(count..self.ready);
        self.ready = self.ready.min(count);
        self.starting.resize(count - self.ready, now + self.spec.startup);
    }

    fn recommend(&self, load: f64) -> usize {
        let needed = load / self.spec.target;
        let is_close = (needed / self.wanted() as f64 - 1.0).abs() <= self.spec.tolerance;
        if is_close { self.wanted() } else { needed.ceil() as usize }
    }

    fn stabilise(&mut self, now: f64, recommended: usize) -> usize {
        let (up, down) = (self.spec.up.window, self.spec.down.window);
        self.recommendations.retain(|&(time, _)| time > now - up.max(down));
        let within = |window: f64| {
            self.recommendations
                .iter()
                .filter(move |&&(time, _)| time > now - window)
                .map(|&(_, count)| count)
        };
        let (low, high) =
            (within(up).fold(recommended, usize::min), within(down).fold(recommended, usize::max));
        self.recommendations.push_back((now, recommended));
        self.wanted().clamp(low, high)
    }

    fn limit_rate(&mut self, now: f64, count: usize) -> usize {
        let program::Scaler { up, down, limit_period, .. } = *self.spec;
        self.changes.retain(|&(time, _)| time > now - limit_period);
        let before = self.changes.front().map_or(self.wanted(), |&(_, count)| count) as f64;
        let most = (before + up.members).max((before * (1.0 + up.percent / 100.0)).ceil()) as usize;
        let least = (before - down.members).min((before * (1.0 - down.percent / 100.0)).floor()) as usize;
        count.clamp(least.min(self.wanted()), most.max(self.wanted()))
    }
}
