//! Facts: accelerators, model architectures, engine defaults and prices.
//!
//! The built-in facts are the files in `data/`, each parsed on first use.

mod config;
mod dtype;
mod engine;
mod error;
mod gguf;
mod model;
mod own;
mod prices;
mod sglang_fraction;
mod silicon;

pub use dtype::{Dtype, GgufType};
pub use engine::{Engine, EngineDefaults, EngineKind, Schedule};
pub use error::{Error, Result, in_range};
pub use model::{
    Attention, AttentionKind, Borrowing, CheckpointFormat, Compressed, Coverage, Experts, Heads, Indexers,
    Latent, LayerGroup, Model, Params, Quantization, Recurrent, Sparse, Summary, WeightPart, Weights,
};
pub use prices::{Instance, PriceOptions, Prices, Rental, Rented, check_price_hr};
pub use sglang_fraction::SglangShape;
pub use silicon::{Link, Silicon, SiliconClass};
