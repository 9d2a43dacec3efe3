//! The draft of speculative decoding, as a command line names it.

use berth_catalog::Model;

use super::family::ModelFamily;
use super::process::{Part, Variable, Word};
use crate::deployment::Deployment;

/// Stands for the checkpoint in a JSON value until [`Draft::json`] makes a gap of it.
const UNNAMED_CHECKPOINT: &str = "$DRAFT_MODEL";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DraftKind {
    /// The model's own prediction layers (MTP).
    PredictionLayers,
    Eagle3,
    Eagle,
    /// A small model of its own.
    Standalone,
}

pub(super) struct Draft {
    pub(super) kind: DraftKind,
    pub(super) tokens: u32,
    /// The checkpoint, if one was named.
    pub(super) checkpoint: Option<String>,
    /// The vocabulary of a draft that is in the catalog.
    pub(super) vocab_size: Option<u32>,
}

impl Draft {
    /// An EAGLE head says so in its name. Without a name, a model that has prediction layers uses them.
    pub(super) fn of(deployment: &Deployment) -> Option<Self> {
        let speculation = deployment.features.speculation.as_ref()?;
        let name = speculation.draft_model.as_deref();
        let kind = match name.map(str::to_lowercase) {
            None if ModelFamily::of(&deployment.model).prediction_layers == Some(true) => {
                DraftKind::PredictionLayers
            }
            Some(name) if name == "mtp" => DraftKind::PredictionLayers,
            Some(name) if name.contains("eagle3") || name.contains("eagle-3") => DraftKind::Eagle3,
            Some(name) if name.contains("eagle") => DraftKind::Eagle,
            _ => DraftKind::Standalone,
        };
        let known = name.filter(|_| kind == DraftKind::Standalone).and_then(|name| Model::find(name).ok());
        Some(Self {
            kind,
            tokens: speculation.draft_tokens,
            vocab_size: known.as_ref().map(|model| model.vocab_size),
            checkpoint: known.and_then(|model| model.checkpoint).or(name.map(str::to_owned)),
        })
    }

    /// The checkpoint as an argument; prediction layers have none.
    pub(super) fn argument(&self) -> Option<Word> {
        let word = || self.checkpoint.as_deref().map_or(Variable::DraftModel.into(), super::path_argument);
        (self.kind != DraftKind::PredictionLayers).then(word)
    }

    /// The checkpoint as a string for a value that goes through [`Draft::json`].
    pub(super) fn json_checkpoint(&self) -> Option<&str> {
        (self.kind != DraftKind::PredictionLayers)
            .then(|| self.checkpoint.as_deref().unwrap_or(UNNAMED_CHECKPOINT))
    }

    /// The value's text, with a gap where it needs a checkpoint that was not named.
    pub(super) fn json(&self, value: &serde_json::Value) -> Word {
        match self.checkpoint {
            Some(_) => Word::text(value),
            None => Word::text(value).fill(UNNAMED_CHECKPOINT, Part::Variable(Variable::DraftModel)),
        }
    }
}
