//! What would make a plan cheaper: other targets, and other choices than the user's.

use serde::Serialize;

use super::candidate::Candidate;
use super::job::PlanJob;
use super::trial::Runner;
use crate::error::Result;
use crate::target::Target;
use crate::workload::Workload;

const TARGET_SCALES: [f64; 6] = [0.5, 0.7, 1.0, 1.5, 2.0, 4.0];

/// The cheapest fleet if every limit is multiplied by `target_scale`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FrontierPoint {
    pub target_scale: f64,
    pub price_hr: f64,
    pub fleet: String,
    pub replay_args: Vec<String>,
}

/// The cheapest fleet with one more option.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Lever {
    pub name: String,
    /// The flags to add to the command.
    pub args: Vec<String>,
    pub price_hr: f64,
    /// Against the pick, if there is one. Negative where the lever costs more.
    pub saving_hr: Option<f64>,
    pub fleet: String,
    /// The model's answers may change, so their quality needs checking.
    pub changes_quality: bool,
}

/// The price against tighter and looser targets. A scale at which no fleet passes is left out.
pub fn frontier(
    job: &PlanJob,
    workload: &Workload,
    pick: Option<&Candidate>,
    runner: &dyn Runner,
) -> Result<Vec<FrontierPoint>> {
    let mut points: Vec<FrontierPoint> = Vec::new();
    for target_scale in TARGET_SCALES {
        let targets =
            workload.targets.iter().map(|target| target.loosened(target_scale)).collect::<Vec<Target>>();
        let found = match target_scale {
            1.0 => pick.cloned(),
            _ => super::cheapest_fleet(job, &Workload { targets, ..workload.borrowed() }, runner)?,
        };
        let point = found.map(|found| FrontierPoint {
            target_scale,
            price_hr: found.price_hr(),
            fleet: found.fleet.label(),
            replay_args: found.fleet.replay_args,
        });
        // A fleet that meets tighter targets meets these too.
        let tighter = points.last().map(|tighter| FrontierPoint { target_scale, ..tighter.clone() });
        points.extend(point.into_iter().chain(tighter).min_by(|a, b| a.price_hr.total_cmp(&b.price_hr)));
    }
    Ok(points)
}
