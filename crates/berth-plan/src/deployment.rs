//! A fleet as it is asked for, and as it runs.

use std::sync::Arc;

use berth_catalog::{EngineKind, Model, Prices, Rental, Silicon};
use berth_files::thousands;
use berth_physics::{Evidence, Layout, Profile, Replica, Unrunnable};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, within};
use crate::features::Features;
use crate::launch;
use crate::workload::Workload;

/// The most replicas in a group.
pub const MAX_REPLICAS: u32 = 4096;
/// A context that is cut to fit the KV cache is a multiple of this.
const CONTEXT_STEP_TOKENS: u32 = 256;
/// An engine refuses to start if its context exceeds its cache, whose size is only predicted. So a context
/// that berth chooses takes at most this share of the predicted cache.
const CONTEXT_SHARE_OF_CACHE: f64 = 0.9;

/// Everything that decides a replay but the traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    pub model: Arc<Model>,
    /// The replicas that decode; they prefill too unless there is a `prefill` group.
    pub serving: Group,
    pub prefill: Option<Group>,
    pub features: Features,
    pub prices: Arc<Prices>,
    pub profile: Arc<Profile>,
}

/// Identical replicas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub silicon: Arc<Silicon>,
    pub layout: Layout,
    /// Spares included.
    pub replicas: u32,
}

impl Group {
    pub fn new(silicon: impl Into<Arc<Silicon>>, layout: Layout, replicas: u32) -> Self {
        Self { silicon: silicon.into(), layout, replicas }
    }

    /// The layout that a prefill replica in front of this group starts from.
    pub fn prefill_layout(&self) -> Layout {
        self.layout.for_prefill()
    }
}

impl Deployment {
    /// One group, with the default features and the catalog's prices.
    pub fn new(model: impl Into<Arc<Model>>, serving: Group, profile: impl Into<Arc<Profile>>) -> Self {
        let (features, prices) = Default::default();
        Self { model: model.into(), serving, prefill: None, features, prices, profile: profile.into() }
    }

    /// The longest request that it takes.
    pub fn context_tokens(&self) -> u32 {
        self.serving.layout.max_model_len.unwrap_or(self.model.context_tokens)
    }

    /// The whole fleet's price; none if an accelerator has no price.
    pub fn price_hr(&self) -> Option<f64> {
        self.groups().map(|group| Some(self.rental(group)?.price_hr)).sum()
    }

    pub(crate) fn rental(&self, group: &Group) -> Option<Rental> {
        // The prefill replicas have first call on the owned chips.
        let prefill = self
            .prefill
            .as_ref()
            .filter(|prefill| !std::ptr::eq(*prefill, group) && prefill.silicon == group.silicon);
        let taken = prefill.and_then(|prefill| self.rental(prefill)).map_or(0, |rental| rental.owned_chips);
        self.prices.rent_beside(taken, &group.silicon, group.layout.chips(), group.replicas)
    }

    /// Of all its replicas.
    pub fn chips(&self) -> u32 {
        self.groups().map(|group| group.replicas * group.layout.chips()).sum()
    }

    pub(crate) fn with_replicas(&self, replicas: u32) -> Self {
        Self { serving: Group { replicas, ..self.serving.clone() }, ..self.clone() }
    }

    /// This fleet with the model's whole context, if that safely fits every group.
    pub(crate) fn with_whole_context(&self) -> Option<Self> {
        let tokens = self.model.context_tokens;
        let fits = |group| self.replica(group, 1).is_ok_and(|replica| safe_context(&replica) == tokens);
        let mut whole = self.groups().all(fits).then(|| self.clone())?;
        for group in whole.prefill.iter_mut().chain([&mut whole.serving]) {
            group.layout.max_model_len = Some(tokens);
        }
        Some(whole)
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.prefill.iter().chain([&self.serving])
    }

    /// Sizes the replicas for this traffic, or says why they cannot serve it.
    pub(crate) fn start(&self, workload: &Workload) -> Result<StartedFleet> {
        self.features.check()?;
        let longest = workload.longest_tokens();
        let start = |group: &Group, flag: &str| {
            within(flag, group.replicas, 1..=MAX_REPLICAS)?;
            within("--spare, which counts among the replicas,", self.features.spare, 0..=group.replicas - 1)?;
            self.replica(group, longest)
        };
        let serving = start(&self.serving, "--replicas")?;
        let prefill = self.prefill.as_ref().map(|group| start(group, "--prefill-replicas")).transpose()?;
        if let Some(prefill) = &prefill {
            if serving.settings.engine.kind == EngineKind::LlamaCpp {
                return Err(Error::new("a prefill/decode split needs --engine vllm, sglang or trtllm"));
            }
            if prefill.settings.kv_dtype != serving.settings.kv_dtype {
                return Err(Error::new("both sides of a prefill/decode split need the same --kv-dtype"));
            }
        }
        Ok(StartedFleet::new(serving, prefill, &self.features, workload))
    }

