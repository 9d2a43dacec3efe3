//! The least whole number that passes a test, in few tests.

use std::ops::RangeInclusive;

use crate::error::Result;

/// For a test that holds from some number on: doubles its stride away from `guess`, then bisects.
pub(crate) fn least(
    range: RangeInclusive<u32>,
    guess: u32,
    mut passes: impl FnMut(u32) -> Result<bool>,
) -> Result<Option<u32>> {
    // The answer is in `low..=high`, where one past the range stands for none.
    let (mut low, mut high) = (*range.start(), range.end() + 1);
    let (mut next, mut stride) = (guess, 1);
    let (mut some_passed, mut some_failed) = (false, false);
    while low < high {
        let tried = next.clamp(low, high - 1);
        if passes(tried)? {
            (high, some_passed, next) = (tried, true, tried.saturating_sub(stride));
        } else {
            (low, some_failed, next) = (tried + 1, true, tried + stride);
        }
        stride *= 2;
        if some_passed && some_failed {
            next = low.midpoint(high);
        }
    }
    Ok(range.contains(&low).then_some(low))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_threshold_from_every_guess() {
        for threshold in 0..25 {
            for guess in 0..25 {
                let found = least(3..=20, guess, |n| Ok(n >= threshold)).unwrap();
                assert_eq!(found, (3..=20).find(|&n| n >= threshold));
            }
        }
    }
}
