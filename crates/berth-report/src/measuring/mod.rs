//! Soundings, imported runs, calibrations and validations.

mod calibration;
mod measured;
mod played;
mod validation;

pub use calibration::calibration;
pub use measured::{runs, sounding};
pub use played::played;
pub use validation::{floors, validation};

/// A figure, or a dash where there is none.
fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), show)
}
