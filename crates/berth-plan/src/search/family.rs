//! A family of fleets: one layout on one accelerator, at any number of replicas and under any batch limits.

use std::sync::Arc;

use berth_catalog::EngineKind;

use super::batch_limits::{BatchLimits, LimitChoices};
use super::bounds::Bounds;
use super::demand::Demand;
use super::judge::Rigour;
use super::testbed::Testbed;
use crate::deployment::{Deployment, Group, StartedFleet};
use crate::error::Result;

#[derive(Clone)]
pub(super) struct Family {
    /// With the batch limits that the user stated, and its context settled.
    template: Deployment,
    pub(super) started: Arc<StartedFleet>,
    pub(super) limits: LimitChoices,
}

impl Family {
    pub(super) fn new(mut template: Deployment, testbed: &Testbed, demand: &Demand) -> Result<Self> {
        let contexts = template
            .groups()
            .map(|group| Ok(template.replica(group, testbed.longest_tokens)?.settings.max_model_len));
        let context = contexts.collect::<Result<Vec<_>>>()?.into_iter().min();
        for group in template.prefill.iter_mut().chain([&mut template.serving]) {
            group.layout.max_model_len = context;
            group.replicas = group.replicas.max(template.features.spare + 1);
        }
        let started = template.start(&testbed.whole.workload)?;
        let stated = BatchLimits::of(&template.serving.layout);
        let bounds = Bounds { started: &started, demand, slowdown: Rigour::SlowEnd.slowdown(&started) };
        let limits = match started.serving.settings.engine.kind {
            // Its slots are its batch, and they follow from the context.
            EngineKind::LlamaCpp => LimitChoices::only(stated),
            _ => LimitChoices::new(stated, &bounds).without_budgets_that_cannot_start(|limits| {
                let group =
                    Group { layout: limits.applied_to(template.serving.layout), ..template.serving.clone() };
                template.replica(&group, testbed.longest_tokens).is_ok()
            }),
        };
        Ok(Self { template, started: Arc::new(started), limits })
    }

    pub(super) fn template(&self) -> &Deployment {
        &self.template
    }

    pub(super) fn silicon(&self) -> &str {
        &self.template.serving.silicon.key
    }

    pub(super) fn is_measured(&self) -> bool {
        self.started.serving.evidence.is_measured()
    }

    pub(super) fn bounds<'a>(&'a self, demand: &'a Demand, rigour: Rigour) -> Bounds<'a> {
        Bounds { started: &self.started, demand, slowdown: rigour.slowdown(&self.started) }
    }

    pub(super) fn fleet(&self, replicas: u32, limits: BatchLimits) -> Deployment {
        let mut fleet = self.template.with_replicas(replicas);
        fleet.serving.layout = limits.applied_to(fleet.serving.layout);
        fleet
    }
}
