//! `traffic`.

use std::path::Path;

use berth_scenario::{Error, Resolved, Result};

use crate::Answer;

/// Describes the traffic, and writes it to `out` as plain CSV.
pub fn traffic(resolved: &Resolved, out: Option<&Path>) -> Result<Answer> {
    berth_files::spare_inputs(&resolved.inputs, out)?;
    let asked = resolved.only_workload()?;
    let loaded = asked.demand(asked.options.one("max_model_len")?)?.traffic;
    if let Some(path) = out {
        berth_files::write_with(path, |out| loaded.write_csv(out)).map_err(Error::failed)?;
    }
    let description = loaded.describe()?;
    Ok(Answer::new(&description, berth_report::text::traffic(&description)))
}
