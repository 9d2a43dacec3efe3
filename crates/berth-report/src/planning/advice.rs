//! What a plan says beside its pick, in the words that the text and the page share.

use berth_plan::{Doubt, FullContext, OffloadSaving, Plan};

use crate::text::{money, percent, thousands};

pub(crate) fn doubt(doubt: &Doubt) -> String {
    let share = percent(doubt.saving_hr / (doubt.saving_hr + doubt.price_hr));
    format!(
        "{} meets the targets as predicted. Measuring it could save {}/h ({share}).",
        doubt.fleet,
        money(doubt.saving_hr)
    )
}

pub(crate) fn context(plan: &Plan) -> Option<String> {
    let (pick, FullContext { tokens, fleet, price_hr }) = (plan.pick.as_ref()?, plan.full_context.as_ref()?);
    let [own, whole] =
        [pick.fleet.serving.settings.max_model_len, *tokens].map(|tokens| thousands(tokens.into()));
    let remedy = match fleet.as_ref().zip(*price_hr) {
        Some((fleet, price_hr)) => {
            format!("The model's {whole} would take {fleet} at {}/h.", money(price_hr))
        }
        None => format!("No fleet that was tried passes with the model's {whole}."),
    };
    Some(format!("The pick refuses requests of over {own} tokens. {remedy}"))
}

pub(crate) fn offload(saving: &OffloadSaving) -> String {
    let OffloadSaving { kv_offload_gb, fleet, price_hr, saving_hr } = saving;
    format!(
        "With --kv-offload-gb {kv_offload_gb}, {fleet} passes at {}/h and saves {}/h.",
        money(*price_hr),
        money(*saving_hr)
    )
}

/// What the verdicts were reached on, where that is not simply the traffic that was given.
pub(crate) fn method(plan: &Plan) -> Vec<String> {
    let steady = plan.searched.steady_requests.map(|requests| {
        format!(
            "The traffic lasts for ever, so the pick was judged in its steady state, on {} requests.",
            thousands(requests as u64)
        )
    });
    let has_sampled_rows = plan.closest.iter().chain(&plan.alternatives).any(|other| other.sampled);
    let sampled = has_sampled_rows
        .then(|| "Fleets marked ~ were sized on a sample; plan one with --silicon to be sure of it.".into());
    steady.into_iter().chain(sampled).collect()
}
