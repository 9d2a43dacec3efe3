//! `traffic`.

use std::path::Path;

use berth_scenario::{Error, Resolved, Result};
use berth_traffic::{Origin, Summary};

use crate::Answer;

#[derive(serde::Serialize)]
struct Description<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    summary: &'a Summary,
}

/// Describes the traffic, and writes it to `out` as plain CSV.
pub fn traffic(resolved: &Resolved, out: Option<&Path>) -> Result<Answer> {
    berth_files::spare_inputs(&resolved.inputs, out)?;
    let asked = resolved.only_workload()?;
    let loaded = asked.demand(asked.options.one("max_model_len")?)?.traffic;
    if let Some(path) = out {
        berth_files::write_with(path, |out| loaded.trace.write_csv(out)).map_err(Error::failed)?;
    }
    let (origin, summary) = (&loaded.origin, &loaded.trace.summary());
    Ok(Answer::new(&Description { origin, summary }, berth_report::text::traffic(origin, summary)))
}
