//! One row of a table or of JSON, and its values as counts, labels and times.

use std::borrow::Cow;

use berth_files::{Error, Result, thousands};

use super::clock::{Clock, Time};
use super::fields::Field;
use crate::trace::MAX_TOKENS;

/// A message repeats a bad value only up to these sizes, which a number or a date keeps and a prompt does not.
const MAX_SHOWN_BYTES: usize = 40;
const MAX_SHOWN_LETTERS: usize = 5;

/// The values of a row, by their place among the file's names. An error names the column or key.
pub(super) trait Row {
    /// Whether the row has a value here: not null, empty or absent.
    fn is_filled(&self, place: usize) -> bool;
    fn text(&self, place: usize) -> Cow<'_, str>;
    fn parse_whole(&self, place: usize) -> Result<u64>;
    fn parse_number(&self, place: usize) -> Result<f64>;
    fn parse_time(&self, place: usize, clock: &Clock) -> Result<Time>;
    fn block_ids(&self, place: usize) -> Cow<'_, [u64]>;
    /// Says which column or key an error is about.
    fn locate(&self, place: usize, error: Error) -> Error;

    /// The first choice of a field that this row has a value for.
    #[inline(always)]
    fn choice<'f>(&self, field: &'f Field) -> Option<&'f [usize]> {
        field
            .choices
            .iter()
            .map(Vec::as_slice)
            .find(|places| places.iter().any(|&place| self.is_filled(place)))
    }

    fn has(&self, field: &Field) -> bool {
        self.choice(field).is_some()
    }

    #[inline]
    fn label(&self, field: &Field) -> Option<Cow<'_, str>> {
        self.choice(field).map(|places| self.text(places[0]))
    }

    fn whole(&self, place: usize) -> Result<u64> {
        self.parse_whole(place).map_err(|error| self.without_private_text(place, "a whole number", error))
    }

    /// A count, or the sum of the counts that the field stands for.
    #[inline(always)]
    fn count(&self, field: &Field) -> Result<Option<u64>> {
        let Some(places) = self.choice(field) else { return Ok(None) };
        let mut filled = places.iter().filter(|&&place| self.is_filled(place));
        filled.try_fold(0, |sum: u64, &place| Ok(sum.saturating_add(self.whole(place)?))).map(Some)
    }

    /// A number that is zero or more.
    fn amount(&self, field: &Field) -> Result<Option<f64>> {
        let Some(&[place, ..]) = self.choice(field) else { return Ok(None) };
        match self.parse_number(place).map_err(|error| self.without_private_text(place, "a number", error))? {
            ..0.0 => Err(self.locate(place, Error::new("the value is negative"))),
            amount => Ok(Some(amount)),
        }
    }

    /// Seconds since the first row's time, or 0 if the file has no times.
    fn seconds(&self, field: &Field, clock: &mut Clock) -> Result<f64> {
        let Some(places) = self.choice(field).or(field.choices.first().map(Vec::as_slice)) else {
            return Ok(0.0);
        };
        let place = places[0];
        let time = self.parse_time(place, clock);
        let time = time.map_err(|error| self.without_private_text(place, "a number or a date", error))?;
        clock.since_first_s(time).map_err(|error| self.locate(place, error))
    }

    /// A parser's error repeats the value. Where that may be private text, this gives one that does not.
    fn without_private_text(&self, place: usize, expected: &str, error: Error) -> Error {
        let text = self.text(place);
        let letters = text.chars().filter(|character| character.is_alphabetic()).count();
        if text.len() <= MAX_SHOWN_BYTES && letters <= MAX_SHOWN_LETTERS {
            return error;
        }
        let error = Error::new(format!("the value is text, not {expected}"));
        self.locate(place, error.remedy("mend or remove the row, or name another column"))
    }
}

/// A length or block size.
pub(super) fn tokens(count: u64) -> Result<u32> {
    if count > MAX_TOKENS {
        let (count, most) = (thousands(count), thousands(MAX_TOKENS));
        return Err(Error::new(format!("{count} tokens are more than the limit of {most}")));
    }
    Ok(count as u32)
}
