//! Flags that mean the same in every command that has them.

use std::path::PathBuf;

use berth_catalog::{Dtype, Engine, Model, PriceOptions, Prices, Silicon};
use berth_physics::{Layout, Profile};

use crate::exit::{Exit, Outcome};
use crate::output;

pub(crate) const MODEL_HELP: &str =
    "A catalog key, a config.json, a folder that holds one, your own .toml, or a Hugging Face id";
pub(crate) const SILICON_HELP: &str = "An accelerator: a key of `berth list`, or your own .toml";

/// Loads what `--model` names, and warns of anything assumed about it.
pub(crate) fn model(name: &str) -> Outcome<Model> {
    let model = Model::load(name).map_err(|error| match error {
        berth_catalog::Error::Network(cause) => Exit::Failed(cause),
        berth_catalog::Error::Invalid(cause) => Exit::BadInput(cause),
    })?;
    for assumption in &model.assumptions {
        output::warning(format_args!("{}: {assumption}", berth_report::text::harmless(&model.name)));
    }
    Ok(model)
}

/// Loads what `--silicon` names.
pub(crate) fn silicon(name: &str) -> Outcome<Silicon> {
    Ok(Silicon::load(name)?)
}

/// A count as people type it: `8192` or `8,192`.
pub(crate) fn count(text: &str) -> Result<u32, String> {
    let count = berth_files::parse_whole(text).map_err(|error| error.to_string())?;
    u32::try_from(count)
        .ok()
        .filter(|count| *count > 0)
        .ok_or_else(|| format!("must be from 1 to {}", berth_files::thousands(u32::MAX.into())))
}

#[derive(clap::Args)]
pub(crate) struct ModelFlag {
    #[arg(long, help = MODEL_HELP)]
    pub(crate) model: String,
}

impl ModelFlag {
    pub(crate) fn load(&self) -> Outcome<Model> {
        model(&self.model)
    }
}

/// `--silicon` for a command that compares accelerators.
#[derive(clap::Args)]
pub(crate) struct SiliconsFlag {
    /// Accelerators: keys of `berth list`, or your own .toml files [default: the whole catalog]
    #[arg(long, num_args = 1.., value_delimiter = ',')]
    pub(crate) silicon: Vec<String>,
}

impl SiliconsFlag {
    pub(crate) fn load(&self) -> Outcome<Vec<Silicon>> {
        if self.silicon.is_empty() {
            return Ok(Silicon::catalog().to_vec());
        }
        let mut chosen: Vec<Silicon> = Vec::new();
        for name in &self.silicon {
            let silicon = silicon(name)?;
            match chosen.iter().find(|other| other.key == silicon.key) {
                None => chosen.push(silicon),
                Some(other) if *other == silicon => {}
                Some(_) => {
                    return Err(Exit::bad_input(format!("two accelerators have the key `{}`", silicon.key)));
                }
            }
        }
        Ok(chosen)
    }
}

/// How a replica is split over chips.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Layout")]
pub(crate) struct SplitFlags {
    /// Tensor parallelism: chips that split every layer [default: 1]
    #[arg(long, value_name = "N", value_parser = count, alias = "tensor-parallel-size", allow_negative_numbers = true)]
    pub(crate) tp: Option<u32>,
    /// Pipeline parallelism: stages of --tp chips each [default: 1]
    #[arg(long, value_name = "N", value_parser = count, alias = "pipeline-parallel-size", allow_negative_numbers = true)]
    pub(crate) pp: Option<u32>,
    /// Expert parallelism: groups of the --tp chips that hold whole experts [default: 1]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub(crate) ep: Option<u32>,
    /// Each of the --tp chips runs attention for its own requests, and they share the experts
    #[arg(long)]
    pub(crate) dp_attention: bool,
}

