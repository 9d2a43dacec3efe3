//! How a replica is launched, and the rules by which an engine accepts that.

use berth_catalog::{
    Coverage, Dtype, Engine, EngineKind, Heads, Link, Model, Schedule, SglangShape, Silicon,
};
use serde::{Deserialize, Serialize};

/// The most chips in one replica.
pub const MAX_CHIPS: u32 = 1024;
/// The largest batch limit, context, block or stated cache, in sequences or tokens.
const MAX_COUNT: u64 = 1_000_000_000;
/// What an operator tries when a model does not fit: higher memory fractions, and lower limits for each rank.
const FALLBACK_FRACTIONS: [f64; 2] = [0.95, 0.99];
const FALLBACK_SEQUENCES: u32 = 128;
const FALLBACK_TOKENS: u32 = 2048;
const SGLANG_SPECULATING_SEQUENCES: u32 = 48;
/// 400 Gb/s for each chip.
const DEFAULT_NODE_LINK_GB_S: f64 = 50.0;

/// The flags of one replica. `None` leaves the choice to the engine or the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    pub engine: Engine,
    pub tp: u32,
    pub pp: u32,
    /// Experts are split whole over this many groups of the same `tp` chips.
    pub ep: u32,
    /// Each of the `tp` chips runs attention for its own requests, and they share the experts.
    pub dp_attention: bool,
    pub weight_dtype: Option<Dtype>,
    pub kv_dtype: Option<Dtype>,
    /// In the engine's own meaning.
    pub gpu_memory_utilization: Option<f64>,
    pub max_num_seqs: Option<u32>,
    pub max_num_batched_tokens: Option<u32>,
    pub max_model_len: Option<u32>,
    pub block_size: Option<u32>,
    /// The cache's size outright, as a running server logs it for one rank of data-parallel attention.
    pub kv_cache_tokens: Option<u64>,
    /// Engines lay out recurrent state differently when their prefix cache is off. This is not stored,
    /// because a deployment sets it from its features.
    #[serde(skip)]
    pub without_prefix_cache: bool,
    /// Between nodes, for each chip, one direction.
    pub node_link_gb_s: Option<f64>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            engine: Engine::default(),
            tp: 1,
            pp: 1,
            ep: 1,
            dp_attention: false,
            weight_dtype: None,
            kv_dtype: None,
            gpu_memory_utilization: None,
            max_num_seqs: None,
            max_num_batched_tokens: None,
            max_model_len: None,
            block_size: None,
            kv_cache_tokens: None,
            without_prefix_cache: false,
            node_link_gb_s: None,
        }
    }
}

/// A [`Layout`] with every choice made. Batch limits are those of the whole replica.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub engine: Engine,
    pub schedule: Schedule,
    pub tp: u32,
    pub pp: u32,
    pub ep: u32,
    pub dp_attention: bool,
    pub nodes: u32,
    pub weight_dtype: Dtype,
    pub kv_dtype: Dtype,
    pub gpu_memory_utilization: f64,
    pub max_num_seqs: u32,
    pub max_num_batched_tokens: u32,
    /// If not stated, the model's context or the longest request that fits, whichever is less.
    pub max_model_len: u32,
    pub block_size: u32,
    pub node_link_gb_s: f64,
}

/// Why an engine cannot run a layout.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unrunnable {
    /// A value makes no sense on any accelerator.
    #[error("{0}")]
    Invalid(String),
    /// The model cannot be split this way.
    #[error("{0}")]
    Split(String),
    /// The engine does not support it on this accelerator.
    #[error("{0}")]
    Refused(String),
    /// The weights, or one request of `max_model_len`, do not fit.
    #[error("{0}")]
    Memory(String),
}

impl Layout {
    pub fn chips(&self) -> u32 {
        self.tp.saturating_mul(self.pp)
    }

