//! WEKA's recordings of coding agents: one JSON object for each session, with its sub-agents inside.
//!
//! The format is that of <https://github.com/callanjfox/kv-cache-tester>.

use std::cell::Cell;

use berth_files::{Error, Input, JsonSink, Result};
use serde::{Deserialize, Deserializer, de};

use super::collect::{Call, Collector, Content, fingerprint};
use super::row::tokens;
use super::usage::Usage;
use crate::Turn;
use crate::trace::MAX_SPAN_S;

/// Times are whole seconds, so a request can be dated this much before the answer that it waited for.
const TIME_RESOLUTION_S: f64 = 1.0;

/// A session is held whole while it is read, so a file of sessions has a lower limit than a log.
const MAX_FILE_BYTES: u64 = 512 << 20;

#[derive(Deserialize)]
struct Session {
    block_size: u64,
    hash_id_scope: Option<String>,
    requests: Vec<Entry>,
}

/// A request, or a sub-agent with requests of its own.
#[derive(Deserialize)]
struct Entry {
    /// Seconds since the agent began: when a request was sent, or when a sub-agent ended.
    t: f64,
    model: Option<String>,
    #[serde(rename = "in")]
    prompt_tokens: Option<u64>,
    #[serde(rename = "out")]
    output_tokens: Option<u64>,
    hash_ids: Option<Vec<u64>>,
    api_time: Option<f64>,
    think_time: Option<f64>,
    /// Absent from a sub-agent that was left to run in the background.
    duration_ms: Option<f64>,
    requests: Option<Vec<Entry>>,
}

/// Whether the input starts like a recorded session.
pub(super) fn is_session(input: &Input<'_>) -> bool {
    let head = String::from_utf8_lossy(input.head());
    let has_key = |key: &str| head.contains(&format!("\"{key}\""));
    input.starts_with_object()
        && has_key("block_size")
        && has_key("requests")
        && (has_key("hash_id_scope") || has_key("in"))
}

pub(super) fn read(input: Input<'_>, collector: &mut Collector) -> Result<()> {
    collector.begin_format("WEKA agent sessions", Content::UnscheduledSessions)?;
    collector.has_logs = true;
    let line = Cell::new(0);
    let mut sink = SessionSink { collector, fault: None };
    let name = input.name().to_owned();
    let streamed =
        Input::from_reader(name, input.into_reader(), MAX_FILE_BYTES)?.stream_json(&line, &mut sink);
    sink.fault.map_or(streamed, |fault| Err(fault.at_line(line.get())))
}

struct SessionSink<'c> {
    collector: &'c mut Collector,
    fault: Option<Error>,
}

impl JsonSink for SessionSink<'_> {
    fn take_value<'de, D: Deserializer<'de>>(&mut self, json: D) -> Result<(), D::Error> {
        // Serde's message for a value of the wrong type repeats the value, which may be private.
        let session = Session::deserialize(json).inspect_err(|error| {
            if error.to_string().starts_with("invalid type: string") {
                self.fault = Some(Error::new("the session has text where a number or a list belongs"));
            }
        })?;
        add_session(&session, self.collector).map_err(|fault| {
            self.fault = Some(fault);
            de::Error::custom("stopped")
        })
    }
}

fn add_session(session: &Session, collector: &mut Collector) -> Result<()> {
    collector.block_size.state(tokens(session.block_size)?.max(1));
    let number = collector.sessions.open();
    let ids_are_local = session.hash_id_scope.as_deref() != Some("global");
    let mut timeline = Timeline { session: number, requests: Vec::new(), agents: 0 };
    timeline.add_agent(&session.requests, 0.0, None)?;

    // Links point backwards in time, so the requests are numbered in order of time.
    let mut order: Vec<_> = (0..timeline.requests.len()).collect();
    order.sort_by(|&one, &other| timeline.requests[one].sent_s.total_cmp(&timeline.requests[other].sent_s));
    let mut index_in_trace = vec![0; order.len()];
    (collector.trace.requests.len() as u32..)
        .zip(&order)
        .for_each(|(index, &own)| index_in_trace[own] = index);
    for own in order {
        let Placed { entry, sent_s, turn, .. } = timeline.requests[own];
        let renumber = |link: Option<u32>| link.map(|other| index_in_trace[other as usize]);
        let follows = renumber(turn.follows).filter(|&other| other < index_in_trace[own]);
        let awaited_by = renumber(turn.awaited_by).filter(|&other| other > index_in_trace[own]);
        let (prompt, output) = (entry.prompt_tokens.unwrap_or(0), entry.output_tokens.unwrap_or(0));
        let call = Call {
            arrival_s: sent_s,
            usage: Usage { prompt, output, ..Usage::default() },
            model: collector.models.number(entry.model.as_deref().map(Into::into), None)?,
            turn: Some(Turn { follows, awaited_by, ..turn }),
            reply_id: None,
        };
        // Every session counts its ids from 1, so equal ids in two sessions mean nothing.
        let offset = if ids_are_local { fingerprint(&number) } else { 0 };
        let ids: Vec<_> = entry.hash_ids.iter().flatten().map(|id| id.wrapping_add(offset)).collect();
        collector.count_row()?;
        collector.add(call, &ids)?;
    }
    Ok(())
}

