//! What was measured: a model on an accelerator under a layout, and how a record says so.

use std::sync::Arc;

use berth_catalog::{Dtype, Model, Silicon};
use berth_files::{Error, Result, excerpt};
use berth_fit::{Case, Load, Stat};
use berth_physics::{Layout, Profile, Replica, Unrunnable};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::record::Record;

/// Keys that berth adds to a record. With them a file can be calibrated on anywhere, with no flags.
const LAYOUT: &str = "layout";
const MODEL: &str = "model_spec";
const SILICON: &str = "silicon_spec";

#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub model: Arc<Model>,
    pub silicon: Arc<Silicon>,
    pub layout: Layout,
}

impl Subject {
    /// Where nobody says how many chips the server had, it had the fewest that can hold the model.
    pub fn on_fewest_chips(mut self) -> Result<Self, Unrunnable> {
        if let Err(Unrunnable::Memory(_)) = self.replica(Profile::built_in()) {
            let Self { model, silicon, layout } = &self;
            let split = Replica::smallest(model, silicon, layout, Profile::built_in(), 1, 1.0)?.settings;
            self.layout = Layout { tp: split.tp, pp: split.pp, ep: split.ep, ..self.layout };
        }
        Ok(self)
    }

    /// What to tell the user after [`Subject::on_fewest_chips`].
    pub fn assumed_chips(&self) -> Option<String> {
        let (model, chips, key) = (excerpt(&self.model.name), self.layout.chips(), &self.silicon.key);
        (chips > 1)
            .then(|| format!("{model} is taken to run on {chips} × {key}, the fewest that hold it; see --tp"))
    }

    /// The server is known to run, so its context limit is not questioned.
    pub fn replica(&self, profile: &Profile) -> Result<Replica, Unrunnable> {
        Replica::with_any_context(&self.model, &self.silicon, &self.layout, profile)
    }

    /// A cell as a case: equal requests sent together, with the TTFT of the last.
    pub(crate) fn burst(&self, batch: u32, prompt_tokens: u32, output_tokens: u32) -> Case {
        let lengths = (prompt_tokens.into(), output_tokens.into());
        Case { stat: Stat::Tail, ..self.case(lengths, Load::Burst { concurrency: batch }) }
    }

    pub(crate) fn case(&self, lengths: (f64, f64), load: Load) -> Case {
        Case::new(self.model.clone(), self.silicon.clone(), self.layout, lengths, load)
    }

    /// What a record needs beside its names. The layout's unset flags are left out.
    pub(crate) fn record_keys(&self) -> Map<String, Value> {
        let mut layout = json!(self.layout);
        if let Some(flags) = layout.as_object_mut() {
            flags.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
        }
        let mut keys = Map::from_iter([(LAYOUT.to_owned(), layout)]);
        if Model::find(&self.model.name).ok().as_ref() != Some(&*self.model) {
            keys.insert(MODEL.into(), json!(self.model));
        }
        if Silicon::find(&self.silicon.key).ok() != Some(&*self.silicon) {
            keys.insert(SILICON.into(), json!(self.silicon));
        }
        keys
    }
}

impl Record {
    fn extra<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.extra.get(key).map(T::deserialize).transpose();
        value.map_err(|error| berth_files::json_error(error).about(key))
    }

    /// Whether two records are of the same server, as far as they say.
    pub(crate) fn has_subject_of(&self, other: &Self) -> bool {
        let names = |r: &'_ Self| (r.silicon.clone(), r.model_name.clone(), r.w_bytes, r.kv_bytes);
        names(self) == names(other)
            && self.agrees::<Layout>(other, LAYOUT)
            && self.agrees::<Model>(other, MODEL)
            && self.agrees::<Silicon>(other, SILICON)
    }

    /// By meaning, since JSON has several spellings of one value, such as `4` and `4.0`.
    fn agrees<T: DeserializeOwned + PartialEq>(&self, other: &Self, key: &str) -> bool {
        self.extra.get(key) == other.extra.get(key)
            || matches!((self.extra::<T>(key), other.extra::<T>(key)), (Ok(one), Ok(other)) if one == other)
    }

    /// `otherwise` stands for a model that the record neither describes nor names from the catalog.
    pub(crate) fn model(&self, otherwise: Option<&Model>) -> Result<Model> {
        match (self.extra::<Model>(MODEL)?, otherwise) {
            (Some(model), _) => model.check().map(|()| model).map_err(|error| Error::new(error).about(MODEL)),
            (None, Some(model)) => Ok(Model::find(&self.model_name).unwrap_or_else(|_| model.clone())),
            (None, None) => Model::load(&self.model_name)
                .map_err(|error| Error::new(error).remedy("describe it with --model")),
        }
    }

    pub(crate) fn silicon(&self) -> Result<Silicon> {
        match self.extra::<Silicon>(SILICON)? {
            Some(own) => own.check().map(|()| own).map_err(|error| Error::new(error).about(SILICON)),
            None => Silicon::load(&self.silicon)
                .map_err(|error| Error::new(error).remedy("describe it with --silicon")),
        }
    }

    pub(crate) fn describes_model(&self) -> bool {
        self.extra.contains_key(MODEL)
    }

    pub(crate) fn states_layout(&self) -> bool {
        self.extra.contains_key(LAYOUT)
    }

    /// A record without a layout gives only the sizes of its numbers.
    pub(crate) fn layout(&self, model: &Model) -> Result<Layout> {
        let unless_usual = |bytes: f64, usual: Dtype| {
            Some(Dtype::nearest(bytes)).filter(|dtype| dtype.bits() != usual.bits())
        };
        Ok(self.extra(LAYOUT)?.unwrap_or_else(|| Layout {
            weight_dtype: unless_usual(self.w_bytes, model.weight_dtype()),
            kv_dtype: unless_usual(self.kv_bytes, model.kv_dtype.unwrap_or(model.dtype)),
            ..Layout::default()
        }))
    }
}
