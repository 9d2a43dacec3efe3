//! Memory, KV capacity and the one step-cost function.
//!
//! A model, an accelerator, a [`Layout`] and a [`Profile`] make a [`Replica`]: its resolved
//! [`Settings`], its [`Memory`], its [`StepCost`] and the [`Evidence`] behind its predictions.

mod constants;
mod evidence;
mod layout;
mod memory;
mod memory_facts;
mod paging;
mod pool;
mod profile;
mod refusals;
mod regime;
mod replica;
mod shard;
mod step;

pub use constants::{Constant, Constants, Parameter};
pub use evidence::{Band, Bands, DEFAULT_CONFIDENCE, Evidence, Support};
pub use layout::{Layout, MAX_CHIPS, Settings, Unrunnable};
pub use memory::Memory;
pub use pool::{KvPool, StatePool};
pub use profile::{Calibration, Profile, Setup};
pub use regime::{Experience, MeasuredRegime, Mechanism, Regime};
pub use replica::{LoneRequest, Replica};
pub use step::{Batch, StepCost, StepProgram, Terms, Work};
