//! The files that a replay can leave, for the command line and Python alike.

use std::path::PathBuf;

use berth_plan::{Deployment, Error, Replay, ReplayOptions, Result, Workload};

/// Each field is the flag of its name.
pub struct ReplayFiles {
    pub requests_out: Option<PathBuf>,
    pub emit_program: Option<PathBuf>,
    pub metrics_out: Option<PathBuf>,
    pub metrics_interval_s: f64,
    pub html: Option<PathBuf>,
}

impl ReplayFiles {
    /// The files that would be written, apart from the folder of scrapes.
    pub fn paths(&self) -> Vec<PathBuf> {
        let beside =
            self.emit_program.as_ref().map(|path| path.with_file_name(berth_plan::emitted_trace_name(path)));
        [&self.requests_out, &self.emit_program, &beside, &self.html].into_iter().flatten().cloned().collect()
    }

    /// Replays a deployment and writes the files.
    pub fn replay(&self, deployment: &Deployment, workload: &Workload, slowdown: f64) -> Result<Replay> {
        let unwritable = |error: berth_files::Error| Error::Unwritable(error.to_string());
        let sample_interval_s = self.metrics_out.is_some().then_some(self.metrics_interval_s);
        let options = ReplayOptions { slowdown, sample_interval_s, horizon_s: None };
        let replay = berth_plan::replay(deployment, workload, &options)?;
        if let Some(path) = &self.requests_out {
            berth_files::write_with(path, |out| berth_plan::write_requests_csv(&replay.served, out))
                .map_err(unwritable)?;
        }
        if let Some(path) = &self.emit_program {
            berth_plan::emit_program(deployment, workload, slowdown, path)?;
        }
        if let Some(folder) = &self.metrics_out {
            berth_diagnose::write_scrapes(folder, &replay)
                .map_err(|error| Error::Invalid(error.to_string()))?;
        }
        if let Some(path) = &self.html {
            let drawn =
                berth_plan::replay(deployment, workload, &options.with_timeline(replay.summary.duration_s))?;
            berth_files::write(path, crate::html::replay(&drawn, &workload.trace.summary()))
                .map_err(unwritable)?;
        }
        Ok(replay)
    }
}
