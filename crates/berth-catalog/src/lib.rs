//! Facts: accelerators, model architectures, engine defaults and prices.
//!
//! The built-in facts are the files in `data/`, each parsed on first use.

mod dtype;
mod engine;
mod error;
mod model;
mod prices;
mod silicon;

pub use dtype::Dtype;
pub use engine::{Engine, EngineDefaults, EngineKind, Schedule};
pub use error::{Error, Result};
pub use model::{
    Attention, Coverage, Experts, Latent, Model, Params, Quantization, Recurrent, Sparse, WeightPart, Weights,
};
pub use prices::{Instance, Prices, Rental, Rented};
pub use silicon::{Link, Silicon, SiliconClass};
