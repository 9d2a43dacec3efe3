//! Plain means and time averages.

#[derive(Clone, Copy, Default)]
pub(crate) struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    #[inline]
    pub(crate) fn add(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn value(&self) -> f64 {
        self.sum / self.count as f64
    }
}

/// The integrals of `N` levels. Their owner advances them just before a level changes, so a level
/// that stands still costs nothing.
#[derive(Clone, Copy)]
pub(crate) struct Levels<const N: usize> {
    since: f64,
    integrals: [f64; N],
}

impl<const N: usize> Default for Levels<N> {
    fn default() -> Self {
        Self::from(0.0)
    }
}

impl<const N: usize> From<f64> for Levels<N> {
    /// Integrals that start at this time.
    fn from(since: f64) -> Self {
        Self { since, integrals: [0.0; N] }
    }
}

impl<const N: usize> Levels<N> {
    #[inline]
    pub(crate) fn is_behind(&self, now: f64) -> bool {
        now > self.since
    }

    /// Adds the levels that have stood since the last call.
    #[inline]
    pub(crate) fn advance(&mut self, now: f64, levels: [f64; N]) {
        for (integral, level) in self.integrals.iter_mut().zip(levels) {
            *integral += level * (now - self.since);
        }
        self.since = now;
    }

    pub(crate) fn means(&self, span: f64) -> [f64; N] {
        self.integrals.map(|integral| integral / span)
    }
}
