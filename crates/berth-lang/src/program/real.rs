//! A double in JSON, which has no infinity or NaN: those are written as strings.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub(super) fn serialize<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
    if value.is_finite() { to.serialize_f64(*value) } else { to.collect_str(value) }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Written {
        Finite(f64),
        Named(String),
    }
    match Written::deserialize(from)? {
        Written::Finite(value) => Ok(value),
        Written::Named(name) => name.parse().map_err(D::Error::custom),
    }
}
