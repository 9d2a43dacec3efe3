//! Flags of the commands that take no scenario.

use std::path::PathBuf;

use berth_physics::Profile;
pub(crate) use berth_scenario::parse_count as count;

use crate::exit::Outcome;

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
