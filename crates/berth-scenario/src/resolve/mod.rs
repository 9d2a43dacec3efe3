//! From the options that a command was given to the things that they name.

mod autoscaler;
mod demand;
mod fleet;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use berth_catalog::{Model, PriceOptions, Prices, Silicon};
use berth_files::excerpt;
use berth_physics::Profile;

use crate::error::{Error, Result};
use crate::loader::Loader;
use crate::options::{Command, Fills, Options, parse_count};
use crate::saved::{SavedPlan, SavedPool};
use crate::scenario::Scenario;
pub use demand::Demand;

/// A scenario with its models, accelerators, prices and constants loaded.
pub struct Resolved<'l> {
    /// Never empty.
    pub workloads: Vec<ResolvedWorkload<'l>>,
    /// The files that the command reads, and so must not write.
    pub inputs: Vec<PathBuf>,
    /// The one among them that `--plan` names.
    pub saved_plan_file: Option<PathBuf>,
}

/// One workload. Its traffic is loaded on demand, as that may take long and depends on the context.
#[derive(Clone)]
pub struct ResolvedWorkload<'l> {
    pub name: String,
    /// Everything that is stated about it, by any source.
    pub options: Options,
    /// What this command's flags and scenario file state, without what a saved plan contributes.
    pub changes: Options,
    /// The saved plan's pool that serves it.
    pub planned: Option<SavedPool>,
    pub model: Option<Arc<Model>>,
    /// Those that are named, in order and without repeats.
    pub silicons: Vec<Silicon>,
    pub prices: Arc<Prices>,
    pub profile: Arc<Profile>,
    pub loader: &'l Loader,
    command: Command,
    prefill_silicon: Option<Silicon>,
    planned_trace_digest: Option<String>,
}

/// Lays `given` over its `scenario` file and that over its saved `plan`, and loads what they name.
pub fn resolve<'l>(command: Command, given: &Options, loader: &'l Loader) -> Result<Resolved<'l>> {
    let file = given.one::<String>("scenario")?.map(|path| loader.scenario(&path)).transpose()?;
    resolve_scenario(command, &file.unwrap_or_default(), given, loader)
}

/// [`resolve`] for a scenario that is in memory already.
pub fn resolve_scenario<'l>(
    command: Command,
    scenario: &Scenario,
    given: &Options,
    loader: &'l Loader,
) -> Result<Resolved<'l>> {
    let saved = given.one::<String>("plan")?.map(|name| loader.plan(&name)).transpose()?;
    let mut flags = given.clone();
    flags.retain(|option| option.belongs_in_a_scenario());

    // Each workload is what a saved plan says of it, if there is one, and the changes to that.
    let mut layers: Vec<(Options, Options)> = match &saved {
        Some(_) if !scenario.workloads.is_empty() => {
            return Err(Error::invalid("--plan cannot go with a scenario that has workloads of its own"));
        }
        Some(saved) => {
            let planned = saved.scenario.each_workload().into_iter();
            planned.map(|planned| (planned, scenario.shared.clone())).collect()
        }
        None => scenario.each_workload().into_iter().map(|stated| (Options::default(), stated)).collect(),
    };
    let mut names = workload_names(&layers)?;
    if let Some(wanted) = flags.one::<String>("name")?.filter(|_| layers.len() > 1) {
        let chosen = names.iter().position(|name| *name == wanted).ok_or_else(|| {
            Error::invalid(format!(
                "no workload is called {}; there are {}",
                excerpt(&wanted),
                names.join(", ")
            ))
        })?;
        (layers, names) = (vec![layers.swap_remove(chosen)], vec![wanted]);
    }

    let mut resolved =
        Resolved { workloads: Vec::new(), inputs: given.paths(), saved_plan_file: given.one("plan")? };
    for ((planned, stated), name) in layers.into_iter().zip(names) {
        let name = flags.one("name")?.unwrap_or(name);
        let workload =
            ResolvedWorkload::load(command, name, planned, flags.over(&stated), saved.as_ref(), loader)?;
        resolved.inputs.extend(workload.options.paths());
        resolved.workloads.push(workload);
    }
    Ok(resolved)
}

fn workload_names(layers: &[(Options, Options)]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (index, (planned, stated)) in layers.iter().enumerate() {
        let name = planned.one("name")?.or(stated.one("name")?).unwrap_or(format!("workload-{}", index + 1));
        if names.contains(&name) {
            return Err(Error::invalid(format!("two workloads are called {}; rename one", excerpt(&name))));
        }
        names.push(name);
    }
    Ok(names)
}

impl<'l> Resolved<'l> {
    /// The workload of a command that takes one.
    pub fn only_workload(&self) -> Result<&ResolvedWorkload<'l>> {
        match &self.workloads[..] {
            [only] => Ok(only),
            several => {
                let names: Vec<_> = several.iter().map(|workload| excerpt(&workload.name)).collect();
                Err(Error::invalid(format!(
                    "there are several workloads: {}; choose one with --name",
                    names.join(", ")
                )))
            }
        }
    }
}

