//! The nearest deployment that starts, for one whose defaults leave no room.

use berth_physics::Layout;

use crate::deployment::Deployment;
use crate::workload::Workload;

impl Deployment {
    /// This deployment if it starts. Otherwise each group that does not takes the first of its layout's
    /// fallbacks that does, with a sentence that says so. This is for a fleet that a user describes; a
    /// search offers none that is so tight.
    pub fn nearest_that_starts(&self, workload: &Workload) -> (Self, Vec<String>) {
        let longest = workload.longest_tokens();
        let starts = |fleet: &Self, place: usize| {
            fleet.groups().nth(place).is_some_and(|group| fleet.replica(group, longest).is_ok())
        };
        let (mut nearest, mut changes) = (self.clone(), Vec::new());
        for (place, group) in self.groups().enumerate().filter(|&(place, _)| !starts(self, place)) {
            let mut tried = group
                .layout
                .fallbacks()
                .into_iter()
                .map(|(layout, flags)| (nearest.with_layout(place, layout), flags));
            if let Some((fleet, flags)) = tried.find(|(fleet, _)| starts(fleet, place)) {
                let side = if place == 0 && self.prefill.is_some() { "prefill " } else { "" };
                changes.push(format!(
                    "The {side}replicas do not start with the engine's defaults, so they have {flags}."
                ));
                nearest = fleet;
            }
        }
        (nearest, changes)
    }

    /// With another layout for the group at `place` in [`Deployment::groups`].
    fn with_layout(&self, place: usize, layout: Layout) -> Self {
        let mut changed = self.clone();
        if let Some(group) = changed.prefill.iter_mut().chain([&mut changed.serving]).nth(place) {
            group.layout = layout;
        }
        changed
    }
}