    /// The layout that a prefill replica in front of this one starts from: the same engine, types and
    /// context, with the engine's own batch limits and no split by pipeline or experts.
    pub fn for_prefill(&self) -> Self {
        let (max_num_seqs, max_num_batched_tokens, kv_cache_tokens) = (None, None, None);
        Self {
            pp: 1,
            ep: 1,
            dp_attention: false,
            max_num_seqs,
            max_num_batched_tokens,
            kv_cache_tokens,
            ..*self
        }
    }

    /// This layout with a draft. SGLang then lowers its batch limit, unless one is stated.
    pub fn for_speculation(&self) -> Self {
        let lowered = (self.engine.kind == EngineKind::Sglang).then_some(SGLANG_SPECULATING_SEQUENCES);
        Self { max_num_seqs: self.max_num_seqs.or(lowered), ..*self }
    }

    /// What an operator tries, in order, when this layout does not start: each changes only settings
    /// that it leaves open, and comes with the changes in words.
    pub fn fallbacks(&self) -> Vec<(Self, String)> {
        let mut tried = (*self, Vec::new());
        let mut fallbacks = Vec::new();
        let mut also = |is_open: bool, flag: &'static str, value: String, change: &dyn Fn(&mut Self)| {
            if is_open {
                change(&mut tried.0);
                tried.1.retain(|(changed, _)| *changed != flag);
                tried.1.push((flag, value));
                let flags: Vec<_> = tried.1.iter().map(|(flag, value)| format!("--{flag} {value}")).collect();
                fallbacks.push((tried.0, flags.join(" ")));
            }
        };
        let ranks = if self.dp_attention { self.tp } else { 1 };
        let (sequences, tokens) = (FALLBACK_SEQUENCES * ranks, FALLBACK_TOKENS * ranks);
        let [raised, highest] = FALLBACK_FRACTIONS;
        let fraction_is_open = self.gpu_memory_utilization.is_none();
        also(fraction_is_open, "gpu-memory-utilization", raised.to_string(), &|layout| {
            layout.gpu_memory_utilization = Some(raised);
        });
        also(
            self.max_num_batched_tokens.is_none(),
            "max-num-batched-tokens",
            tokens.to_string(),
            &|layout| {
                layout.max_num_batched_tokens = Some(tokens);
            },
        );
        also(self.max_num_seqs.is_none(), "max-num-seqs", sequences.to_string(), &|layout| {
            layout.max_num_seqs = Some(sequences);
        });
        also(fraction_is_open, "gpu-memory-utilization", highest.to_string(), &|layout| {
            layout.gpu_memory_utilization = Some(highest);
        });
        fallbacks
    }

    /// Refuses values that make no sense whatever the model and accelerator.
    pub fn check(&self) -> Result<(), Unrunnable> {
        let refuse = |message: String| Err(Unrunnable::Invalid(message));
        let wide = |count: Option<u32>| count.map(u64::from);
        let chips = u64::from(MAX_CHIPS);
        let counts = [
            ("tp", wide(Some(self.tp)), chips),
            ("pp", wide(Some(self.pp)), chips),
            ("ep", wide(Some(self.ep)), chips),
            ("tp × pp", wide(Some(self.chips())), chips),
            ("max-num-seqs", wide(self.max_num_seqs), MAX_COUNT),
            ("max-num-batched-tokens", wide(self.max_num_batched_tokens), MAX_COUNT),
            ("max-model-len", wide(self.max_model_len), MAX_COUNT),
            ("block-size", wide(self.block_size), 1 << 16),
            ("kv-cache-tokens", self.kv_cache_tokens, 1000 * MAX_COUNT),
        ];
        for (name, count, most) in counts {
            if let Some(count) = count.filter(|count| !(1..=most).contains(count)) {
                return refuse(format!(
                    "{name} is {count}, but must be from 1 to {}",
                    berth_files::thousands(most)
                ));
            }
        }
        if let Some(share) = self.gpu_memory_utilization.filter(|share| !(*share > 0.0 && *share <= 1.0)) {
            let share = berth_files::compact(share);
            return refuse(format!("gpu-memory-utilization is {share}, but must be above 0 and at most 1"));
        }
        if let Some(rate) = self.node_link_gb_s.filter(|rate| !(0.01..=1e4).contains(rate)) {
            let rate = berth_files::compact(rate);
            return refuse(format!("the link between nodes is {rate} GB/s, but must be from 0.01 to 10,000"));
        }
        Ok(())
    }

    /// `model` already has this layout's weight type.
    pub(crate) fn resolve(&self, model: &Model, silicon: &Silicon) -> Result<Settings, Unrunnable> {
        let defaults = self.engine.defaults(silicon);
        let per_node = if silicon.link == Link::None { 1 } else { silicon.chips_per_node.max(1) };
        // SGLang divides its batch limits among data-parallel ranks, and the others give them to each.
        let for_each_rank = self.dp_attention && self.engine.kind != EngineKind::Sglang;
        let ranks = if for_each_rank { self.tp } else { 1 };
        let max_num_batched_tokens =
            self.max_num_batched_tokens.unwrap_or(ranks * defaults.max_num_batched_tokens);
        let default_fraction = match self.engine.kind {
            EngineKind::Sglang if self.engine.release() >= SglangShape::FIRST_RELEASE => SglangShape {
                tp: self.tp,
                pp: self.pp,
                attention_ranks: if self.dp_attention { self.tp } else { 1 },
                step_tokens: max_num_batched_tokens,
                stated_batch_limit: self.max_num_seqs,
            }
            .memory_fraction(silicon),
            _ => defaults.gpu_memory_utilization,
        };
        // A chip that has a node to itself may state the rate of its network as that of its link.
        let own_network_gb_s =
            Some(silicon.link_gb_s).filter(|rate| silicon.link == Link::None && *rate > 0.0);
        let settings = Settings {
            engine: self.engine,
            schedule: defaults.schedule,
            tp: self.tp,
            pp: self.pp,
            ep: if self.dp_attention && self.ep == 1 { self.tp } else { self.ep },
            dp_attention: self.dp_attention && self.tp > 1,
            nodes: self.chips().div_ceil(per_node),
            weight_dtype: model.weight_dtype(),
            kv_dtype: self.kv_dtype.or(model.kv_dtype).unwrap_or(model.dtype),
            gpu_memory_utilization: self.gpu_memory_utilization.unwrap_or(default_fraction),
            max_num_seqs: self.max_num_seqs.unwrap_or(ranks * defaults.max_num_seqs),
            max_num_batched_tokens,
            max_model_len: self.max_model_len.unwrap_or(model.context_tokens),
            block_size: self.block_size.unwrap_or(defaults.block_tokens),
            node_link_gb_s: self.node_link_gb_s.or(own_network_gb_s).unwrap_or(DEFAULT_NODE_LINK_GB_S),
        };
        settings.check_split(model).map_err(Unrunnable::Split)?;
        Ok(settings)
    }
}

