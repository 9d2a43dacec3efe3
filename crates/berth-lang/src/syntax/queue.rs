//! Queues, and the relations between them.

use super::ast::{Entry, Name, Part, Queue, Relation, Stage};
use super::cursor::Parser;
use super::words::{self, NEEDS_WORKLOAD_FILE};
use crate::error::{Result, refuse};
use crate::limits::MAX_NAMES;
use crate::program::Position;

/// The last is serQ 0.1.6's, where it has the entry `decode` without `from`.
const ROLES: [&str; 6] = ["gateway", "prefill", "decode", "link", "l2", "agg"];
/// Each entry, and the role that has it.
const ENTRIES: [(&str, &str); 4] =
    [("route", "gateway"), ("prefill", "prefill"), ("decode", "decode"), ("transfer", "link")];
const QUEUE_ITEMS: [&str; 9] =
    ["pool", "device", "engine", "serve", "nic", "route", "prefill", "decode", "transfer"];

impl<'a> Queue<'a> {
    pub(crate) fn plays(&self, role: &str) -> bool {
        self.roles.contains(&role)
    }

    /// The stage written with `serve` or with `nic`.
    pub(crate) fn stage(&self, word: &str) -> Option<&Stage<'a>> {
        self.parts.iter().find_map(|part| match part {
            Part::Stage(stage) if stage.name.text == word => Some(&**stage),
            _ => None,
        })
    }

    pub(crate) fn has_engine(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Engine(_)))
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = Name<'a>> {
        self.parts.iter().filter_map(|part| if let Part::Pool(pool) = part { Some(pool.name) } else { None })
    }

    fn has_stage(&self) -> bool {
        self.has_engine() || self.stage("serve").is_some()
    }
}

impl<'a> Parser<'a> {
    pub fn queue(&mut self, word: Name) -> Result<Queue<'a>> {
        let (name, size) = (self.name()?, self.index()?);
        let roles = &ROLES[..ROLES.len() - usize::from(!self.has_workload_file)];
        if roles.contains(&name.text) || matches!(name.text, "tool" | "transfer") {
            refuse!(name.at, "`{name}` is a word of the language"; "name the queue otherwise");
        }
        let mut queue = Queue { name, size, roles: Vec::new(), parts: Vec::new(), entries: Vec::new() };
        if self.eat(":") {
            self.list(|parser| {
                if parser.is("agg") && !parser.has_workload_file {
                    refuse!(parser.here(), "the role `agg` is serQ 0.1.6"; "write `decode`, or {NEEDS_WORKLOAD_FILE}");
                }
                let role = parser.one_of(roles)?;
                if queue.plays(role.text) {
                    refuse!(role.at, "the role `{role}` is named twice");
                }
                queue.roles.push(role.text);
                Ok(())
            })?;
        }
        let outer_devices = std::mem::take(&mut self.macros.devices);
        self.braced(|parser| parser.queue_item(&mut queue))?;
        self.macros.devices = outer_devices;
        check_roles(&queue, word.at, self.has_workload_file)?;
        Ok(queue)
    }

    fn queue_item(&mut self, queue: &mut Queue<'a>) -> Result<()> {
        let (word, name) = (self.one_of(&QUEUE_ITEMS)?, queue.name);
        if let Some(role) = words::meaning(&ENTRIES, word.text) {
            return self.entry(word, role, queue);
        } else if queue.parts.len() == MAX_NAMES {
            refuse!(word.at, "a queue has at most {MAX_NAMES} parts");
        }
        let part = match word.text {
            "pool" => Part::Pool(self.pool()?),
            "device" => Part::Device(self.device()?),
            "serve" | "engine" if queue.has_stage() => {
                refuse!(word.at, "queue `{name}` has its one stage already")
            }
            "nic" if queue.stage("nic").is_some() => {
                refuse!(word.at, "queue `{name}` has its one `nic` already")
            }
            "engine" => Part::Engine(self.engine(Name { at: word.at, ..name })?),
            _ => Part::Stage(self.queue_stage(word, queue)?),
        };
        let (size, comes_first) = match &part {
            Part::Pool(pool) => (&pool.size, pool.owner.is_none()),
            Part::Device(device) => (&device.size, true),
            _ => (&None, false),
        };
        if let Some(size) = size {
            refuse!(size.at, "each member of a queue has one of its parts"; "make `{name}` a family instead");
        } else if !queue.entries.is_empty() || comes_first && queue.has_stage() {
            refuse!(word.at, "this `{word}` comes too late";
                "a queue declares devices and plain pools, then its stage, then its entries");
        } else if matches!(word.text, "serve" | "engine") {
            self.stages.push(name.text);
        }
        queue.parts.push(part);
        Ok(())
    }

    fn queue_stage(&mut self, word: Name<'a>, queue: &Queue) -> Result<Box<Stage<'a>>> {
        let kind = self.stage_kind()?;
        if self.is("latency") && !(word.text == "serve" && queue.plays("link")) {
            refuse!(self.here(), "only the `serve` of a `link` queue has a `latency`");
        }
        let latency = self.eat("latency").then(|| self.expr()).transpose()?;
        self.expect(";")?;
        Ok(Box::new(Stage { name: word, size: None, kind, latency }))
    }

    fn entry(&mut self, verb: Name<'a>, role: &str, queue: &mut Queue<'a>) -> Result<()> {
        let name = queue.name;
        let parameters = if self.is("(") { self.tuple_or_empty(Self::name)? } else { Vec::new() };
        if let Some(taken) = parameters.iter().find(|parameter| words::is_reserved(parameter.text)) {
            refuse!(taken.at, "`{taken}` is a name that the language supplies"; "name the parameter otherwise");
        } else if parameters.len() != usize::from(verb.text != "route") {
            refuse!(
                verb.at,
                "`{verb}` has {}",
                if verb.text == "route" { "no parameter" } else { "one parameter" }
            );
        }
        let source = (verb.text == "decode" && self.eat("from")).then(|| self.name()).transpose()?;
        let role = if self.has_workload_file && role == "decode" && source.is_none() { "agg" } else { role };
        if !queue.plays(role) {
            refuse!(verb.at, "this `{verb}` is an entry of the role `{role}`"; "declare `queue {name} : {role}`");
        } else if queue
            .entries
            .iter()
            .any(|e| e.verb.text == verb.text && e.source.is_some() == source.is_some())
        {
            refuse!(verb.at, "queue `{name}` has this entry twice");
        }
        let body = self.block()?;
        queue.entries.push(Entry { verb, parameter: parameters.first().copied(), source, body });
        Ok(())
    }

    /// What follows `kvt`.
    pub fn relation(&mut self, module: Name) -> Result<Relation<'a>> {
        self.require_module(module)?;
        self.expect(".")?;
        let push = self.one_of(&["nixl_pull", "nixl_push"])?.text == "nixl_push";
        self.expect("(")?;
        let source = self.name()?;
        self.expect(",")?;
        let (reader, mut latency, mut share) = (self.name()?, None, None);
        while self.eat(",") {
            let word = self.one_of(&["latency", "share"])?;
            self.expect("=")?;
            let repeated = match word.text {
                "latency" => latency.replace(self.expr()?).is_some(),
                _ => share.replace(self.policy()?).is_some(),
            };
            if repeated {
                refuse!(word.at, "`{word}` is given twice");
            }
        }
        self.expect_all(&[")", ";"])?;
        let Some(share) = share else {
            refuse!(module.at, "the relation does not say how copies share the NICs"; "add `share = share.maxmin`");
        };
        Ok(Relation { at: module.at, push, source, reader, latency, share })
    }
}

