//! The fleet that a workload's options describe, or the choices that they leave to the search.

use std::sync::Arc;

use berth_catalog::Silicon;
use berth_physics::Layout;
use berth_plan::{ApiPrice, Deployment, Features, Group, PlanJob, SearchLimits, Speculation};

use super::ResolvedWorkload;
use crate::error::{Error, Result};
use crate::options::{Command, Fills, Options};

impl Options {
    /// `base`, such as a saved plan's layout, with what these options state.
    pub fn layout_over(&self, base: Layout) -> Result<Layout> {
        let layout = self.fill(Fills::Layout, base)?;
        layout.check()?;
        Ok(layout)
    }

    /// Whether the options say how many chips a replica has.
    pub fn states_chips(&self) -> bool {
        self.has("tp") || self.has("pp")
    }

    fn features_over(&self, base: Features) -> Result<Features> {
        let speculation = self.speculation_over(base.speculation.clone())?;
        self.fill(Fills::Features, Features { speculation, ..base })
    }

    fn speculation_over(&self, base: Option<Speculation>) -> Result<Option<Speculation>> {
        let (tokens, acceptance) = (self.one("draft_tokens")?, self.one("acceptance_rate")?);
        let (cost, model) = (self.one("draft_cost")?, self.one::<String>("draft_model")?);
        let base = base.as_ref();
        let tokens = tokens.or(base.map(|base| base.draft_tokens));
        match (tokens, acceptance.or(base.map(|base| base.acceptance_rate))) {
            (Some(draft_tokens), Some(acceptance_rate)) => Ok(Some(Speculation {
                draft_tokens,
                acceptance_rate,
                draft_cost: cost
                    .or(base.map(|base| base.draft_cost))
                    .unwrap_or(Speculation::DEFAULT_DRAFT_COST),
                draft_model: model.or(base.and_then(|base| base.draft_model.clone())),
            })),
            (None, None) if cost.is_none() && model.is_none() => Ok(None),
            _ => Err(Error::invalid("speculative decoding needs both --draft-tokens and --acceptance-rate")),
        }
    }
}

impl ResolvedWorkload<'_> {
    /// The one accelerator that is named, if any is.
    pub fn silicon(&self) -> Result<Option<&Silicon>> {
        match &self.silicons[..] {
            [] | [_] => Ok(self.silicons.first()),
            _ => Err(Error::invalid("`silicon` lists several accelerators; choose one with --silicon")),
        }
    }

    /// The named accelerators, or else the whole catalog.
    pub fn silicons_to_compare(&self) -> Vec<Silicon> {
        if self.silicons.is_empty() { Silicon::catalog().to_vec() } else { self.silicons.clone() }
    }

    /// The saved plan's fleet, if there is one, with the changes that were given.
    pub fn deployment(&self) -> Result<Deployment> {
        let planned = self.planned.as_ref().map(|pool| &pool.deployment);
        let silicon = self.silicon()?.cloned().map(Arc::new);
        let silicon = silicon.or(planned.map(|planned| planned.serving.silicon.clone()));
        let Some((model, silicon)) = self.model.clone().zip(silicon) else {
            return Err(Error::Usage("give both --model and --silicon, or --plan".into()));
        };
        // A diagnosis rehearses the replicas that it saw, whatever autoscaler started them.
        let planned_policy =
            planned.filter(|_| self.command != Command::Diagnose).and_then(|it| it.features.autoscale);
        let autoscale = self.changes.policy_over(planned_policy)?;
        let replicas = autoscale.map(|policy| policy.max_replicas).or(self.changes.one("replicas")?);
        let serving = Group::new(
            silicon,
            self.changes.layout_over(planned.map(|planned| planned.serving.layout).unwrap_or_default())?,
            replicas.or(planned.map(|planned| planned.serving.replicas)).unwrap_or(1),
        );
        let features = planned.map(|planned| planned.features.clone()).unwrap_or_default();
        Ok(Deployment {
            prefill: self.prefill_group(&serving, planned.and_then(|planned| planned.prefill.as_ref()))?,
            features: self.changes.features_over(Features { autoscale, ..features })?,
            prices: self.prices.clone(),
            ..Deployment::new(model, serving, self.profile.clone())
        })
    }

    /// Any prefill option splits the fleet. The prefill replicas share the engine and types of `serving`.
    fn prefill_group(&self, serving: &Group, planned: Option<&Group>) -> Result<Option<Group>> {
        if planned.is_none() && !self.changes.states_any(|option| option.fills == Some(Fills::Prefill)) {
            return Ok(None);
        }
        let mut group = Group::new(serving.silicon.clone(), serving.prefill_layout(), 1);
        if let Some(planned) = planned {
            let Layout { tp, pp, ep, dp_attention, max_num_batched_tokens, .. } = planned.layout;
            let layout = Layout { tp, pp, ep, dp_attention, max_num_batched_tokens, ..group.layout };
            group = Group { layout, ..planned.clone() };
        }
        Ok(Some(Group::new(
            self.prefill_silicon.clone().map_or(group.silicon, Arc::new),
            self.changes.fill(Fills::Prefill, group.layout)?,
            self.changes.one("prefill_replicas")?.unwrap_or(group.replicas),
        )))
    }

    /// What the search may choose among.
    pub fn plan_job(&self) -> Result<PlanJob> {
        let options = &self.options;
        let mut settled = options.clone();
        settled.retain(|option| !option.searched);
        let api_price = options.one::<Vec<f64>>("api_price")?;
        Ok(PlanJob {
            silicons: self.silicons_to_compare(),
            layout: settled.fill(Fills::Layout, Layout::default())?,
            engines: options.list("engine")?,
            tp: options.list("tp")?,
            pp: options.list("pp")?,
            ep: options.list("ep")?,
            dp_attention: options.one("dp_attention")?,
            weight_dtypes: options.list("weight_dtype")?,
            kv_dtypes: options.list("kv_dtype")?,
            features: options.features_over(Features::default())?,
            prices: self.prices.clone(),
            profile: self.profile.clone(),
            limits: options.fill(Fills::Search, SearchLimits::default())?,
            api_price: api_price.map(|usd| ApiPrice {
                prompt_per_mtok: usd[0],
                output_per_mtok: usd[1],
                cached_per_mtok: usd.get(2).copied(),
            }),
            autoscale: options.policy_search()?,
            searches_routing: !options.has("routing"),
            ..PlanJob::new(self.required_model()?.clone())
        })
    }

    /// Completes a fleet's `replay_args` with the files behind it, which the search does not know.
    pub fn name_files_in(&self, replay_args: &mut Vec<String>) -> Result<()> {
        for name in self.changes.list::<String>("silicon")? {
            if Silicon::find(&name).is_ok() {
                continue;
            }
            let by_key = format!("silicon={}", self.loader.silicon(&name)?.key);
            for arg in replay_args.iter_mut() {
                if let Some(dashes) = arg.strip_suffix(&by_key) {
                    *arg = format!("{dashes}silicon={name}");
                }
            }
        }
        let mut files = self.options.clone();
        files.retain(|option| matches!(&*option.key, "prices" | "spot" | "region" | "profile"));
        replay_args.extend(files.flags());
        Ok(())
    }
}
