//! An answer as the page shows it: a stream of events, of which each `answer` is fuller than the last.

use std::sync::{Arc, Mutex, PoisonError};

use berth_answers::{Findings, PlanFiles, berth_command};
use berth_plan::{Interrupt, Plan, Progress, ReplayOptions, Runner, Threads};
use berth_report::html::live::{self, View};
use berth_scenario::{Command, Demand, Loader, Remark, Resolved, ResolvedWorkload, SavedPlan};
use futures::channel::mpsc::UnboundedSender;
use serde_json::{Value, json};

use crate::Shared;
use crate::question::Question;
use crate::refusal::Outcome;

pub(crate) struct Viewer<'a> {
    events: UnboundedSender<Value>,
    interrupt: Interrupt<'a>,
    loader: Loader,
    remarks: Arc<Mutex<Vec<Remark>>>,
}

/// What goes with an answer, mostly for the page's buttons to copy and download.
#[derive(Default)]
struct Takeaways {
    command: Option<String>,
    options: Vec<(String, String)>,
    launch: Option<String>,
    scenario: String,
    saved_plan: Option<String>,
    /// The answer has a section of its own for these.
    warnings_shown: Vec<String>,
}

impl<'a> Viewer<'a> {
    pub(crate) fn new(shared: &Shared, events: UnboundedSender<Value>, interrupt: Interrupt<'a>) -> Self {
        let remarks = Arc::<Mutex<Vec<Remark>>>::default();
        let heard = remarks.clone();
        let loader = shared.loader(move |remark| {
            let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
            // The traffic is loaded more than once, and says the same each time.
            if !heard.contains(&remark) {
                heard.push(remark);
            }
        });
        Self { events, interrupt, loader, remarks }
    }

