//! Units of work as JSON, which any executor can carry. A unit's answer depends on nothing else, so an
//! executor may run one again after losing a worker.

use berth_fit::{Case, CaseRow};
use berth_physics::Profile;
use berth_plan::{Error, Prediction, Result, Runner, Threads, Trial, TrialResult, Workload};
use pyo3::prelude::*;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::invalid;
use super::session::{self, Session};

/// A case takes milliseconds, so a unit holds several, but few enough for each worker to get some units.
const MAX_CASES_A_UNIT: usize = 32;
const UNITS_A_WORKER: usize = 4;

/// What the units of a batch share.
#[derive(Serialize, Deserialize)]
enum Shared<W, P> {
    Trials(W),
    /// The profile, and the confidence of the slow end.
    Cases(P, f64),
}

/// A row of a sweep: its case or why it has none, and what was assumed in reading it.
type Row = (std::result::Result<Case, String>, Option<String>);

fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::Invalid(error.to_string()))
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::Invalid(format!("a unit of work is damaged: {error}")))
}

fn spread<T: DeserializeOwned>(
    session: &Session<'_>,
    shared: Shared<&Workload<'_>, &Profile>,
    units: impl Iterator<Item = impl Serialize>,
) -> Result<Vec<T>> {
    let units = units.map(|unit| encode(&unit)).collect::<Result<_>>()?;
    session.spread(encode(&shared)?, units)?.iter().map(|answer| decode(answer)).collect()
}

impl Runner for Session<'_> {
    fn run(&self, workload: &Workload<'_>, trials: &[Trial]) -> Result<Vec<TrialResult>> {
        match self.has_executor {
            true => spread(self, Shared::Trials(workload), trials.iter()),
            false => Threads.run(workload, trials),
        }
    }
}

pub(super) fn sweep(
    rows: &[CaseRow],
    profile: &Profile,
    confidence: f64,
    session: &Session<'_>,
) -> Result<Vec<Prediction>> {
    if !session.has_executor {
        let predict = |row| match session.is_interrupted() {
            true => Err(Error::Interrupted),
            false => Ok(berth_plan::sweep(row, profile, confidence, &|| ())?.remove(0)),
        };
        return rows.par_chunks(1).map(predict).collect();
    }
    let portable =
        |row: &CaseRow| -> Row { (row.case.clone().map_err(|error| error.to_string()), row.note.clone()) };
    let size = rows.len().div_ceil(session.workers * UNITS_A_WORKER).clamp(1, MAX_CASES_A_UNIT);
    let units = rows.chunks(size).map(|rows| rows.iter().map(portable).collect::<Vec<_>>());
    Ok(spread::<Vec<Prediction>>(session, Shared::Cases(profile, confidence), units)?.concat())
}

/// Answers one unit, on a worker. `version` is the caller's.
#[pyfunction]
pub(super) fn work(py: Python<'_>, version: &str, shared: &str, unit: &str) -> PyResult<String> {
    let own = env!("CARGO_PKG_VERSION");
    if version != own {
        return Err(invalid(format!(
            "a worker has berth {own} and the caller {version}; install the same on both"
        )));
    }
    session::run(py, None, Some(1), |session| {
        let interrupted = || session.is_interrupted();
        Ok(match decode::<Shared<Workload<'_>, Profile>>(shared)? {
            Shared::Trials(mut workload) => {
                workload.interrupt = Some(&interrupted);
                encode(&decode::<Trial>(unit)?.run(&workload)?)
            }
            Shared::Cases(profile, confidence) => {
                let row = |(case, note): Row| CaseRow {
                    line: 0,
                    cells: Vec::new(),
                    case: case.map_err(berth_files::Error::new),
                    note,
                };
                let rows: Vec<_> = decode::<Vec<Row>>(unit)?.into_iter().map(row).collect();
                encode(&sweep(&rows, &profile, confidence, session)?)
            }
        }?)
    })
}
