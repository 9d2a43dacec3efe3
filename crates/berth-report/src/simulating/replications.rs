//! Several runs of one program, as JSON.

use berth_sim::Report;
use serde_json::{Map, Value, json};

use super::estimate::Estimate;

/// Fields that say which row or which setting this is, and are the same in every run.
const LABELS: [&str; 6] = ["serq_version", "horizon", "warmup", "name", "index", "kind"];
/// Fields that only make sense of one run.
const OF_ONE_RUN: [&str; 8] =
    ["seed", "ci", "result", "first", "note", "over_cap", "idle_with_work", "growing_stalled"];

/// `runs` has each run's report. `summary` has their shape, with `{mean, ci, runs}` for each statistic.
pub fn replications_json(reports: &[Report]) -> serde_json::Result<Value> {
    let runs = reports
        .iter()
        .map(|report| serde_json::from_str(&report.json()))
        .collect::<Result<Vec<Value>, _>>()?;
    let seeds: Vec<_> = reports.iter().map(|report| report.seed).collect();
    Ok(
        json!({ "seeds": seeds, "confidence": 0.95, "summary": summary(&Vec::from_iter(&runs)), "runs": runs }),
    )
}

fn summary(runs: &[&Value]) -> Value {
    match runs.first() {
        Some(Value::Array(rows)) => {
            (0..rows.len()).map(|row| summary(&Vec::from_iter(runs.iter().map(|run| &run[row])))).collect()
        }
        Some(Value::Object(fields)) => {
            // A program may name an observation like a field, but only an observation is an object with a mean.
            let field = |(key, value): (&String, &Value)| match value.get("mean") {
                None if OF_ONE_RUN.contains(&key.as_str()) => None,
                None if LABELS.contains(&key.as_str()) => Some((key.clone(), value.clone())),
                _ => Some((key.clone(), summary(&Vec::from_iter(runs.iter().map(|run| &run[key]))))),
            };
            Value::Object(Map::from_iter(fields.iter().filter_map(field)))
        }
        _ => {
            let Estimate { mean, ci, runs } = Estimate::of(runs.iter().filter_map(|run| run.as_f64()));
            json!({ "mean": mean, "ci": ci, "runs": runs })
        }
    }
}