    /// Answers `plan` or `capacity`.
    pub(crate) fn search(&self, command: Command, question: &Question) -> Outcome<()> {
        let resolved = question.resolve(command, &self.loader)?;
        let demand = resolved.only_workload().ok().and_then(|asked| self.tell_what_is_understood(asked));
        let files = PlanFiles { keep_saved_plan: true, ..PlanFiles::default() };
        let (name, answer) = match command {
            Command::Capacity => {
                ("capacity", berth_answers::capacity(&resolved, &files, self, Some(self.interrupt))?)
            }
            _ => ("plan", berth_answers::plan(&resolved, &files, self, Some(self.interrupt))?),
        };
        let launches =
            |saved: &SavedPlan| saved.pools.iter().map(|pool| &*pool.launch).collect::<Vec<_>>().join("\n");
        let warnings = match &answer.findings {
            Findings::Plan(plan) => &plan.warnings,
            Findings::Capacity(capacity) => &capacity.warnings,
            Findings::Pools(pools) => &pools.warnings,
        };
        let takeaways = Takeaways {
            command: Some(equivalent_command(name, question, &resolved)),
            options: options_in_words(&resolved),
            launch: answer.saved.as_ref().map(launches),
            scenario: question.scenario.to_toml(),
            saved_plan: answer.saved.as_ref().map(SavedPlan::to_json),
            warnings_shown: warnings.clone(),
        };
        match &answer.findings {
            Findings::Capacity(capacity) => self.show(View::of_capacity(capacity), &takeaways),
            Findings::Pools(pools) => self.show(View::of_pools(pools), &takeaways),
            Findings::Plan(plan) => {
                self.show(View::of_plan(plan, None), &takeaways);
                if let Some(demand) = demand.filter(|_| plan.batch.is_none()) {
                    self.complete_plan(plan, resolved, &demand, &takeaways)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the traffic if it can be read by itself. That of a batch, or of a capacity, may lack a rate. If it has
    /// a mistake, the search will say so.
    fn tell_what_is_understood(&self, asked: &ResolvedWorkload) -> Option<Demand> {
        self.send(json!({ "understood": { "model": live::model_in_words(asked.model.as_ref()?) } }));
        let demand = asked.demand(Some(asked.plan_job().ok()?.context_tokens())).ok()?;
        let traffic = live::traffic_in_words(&demand.traffic.describe().ok()?);
        self.send(json!({ "understood": { "traffic": traffic } }));
        Some(demand)
    }

    /// Sends the plan again with the charts that take a replay to draw, and once more with what `--explore` adds.
    fn complete_plan(
        &self,
        plan: &Plan,
        mut resolved: Resolved,
        demand: &Demand,
        takeaways: &Takeaways,
    ) -> Outcome<()> {
        self.tell_progress("drawing the charts", Progress::STAGES);
        let replay = plan.replay_shown(&demand.workload(Some(self.interrupt)))?;
        self.show(View::of_plan(plan, replay.as_ref()), takeaways);
        if plan.levers.is_some() {
            return Ok(());
        }
        self.tell_progress("looking for what would make it cheaper", Progress::STAGES);
        resolved.workloads[0].options.set("explore", &true.into())?;
        // Some questions cannot be explored, or not in time. Their answer stands all the same.
        let explored = berth_answers::plan(&resolved, &PlanFiles::default(), &Threads, Some(self.interrupt));
        if let Ok(Findings::Plan(explored)) = explored.map(|answer| answer.findings) {
            self.show(View::of_plan(&explored, replay.as_ref()), takeaways);
        }
        Ok(())
    }

    /// One fleet on the question's traffic.
    pub(crate) fn replay(&self, question: &Question) -> Outcome<()> {
        let resolved = question.resolve(Command::Replay, &self.loader)?;
        let asked = resolved.only_workload()?;
        let deployment = asked.deployment()?;
        let demand = asked.demand(Some(deployment.context_tokens()))?;
        let workload = demand.workload(Some(self.interrupt));
        let end_s = berth_plan::replay(&deployment, &workload, &ReplayOptions::default())?.summary.end_s();
        let replay =
            berth_plan::replay(&deployment, &workload, &ReplayOptions::default().with_timeline(end_s))?;
        self.show(View::of_replay(&deployment, &replay, &workload.trace.summary()), &Takeaways::default());
        Ok(())
    }

    fn show(&self, view: View, takeaways: &Takeaways) {
        let (mut warnings, mut notes) = (Vec::new(), Vec::new());
        for remark in self.remarks.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            match remark {
                Remark::Warning(text) if takeaways.warnings_shown.contains(text) => {}
                Remark::Warning(text) => warnings.push(text.clone()),
                Remark::Note(text) => notes.push(text.clone()),
            }
        }
        let view = view.with_remarks(&warnings, &notes);
        self.send(json!({ "answer": {
            "html": view.fragment(),
            "report": view.document(),
            "brief": view.brief(takeaways.options.clone()),
            "command": takeaways.command,
            "launch": takeaways.launch,
            "scenario": takeaways.scenario,
            "plan": takeaways.saved_plan,
        } }));
    }

    fn tell_progress(&self, text: &str, stages_done: u64) {
        self.send(
            json!({ "progress": { "text": text, "done": stages_done + 1, "of": Progress::STAGES + 2 } }),
        );
    }

    fn send(&self, event: Value) {
        // If the client has left, the interrupt ends the work.
        self.events.unbounded_send(event).ok();
    }
}

impl Runner for Viewer<'_> {
    fn progress(&self, progress: Progress) {
        match progress {
            Progress::Searching { fleets } => {
                self.tell_progress(&format!("{fleets} fleets simulated"), 0);
            }
            Progress::Stage { name, done } => self.tell_progress(name, done),
            Progress::Finished => {}
        }
    }
}

/// Flags cannot state several workloads, so the command for those names the scenario that the page downloads.
fn equivalent_command(name: &str, question: &Question, resolved: &Resolved) -> String {
    let mut words = vec![name.to_owned()];
    match &resolved.workloads[..] {
        [asked] => {
            words.extend(question.flags.flags().into_iter().filter(|flag| flag.starts_with("--plan=")));
            words.extend(asked.changes.flags());
        }
        _ => words.push("--scenario=scenario.toml".into()),
    }
    berth_command(words)
}

/// Each stated flag with its value.
fn options_in_words(resolved: &Resolved) -> Vec<(String, String)> {
    let mut options = Vec::new();
    for asked in &resolved.workloads {
        let of_workload =
            if resolved.workloads.len() > 1 { format!(" ({})", asked.name) } else { String::new() };
        for flag in asked.options.flags() {
            let (name, value) = flag.split_once('=').unwrap_or((flag.as_str(), "on"));
            options.push((format!("{name}{of_workload}"), value.to_owned()));
        }
    }
    options
}
