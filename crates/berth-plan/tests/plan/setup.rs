//! Small deployments and traces.

use berth_catalog::{Model, Silicon};
use berth_physics::{Layout, Profile, Replica};
use berth_plan::{Deployment, Group, Replay, ReplayOptions, Workload, replay};
use berth_traffic::{Request, Trace};

/// One replica on H100s.
pub fn deployment(model: &str, layout: Layout) -> Deployment {
    let group = Group::new(Silicon::find("h100-sxm").unwrap().clone(), layout, 1);
    Deployment::new(Model::find(model).unwrap(), group, Profile::default())
}

pub fn under(engine: &str) -> Layout {
    Layout { engine: engine.parse().unwrap(), ..Layout::default() }
}

/// The closed form's view of a deployment's replica.
pub fn replica(deployment: &Deployment) -> Replica {
    let Group { silicon, layout, .. } = &deployment.serving;
    Replica::new(&deployment.model, silicon, layout, &deployment.profile).unwrap()
}

/// From arrival, prompt and output.
pub fn trace(requests: impl IntoIterator<Item = (f64, u32, u32)>) -> Trace {
    Trace::new(requests.into_iter().map(Request::from).collect())
}

pub fn burst(count: usize, prompt: u32, output: u32) -> Trace {
    trace(vec![(0.0, prompt, output); count])
}

pub fn play(deployment: &Deployment, trace: &Trace) -> Replay {
    play_workload(deployment, &Workload::new(trace))
}

pub fn play_workload(deployment: &Deployment, workload: &Workload) -> Replay {
    let played = replay(deployment, workload, &ReplayOptions::default()).unwrap();
    assert_eq!(played.summary.completed, played.summary.requests);
    played
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value / expected - 1.0).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}
