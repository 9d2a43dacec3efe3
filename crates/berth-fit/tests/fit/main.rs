//! The reader of tables, the closed form, and fits that must recover planted constants.

mod calibration;
mod closed_form;
mod tables;
mod whole_profile;

use berth_catalog::{Model, Silicon};
use berth_fit::{Case, Load, predict};
use berth_physics::{Layout, Profile};

fn case(model: &str, silicon: &str, tp: u32, lengths: (f64, f64), load: Load) -> Case {
    let layout = Layout { tp, ..Layout::default() };
    Case::new(Model::load(model).unwrap(), Silicon::find(silicon).unwrap().clone(), layout, lengths, load)
}

/// The case as measured on a machine that follows `truth`.
fn measured(case: Case, truth: &Profile) -> Case {
    Case { measured: predict(&case, truth).unwrap(), ..case }
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not within {share} of {expected}");
}
