//! What to search, and the layouts that it comes to.

use std::sync::Arc;

use berth_catalog::{Dtype, Engine, EngineKind, Model, Prices, Silicon};
use berth_physics::{Layout, Profile};
use serde::{Deserialize, Serialize};

use super::autoscaling::PolicySearch;
use super::break_even::ApiPrice;
use crate::deployment::{Deployment, Group, MAX_REPLICAS};
use crate::error::{Error, Result, within};
use crate::features::Features;
use crate::workload::Workload;

const DEFAULT_MAX_REPLICAS: u32 = 1024;
/// Replicas of more chips than this are tried only until an accelerator has [`ENOUGH_SIZES`] that run.
const ONE_NODE_CHIPS: u32 = 8;
const ENOUGH_SIZES: usize = 2;
/// A replica has room to spare if its KV cache is this many times as large as its weights.
const ROOMY_KV_OVER_WEIGHTS: f64 = 2.0;
const MAX_REPLICA_CHIPS: u32 = 64;
const PIPELINE_STAGES: [u32; 6] = [1, 2, 3, 4, 6, 8];

/// An empty list leaves that choice to the search.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanJob {
    pub model: Arc<Model>,
    pub silicons: Vec<Silicon>,
    /// The engine's settings. Batch limits that are unset are searched; the split and the weights' type
    /// come from the fields below.
    pub layout: Layout,
    /// If this is empty, the engine is `layout`'s. The same holds for `kv_dtypes`.
    pub engines: Vec<Engine>,
    pub kv_dtypes: Vec<Dtype>,
    pub tp: Vec<u32>,
    pub pp: Vec<u32>,
    pub ep: Vec<u32>,
    pub dp_attention: Option<bool>,
    /// Precision changes quality, so an empty list means the checkpoint's alone.
    pub weight_dtypes: Vec<Dtype>,
    pub features: Features,
    /// For traffic that shares prefixes, choose the router in place of that of `features`.
    pub searches_routing: bool,
    pub prices: Arc<Prices>,
    /// False where the hardware is given, so that an accelerator without a price is tried too.
    pub needs_prices: bool,
    pub profile: Arc<Profile>,
    pub limits: SearchLimits,
    pub api_price: Option<ApiPrice>,
    /// Also search for an autoscaled fleet, which becomes the pick if it costs less.
    pub autoscale: Option<PolicySearch>,
}

/// How far a search goes. Each field is the option of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchLimits {
    pub max_replicas: u32,
    /// Leave out accelerators without measurements.
    pub measured_only: bool,
    /// Also search prefill/decode splits.
    pub disaggregation: bool,
}

impl Default for SearchLimits {
    fn default() -> Self {
        Self { max_replicas: DEFAULT_MAX_REPLICAS, measured_only: false, disaggregation: false }
    }
}

/// An accelerator that the search could not use.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub silicon: String,
    pub reason: String,
}

impl Skipped {
    pub const NO_PRICE: &str = "it has no price";
}

impl PlanJob {
    /// The whole catalog at its own prices, under vLLM.
    pub fn new(model: impl Into<Arc<Model>>) -> Self {
        Self {
            model: model.into(),
            silicons: Silicon::catalog().to_vec(),
            layout: Layout::default(),
            tp: Vec::new(),
            pp: Vec::new(),
            ep: Vec::new(),
            dp_attention: None,
            weight_dtypes: Vec::new(),
            features: Features::default(),
            searches_routing: false,
            prices: Arc::default(),
            needs_prices: true,
            profile: Arc::default(),
            engines: Vec::new(),
            kv_dtypes: Vec::new(),
            limits: SearchLimits::default(),
            api_price: None,
            autoscale: None,
        }
    }

    /// The longest request that a fleet of this job may be asked to take.
    pub fn context_tokens(&self) -> u32 {
        self.layout.max_model_len.unwrap_or(self.model.context_tokens)
    }

