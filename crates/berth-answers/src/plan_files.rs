//! The files that a search can leave: the saved plan and the page.

use std::path::PathBuf;

use berth_plan::{Capacity, Plan, Pools};
use berth_scenario::{Error, Loader, Resolved, Result, SavedPlan};

use crate::Answer;

/// Each path is the flag of its name.
#[derive(Default)]
pub struct PlanFiles {
    pub out: Option<PathBuf>,
    pub html: Option<PathBuf>,
    /// Return the saved plan and the page even where no path asks for them.
    pub keep_in_memory: bool,
    /// Return the saved plan, but not the page, which takes a replay to draw.
    pub keep_saved_plan: bool,
}

/// The result itself, for a caller that renders it in a way of its own.
pub enum Findings {
    Plan(Box<Plan>),
    Capacity(Box<Capacity>),
    Pools(Box<Pools>),
}

pub struct PlanAnswer {
    pub answer: Answer,
    pub findings: Findings,
    pub has_pick: bool,
    pub saved: Option<SavedPlan>,
    pub page: Option<String>,
}

impl PlanFiles {
    pub(crate) fn check(&self, resolved: &Resolved) -> Result<()> {
        // Planning a saved plan again may well replace it, as it has been read whole by now.
        let replanned = resolved.saved_plan_file.as_ref();
        let inputs = resolved.inputs.iter().filter(|&input| Some(input) != replanned);
        berth_files::spare_inputs(inputs, self.out.iter().chain(&self.html))?;
        Ok(berth_files::spare_inputs(replanned, &self.html)?)
    }

    pub(crate) fn wants_saved_plan(&self) -> bool {
        self.out.is_some() || self.keep_in_memory || self.keep_saved_plan
    }

    pub(crate) fn wants_page(&self) -> bool {
        self.html.is_some() || self.keep_in_memory
    }

    pub(crate) fn write(&self, answer: PlanAnswer, loader: &Loader) -> Result<PlanAnswer> {
        match (&self.out, &answer.saved) {
            (Some(path), Some(saved)) => saved.save(path)?,
            (Some(path), None) if path.is_file() => loader.warn(format_args!(
                "no fleet passes, so {} was not written; the earlier plan in it is stale",
                path.display()
            )),
            _ => {}
        }
        if let Some((path, page)) = self.html.as_ref().zip(answer.page.as_ref()) {
            berth_files::write(path, page).map_err(Error::failed)?;
        }
        Ok(answer)
    }
}
