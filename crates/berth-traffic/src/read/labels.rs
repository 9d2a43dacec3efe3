//! The models and sessions that rows name, as small numbers.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use berth_files::{Error, Result, closest, excerpt, thousands};
use rustc_hash::FxHashMap;

use crate::origin::{MAX_LISTED_MODELS, listed_models};
use crate::{Trace, Turn};

/// More than any gateway offers, so a column with more holds something else.
const MAX_MODELS: usize = 10_000;

/// Longer than a Bedrock ARN or the path of a checkpoint.
const MAX_MODEL_NAME_BYTES: usize = 300;

/// A model's place in [`Models`], counted from 1. A row that names no model has 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ModelNumber(u16);

impl ModelNumber {
    pub(super) fn is_named(self) -> bool {
        self.0 > 0
    }
}

#[derive(Default)]
pub(super) struct Models {
    names: Vec<String>,
    numbers: HashMap<String, ModelNumber>,
    /// The models that a gateway sent each alias to.
    aliases: HashMap<String, HashSet<ModelNumber>>,
}

impl Models {
    pub(super) fn number(&mut self, name: Option<Cow<str>>, alias: Option<Cow<str>>) -> Result<ModelNumber> {
        let Some(name) = name.filter(|name| could_be_a_model(name)) else { return Ok(ModelNumber(0)) };
        let number = match self.numbers.get(&*name) {
            Some(&number) => number,
            None if self.names.len() == MAX_MODELS => {
                return Err(Error::new(format!(
                    "the rows name more than {} models",
                    thousands(MAX_MODELS as u64)
                ))
                .remedy("rename or remove the model column if it holds something else"));
            }
            None => {
                self.names.push(name.to_string());
                *self.numbers.entry(name.to_string()).or_insert(ModelNumber(self.names.len() as u16))
            }
        };
        if let Some(alias) = alias.filter(|alias| *alias != name && self.aliases.len() < MAX_MODELS) {
            self.aliases.entry(alias.into_owned()).or_default().insert(number);
        }
        Ok(number)
    }

    /// Requests by the name of their model.
    pub(super) fn count(&self, rows: impl Iterator<Item = (ModelNumber, u64)>) -> BTreeMap<String, u64> {
        let mut counts = vec![0; self.names.len() + 1];
        rows.for_each(|(model, requests)| counts[usize::from(model.0)] += requests);
        self.names.iter().cloned().zip(counts.into_iter().skip(1)).filter(|&(_, count)| count > 0).collect()
    }

    /// The models that `--only-model` means: the one with this whole name, or else those behind this alias.
    pub(super) fn select(&self, name: &str, served: &BTreeMap<String, u64>) -> Result<HashSet<ModelNumber>> {
        if served.contains_key(name) {
            return Ok(HashSet::from([self.numbers[name]]));
        }
        if let Some(models) = self.aliases.get(name) {
            return Ok(models.clone());
        }
        let error = Error::new(format!("`--only-model`: no request is for {}", excerpt(name)));
        Err(match closest(name, served.keys()) {
            _ if served.is_empty() => error.remedy("the rows name no models, so leave the flag out"),
            Some(near) if served.len() > MAX_LISTED_MODELS => error.remedy(format!("did you mean `{near}`?")),
            _ => error.remedy(format!("give the whole name of one of {}", listed_models(served))),
        })
    }
}

/// A model's name is shown to the user, so a value that reads like a sentence is not taken for one.
fn could_be_a_model(name: &str) -> bool {
    name.len() <= MAX_MODEL_NAME_BYTES && name.split(' ').count() <= 6 && !name.contains(char::is_control)
}

/// The session of a request that has none, until [`settle_sessions`] gives it one of its own.
pub(super) const NO_SESSION: u32 = u32::MAX;

/// Sessions and sub-agents by the fingerprints of their ids. The ids themselves are not kept.
#[derive(Default)]
pub(super) struct Sessions {
    numbers: FxHashMap<u64, u32>,
    agents: FxHashMap<u64, u32>,
    count: u32,
}

impl Sessions {
    pub(super) fn open(&mut self) -> u32 {
        self.count += 1;
        self.count - 1
    }

    pub(super) fn turn(
        &mut self,
        session: Option<u64>,
        previous_turn: Option<u64>,
        agent: Option<u64>,
        think_s: Option<f64>,
    ) -> Option<Turn> {
        let id = session?;
        let known = [Some(id), previous_turn].into_iter().find_map(|id| self.numbers.get(&id?).copied());
        let session = known.unwrap_or_else(|| self.open());
        self.numbers.insert(id, session);
        let next_agent = self.agents.len() as u32 + 1;
        let agent = agent.map_or(0, |agent| *self.agents.entry(agent).or_insert(next_agent));
        Some(Turn { agent, think_s, ..Turn::of_session(session) })
    }
}

/// Numbers the sessions from 0 and links their turns, in a trace that is in order of arrival. Gives the
/// numbers that went to requests outside any session.
pub(super) fn settle_sessions(trace: &mut Trace, lone_ids_are_made_up: bool) -> Range<u32> {
    let Some(turns) = &mut trace.turns else { return 0..0 };
    let mut sizes = FxHashMap::<u32, u32>::default();
    turns.iter().for_each(|turn| *sizes.entry(turn.session).or_default() += 1);
    sizes.retain(|&session, &mut size| session != NO_SESSION && (size > 1 || !lone_ids_are_made_up));
    if sizes.is_empty() {
        trace.turns = None;
        return 0..0;
    }
    let mut numbers = FxHashMap::default();
    let mut lone = sizes.len() as u32..sizes.len() as u32;
    for turn in turns.iter_mut() {
        let next = numbers.len() as u32;
        if sizes.contains_key(&turn.session) {
            turn.session = *numbers.entry(turn.session).or_insert(next);
        } else {
            turn.session = lone.end;
            lone.end += 1;
        }
    }
    trace.chain_turns();
    // A sub-agent is started by the latest answer of its session's main line.
    let mut latest_main_turn = FxHashMap::default();
    for (index, turn) in (0..).zip(trace.turns.iter_mut().flatten()) {
        match turn.agent {
            0 => drop(latest_main_turn.insert(turn.session, index)),
            _ => turn.follows = turn.follows.or(latest_main_turn.get(&turn.session).copied()),
        }
    }
    lone
}
