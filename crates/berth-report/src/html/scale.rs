//! Axes: where a value falls, and which values get a tick.

use crate::text::{duration_ms, percent, significant};

/// Ticks that an axis aims for.
const TICKS: f64 = 5.0;

const PERCENTILE_TICKS: [f64; 5] = [0.0, 50.0, 90.0, 99.0, 99.9];

/// Steps that a clock face has, up to a day.
const CLOCK_STEPS_S: [f64; 14] = [
    15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 10_800.0, 21_600.0, 43_200.0, DAY_S,
];
const DAY_S: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Count,
    /// A share of 1, on an axis that runs to all of it.
    Share,
    Usd,
    Ms,
    /// Milliseconds on a logarithmic axis.
    LogMs,
    /// Tokens on a logarithmic axis.
    LogTokens,
    /// Seconds since the start.
    Clock,
    /// A percentile, stretched so that each further nine takes as much room as the last.
    Percentile,
}

pub(super) struct Scale {
    unit: Unit,
    low: f64,
    high: f64,
    ticks: Vec<f64>,
}

impl Scale {
    /// An axis that holds all of these values.
    pub(super) fn new(unit: Unit, values: impl Iterator<Item = f64>) -> Self {
        let (least, most) = values
            .filter(|value| value.is_finite() && *value > 0.0)
            .fold((f64::MAX, 0.0_f64), |(least, most), value| (least.min(value), most.max(value)));
        let (least, most) =
            if most > 0.0 { (least.clamp(1e-3, 1e15), most.clamp(1e-3, 1e15)) } else { (1.0, 1.0) };
        let up_to =
            |high: f64, step: f64| (0..=(high / step + 1e-9) as u32).map(|n| f64::from(n) * step).collect();
        let (low, high, ticks) = match unit {
            Unit::Percentile => (0.0, 99.9, PERCENTILE_TICKS.to_vec()),
            Unit::Share => (0.0, 1.0, up_to(1.0, 0.25)),
            Unit::LogMs | Unit::LogTokens => (least / 1.4, most * 1.4, log_ticks(least / 1.4, most * 1.4)),
            Unit::Clock => (0.0, most, up_to(most, clock_step_s(most / (TICKS + 1.0)))),
            Unit::Count | Unit::Usd | Unit::Ms => {
                let step = round_step(most * 1.05 / TICKS);
                let high = (most * 1.05 / step).ceil() * step;
                (0.0, high, up_to(high, step))
            }
        };
        Self { unit, low, high, ticks }
    }

    /// From 0 at the axis's start to 1 at its end.
    pub(super) fn place(&self, value: f64) -> f64 {
        let stretch = |value: f64| match self.unit {
            Unit::LogMs | Unit::LogTokens => value.ln(),
            Unit::Percentile => -(100.0 - value).ln(),
            _ => value,
        };
        let (low, high) = (stretch(self.low), stretch(self.high));
        (stretch(value.clamp(self.low, self.high)) - low) / (high - low)
    }

    pub(super) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks.iter().map(|&tick| (tick, self.label(tick)))
    }

    fn label(&self, value: f64) -> String {
        let in_unit = |units: &[(f64, &str)]| {
            let step = self.ticks.get(1).unwrap_or(&self.high);
            let (size, name) = units.iter().rfind(|(size, _)| size <= step).unwrap_or(&units[0]);
            format!("{} {name}", significant(value / size, 3))
        };
        match self.unit {
            _ if value == 0.0 => "0".to_owned(),
            Unit::Count => significant(value, 3),
            Unit::LogTokens if value >= 1e6 => format!("{}M", significant(value / 1e6, 3)),
            Unit::LogTokens => format!("{}k", significant(value / 1e3, 3)),
            Unit::Share => percent(value),
            Unit::Usd => format!("${}", significant(value, 3)),
            Unit::Ms | Unit::LogMs if value >= 1e3 => format!("{} s", significant(value / 1e3, 3)),
            Unit::Ms | Unit::LogMs => duration_ms(value),
            Unit::Clock => in_unit(&[(1.0, "s"), (60.0, "min"), (3600.0, "h"), (DAY_S, "d")]),
            Unit::Percentile => format!("p{value}"),
        }
    }
}

/// The least of 1, 2 or 5 times a power of ten that is at least this.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= least).unwrap_or(10.0) * power
}

fn clock_step_s(least_s: f64) -> f64 {
    match least_s {
        ..=10.0 => round_step(least_s),
        _ => CLOCK_STEPS_S
            .into_iter()
            .find(|&step| step >= least_s)
            .unwrap_or(round_step(least_s / DAY_S) * DAY_S),
    }
}

fn log_ticks(low: f64, high: f64) -> Vec<f64> {
    let decades = (high / low).log10();
    let digits: &[f64] = match decades {
        ..0.8 => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
        ..2.4 => &[1.0, 2.0, 5.0],
        _ => &[1.0],
    };
    let powers = (low.log10().floor() as i32..=high.log10() as i32).step_by((decades / 7.0) as usize + 1);
    let ticks = powers.flat_map(|power| digits.iter().map(move |digit| digit * 10_f64.powi(power)));
    ticks.filter(|tick| (low..=high).contains(tick)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(unit: Unit, values: &[f64]) -> String {
        let scale = Scale::new(unit, values.iter().copied());
        scale.ticks().map(|(_, label)| label).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn ticks_are_round_numbers_in_the_readers_units() {
        assert_eq!(labels(Unit::Usd, &[21.52]), "0, $5, $10, $15, $20, $25");
        assert_eq!(labels(Unit::Clock, &[3501.0]), "0, 10 min, 20 min, 30 min, 40 min, 50 min");
        assert_eq!(labels(Unit::LogMs, &[40.0, 90_000.0]), "100 ms, 1 s, 10 s, 100 s");
    }

    #[test]
    fn any_value_has_a_place_on_any_axis() {
        let odd = [0.0, -1.0, 1e-300, 1e300, f64::INFINITY];
        for unit in [Unit::Count, Unit::Share, Unit::Ms, Unit::LogMs, Unit::Clock, Unit::Percentile] {
            for count in 0..=odd.len() {
                let scale = Scale::new(unit, odd[..count].iter().copied());
                assert!(odd.iter().all(|&value| (0.0..=1.0).contains(&scale.place(value))), "{unit:?}");
                assert!(scale.ticks().count() <= 12, "{unit:?}");
            }
        }
    }
}
