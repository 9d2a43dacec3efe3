//! The cost model against published figures and against figures worked out by hand.

mod attention;
mod evidence;
mod layouts;
mod memory;
mod profiles;
mod properties;
mod refusals;
mod steps;

use berth_catalog::{Model, Silicon};
use berth_physics::{Layout, Profile, Replica, Unrunnable};

fn launch(model: &str, silicon: &str, layout: Layout) -> Result<Replica, Unrunnable> {
    Replica::new(&Model::load(model).unwrap(), Silicon::find(silicon).unwrap(), &layout, Profile::built_in())
}

fn replica(model: &str, silicon: &str, layout: Layout) -> Replica {
    launch(model, silicon, layout).unwrap()
}

fn tp(tp: u32) -> Layout {
    Layout { tp, ..Layout::default() }
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not within {share} of {expected}");
}
