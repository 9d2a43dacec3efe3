//! The file that `plan --out` writes and `--plan` reads.

use std::collections::BTreeMap;
use std::path::Path;

use berth_catalog::{Silicon, in_range};
use berth_plan::{Candidate, Deployment, Percentiles, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::options::{Fills, Kind, Options};
use crate::resolve::ResolvedWorkload;
use crate::scenario::Scenario;

const FORMAT: &str = "berth-plan";
const VERSION: u64 = 2;

/// A question, its answer and all that the answer rests on, so that the plan replays the same after the
/// catalog has changed and can be planned again with nothing retyped.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedPlan {
    /// As it was asked. The pools settle what it left open.
    pub scenario: Scenario,
    /// Never empty.
    pub pools: Vec<SavedPool>,
    /// The digest of each workload's trace when it was planned, by the workload's name.
    pub(crate) trace_digests: BTreeMap<String, String>,
    /// The user's own accelerators among those that were searched, which the scenario names by their keys.
    pub(crate) own_silicon: Vec<Silicon>,
}

/// One fleet of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedPool {
    /// The names of the workloads that it serves.
    #[serde(default)]
    pub workloads: Vec<String>,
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

/// The fields that are not a pool's. Those of the first pool stand beside them, as they did in format 1.
#[derive(Serialize, Deserialize)]
struct Envelope {
    format: String,
    version: u64,
    scenario: Option<Scenario>,
    #[serde(default)]
    trace_digests: BTreeMap<String, String>,
    #[serde(default)]
    own_silicon: Vec<Silicon>,
    #[serde(default)]
    more_pools: Vec<SavedPool>,
    #[serde(flatten)]
    first_pool: serde_json::Map<String, Value>,
}

impl SavedPool {
    pub fn new(workloads: Vec<String>, pick: &Candidate, traffic: &berth_traffic::Summary) -> Self {
        Self {
            workloads,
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

    fn check(&self) -> Result<()> {
        self.targets.iter().try_for_each(Target::check)?;
        for mean in [self.mean_prompt_tokens, self.mean_output_tokens] {
            in_range("a mean length", mean, 1.0, f64::from(u32::MAX))?;
        }
        let Deployment { model, profile, serving, prefill, .. } = &self.deployment;
        model.check()?;
        profile.check()?;
        Ok(prefill.iter().chain([serving]).try_for_each(|group| group.silicon.check())?)
    }

    /// Format 1 kept no question. The nearest one has the pool's targets, engine, types and features, and
    /// needs traffic.
    fn question(&self) -> Result<Scenario> {
        let mut options = Options::default();
        for (key, value) in self.deployment.options() {
            options.set(&key, &value)?;
        }
        options.retain(|option| {
            matches!(option.kind, Kind::Engine | Kind::Dtype)
                || option.fills == Some(Fills::Features) && option.key != "replicas"
        });
        let mut limits = BTreeMap::<String, Vec<String>>::new();
        for Target { metric, percentile, limit_ms, .. } in &self.targets {
            limits.entry(metric.to_string()).or_default().push(format!("p{percentile}:{limit_ms}ms"));
        }
        limits.into_iter().try_for_each(|(metric, limits)| options.set(&metric, &limits.into()))?;
        Ok(Scenario::of(vec![options]))
    }
}

impl SavedPlan {
    pub fn new(asked: &[ResolvedWorkload], pools: Vec<SavedPool>) -> Result<Self> {
        let (mut trace_digests, mut own_silicon, mut workloads) = (BTreeMap::new(), Vec::new(), Vec::new());
        for workload in asked {
            if let Some(digest) = workload.trace_digest()? {
                trace_digests.insert(workload.name.clone(), digest);
            }
            let mut options = workload.options.clone();
            options.retain(|option| option.kind != Kind::Address && option.key != "explore");
            if options.has("silicon") {
                options.set("silicon", &workload.silicons.iter().map(|silicon| &*silicon.key).collect())?;
            }
            for silicon in &workload.silicons {
                if !Silicon::catalog().contains(silicon) && !own_silicon.contains(silicon) {
                    own_silicon.push(silicon.clone());
                }
            }
            workloads.push(options);
        }
        let mut scenario = Scenario::of(workloads);
        // The names in a confined scenario are those of uploads, and mean nothing on this disk.
        if asked.iter().all(|workload| workload.loader.confinement.is_none()) {
            scenario.name_files_from(None);
        }
        Ok(Self { scenario, pools, trace_digests, own_silicon })
    }

    pub fn load(path: &Path) -> Result<Self> {
        let in_file = |error: Error| berth_files::Error::new(error).in_file(path.display());
        let mut plan = Self::from_json(&berth_files::read_text(path)?).map_err(in_file)?;
        plan.scenario.find_files_beside(path);
        Ok(plan)
    }

    pub fn from_json(text: &str) -> Result<Self> {
        let head: Value = berth_files::parse_json(text)?;
        if head["format"] != FORMAT {
            return Err(Error::invalid("not a saved plan; write one with `berth plan --out FILE`"));
        }
        if let Some(version) = head["version"].as_u64().filter(|&version| version > VERSION) {
            return Err(Error::invalid(format!(
                "the plan has version {version}, and this berth reads up to {VERSION}; upgrade berth"
            )));
        }
        let Envelope { scenario, trace_digests, own_silicon, mut more_pools, first_pool, .. } =
            berth_files::parse_json(text)?;
        more_pools.insert(0, serde_json::from_value(first_pool.into()).map_err(berth_files::json_error)?);
        let pools = more_pools;
        pools.iter().try_for_each(SavedPool::check)?;
        own_silicon.iter().try_for_each(Silicon::check)?;
        let scenario = scenario.map_or_else(|| pools[0].question(), Ok)?;
        Ok(Self { scenario, pools, trace_digests, own_silicon })
    }

    pub fn to_json(&self) -> String {
        let envelope = Envelope {
            format: FORMAT.into(),
            version: VERSION,
            scenario: Some(self.scenario.clone()),
            trace_digests: self.trace_digests.clone(),
            own_silicon: self.own_silicon.clone(),
            more_pools: self.pools[1..].to_vec(),
            first_pool: serde_json::to_value(&self.pools[0])
                .and_then(serde_json::from_value)
                .expect("plain data"),
        };
        serde_json::to_string_pretty(&envelope).expect("plain data") + "\n"
    }

    /// Files beneath the plan's folder are named relative to it, so that the folder can be moved whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
        let mut portable = self.clone();
        portable.scenario.name_files_from(folder.as_deref());
        berth_files::write(path, portable.to_json()).map_err(Error::failed)
    }

    /// The pool that serves a workload. A plan in format 1 has one pool, which names none.
    pub(crate) fn pool_of(&self, workload: &str) -> &SavedPool {
        let serves = |pool: &&SavedPool| pool.workloads.iter().any(|name| name == workload);
        self.pools.iter().find(serves).unwrap_or(&self.pools[0])
    }
}