/// The engine and its limits. Each default is the engine's own on the accelerator.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Layout")]
pub(crate) struct EngineFlags {
    /// vllm, sglang, trtllm or llamacpp, with a release as vllm@0.11 [default: vllm]
    #[arg(long)]
    pub(crate) engine: Option<Engine>,
    /// The KV cache's type: bf16, fp16 or fp8 [default: the checkpoint's]
    #[arg(long, value_name = "DTYPE", alias = "kv-cache-dtype")]
    pub(crate) kv_dtype: Option<Dtype>,
    /// The share of memory that the engine takes (SGLang: --mem-fraction-static)
    #[arg(long, value_name = "SHARE", value_parser = berth_files::parse_number, allow_negative_numbers = true)]
    pub(crate) gpu_memory_utilization: Option<f64>,
    /// The most requests in a step
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub(crate) max_num_seqs: Option<u32>,
    /// The most tokens in a step
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub(crate) max_num_batched_tokens: Option<u32>,
    /// The longest request, prompt and output together
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub(crate) max_model_len: Option<u32>,
    /// Tokens in a block of the KV cache
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub(crate) block_size: Option<u32>,
    /// The KV cache's size as a running server logs it, in place of the predicted one
    #[arg(long, value_name = "N", value_parser = berth_files::parse_whole, allow_negative_numbers = true)]
    pub(crate) kv_cache_tokens: Option<u64>,
    /// The link between nodes in GB/s for each chip, one direction [default: 50, which is 400 Gb/s]
    #[arg(long, value_name = "GB_S", value_parser = berth_files::parse_number, allow_negative_numbers = true)]
    pub(crate) node_link_gb_s: Option<f64>,
}

impl EngineFlags {
    /// `base` with the flags that were given.
    pub(crate) fn over(&self, base: Layout) -> Layout {
        Layout {
            engine: self.engine.unwrap_or(base.engine),
            kv_dtype: self.kv_dtype.or(base.kv_dtype),
            gpu_memory_utilization: self.gpu_memory_utilization.or(base.gpu_memory_utilization),
            max_num_seqs: self.max_num_seqs.or(base.max_num_seqs),
            max_num_batched_tokens: self.max_num_batched_tokens.or(base.max_num_batched_tokens),
            max_model_len: self.max_model_len.or(base.max_model_len),
            block_size: self.block_size.or(base.block_size),
            kv_cache_tokens: self.kv_cache_tokens.or(base.kv_cache_tokens),
            node_link_gb_s: self.node_link_gb_s.or(base.node_link_gb_s),
            ..base
        }
    }
}

/// Every flag of one replica.
#[derive(clap::Args, Clone, Default)]
pub(crate) struct LayoutFlags {
    #[command(flatten)]
    pub(crate) split: SplitFlags,
    /// The weights' type: bf16, fp16, fp8, int8, nvfp4, mxfp4 or int4 [default: the checkpoint's]
    #[arg(long, value_name = "DTYPE", help_heading = "Layout")]
    pub(crate) weight_dtype: Option<Dtype>,
    #[command(flatten)]
    pub(crate) engine: EngineFlags,
}

impl LayoutFlags {
    pub(crate) fn layout(&self) -> Outcome<Layout> {
        self.over(Layout::default())
    }

    /// `base`, such as a saved plan's layout, with the flags that were given.
    pub(crate) fn over(&self, base: Layout) -> Outcome<Layout> {
        let layout = Layout {
            tp: self.split.tp.unwrap_or(base.tp),
            pp: self.split.pp.unwrap_or(base.pp),
            ep: self.split.ep.unwrap_or(base.ep),
            dp_attention: self.split.dp_attention || base.dp_attention,
            weight_dtype: self.weight_dtype.or(base.weight_dtype),
            ..self.engine.over(base)
        };
        layout.check()?;
        Ok(layout)
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Prices")]
pub(crate) struct PriceFlags {
    /// US$ per chip-hour as KEY=USD, or a price list: SkyPilot's vms.csv or a CSV of silicon,price_hr
    #[arg(long, value_name = "KEY=USD|FILE", num_args = 1..)]
    pub(crate) prices: Vec<String>,
    /// Use the price list's spot prices
    #[arg(long)]
    pub(crate) spot: bool,
    /// Use only this region of the price list
    #[arg(long)]
    pub(crate) region: Option<String>,
}

impl PriceFlags {
    /// `silicons` are those in play, since prices may name the user's own.
    pub(crate) fn load(&self, silicons: &[Silicon]) -> Outcome<Prices> {
        let options = PriceOptions { spot: self.spot, region: self.region.as_deref(), own: silicons };
        let (prices, notes) = Prices::load(&self.prices, &options)?;
        notes.iter().for_each(output::note);
        Ok(prices)
    }
}

#[derive(clap::Args, Clone, Default)]
pub(crate) struct ProfileFlag {
    /// Fitted constants from `berth calibrate` or `berth fit`, in place of the built-in ones
    #[arg(long, value_name = "FILE", help_heading = None::<&str>)]
    pub(crate) profile: Option<PathBuf>,
}

impl ProfileFlag {
    pub(crate) fn load(&self) -> Outcome<Profile> {
        Ok(self.profile.as_deref().map(Profile::load).transpose()?.unwrap_or_default())
    }
}