    /// Every replica soon holds a prefix that all requests have, so only other sharing needs a router to find it.
    pub(super) fn chooses_router(&self, workload: &Workload) -> bool {
        self.searches_routing && self.features.prefix_caching && workload.trace.shares_prefixes()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.layout.check().map_err(Error::new)?;
        self.features.check()?;
        self.autoscale.iter().try_for_each(|search| search.check(&self.features))?;
        within("--max-replicas", self.limits.max_replicas, 1..=MAX_REPLICAS)?;
        within("--spare", self.features.spare, 0..=self.limits.max_replicas - 1)?;
        if let Some(tokens) = self.layout.max_model_len {
            within(
                "--max-model-len, which the model's context bounds,",
                tokens,
                1..=self.model.context_tokens,
            )?;
        }
        for (flag, counts) in [("--tp", &self.tp), ("--pp", &self.pp), ("--ep", &self.ep)] {
            counts.iter().try_for_each(|&count| within(flag, count, 1..=berth_physics::MAX_CHIPS))?;
        }
        if self.layout.kv_cache_tokens.is_some() && (self.silicons.len() != 1 || self.tp.len() != 1) {
            return Err(Error::new(
                "--kv-cache-tokens describes one layout; give one --silicon and one --tp with it",
            ));
        }
        if self.limits.disaggregation
            && self.engine_and_types().iter().all(|layout| layout.engine.kind == EngineKind::LlamaCpp)
        {
            return Err(Error::new("--disaggregation needs --engine vllm, sglang or trtllm"));
        }
        self.api_price.as_ref().map_or(Ok(()), ApiPrice::check)
    }

    /// The stated layout under each combination of engine, weight type and cache type.
    fn engine_and_types(&self) -> Vec<Layout> {
        let chosen =
            |types: &[Dtype], default| or_default(types.iter().copied().map(Some).collect(), [default]);
        let mut layouts = Vec::new();
        for engine in or_default(self.engines.clone(), [self.layout.engine]) {
            for weight_dtype in chosen(&self.weight_dtypes, None) {
                for kv_dtype in chosen(&self.kv_dtypes, self.layout.kv_dtype) {
                    layouts.push(Layout { engine, weight_dtype, kv_dtype, ..self.layout });
                }
            }
        }
        layouts
    }

    /// Every layout that runs and holds a request of `longest_tokens`, and the accelerators that have none.
    pub(super) fn deployments(&self, longest_tokens: u32) -> Result<(Vec<Deployment>, Vec<Skipped>)> {
        let (mut deployments, mut skipped) = (Vec::new(), Vec::new());
        let wanted =
            |silicon: &&Silicon| !self.limits.measured_only || self.profile.evidence(silicon).is_measured();
        for silicon in self.silicons.iter().filter(wanted) {
            match self.on(silicon, longest_tokens) {
                Ok(found) => deployments.extend(found),
                Err(reason) => skipped.push(Skipped { silicon: silicon.key.clone(), reason }),
            }
        }
        if deployments.is_empty() && skipped.is_empty() {
            return Err(Error::new("none of these accelerators is measured; leave out --measured-only"));
        }
        if deployments.is_empty() && skipped.iter().all(|skipped| skipped.reason == Skipped::NO_PRICE) {
            let key = &skipped[0].silicon;
            return Err(Error::new(format!(
                "no accelerator here has a price; give one, as in --prices {key}=2.50"
            )));
        }
        Ok((deployments, skipped))
    }

