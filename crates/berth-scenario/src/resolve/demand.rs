//! A workload's traffic and targets.

use berth_files::excerpt;
use berth_plan::{Interrupt, Target, Workload};
use berth_traffic::{Loaded, Traffic};

use super::ResolvedWorkload;
use crate::error::{Error, Result};
use crate::options::{Fills, Kind, Options, TrafficKind, declarations};

/// The requests to serve, and how fast.
pub struct Demand {
    pub traffic: Loaded,
    pub targets: Vec<Target>,
    shared_prefix_tokens: Option<u32>,
    /// What the requests were drawn from, if they are synthetic.
    synthetic: Option<Traffic>,
}

impl Demand {
    pub fn workload<'a>(&'a self, interrupt: Option<Interrupt<'a>>) -> Workload<'a> {
        let mut workload = Workload::new(&self.traffic.trace);
        workload.targets.clone_from(&self.targets);
        workload.shared_prefix_tokens = self.shared_prefix_tokens;
        workload.synthetic.clone_from(&self.synthetic);
        workload.undrawn_curve = self.traffic.curve.as_ref().filter(|curve| !curve.is_drawn_whole());
        workload.is_excerpt = workload.undrawn_curve.is_some();
        workload.interrupt = interrupt;
        workload
    }
}

impl Options {
    /// Whether these options give traffic with no help from a lower layer.
    pub(crate) fn describes_whole_traffic(&self) -> bool {
        let has_load = ["trace", "prometheus", "rate", "concurrency"].iter().any(|key| self.has(key));
        self.traffic_kind().is_some() && has_load
    }

    /// Whether any option asks for traffic. A seed alone does not, as it also seeds a measured grid.
    pub fn mentions_traffic(&self) -> bool {
        self.states_any(|option| option.fills == Some(Fills::Traffic) && option.key != "seed")
    }
}

impl ResolvedWorkload<'_> {
    pub fn targets(&self) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        // The search may have added a target of its own, to which the saved fleet is held too.
        // A shared pool lists the targets of all its workloads, so it says nothing of this one.
        let own_pool =
            self.planned.iter().filter(|pool| !self.command.searches() && pool.workloads.len() <= 1);
        let planned = own_pool.flat_map(|pool| &pool.targets);
        for option in declarations().iter().filter(|option| option.kind == Kind::Target) {
            if !self.options.has(&option.key) {
                targets.extend(planned.clone().filter(|target| target.metric == option.metric()));
            }
            for text in self.options.list::<String>(&option.key)? {
                targets.push(Target::parse(option.metric(), &text)?);
            }
        }
        Ok(targets)
    }

    pub fn traffic(&self) -> Result<Traffic> {
        self.options.fill(Fills::Traffic, Traffic::default())
    }

    pub(crate) fn trace_digest(&self) -> Result<Option<String>> {
        self.traffic()?.trace.map_or(Ok(None), |path| self.loader.digest(&path))
    }

    /// Reads or draws the traffic. With a context, no request is longer than it.
    pub fn demand(&self, context_tokens: Option<u32>) -> Result<Demand> {
        self.demand_of(&self.traffic()?, context_tokens)
    }

    /// [`Self::demand`] for traffic that the caller has adjusted.
    pub fn demand_of(&self, traffic: &Traffic, context_tokens: Option<u32>) -> Result<Demand> {
        self.check_planned_trace(traffic)?;
        Ok(Demand {
            traffic: self.loader.traffic_within_limits(traffic, context_tokens)?,
            targets: self.targets()?,
            shared_prefix_tokens: self.options.one("shared_prefix")?,
            synthetic: (self.options.traffic_kind() == Some(TrafficKind::Synthetic)).then(|| traffic.clone()),
        })
    }

    /// A saved plan's trace must still be there, and the user hears if it is no longer the same.
    fn check_planned_trace(&self, traffic: &Traffic) -> Result<()> {
        let from_plan = self.planned.is_some() && !self.changes.has("trace");
        let Some(path) = traffic.trace.as_ref().filter(|_| from_plan) else { return Ok(()) };
        let name = excerpt(&path.file_name().unwrap_or_default().to_string_lossy());
        match &self.planned_trace_digest {
            None => Err(Error::invalid("the plan's trace came from a pipe; give it again with --trace")),
            Some(_) if !self.loader.has_file(path) => Err(Error::invalid(format!(
                "the plan's trace is no longer at {}; say where it is with --trace",
                path.display()
            ))),
            Some(planned) => {
                if self.loader.digest(path)?.as_ref() != Some(planned) {
                    self.loader.warn(format_args!(
                        "the trace {name} has changed since the plan was saved, so the figures may differ"
                    ));
                }
                Ok(())
            }
        }
    }
}
