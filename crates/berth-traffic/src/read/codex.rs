//! Codex's transcripts, where a request's session and model stand in earlier lines and events are repeated.

use std::collections::HashSet;

use berth_files::Result;

use super::collect::{Call, Collector, fingerprint};
use super::fields::Fields;
use super::labels::ModelNumber;
use super::row::Row;
use super::usage::Usage;

#[derive(Default)]
pub(super) struct CodexEvents {
    session: Option<u64>,
    /// The sessions that have begun in this file, and those that they name as their parents.
    known_sessions: HashSet<u64>,
    /// Whether the session is known to begin with a copy of another's events.
    is_fork: bool,
    model: ModelNumber,
    /// A fingerprint of the session's running sum at its last request.
    running_sum: Option<u64>,
    /// A session's first request, if an earlier session had the very same counts. The two may be alike by
    /// chance, and it is a copy only if the second request is one too.
    doubtful: Option<Call>,
}

impl CodexEvents {
    pub(super) fn read(&mut self, row: &impl Row, fields: &Fields, collector: &mut Collector) -> Result<()> {
        match (row.label(&fields.line_type).as_deref(), row.label(&fields.event_type).as_deref()) {
            (Some("session_meta"), _) => self.begin_session(row, fields, collector)?,
            (Some("turn_context"), _) if row.has(&fields.model) => {
                self.model = collector.models.number(row.label(&fields.model), None)?;
            }
            (Some("event_msg"), Some("token_count")) if row.has(&fields.prompt) => {
                self.read_token_count(row, fields, collector)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_session(&mut self, row: &impl Row, fields: &Fields, collector: &mut Collector) -> Result<()> {
        let [session, parent] =
            [&fields.session, &fields.forked_from].map(|id| row.label(id).map(|id| fingerprint(&id)));
        let is_known = session.is_some_and(|session| !self.known_sessions.insert(session));
        self.known_sessions.extend(parent);
        // A fork's own opening line is followed at once by a copy of its parent's.
        if is_known && self.running_sum.is_none() && self.session.is_some() {
            self.is_fork = true;
            return Ok(());
        }
        self.end_session(collector)?;
        (self.session, self.is_fork) = (session, is_known || parent.is_some());
        (self.model, self.running_sum) = (ModelNumber::default(), None);
        Ok(())
    }

    fn read_token_count(&mut self, row: &impl Row, fields: &Fields, collector: &mut Collector) -> Result<()> {
        let counts: Vec<_> = fields.running_sum.places().map(|place| row.text(place)).collect();
        let running_sum = row.has(&fields.running_sum).then(|| fingerprint(&counts));
        if running_sum.is_some() && running_sum == self.running_sum {
            return Ok(());
        }
        let is_first = std::mem::replace(&mut self.running_sum, running_sum).is_none();
        let usage = Usage::of(row, fields)?;
        let call = Call {
            arrival_s: row.seconds(&fields.time, &mut collector.clock)?,
            usage,
            model: self.model,
            turn: collector.sessions.turn(self.session, None, None, None),
            reply_id: running_sum.map(|sum| fingerprint(&(sum, usage.prompt, usage.output))),
        };
        let is_repeat = call.reply_id.is_some_and(|id| collector.has_reply(id));
        if is_first && is_repeat && !self.is_fork {
            self.doubtful = Some(call);
            return Ok(());
        }
        if let Some(first) = self.doubtful.take() {
            collector.add(Call { reply_id: first.reply_id.filter(|_| is_repeat), ..first }, &[])?;
        }
        collector.add(call, &[])
    }

    pub(super) fn end_session(&mut self, collector: &mut Collector) -> Result<()> {
        self.doubtful.take().map_or(Ok(()), |first| collector.add(Call { reply_id: None, ..first }, &[]))
    }
}
