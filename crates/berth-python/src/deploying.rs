//! `_berth._native.deploying`. Options and the result cross as JSON.

use std::path::PathBuf;

use berth_deploy::DeployOptions;
use berth_scenario::{Error, SavedPlan};
use pyo3::prelude::*;

use crate::planning::raised;

/// A saved plan's text or, failing that, its path.
#[derive(FromPyObject)]
enum GivenPlan {
    Json(Vec<u8>),
    Path(PathBuf),
}

#[pyfunction]
fn deploy(plan: GivenPlan, options: &str, drain: Option<&str>, out: PathBuf) -> PyResult<String> {
    let write = || {
        let plan = match plan {
            GivenPlan::Json(json) => SavedPlan::from_json(&String::from_utf8_lossy(&json))?,
            GivenPlan::Path(path) => SavedPlan::load(&path)?,
        };
        let mut options: DeployOptions = serde_json::from_str(options).map_err(Error::invalid)?;
        options.drain_s = drain.map(berth_files::parse_duration_s).transpose()?;
        serde_json::to_string(&berth_deploy::deploy(&plan.pools, &options, &out)?).map_err(Error::failed)
    };
    write().map_err(raised)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(deploy, module)?)
}
