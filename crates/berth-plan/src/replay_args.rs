//! A deployment as the options that describe it.
//!
//! An option has the name of its field in [`Layout`] or [`Features`], so a new field needs no code here.
//! Only an autoscaler's policy has a spelling of its own.

use berth_physics::Layout;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::deployment::{Deployment, Group};
use crate::features::Features;

impl Deployment {
    /// The options, by key, that make this fleet out of the defaults.
    pub fn options(&self) -> Map<String, Value> {
        let mut options = group_options(&self.serving, &Layout::default());
        if let Some(prefill) = &self.prefill {
            let own = group_options(prefill, &self.serving.prefill_layout());
            options.extend(own.into_iter().map(|(key, value)| (format!("prefill_{key}"), value)));
        }
        let without_policy = Features { autoscale: None, ..self.features.clone() };
        options.extend(changed_fields(&without_policy, &Features::default()));
        if let Some(policy) = &self.features.autoscale {
            options.shift_remove("replicas");
            options.extend(policy.options());
        }
        options
    }

    /// The flags of `berth replay`, less the model and the traffic, that give this fleet.
    pub(crate) fn replay_args(&self) -> Vec<String> {
        let flag = |(key, value): (String, Value)| {
            let name = key.replace('_', "-");
            match value {
                Value::Bool(true) => format!("--{name}"),
                Value::Bool(false) => format!("--no-{name}"),
                Value::String(text) => format!("--{name}={text}"),
                Value::Number(number) => format!("--{name}={}", number.as_f64().unwrap_or_default()),
                other => format!("--{name}={other}"),
            }
        };
        let is_in_use = |key: &&String| self.groups().any(|group| group.silicon.key == **key);
        let owned = self.prices.owned().iter().filter(|(key, chips)| is_in_use(key) && **chips > 0);
        self.options()
            .into_iter()
            .map(flag)
            .chain(owned.map(|(key, chips)| format!("--own={key}={chips}")))
            .collect()
    }
}

fn group_options(group: &Group, inherited: &Layout) -> Map<String, Value> {
    let mut options = Map::new();
    options.insert("silicon".into(), group.silicon.key.clone().into());
    options.insert("tp".into(), group.layout.tp.into());
    options.insert("replicas".into(), group.replicas.into());
    options.extend(changed_fields(&group.layout, inherited));
    options
}

/// The fields in which `value` differs from `default`. The fields of a nested value are options themselves.
fn changed_fields<T: Serialize>(value: &T, default: &T) -> Map<String, Value> {
    let [value, default] = [value, default].map(|fields| serde_json::to_value(fields).expect("plain data"));
    let mut changed = Map::new();
    for (key, field) in value.as_object().into_iter().flatten().filter(|(key, field)| default[key] != **field)
    {
        match field {
            Value::Object(nested) => changed.extend(nested.clone()),
            plain => changed.extend([(key.clone(), plain.clone())]),
        }
    }
    changed.retain(|_, field| !field.is_null());
    changed
}