impl Settings {
    pub fn chips(&self) -> u32 {
        self.tp * self.pp
    }

    /// How many ranks split the attention heads.
    pub(crate) fn attention_tp(&self) -> u32 {
        if self.dp_attention { 1 } else { self.tp }
    }

    /// How many ranks run attention for requests of their own.
    pub fn attention_dp(&self) -> u32 {
        self.tp / self.attention_tp()
    }

    /// The most tokens of one prompt in a step: under data-parallel attention, one rank's share.
    pub fn chunk_tokens(&self) -> u32 {
        self.max_num_batched_tokens.div_ceil(self.attention_dp())
    }

    fn check_split(&self, model: &Model) -> Result<(), String> {
        let (tp, ep, split) = (self.tp, self.ep, self.attention_tp());
        for Heads { heads, kv_heads, .. } in model.attention.groups().iter().map(|group| group.heads) {
            if !heads.is_multiple_of(split) {
                return Err(format!("tp {tp} does not divide the model's {heads} attention heads"));
            }
            if !kv_heads.is_multiple_of(split) && !split.is_multiple_of(kv_heads) {
                return Err(format!(
                    "tp {tp} neither divides the model's {kv_heads} KV heads nor is a multiple of them"
                ));
            }
        }
        if self.pp > model.layers {
            return Err(format!("pp {} is more than the model's {} layers", self.pp, model.layers));
        }
        match model.experts {
            None if self.dp_attention => {
                return Err("data-parallel attention needs a model with experts".into());
            }
            None if ep > 1 => return Err(format!("ep {ep} needs a model with experts")),
            Some(_) if !tp.is_multiple_of(ep) => {
                return Err(format!(
                    "ep {ep} does not divide tp {tp}; experts are spread over the same chips"
                ));
            }
            Some(_) if self.engine.kind == EngineKind::Vllm && 1 < ep && ep < tp => {
                return Err(format!(
                    "vLLM spreads experts over all {tp} chips or not at all; use ep 1 or {tp}"
                ));
            }
            // Under data-parallel attention a load balancer fills the ranks up with copies of busy experts.
            Some(experts) if !experts.count.is_multiple_of(ep) && !self.dp_attention => {
                return Err(format!("ep {ep} does not divide the model's {} experts", experts.count));
            }
            _ => {}
        }
        // The side of the blocks that share a scale in these weights, if a split of `width` cuts across them.
        let cut_block = |share: fn(&Coverage) -> f64, width: u32, ways: u32| {
            let formats = model.quantizations().filter(|format| share(&format.covers) > 0.0);
            let mut blocks = formats.filter_map(|format| format.block);
            blocks.find(|block| ways > 1 && !width.is_multiple_of(block.saturating_mul(ways)))
        };
        if let Some(block) = cut_block(|covers| covers.mlp, model.mlp_width, split) {
            return Err(format!(
                "tp {tp} cuts the MLP's width of {} across its FP8 blocks of {block}",
                model.mlp_width
            ));
        }
        let width = model.experts.map_or(0, |experts| experts.width);
        match cut_block(|covers| covers.routed_experts, width, tp / ep) {
            Some(block) => Err(format!(
                "tp {tp} cuts the experts' width of {width} across their FP8 blocks of {block}; use --ep {tp}"
            )),
            None => Ok(()),
        }
    }
}

