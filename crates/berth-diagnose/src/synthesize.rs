//! Seeded educational traces, from `data/scenarios.toml`.

use std::collections::BTreeMap;

use berth_files::{Error, Result, did_you_mean, excerpt, thousands};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::trace::{Kind, NeutralTrace, Replica, Sample, Signal, Source, SourceKind};

pub const SCENARIOS: [&str; 7] = ["healthy", "queue", "compute", "bandwidth", "kv", "transfer", "scheduler"];

/// Fewer cannot show persistence and a counter's change.
const MIN_SAMPLES: usize = 3;
/// About 45 MB of JSON, which `analyze` still reads.
const MAX_SAMPLES: usize = 100_000;
const INTERVAL_S: f64 = 10.0;

pub fn synthesize(scenario: &str, samples: usize, seed: u64) -> Result<NeutralTrace> {
    if !(MIN_SAMPLES..=MAX_SAMPLES).contains(&samples) {
        let most = thousands(MAX_SAMPLES as u64);
        return Err(Error::new(format!("--samples is {samples}, but must be from {MIN_SAMPLES} to {most}"))
            .remedy("at least three are needed to show persistence and counter changes"));
    }
    let scenarios: BTreeMap<String, BTreeMap<Signal, [f64; 3]>> =
        toml::from_str(include_str!("../data/scenarios.toml")).expect("the checked-in scenarios are valid");
    let mut signals = scenarios["healthy"].clone();
    signals.extend(scenarios.get(scenario).ok_or_else(|| {
        Error::new(format!("no scenario {}{}", excerpt(scenario), did_you_mean(scenario, SCENARIOS)))
    })?);
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let samples = (0..samples).map(|index| {
        let values = signals.iter().map(|(&signal, &[first, change, noise])| {
            let value = first + change * index as f64 + noise * rng.random_range(-1.0..1.0);
            let whole = signal.kind() == Kind::Counter || matches!(signal, Signal::Running | Signal::Waiting);
            (signal, if whole { value.round() } else { (value * 1e3).round() / 1e3 })
        });
        Sample { t_s: index as f64 * INTERVAL_S, values: values.collect(), ..Sample::default() }
    });
    let source = Source {
        kind: SourceKind::Synthetic,
        scenario: Some(scenario.into()),
        seed: Some(seed),
        ..Source::default()
    };
    Ok(NeutralTrace::new(source, vec![Replica { samples: samples.collect(), ..Replica::default() }]))
}