/// A request on its session's clock. Its links are indices into the timeline.
#[derive(Clone, Copy)]
struct Placed<'s> {
    entry: &'s Entry,
    sent_s: f64,
    answered_s: f64,
    turn: Turn,
}

struct Timeline<'s> {
    session: u32,
    requests: Vec<Placed<'s>>,
    agents: u32,
}

impl<'s> Timeline<'s> {
    /// Adds an agent's requests and its sub-agents', and gives the index of its own last request.
    fn add_agent(
        &mut self,
        entries: &'s [Entry],
        start_s: f64,
        started_by: Option<usize>,
    ) -> Result<Option<usize>> {
        let agent = self.agents;
        self.agents += 1;
        let first = self.requests.len();
        for entry in entries.iter().filter(|entry| entry.requests.is_none()) {
            let sent_s = start_s + entry.t;
            if !(0.0..MAX_SPAN_S).contains(&sent_s) {
                return Err(Error::new("a request's `t` is negative, or more than ten years"));
            }
            let index = self.requests.len();
            let follows = if index > first { Some(index - 1) } else { started_by };
            let since_answer_s = follows.map(|before| sent_s - self.requests[before].answered_s);
            // A first request's stated pause is 0, whatever went before its agent's start.
            let stated_s = entry.think_time.filter(|_| index > first);
            let think_s = stated_s.or(since_answer_s).map(|pause_s| pause_s.clamp(0.0, MAX_SPAN_S));
            let follows = follows.map(|before| before as u32);
            let turn = Turn { agent, follows, think_s, ..Turn::of_session(self.session) };
            self.requests.push(Placed {
                entry,
                sent_s,
                answered_s: sent_s + entry.api_time.unwrap_or(0.0),
                turn,
            });
        }
        let own = first..self.requests.len();

        for entry in entries {
            let Some(requests) = &entry.requests else { continue };
            let ended_s = start_s + entry.t;
            let began_s = (ended_s - entry.duration_ms.unwrap_or(0.0) / 1e3).max(start_s);
            let sent_before =
                |time_s: f64| first + self.requests[own.clone()].partition_point(|own| own.sent_s <= time_s);
            let after_start = sent_before(began_s);
            let after_end = sent_before(ended_s - TIME_RESOLUTION_S).max(after_start);
            let starter = if after_start > first { Some(after_start - 1) } else { started_by };
            let last = self.add_agent(requests, began_s, starter)?;
            if let Some(last) = last.filter(|_| entry.duration_ms.is_some() && own.contains(&after_end)) {
                self.make_wait(after_end, last);
            }
        }
        Ok(own.last())
    }

    /// Makes a parent's request wait for a sub-agent's last answer. Its recorded pause includes that wait, so
    /// only the part after the answer remains a pause.
    fn make_wait(&mut self, parent: usize, last: usize) {
        self.requests[last].turn.awaited_by = Some(parent as u32);
        let since_answer_s =
            (self.requests[parent].sent_s - self.requests[last].answered_s).clamp(0.0, MAX_SPAN_S);
        let think_s = &mut self.requests[parent].turn.think_s;
        *think_s = Some(think_s.map_or(since_answer_s, |pause_s| pause_s.min(since_answer_s)));
    }
}
