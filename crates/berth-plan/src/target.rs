//! Latency targets: a percentile of a metric that must stay under a limit.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, within};

/// A limit above a day is a slip of the unit.
const MAX_LIMIT_MS: f64 = 86_400_000.0;
const MIN_LIMIT_MS: f64 = 0.001;
const DEFAULT_PERCENTILE: f64 = 99.0;

/// A latency of one request, as its client sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// From arrival to the first token.
    Ttft,
    /// (end − first token) / (output − 1); a request with one output token has none.
    Tpot,
    /// From arrival to the last token.
    E2e,
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ttft => "TTFT",
            Self::Tpot => "TPOT",
            Self::E2e => "E2E",
        })
    }
}

/// Met when the nearest-rank `percentile` of `metric` over requests is at most `limit_ms`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub metric: Metric,
    pub percentile: f64,
    pub limit_ms: f64,
}

impl Target {
    /// Reads `p99:2s`, `p99.9:60ms`, or `2s` for p99.
    pub fn parse(metric: Metric, text: &str) -> Result<Self> {
        let malformed = || {
            let text = berth_files::excerpt(text);
            Error::new(format!(
                "{text} is no {metric} target; give a percentile and a time with its unit, as in p99:2s"
            ))
        };
        let (percentile, limit) = match text.split_once(':') {
            Some((rank, limit)) => (rank.trim().strip_prefix(['p', 'P']).and_then(|p| p.parse().ok()), limit),
            None => (Some(DEFAULT_PERCENTILE), text),
        };
        if !limit.trim_end().ends_with(char::is_alphabetic) {
            return Err(malformed());
        }
        let limit_s = berth_files::parse_duration_s(limit).map_err(Error::new)?;
        // Rounding to a nanosecond keeps `57ms` at 57.
        let target = Self {
            metric,
            percentile: percentile.ok_or_else(malformed)?,
            limit_ms: (limit_s * 1e9).round() / 1e6,
        };
        target.check().map(|()| target)
    }

    pub fn check(&self) -> Result<()> {
        within(&format!("the percentile of a {} target", self.metric), self.percentile, 1.0..=100.0)?;
        within(
            &format!("the milliseconds of a {} target", self.metric),
            self.limit_ms,
            MIN_LIMIT_MS..=MAX_LIMIT_MS,
        )
    }

    /// This target with its limit multiplied by `factor`.
    pub fn loosened(&self, factor: f64) -> Self {
        Self { limit_ms: (self.limit_ms * factor).clamp(MIN_LIMIT_MS, MAX_LIMIT_MS), ..*self }
    }

    /// As in `p99 TTFT`.
    pub fn label(&self) -> String {
        format!("p{} {}", self.percentile, self.metric)
    }
}

/// A target and what a run made of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attainment {
    #[serde(flatten)]
    pub target: Target,
    /// The target's percentile of its metric; none if no request has that metric.
    pub value_ms: Option<f64>,
    pub met: bool,
}

impl Attainment {
    /// The value as a multiple of the limit: above 1 is a miss.
    pub fn ratio(&self) -> f64 {
        self.value_ms.unwrap_or(0.0) / self.target.limit_ms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> (f64, f64) {
        let target = Target::parse(Metric::Ttft, text).unwrap();
        (target.percentile, target.limit_ms)
    }

    #[test]
    fn reads_percentiles_and_units() {
        assert_eq!(parsed("p99:2s"), (99.0, 2000.0));
        assert_eq!(parsed("P99.9: 60 MS"), (99.9, 60.0));
        assert_eq!(parsed("0.5s"), (99.0, 500.0));
    }

    #[test]
    fn refuses_what_is_no_target() {
        for (text, cause) in [
            ("p99:60", "with its unit"),
            ("p99:0s", "0"),
            ("p99:-1s", "-1s"),
            ("p99:100000s", "milliseconds"),
            ("p101:1s", "percentile"),
            ("mean:1s", "percentile"),
        ] {
            let message = Target::parse(Metric::Tpot, text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
