//! What a user asks, as one value.
//!
//! Flags, a TOML file, Python keywords and a saved plan all become [`Options`], which are declared once in
//! `data/options.toml`. [`resolve`] lays them over each other as a [`Scenario`] and loads what they name,
//! through a [`Loader`] that does all the file and network access.

mod confinement;
mod error;
mod loader;
mod options;
mod resolve;
mod saved;
mod scenario;
mod schema;

pub use confinement::Confinement;
pub use error::{Error, Result};
pub use loader::{Loader, Remark};
pub use options::{Command, Declaration, Kind, Options, declarations, parse_count};
pub use resolve::{Demand, Resolved, ResolvedWorkload, resolve, resolve_scenario};
pub use saved::{SavedPlan, SavedPool};
pub use scenario::Scenario;
pub use schema::json_schema;
