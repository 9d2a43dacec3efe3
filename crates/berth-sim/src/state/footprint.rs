//! What holds take of a pool whose layers slide over a window or keep a fixed state.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use berth_lang::program;

/// An amount of a pool in parts that stay whole numbers when tokens are, so that sums are exact in
/// any order. [`Shape::weigh`] turns it into units of the cap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Footprint {
    pub(crate) tokens: f64,
    /// Those of the tokens that are inside their hold's window.
    pub(crate) windowed: f64,
    pub(crate) holds: f64,
}

impl Footprint {
    /// Tokens of the prefix cache, which are in nobody's window.
    #[inline]
    pub(crate) fn cached(tokens: f64) -> Self {
        Self { tokens, ..Self::default() }
    }
}

impl Add for Footprint {
    type Output = Self;
    #[inline]
    fn add(self, b: Self) -> Self {
        Self {
            tokens: self.tokens + b.tokens,
            windowed: self.windowed + b.windowed,
            holds: self.holds + b.holds,
        }
    }
}

impl Sub for Footprint {
    type Output = Self;
    #[inline]
    fn sub(self, b: Self) -> Self {
        Self {
            tokens: self.tokens - b.tokens,
            windowed: self.windowed - b.windowed,
            holds: self.holds - b.holds,
        }
    }
}

impl AddAssign for Footprint {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Footprint {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

/// `f64::ceil`, which without SSE4.1 is a call into a library.
#[inline]
fn ceil(x: f64) -> f64 {
    if !(x > 0.0 && x < 1e9) {
        return x.ceil();
    }
    let whole = f64::from(x as i32);
    if whole < x { whole + 1.0 } else { whole }
}

/// How a pool rounds and weighs tokens. Without a window or state, a footprint weighs its tokens exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) block: Option<f64>,
    /// 0 without a window.
    pub(crate) window: f64,
    full_share: f64,
    window_share: f64,
    state: f64,
    needs_checkpoints: bool,
}

impl Shape {
    pub(crate) const PLAIN: Self = Self {
        block: None,
        window: 0.0,
        full_share: 1.0,
        window_share: 0.0,
        state: 0.0,
        needs_checkpoints: false,
    };

    pub(crate) fn of(pool: &program::Pool) -> Self {
        let (window, window_share) = pool.window.map_or((0.0, 0.0), |w| (w.tokens, w.share));
        let needs_checkpoints = window_share > 0.0 || pool.state > 0.0 || pool.checkpoints.is_some();
        Self {
            block: pool.block,
            window,
            full_share: 1.0 - window_share,
            window_share,
            state: pool.state,
            needs_checkpoints,
        }
    }

    #[inline]
    pub(crate) fn up(&self, x: f64) -> f64 {
        self.block.map_or(x, |block| ceil(x / block) * block)
    }

    #[inline]
    pub(crate) fn down(&self, x: f64) -> f64 {
        self.block.map_or(x, |block| (x / block).floor() * block)
    }

    /// The footprint of one hold with this allocation.
    #[inline]
    pub(crate) fn hold(&self, allocation: f64) -> Footprint {
        Footprint { tokens: allocation, windowed: allocation.min(self.window), holds: 1.0 }
    }

    /// What a hold takes more at allocation `to` than at `from`; nothing if `to` is less.
    #[inline]
    pub(crate) fn growth(&self, from: f64, to: f64) -> Footprint {
        if to > from { self.hold(to) - self.hold(from) } else { Footprint::default() }
    }

    /// Tokens of context that attention reads.
    #[inline]
    pub(crate) fn context(&self, footprint: Footprint) -> f64 {
        self.full_share * footprint.tokens + self.window_share * footprint.windowed
    }

    #[inline]
    pub(crate) fn weigh(&self, footprint: Footprint) -> f64 {
        self.context(footprint) + self.state * footprint.holds
    }

    /// Cached blocks are not enough to go on from: the window or state at that position is needed too.
    #[inline]
    pub(crate) fn needs_checkpoints(&self) -> bool {
        self.needs_checkpoints
    }

    /// Units of the cap that one cached token takes.
    #[inline]
    pub(crate) fn cached_weight(&self) -> f64 {
        self.full_share
    }
}
