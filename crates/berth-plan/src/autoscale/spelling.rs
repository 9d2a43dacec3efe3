//! A policy as the options `autoscale`, `scale_on` and `cold_start`.

use std::ops::RangeInclusive;

use berth_files::{excerpt, parse_number, parse_whole, same_name};
use serde_json::Value;

use super::policy::{ScalingPolicy, ScalingSignal};
use crate::deployment::MAX_REPLICAS;
use crate::error::{Error, Result, within};

const SIGNALS: [ScalingSignal; 3] = [ScalingSignal::InFlight, ScalingSignal::Queue, ScalingSignal::Kv];

/// Reads `MIN..MAX`.
pub fn parse_replica_range(text: &str) -> Result<RangeInclusive<u32>> {
    let count = |text: &str| u32::try_from(parse_whole(text.trim()).ok()?).ok();
    let Some((least, most)) = text.split_once("..").and_then(|(least, most)| count(least).zip(count(most)))
    else {
        return Err(Error::new(format!("{} is no range of replicas; write one as in 1..16", excerpt(text))));
    };
    if least == 0 {
        return Err(Error::new(
            "a fleet of no replicas exports no metric that could wake it; start the range at 1",
        ));
    }
    within("the least replicas", least, 1..=MAX_REPLICAS)?;
    within("the most replicas", most, least..=MAX_REPLICAS)?;
    Ok(least..=most)
}

/// Reads `SIGNAL=THRESHOLD`, or a signal alone.
pub fn parse_scale_on(text: &str) -> Result<(ScalingSignal, Option<f64>)> {
    let (name, threshold) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let Some(signal) = SIGNALS.into_iter().find(|signal| same_name(&signal.to_string(), name.trim())) else {
        return Err(Error::new(format!(
            "--scale-on cannot read {}; use in-flight, queue or kv, as in in-flight=24",
            excerpt(name)
        )));
    };
    let threshold = threshold.map(|value| parse_number(value.trim())).transpose();
    Ok((signal, threshold.map_err(|error| Error::new(error.about("the threshold of --scale-on")))?))
}

impl ScalingPolicy {
    /// The options, by key, that give this policy.
    pub(crate) fn options(&self) -> impl Iterator<Item = (String, Value)> {
        let stated = [
            ("autoscale", Some(format!("{}..{}", self.min_replicas, self.max_replicas))),
            ("scale_on", Some(format!("{}={}", self.signal, self.threshold))),
            ("cold_start", self.cold_start_s.map(|seconds| format!("{seconds}s"))),
        ];
        stated.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?.into())))
    }
}
