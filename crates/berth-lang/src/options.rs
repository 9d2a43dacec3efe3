//! What the caller supplies besides the program's text.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::program::{Arrive, Program, Settings, TraceFile};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// Required, unless the program has `arrive trace` or is `never_run`.
    pub horizon: Option<f64>,
    /// 0 by default.
    pub warmup: Option<f64>,
    /// 1 by default.
    pub seed: Option<u64>,
    /// Ends the run once this many sessions have come and gone.
    pub arrivals: Option<u64>,
    /// Replaces or supplies the workload's trace.
    pub trace: Option<PathBuf>,
    /// Constant expressions for the keys of `args.number`.
    pub sets: BTreeMap<String, String>,
    /// New bodies for expression definitions.
    pub defs: BTreeMap<String, String>,
    /// With a workload, both texts are read as serQ 0.1.6.
    pub workload: Option<WorkloadSource>,
    /// The program is only checked or drawn.
    pub never_run: bool,
}

/// The workload file of a 0.1.6 pair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadSource {
    pub text: String,
    /// Its `trace` file is looked for beside this, and without one in the working directory.
    pub path: Option<PathBuf>,
}

impl Options {
    /// Writes the settings that are given over the program's, and checks the outcome.
    pub(crate) fn apply(&self, program: &mut Program) -> Result<()> {
        let Program { settings, workload, .. } = program;
        *settings = Settings {
            horizon: self.horizon.unwrap_or(settings.horizon),
            warmup: self.warmup.unwrap_or(settings.warmup),
            seed: self.seed.unwrap_or(settings.seed),
            arrivals: self.arrivals.or(settings.arrivals),
        };
        if let Some(path) = &self.trace {
            let ordered = workload.trace.as_ref().is_some_and(|trace| trace.ordered);
            workload.trace = Some(TraceFile { path: path.clone(), ordered });
        }
        let Settings { horizon, warmup, arrivals, .. } = *settings;
        let may_be_endless = self.never_run || matches!(workload.arrive, Arrive::Trace { .. });
        let cause = if self.horizon.is_some_and(|given| !given.is_finite())
            || horizon.is_nan()
            || horizon <= 0.0
        {
            format!("the horizon must be a positive, finite time, not {horizon}")
        } else if horizon.is_infinite() && !may_be_endless {
            return Err(Error::new("no horizon is given")
                .hint("say how long to simulate, with `--horizon 600` or `horizon=600`"));
        } else if warmup.is_nan() || warmup < 0.0 {
            format!("the warmup must be 0 or more, not {warmup}")
        } else if warmup >= horizon {
            format!("the warmup ({warmup}) must end before the horizon ({horizon})")
        } else if arrivals == Some(0) {
            "arrivals must be 1 or more".to_owned()
        } else if arrivals.is_some() && !matches!(workload.arrive, Arrive::Poisson(_) | Arrive::Renewal(_)) {
            "arrivals applies only to `arrive poisson` and `arrive renewal`".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::new(cause))
    }
}
