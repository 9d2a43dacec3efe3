//! What an engine refuses of a whole deployment, and the batch limits that it needs in order to start.
//!
//! The rules about one layout on one accelerator are in `berth-physics`.

use berth_catalog::EngineKind;
use berth_physics::{Layout, Replica};

use super::draft::{Draft, DraftKind};
use super::family::ModelFamily;
use crate::deployment::{Deployment, Group};
use crate::error::{Error, Result};
use crate::features::Routing;

/// Refuses a group that its engine does not start, alone or with the deployment's split, router and draft.
pub(crate) fn check_engine_accepts(deployment: &Deployment, group: &Group) -> Result<()> {
    group.layout.check_engine_accepts(&deployment.model, &group.silicon).map_err(Error::new)?;
    let serving = &deployment.serving.layout;
    if deployment.prefill.is_some() && serving.engine.kind == EngineKind::Vllm && serving.pp > 1 {
        return Err(Error::new(
            "in a split, vLLM allows a pipeline only on the prefill side; use --pp 1 for the replicas that decode",
        ));
    }
    let routing = deployment.features.routing;
    if serving.engine.kind == EngineKind::LlamaCpp && matches!(routing, Routing::LlmD | Routing::Dynamo) {
        return Err(Error::new(format!(
            "{routing} cannot route to llama.cpp; use --routing sglang or session"
        )));
    }
    let refusal = Draft::of(deployment).and_then(|draft| refused_draft(deployment, &draft));
    refusal.map(Error::new).map_or(Ok(()), Err)
}

fn refused_draft(deployment: &Deployment, draft: &Draft) -> Option<String> {
    use DraftKind::{Eagle, Eagle3, PredictionLayers, Standalone};
    let (model, serving) = (&deployment.model, &deployment.serving.layout);
    let layouts = || deployment.prefill.iter().map(|group| &group.layout).chain([serving]);
    let splits_attention = |layout: &Layout| layout.dp_attention && layout.tp > 1;
    if let Some(size) = draft.vocab_size.filter(|&size| size != model.vocab_size)
        && serving.engine.kind == EngineKind::Vllm
    {
        return Some(format!(
            "vLLM needs a draft with the model's vocabulary of {} tokens, but --draft-model has {size}",
            model.vocab_size
        ));
    }
    let reason = match (serving.engine.kind, draft.kind) {
        (_, PredictionLayers) if ModelFamily::of(model).prediction_layers == Some(false) => {
            "this model has no prediction layers for --draft-model mtp; name an EAGLE head or a small model"
        }
        (EngineKind::Sglang, Eagle3 | Standalone) if layouts().any(|layout| layout.pp > 1) => {
            "SGLang runs no EAGLE-3 head or draft model in a pipeline; use --pp 1"
        }
        (EngineKind::Sglang, _)
            if serving.pp > 1 && (deployment.prefill.is_some() || splits_attention(serving)) =>
        {
            "SGLang drafts in a pipeline only without a split and without data-parallel attention; use --pp 1"
        }
        (EngineKind::Sglang, Standalone) if layouts().any(splits_attention) => {
            "SGLang runs no draft model with data-parallel attention; give --draft-model an EAGLE head or mtp"
        }
        (EngineKind::Trtllm | EngineKind::LlamaCpp, Eagle) => {
            "this engine runs EAGLE-3 heads, but not earlier ones; name one with eagle3 in --draft-model"
        }
        _ => return None,
    };
    Some(reason.into())
}

/// Lowers the replica's batch limit to one that its engine starts with, for the simulation and the line alike.
///
/// vLLM does not start a hybrid model with a limit above the number of its cache's blocks. Every request takes at
/// least one block, so the requests that fit are a safe limit.
pub(crate) fn fit_batch_limit(replica: &mut Replica) {
    let settings = replica.settings;
    if settings.engine.kind != EngineKind::Vllm || replica.model.recurrent.is_none() {
        return;
    }
    let ranks = settings.attention_dp();
    let fitting = u32::try_from(replica.pool.requests_that_fit(1.0)).unwrap_or(u32::MAX);
    let most = (fitting / ranks).max(1) * ranks;
    replica.settings.max_num_seqs = settings.max_num_seqs.min(most);
}
