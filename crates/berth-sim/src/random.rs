//! Random numbers, draw for draw those of serQ 0.1.5.
//!
//! Every purpose has a stream of its own, seeded from the run's seed, so that a change to one part of
//! a program leaves the draws of the others as they were.

use std::cell::RefCell;

use berth_lang::program::Distribution;
use rand::{Rng as _, RngCore, SeedableRng};
use rand_chacha::ChaCha12Core;
use rand_chacha::rand_core::block::BlockRng;

use crate::error::{Result, fail};
use crate::limits::REPETITIONS;

/// The generator behind every stream: ChaCha with 12 rounds. Ranges include both bounds.
#[derive(Clone, Debug)]
pub struct Rng(BlockRng<ChaCha12Core>);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(BlockRng::seed_from_u64(seed))
    }

    /// As `new`, without clearing and moving the buffer.
    fn rekey(&mut self, seed: u64) {
        self.0.core = ChaCha12Core::seed_from_u64(seed);
        self.0.reset();
    }

    pub fn next_u32(&mut self) -> u32 {
        self.0.next_u32()
    }

    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in `[0, 1)`.
    pub fn random_f64(&mut self) -> f64 {
        self.0.random()
    }

    /// `None` for an empty range.
    pub fn range_u32(&mut self, low: u32, high: u32) -> Option<u32> {
        (low <= high).then(|| self.0.random_range(low..=high))
    }

    /// `None` for an empty range.
    pub fn range_u64(&mut self, low: u64, high: u64) -> Option<u64> {
        (low <= high).then(|| self.0.random_range(low..=high))
    }

    /// `None` for an empty or unbounded range.
    pub fn range_f64(&mut self, low: f64, high: f64) -> Option<f64> {
        (low <= high && (high - low).is_finite()).then(|| self.0.random_range(low..=high))
    }
}

/// A generator that is keyed at its first draw, since most sessions' streams are never drawn from.
#[derive(Default)]
pub(crate) struct Stream(RefCell<Lazy>);

#[derive(Default)]
struct Lazy {
    seed: u64,
    keyed: bool,
    rng: Option<Box<Rng>>,
}

impl Stream {
    fn new(seed: u64) -> Self {
        Self(RefCell::new(Lazy { seed, ..Lazy::default() }))
    }

    pub(crate) fn reseed(&self, seed: u64) {
        let mut lazy = self.0.borrow_mut();
        (lazy.seed, lazy.keyed) = (seed, false);
    }

    pub(crate) fn with<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        let Lazy { seed, keyed, rng } = &mut *self.0.borrow_mut();
        if !*keyed && let Some(rng) = rng {
            rng.rekey(*seed);
        }
        *keyed = true;
        draw(rng.get_or_insert_with(|| Box::new(Rng::new(*seed))))
    }

    pub(crate) fn uniform(&self) -> f64 {
        self.with(Rng::random_f64)
    }

    fn exponential(&self, mean: f64) -> Result<f64> {
        if mean.is_nan() || mean < 0.0 {
            return fail("a draw has a negative or NaN mean; a mean must be at least 0");
        }
        Ok(-mean * (1.0 - self.uniform()).ln())
    }

    /// A draw with the arguments `a` and, if it takes two, `b`.
    pub(crate) fn draw(&self, distribution: Distribution, a: f64, b: f64) -> Result<f64> {
        match distribution {
            Distribution::Det => Ok(a),
            Distribution::Exp => self.exponential(a),
            Distribution::Uniform => Ok(a + (b - a) * self.uniform()),
            Distribution::Bernoulli => Ok(f64::from(self.uniform() < a)),
            Distribution::Erlang => {
                let phases = a.max(1.0).floor();
                if phases > REPETITIONS {
                    return fail(format!(
                        "`~erlang` has {phases} phases, and the limit is {REPETITIONS}; use `~det` for a constant"
                    ));
                }
                (0..phases as u32).try_fold(0.0, |sum, _| Ok(sum + self.exponential(b / phases)?))
            }
            Distribution::H2 => {
                let cv2 = b.max(1.0);
                let first = 0.5 * (1.0 + ((cv2 - 1.0) / (cv2 + 1.0)).sqrt());
                let branch = if self.uniform() < first { first } else { 1.0 - first };
                self.exponential(a / (2.0 * branch))
            }
        }
    }
}

/// What a session's own streams feed.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Workload = 1,
    Session = 2,
    Leg = 3,
}

/// The streams of a whole run.
pub(crate) struct Streams {
    mixed_seed: u64,
    pub(crate) arrivals: Stream,
    pub(crate) machine: Stream,
    pub(crate) eviction: Stream,
    pub(crate) trace: Stream,
    /// Reseeded for each run of an `init` or `turn` block.
    pub(crate) workload: Stream,
}

impl Streams {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            mixed_seed: mix(seed),
            arrivals: Stream::new(seed),
            machine: Stream::new(seed ^ 0x5851_F42D_4C95_7F2D),
            eviction: Stream::new(seed ^ 0x2545_F491_4F6C_DD1D),
            trace: Stream::new(seed ^ 0x6A09_E667_F3BC_C908),
            workload: Stream::default(),
        }
    }

    /// The seed of the `nth` stream of a session for this purpose.
    pub(crate) fn seed_of(&self, serial: u64, nth: u64, purpose: Purpose) -> u64 {
        mix(mix(mix(self.mixed_seed ^ serial) ^ nth) ^ purpose as u64)
    }
}

/// One output of SplitMix64.
pub(crate) fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_give_the_dialects_test_vectors() {
        let mut rng = Rng::new(1);
        assert_eq!((rng.next_u64(), rng.next_u64()), (17971643333364160609, 12751046405260142922));
        let streams = Streams::new(1);
        assert_eq!(streams.seed_of(0, 1, Purpose::Workload), 0x81ec_3875_67b7_6b2d);
        let session = Stream::new(streams.seed_of(0, 0, Purpose::Session));
        let draws = [
            (Distribution::Exp, 2.0, 0.0, 0.3537709535803446),
            (Distribution::Uniform, 1.0, 3.0, 2.8472958817289076),
            (Distribution::Erlang, 3.0, 2.0, 5.225155814659695),
            (Distribution::H2, 2.0, 4.0, 2.7142175542240263),
            (Distribution::Bernoulli, 0.5, 0.0, 1.0),
            (Distribution::Det, 7.0, 0.0, 7.0),
            (Distribution::Uniform, 0.0, 1.0, 0.21413687859440822),
        ];
        for (distribution, a, b, expected) in draws {
            assert!((session.draw(distribution, a, b).unwrap() - expected).abs() < 1e-15);
        }
    }
}