    /// One replica of `group`, with the draft if the group decodes.
    fn with_any_context(&self, group: &Group) -> std::result::Result<Replica, Unrunnable> {
        let decodes = self.prefill.as_ref().is_none_or(|prefill| !std::ptr::eq(prefill, group));
        let draft = self.features.speculation.as_ref().filter(|_| decodes);
        let layout = Layout { without_prefix_cache: !self.features.prefix_caching, ..group.layout };
        let layout = if draft.is_some() { layout.for_speculation() } else { layout };
        let mut replica = Replica::with_any_context(&self.model, &group.silicon, &layout, &self.profile)?;
        if let Some(draft) = draft {
            replica = replica.speculating(&layout, draft.draft_tokens, draft.draft_cost)?;
        }
        if draft.is_some() || self.prefill.is_some() {
            replica.attest(&self.profile, self.prefill.is_some());
        }
        Ok(replica)
    }

    /// One replica of `group` that takes a request of `longest` tokens.
    pub(crate) fn replica(&self, group: &Group, longest: u32) -> Result<Replica> {
        launch::check_engine_accepts(self, group)?;
        let mut replica = self.with_any_context(group).map_err(Error::new)?;
        let limit = group.layout.max_model_len.unwrap_or(self.model.context_tokens);
        if longest > limit {
            let (longest, limit) = (thousands(longest.into()), thousands(limit.into()));
            return Err(Error::new(format!(
                "a request of {longest} tokens is longer than the context of {limit}; use --too-long clip or drop"
            )));
        }
        if group.layout.max_model_len.is_none() {
            replica.set_max_model_len(default_context(&replica, longest));
        }
        replica.check_context().map_err(Error::new)?;
        launch::fit_batch_limit(&mut replica);
        if replica.settings.engine.kind == EngineKind::LlamaCpp {
            // Each slot owns a whole context, and the cache is no larger than the slots.
            let slots = replica.requests_that_fit(replica.settings.max_model_len.into());
            replica.settings.max_num_seqs = slots.max(1) as u32;
            if group.layout.kv_cache_tokens.is_none() {
                let context = replica.settings.max_model_len;
                replica.memory.kv_capacity_tokens = slots.max(1) * u64::from(context);
                replica.pool.capacity = (slots.max(1) as f64 * replica.pool.held(context.into())).ceil();
            }
        }
        Ok(replica)
    }
}

/// The context of a replica for which none is stated: the model's own, so that tomorrow's longer prompt is
/// served too, or else as much of it as safely fits. It is never less than `longest`.
fn default_context(replica: &Replica, longest: u32) -> u32 {
    let fitting = replica.settings.max_model_len;
    if replica.settings.engine.kind == EngineKind::LlamaCpp {
        // Each slot owns a whole context, so it grows beyond what the traffic needs only while every slot fits.
        let of_each_slot = replica.pool.longest_request() as f64 / f64::from(replica.settings.max_num_seqs);
        let free = safe_part_of(of_each_slot, replica.model.context_tokens);
        let round =
            [longest.checked_next_power_of_two(), longest.checked_next_multiple_of(CONTEXT_STEP_TOKENS)];
        return round.into_iter().flatten().find(|&tokens| tokens <= fitting).unwrap_or(longest).max(free);
    }
    safe_context(replica).max(longest)
}

fn safe_context(replica: &Replica) -> u32 {
    safe_part_of(replica.pool.longest_request() as f64, replica.model.context_tokens)
}

/// The context that a cache of this many tokens is sure to hold, up to the model's `whole` context.
fn safe_part_of(cache_tokens: f64, whole: u32) -> u32 {
    let safe = (cache_tokens * CONTEXT_SHARE_OF_CACHE) as u32;
    if whole <= safe { whole } else { safe / CONTEXT_STEP_TOKENS * CONTEXT_STEP_TOKENS }
}

/// The replicas of a deployment, sized.
pub(crate) struct StartedFleet {
    pub(crate) serving: Replica,
    pub(crate) prefill: Option<Replica>,
    /// The traffic shares prefixes and the engine keeps them.
    pub(crate) caches_prefixes: bool,
    /// Of the less certain group, at the confidence that the features ask for.
    pub(crate) evidence: Evidence,
}

impl StartedFleet {
    pub(crate) fn new(
        serving: Replica,
        prefill: Option<Replica>,
        features: &Features,
        workload: &Workload,
    ) -> Self {
        let caches_prefixes = features.prefix_caching && workload.shares_prefixes();
        let wider =
            prefill.as_ref().filter(|prefill| prefill.evidence.slowdown() > serving.evidence.slowdown());
        let mut evidence = wider.unwrap_or(&serving).evidence.clone();
        for name in prefill.iter().chain([&serving]).flat_map(|replica| &replica.evidence.unmeasured) {
            // The wider band already allows for the worse side, so the other's gaps are only named.
            evidence.extrapolate(name, 1.0);
        }
        evidence.confidence = features.confidence;
        Self { serving, prefill, caches_prefixes, evidence }
    }
}