fn check_roles(queue: &Queue, at: Position, has_workload_file: bool) -> Result<()> {
    let name = queue.name;
    let has_entry = |verb| queue.entries.iter().any(|entry| entry.verb.text == verb);
    let has_decode_entry = |has_source| {
        queue.entries.iter().any(|entry| entry.verb.text == "decode" && entry.source.is_some() == has_source)
    };
    if let Some((verb, role)) =
        ENTRIES[..3].iter().find(|(verb, role)| queue.plays(role) && !has_entry(*verb))
    {
        refuse!(at, "queue `{name}` plays `{role}` and has no `{verb}` entry");
    } else if queue.plays("agg") && !has_decode_entry(false) {
        refuse!(at, "queue `{name}` plays `agg` and has no entry `decode (…)` without `from`");
    } else if has_workload_file && queue.plays("decode") && !has_decode_entry(true) {
        refuse!(at, "queue `{name}` plays `decode` and has no entry `decode (…) from SOURCE`");
    } else if queue.size.is_some() && (queue.plays("gateway") || queue.plays("l2")) {
        refuse!(at, "a gateway or an `l2` is one queue, not a family");
    } else if queue.plays("link") && !has_entry("transfer") && !queue.has_stage() {
        refuse!(at, "the link `{name}` needs a `serve` or a `transfer` entry");
    } else if has_entry("transfer") && queue.stage("serve").is_some_and(|stage| stage.latency.is_some()) {
        refuse!(at, "a link with a `transfer` entry has no `latency`"; "run the wait in the entry");
    }
    let devices = queue.parts.iter().filter(|part| matches!(part, Part::Device(_))).count();
    let is_store =
        queue.parts.len() - devices == 2 && queue.pools().count() == 1 && queue.stage("serve").is_some();
    if queue.plays("l2") && !(is_store && queue.entries.is_empty()) {
        refuse!(at, "an `l2` queue has one pool, which may be on a device, and a `serve`, and nothing else");
    }
    Ok(())
}