impl<'l> ResolvedWorkload<'l> {
    fn load(
        command: Command,
        name: String,
        mut planned_options: Options,
        mut changes: Options,
        saved: Option<&SavedPlan>,
        loader: &'l Loader,
    ) -> Result<Self> {
        // A scenario file serves every command, and each takes from it what it understands.
        changes.retain(|option| option.is_taken_by(command) || option.key == "model");
        planned_options.retain(|option| option.is_taken_by(command));
        // Traffic that is described whole owes nothing to the plan's, not even its window or seed.
        if changes.describes_whole_traffic() {
            planned_options.retain(|option| option.fills != Some(Fills::Traffic));
        }
        let options = changes.over(&planned_options);
        loader.refuse_addresses(&options)?;
        let planned = saved.map(|saved| saved.pool_of(&name).clone());
        let deployment = planned.as_ref().map(|pool| &pool.deployment);

        // A saved plan holds its model, prices and constants, so their files are read only if named again.
        let model = match changes.one::<String>("model")? {
            Some(name) => Some(Arc::new(loader.model(&name)?)),
            None => deployment.map(|deployment| deployment.model.clone()),
        };
        let silicon_names = if command.searches() { &options } else { &changes }.list::<String>("silicon")?;
        let saved_silicon =
            saved.filter(|_| !changes.has("silicon")).map_or(&[][..], |saved| &saved.own_silicon);
        let silicons = load_silicons(&silicon_names, saved_silicon, loader)?;
        let prefill_name = changes.one::<String>("prefill_silicon")?;
        let prefill_silicon = prefill_name.as_ref().map(|name| loader.silicon(name)).transpose()?;

        let mut profile = match (changes.one::<String>("profile")?, deployment) {
            (Some(path), _) => Arc::new(loader.profile(&path)?),
            // A plan that rested on built-in constants is planned again on today's.
            (None, Some(deployment))
                if !command.searches()
                    || !deployment.profile.calibrations.is_empty()
                    || options.has("profile") =>
            {
                deployment.profile.clone()
            }
            (None, _) => Arc::default(),
        };
        for name in silicon_names.iter().chain(&prefill_name) {
            if let Some(own) = loader.silicon_profiles.get(name) {
                lay_over(own, &loader.silicon(name)?.key, Arc::make_mut(&mut profile));
            }
        }

        let mut prices = match deployment {
            Some(deployment) if !["prices", "spot", "region"].iter().any(|key| changes.has(key)) => {
                deployment.prices.clone()
            }
            _ => {
                let planned = deployment.into_iter().flat_map(|deployment| deployment.groups());
                let mut own: Vec<_> = silicons.iter().chain(&prefill_silicon).cloned().collect();
                own.extend(planned.map(|group| Silicon::clone(&group.silicon)));
                let (spot, region) =
                    (changes.one("spot")?.unwrap_or(false), changes.one::<String>("region")?);
                let reading = PriceOptions { spot, region: region.as_deref(), own: &own };
                Arc::new(loader.prices(&options.list("prices")?, &reading)?)
            }
        };
        // A saved pool knows its share of the owned chips, which may be fewer than the scenario's.
        if changes.has("own")
            || options.has("own")
                && (command.searches() || prices.owned().is_empty() && changes.has("prices"))
        {
            prices = Arc::new(Prices::clone(&prices).with_owned(owned_chips(&options, &silicons)?));
        }
        let planned_trace_digest =
            saved.filter(|_| !changes.has("trace")).and_then(|saved| saved.trace_digests.get(&name).cloned());
        Ok(Self {
            name,
            options,
            changes,
            planned,
            model,
            silicons,
            prices,
            profile,
            loader,
            command,
            prefill_silicon,
            planned_trace_digest,
        })
    }

    pub fn required_model(&self) -> Result<&Arc<Model>> {
        self.model.as_ref().ok_or_else(|| Error::Usage("no model is given; name one with --model".into()))
    }
}

fn owned_chips(options: &Options, named: &[Silicon]) -> Result<BTreeMap<String, u32>> {
    let mut owned = BTreeMap::new();
    for entry in options.list::<String>("own")? {
        let (name, chips) = entry.rsplit_once('=').expect("the option was checked");
        let silicon =
            named.iter().find(|silicon| silicon.key == name).map_or_else(|| Silicon::find(name), Ok)?;
        if owned.insert(silicon.key.clone(), parse_count(chips)?).is_some() {
            return Err(Error::invalid(format!("--own names {} twice; give one count", silicon.key)));
        }
    }
    Ok(owned)
}

/// `saved` are accelerators that a saved plan holds, and names by their keys.
fn load_silicons(names: &[String], saved: &[Silicon], loader: &Loader) -> Result<Vec<Silicon>> {
    let mut chosen: Vec<Silicon> = Vec::new();
    for name in names {
        let silicon = match saved.iter().find(|silicon| silicon.key == *name) {
            Some(silicon) => silicon.clone(),
            None => loader.silicon(name)?,
        };
        match chosen.iter().find(|other| other.key == silicon.key) {
            None => chosen.push(silicon),
            Some(other) if *other == silicon => {}
            Some(_) => {
                return Err(Error::invalid(format!("two accelerators have the key `{}`", silicon.key)));
            }
        }
    }
    Ok(chosen)
}

/// Gives `profile` the constants that an accelerator was stated or calibrated with.
fn lay_over(own: &Profile, silicon_key: &str, profile: &mut Profile) {
    if own != Profile::built_in() && profile == Profile::built_in() {
        *profile = own.clone();
    } else if let Some(calibration) = own.calibration(silicon_key) {
        *profile.calibration_mut(silicon_key) = calibration.clone();
    }
}
