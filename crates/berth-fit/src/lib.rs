//! Fits the cost model's constants to measured runs.
//!
//! A [`Case`] is one run. [`fit`] finds a whole profile from a large table, and [`calibrate`] a few
//! constants of one accelerator from a handful of cases. Both minimise the error of a closed form,
//! [`predict`], which a [`Simulator`] corrects and scores where one is given.

mod calibrate;
mod case;
mod fit;
mod rows;
mod score;
mod solve;
mod surrogate;
mod table;

pub use calibrate::{CalibrateOptions, Calibrated, FittedConstant, SiliconFit, calibrate};
pub use case::{Case, Figures, Load, MAX_REQUESTS, Stat};
pub use fit::{FitOptions, FitReport, Fitted, FittedParameter, LeftOut, fit};
pub use rows::Simulator;
pub use score::{Score, Scores};
pub use surrogate::predict;
pub use table::{CaseRow, CaseTable, MAX_CASES, cases_csv};
