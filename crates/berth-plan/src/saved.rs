//! The file that `plan --out` writes and `--plan` reads.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::deployment::Deployment;
use crate::distribution::Percentiles;
use crate::error::{Error, Result, within};
use crate::search::Candidate;
use crate::target::Target;

const FORMAT: &str = "berth-plan";
const VERSION: u64 = 1;

/// A pick with all that it rests on, so that it replays the same after the catalog has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPlan {
    format: String,
    version: u64,
    pub fleet: String,
    pub launch: String,
    pub targets: Vec<Target>,
    /// Of the traffic that it was planned on.
    pub mean_prompt_tokens: f64,
    pub mean_output_tokens: f64,
    /// As predicted for that traffic.
    pub ttft_ms: Option<Percentiles>,
    pub tpot_ms: Option<Percentiles>,
    pub deployment: Deployment,
}

impl SavedPlan {
    pub fn new(pick: &Candidate, traffic: &berth_traffic::Summary) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            fleet: pick.fleet.label(),
            launch: pick.fleet.serving.launch.clone(),
            targets: pick.summary.targets.iter().map(|attainment| attainment.target).collect(),
            mean_prompt_tokens: traffic.prompt_tokens.mean,
            mean_output_tokens: traffic.output_tokens.mean,
            ttft_ms: pick.summary.ttft_ms,
            tpot_ms: pick.summary.tpot_ms,
            deployment: pick.deployment.clone(),
        }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = berth_files::read_text(path).map_err(Error::new)?;
        Self::from_json(&text).map_err(|error| Error::new(error.in_file(path.display())))
    }

    pub fn from_json(text: &str) -> berth_files::Result<Self> {
        use berth_files::Error;
        let head: serde_json::Value = berth_files::parse_json(text)?;
        if head["format"] != FORMAT {
            return Err(Error::new("not a saved plan").remedy("write one with `berth plan --out FILE`"));
        }
        if let Some(version) = head["version"].as_u64().filter(|&version| version > VERSION) {
            let cause = format!("the plan has version {version}, and this berth reads up to {VERSION}");
            return Err(Error::new(cause).remedy("upgrade berth"));
        }
        let plan: Self = berth_files::parse_json(text)?;
        plan.targets.iter().try_for_each(Target::check).map_err(Error::new)?;
        for mean in [plan.mean_prompt_tokens, plan.mean_output_tokens] {
            within("a mean length", mean, 1.0..=f64::from(u32::MAX)).map_err(Error::new)?;
        }
        let Deployment { model, profile, serving, prefill, .. } = &plan.deployment;
        model.check().map_err(Error::new)?;
        profile.check()?;
        prefill.iter().chain([serving]).try_for_each(|group| group.silicon.check()).map_err(Error::new)?;
        Ok(plan)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).map_err(Error::new)?;
        berth_files::write(path, text + "\n").map_err(|error| Error::Unwritable(error.to_string()))
    }
}