    fn on(&self, silicon: &Silicon, longest_tokens: u32) -> std::result::Result<Vec<Deployment>, String> {
        let is_owned = self.prices.owned().contains_key(&silicon.key);
        if self.needs_prices && !is_owned && self.prices.chip_hr(silicon).is_none() {
            return Err(Skipped::NO_PRICE.into());
        }
        let template = Deployment {
            features: self.features.clone(),
            prices: self.prices.clone(),
            ..Deployment::new(
                self.model.clone(),
                Group::new(silicon.clone(), self.layout, 1),
                self.profile.clone(),
            )
        };
        let (mut found, mut reason) = (Vec::new(), "no split of this model suits these flags".to_owned());
        for base in self.engine_and_types() {
            let (mut sizes, mut has_room) = (0, false);
            for size in self.sizes(base, silicon) {
                let asked = !self.pp.is_empty() || (size.pp == 1 && !self.tp.is_empty());
                // A pipeline only adds memory, so it cannot beat a smaller replica that has room to spare.
                let is_needless = size.pp > 1 && has_room
                    || (size.pp > 1 || size.tp > ONE_NODE_CHIPS) && sizes >= ENOUGH_SIZES;
                if is_needless && !asked {
                    continue;
                }
                let before = found.len();
                for (nth, layout) in self.expert_splits(size).into_iter().enumerate() {
                    let deployment = Deployment {
                        serving: Group { layout, ..template.serving.clone() },
                        ..template.clone()
                    };
                    let price_hr = if self.needs_prices { deployment.price_hr() } else { Some(0.0) };
                    match (deployment.replica(&deployment.serving, longest_tokens), price_hr) {
                        (Ok(replica), Some(_)) if !found.contains(&deployment) => {
                            has_room |= replica.memory.kv_bytes
                                >= ROOMY_KV_OVER_WEIGHTS * replica.memory.weights_bytes;
                            found.push(deployment);
                        }
                        (Ok(_), Some(_)) => {}
                        (Ok(_), None) => {
                            reason = format!("no instance on offer holds {} chips", layout.chips())
                        }
                        (Err(error), _) if nth == 0 => reason = error.to_string(),
                        (Err(_), _) => {}
                    }
                }
                sizes += usize::from(found.len() > before);
            }
        }
        if found.is_empty() { Err(reason) } else { Ok(found) }
    }

    /// Tensor and pipeline sizes, fewest chips first.
    fn sizes(&self, base: Layout, silicon: &Silicon) -> Vec<Layout> {
        let base = Layout { tp: 1, pp: 1, ep: 1, dp_attention: false, ..base };
        let usual = base.splits(&self.model, silicon, MAX_REPLICA_CHIPS);
        if self.tp.is_empty() && self.pp.is_empty() {
            return usual;
        }
        let tps =
            or_default(self.tp.clone(), usual.iter().filter(|layout| layout.pp == 1).map(|layout| layout.tp));
        // Stages are added unasked only between whole nodes.
        let stages = |tp: u32| {
            or_default(
                self.pp.clone(),
                PIPELINE_STAGES.into_iter().filter(move |&pp| pp == 1 || tp == ONE_NODE_CHIPS),
            )
        };
        let mut sizes: Vec<_> = tps
            .into_iter()
            .flat_map(|tp| stages(tp).into_iter().map(move |pp| Layout { tp, pp, ..base }))
            .collect();
        sizes.sort_by_key(Layout::chips);
        sizes
    }

    /// Experts cut like the other weights or kept whole; and, where tensor parallelism would copy the KV
    /// cache, attention by data, over the same chips without a pipeline too.
    fn expert_splits(&self, size: Layout) -> Vec<Layout> {
        let spreads = self.model.experts.is_some() && size.tp > 1 && engine_splits(&size);
        let mut layouts = Vec::new();
        if self.dp_attention != Some(true) {
            let eps = or_default(self.ep.clone(), [size.ep].into_iter().chain(spreads.then_some(size.tp)));
            layouts.extend(eps.into_iter().map(|ep| Layout { ep, ..size }));
        }
        let copies_cache = spreads && size.tp > self.model.attention.kv_heads && self.ep.is_empty();
        if self.dp_attention.unwrap_or(copies_cache) {
            let by_data = Layout { dp_attention: true, ep: 1, ..size };
            let unpinned = self.tp.is_empty() && self.pp.is_empty();
            layouts.push(if unpinned { Layout { tp: size.chips(), pp: 1, ..by_data } } else { by_data });
        }
        layouts
    }
}

fn engine_splits(layout: &Layout) -> bool {
    matches!(layout.engine.kind, EngineKind::Vllm | EngineKind::Sglang)
}

fn or_default<T>(given: Vec<T>, default: impl IntoIterator<Item = T>) -> Vec<T> {
    if given.is_empty() { default.into_iter().collect() } else { given }
}