impl Layout {
    /// This layout at each way of splitting the model over at most `most_chips`, fewest chips first:
    /// powers of two inside a node, then pipeline stages of whole nodes. Experts are split whole where
    /// they cannot be cut.
    pub fn splits(&self, model: &Model, silicon: &Silicon, most_chips: u32) -> Vec<Self> {
        let model = &self.weight_dtype.map_or_else(|| model.clone(), |dtype| model.with_weight_dtype(dtype));
        let accepted = |tp: u32, pp: u32| {
            let whole_experts = Self { tp, pp, ep: tp, ..*self };
            let tried = [Self { ep: self.ep.min(tp), ..whole_experts }, whole_experts];
            tried
                .into_iter()
                .find(|layout| layout.chips() <= most_chips && layout.resolve(model, silicon).is_ok())
        };
        let per_node = if silicon.link == Link::None { 1 } else { silicon.chips_per_node };
        let widths = (0..=MAX_CHIPS.ilog2()).map(|power| 1 << power).filter(|&tp| tp <= per_node);
        let mut layouts: Vec<Self> = widths.filter_map(|tp| accepted(tp, 1)).collect();
        let widest = layouts.last().map_or(1, |layout| layout.tp);
        layouts.extend([2, 3, 4, 6, 8].into_iter().filter_map(|pp| accepted(widest, pp)));
        layouts
    }
}
