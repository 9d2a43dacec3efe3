//! Fits the cost model's constants to measured runs.
//!
//! A [`Case`] is one run. [`fit`] finds a whole profile from a large table, and [`calibrate`] a few
//! constants of one accelerator from a handful of cases. Both minimise the error of a closed form,
//! [`predict`], which a [`Simulator`] corrects and scores where one is given.

mod calibrate;
mod case;
mod experience;
mod fit;
mod launched;
mod report;
mod rows;
mod score;
mod solve;
mod surrogate;
mod table;

pub use calibrate::{CalibrateOptions, Calibrated, FittedConstant, SiliconFit, calibrate};
pub use case::{Case, Draft, Figures, Lengths, Load, MAX_REQUESTS, PrefillReplicas, Stat};
pub use fit::{FitOptions, Fitted, Simulators, fit};
pub use launched::Launched;
pub use report::{Coverage, FitReport, FittedParameter, LeftOut, TableErrors};
pub use rows::Simulator;
pub use score::{Score, Scores};
pub use surrogate::predict;
pub use table::{CaseRow, CaseTable, MAX_CASES, cases_csv};
