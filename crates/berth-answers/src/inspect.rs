//! `inspect`.

use berth_catalog::{Model, Silicon};
use berth_physics::{Layout, Profile, Replica, Unrunnable};
use berth_placement::Inspection;
use berth_scenario::{Error, Loader, Resolved, Result};

use crate::Answer;

/// Sizes a model, or with an accelerator one replica of it. `tokens` are the request lengths for which to
/// count the requests that fit.
pub fn inspect(resolved: &Resolved, tokens: &[u32]) -> Result<Answer> {
    let asked = resolved.only_workload()?;
    let (model, layout) = (asked.required_model()?, asked.options.layout_over(Layout::default())?);
    let without_prefix_cache = asked.options.one("prefix_caching")? == Some(false);
    let layout = Layout { without_prefix_cache, ..layout };
    let inspection = match asked.silicon()? {
        Some(silicon) => Inspection::of_replica(&replica(model, silicon, &layout, asked.loader)?, tokens),
        None if !tokens.is_empty() => return Err(Error::invalid("--tokens needs --silicon")),
        None => {
            if layout != (Layout { weight_dtype: layout.weight_dtype, ..Layout::default() }) {
                asked
                    .loader
                    .warn("the layout flags other than --weight-dtype have no effect without --silicon");
            }
            Inspection::of_model(
                &model.with_weight_dtype(layout.weight_dtype.unwrap_or(model.weight_dtype())),
            )
        }
    };
    Ok(Answer::new(&inspection, berth_report::estimating::inspection(&inspection)))
}

fn replica(model: &Model, silicon: &Silicon, layout: &Layout, loader: &Loader) -> Result<Replica> {
    let profile = Profile::built_in();
    let replica = Replica::with_any_context(model, silicon, layout, profile).map_err(|error| {
        let remedy =
            Replica::smallest(model, silicon, layout, profile, 1, 1.0).map_or(String::new(), |smallest| {
                let split = [
                    ("tp", smallest.settings.tp),
                    ("pp", smallest.settings.pp),
                    ("ep", smallest.settings.ep),
                ];
                let given = split.iter().filter(|(name, ways)| *ways > 1 || *name == "tp");
                given.fold("; the smallest layout that runs is".into(), |text, (name, ways)| {
                    format!("{text} --{name} {ways}")
                })
            });
        Error::invalid(format!("{error}{remedy}"))
    })?;
    if let Err(refusal) = layout.check_engine_accepts(model, silicon) {
        loader.warn(format!("the engine would not start: {refusal}"));
    }
    match replica.check_context() {
        // Real servers start this close to the limit, and the capacity is a prediction.
        Err(Unrunnable::Memory(cause)) => loader.warn(format!("the engine may not start: {cause}")),
        checked => checked?,
    }
    if layout.max_model_len.is_none() && replica.settings.max_model_len < model.context_tokens {
        let longest = replica.settings.max_model_len;
        loader.note(format!(
            "the model's whole context does not fit; launch it with --max-model-len {longest} or less"
        ));
    }
    Ok(replica)
}
