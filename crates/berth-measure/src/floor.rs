//! The prefill floor: what a lone request's TTFT comes down to as its prompt shrinks to nothing.
//!
//! TTFT = floor + slope × P + curve × P², by least relative deviations. The last term is attention; a straight
//! line through long prompts would take it out of the floor, often to below zero. No cost model is involved.

use std::collections::{BTreeMap, BTreeSet};

use berth_files::{Error, Result, same_name};
use serde::Serialize;

use crate::record::{self, Record, Source};
use crate::stats;

/// Prompts within this factor of each other count as one length.
const SAME_LENGTH: f64 = 1.2;
/// The longest prompt must be this many times the shortest, or the floor cannot be told from the slope.
const LEAST_SPREAD: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Floor {
    pub floor_ms: f64,
    pub slope_ms_per_token: f64,
    pub n_lengths: usize,
    pub n_cells: usize,
    /// The longest prompt over the shortest.
    pub spread: f64,
    /// The median distance of a cell from the fit.
    pub residual_spread_ms: f64,
    /// No floor is below zero: the cells are noisy or not what they say.
    pub negative: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Floors {
    pub provenance: Source,
    /// By accelerator, or by `accelerator/model` where one ran several models.
    pub fits: BTreeMap<String, Floor>,
    /// Those without batch-1 cells of two clearly different lengths.
    pub not_identifiable: Vec<String>,
}

/// The floor of each accelerator, or of only one.
pub fn fit(records: &[Record], silicon: Option<&str>) -> Result<Floors> {
    let provenance = record::one_source(records.iter().map(|record| record.source))?;
    let mut cells = BTreeMap::<(&str, &str), Vec<(f64, f64)>>::new();
    for record in records.iter().filter(|record| silicon.is_none_or(|key| same_name(key, &record.silicon))) {
        let points = cells.entry((&record.silicon, &record.model_name)).or_default();
        points
            .extend((record.batch == 1).then(|| (record.avg_prompt_tokens.into(), record.measured_ttft_ms)));
    }
    if let Some(key) = silicon.filter(|_| cells.is_empty()) {
        return Err(Error::new(format!("no record is of {}", berth_files::excerpt(key))));
    }
    let has_one_model = cells.keys().map(|key| key.0).collect::<BTreeSet<_>>().len() == cells.len();
    let mut floors = Floors { provenance, fits: BTreeMap::new(), not_identifiable: Vec::new() };
    for ((silicon, model), points) in cells {
        let name = if has_one_model { silicon.to_owned() } else { format!("{silicon}/{model}") };
        match Floor::through(points) {
            Some(floor) => floors.fits.extend([(name, floor)]),
            None => floors.not_identifiable.push(name),
        }
    }
    if floors.fits.is_empty() {
        return Err(Error::new(
            "the floor is not identifiable without batch-1 cells of two different lengths",
        )
        .remedy("sound with --batches 1 --prompts 128,512,2048"));
    }
    Ok(floors)
}

impl Floor {
    /// From (prompt tokens, TTFT in ms) of lone requests.
    pub(crate) fn through(mut cells: Vec<(f64, f64)>) -> Option<Self> {
        cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut lengths, mut rest) = (Vec::new(), &cells[..]);
        while let Some(shortest) = rest.first() {
            let (alike, longer) =
                rest.split_at(rest.partition_point(|cell| cell.0 <= SAME_LENGTH * shortest.0));
            let middle = |of: fn(&(f64, f64)) -> f64| stats::median(alike.iter().map(of));
            lengths.push((middle(|cell| cell.0)?, middle(|cell| cell.1)?));
            rest = longer;
        }
        let spread = Some(cells.last()?.0 / cells.first()?.0).filter(|&spread| spread >= LEAST_SPREAD)?;
        let curve = Curve::closest(&lengths)?;
        Some(Self {
            floor_ms: curve.floor,
            slope_ms_per_token: curve.slope,
            n_lengths: lengths.len(),
            n_cells: cells.len(),
            spread,
            residual_spread_ms: stats::median(cells.iter().map(|&(x, y)| (y - curve.at(x)).abs()))?,
            negative: curve.floor < 0.0,
        })
    }
}

#[derive(Clone, Copy)]
struct Curve {
    floor: f64,
    slope: f64,
    curve: f64,
}

impl Curve {
    fn at(self, x: f64) -> f64 {
        self.floor + (self.slope + self.curve * x) * x
    }

    /// The best fit by absolute deviations passes through as many points as it has terms, so it is one of the
    /// lines through two or the upward curves through three.
    fn closest(points: &[(f64, f64)]) -> Option<Self> {
        let rise = |a: (f64, f64), b: (f64, f64)| (b.1 - a.1) / (b.0 - a.0);
        let mut candidates = Vec::new();
        for (i, &a) in points.iter().enumerate() {
            for (j, &b) in points.iter().enumerate().skip(i + 1) {
                let bends = points[j + 1..].iter().map(|&c| (rise(b, c) - rise(a, b)) / (c.0 - a.0));
                for curve in std::iter::once(0.0).chain(bends.filter(|&bend| bend > 0.0)) {
                    let slope = rise(a, b) - curve * (a.0 + b.0);
                    if slope >= 0.0 || curve == 0.0 {
                        candidates.push(Self { floor: a.1 - (slope + curve * a.0) * a.0, slope, curve });
                    }
                }
            }
        }
        let miss = |fit: Self| points.iter().map(|&(x, y)| (fit.at(x) / y - 1.0).abs()).sum::<f64>();
        candidates
            .into_iter()
            .map(|fit| (miss(fit), fit))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|best| best.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floor_ms(lengths: &[f64], ttft_ms: impl Fn(f64) -> f64) -> Option<f64> {
        let floor = Floor::through(lengths.iter().map(|&tokens| (tokens, ttft_ms(tokens))).collect());
        floor.map(|floor| (floor.floor_ms * 1e6).round() / 1e6)
    }

    #[test]
    fn attention_is_not_taken_out_of_the_floor() {
        assert_eq!(floor_ms(&[512.0, 2048.0, 7680.0], |p| 40.0 + 0.08 * p + 3e-6 * p * p), Some(40.0));
        assert_eq!(floor_ms(&[512.0, 2048.0], |p| 40.0 + 0.08 * p), Some(40.0));
    }

    #[test]
    fn a_stray_cell_does_not_move_it() {
        let ttft_ms = |p: f64| if p == 1024.0 { 900.0 } else { 40.0 + 0.08 * p };
        assert_eq!(floor_ms(&[128.0, 256.0, 512.0, 1024.0, 2048.0, 4096.0], ttft_ms), Some(40.0));
    }

    #[test]
    fn one_length_cannot_tell_the_floor_from_the_slope() {
        assert_eq!(floor_ms(&[511.0, 512.0, 513.0], |p| 40.0 + 0.08 * p), None);
    }
}
