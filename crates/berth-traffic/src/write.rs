//! The plain CSV format.

use std::io::{self, Write};

use crate::{Loaded, Request, Trace};

impl Loaded {
    /// Writes the requests as plain CSV, or the load curve if its requests are too many to draw.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.curve.as_ref().filter(|curve| !curve.is_drawn_whole()) {
            Some(curve) => curve.write_csv(out),
            None => self.trace.write_csv(out),
        }
    }
}

impl Trace {
    /// Writes the plain CSV. A trace that starts at 0 reads back bit for bit, with its block hashes, cache
    /// counts and sessions. A trace that says more than those is written in the exact format.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.needs_exact_format() {
            return self.write_exact(out);
        }
        let turns = self.turns.as_deref().unwrap_or_default();
        let has_sub_agents = turns.iter().any(|turn| turn.agent > 0);
        let optional_columns = [
            (self.turns.is_some(), ",session_id,think_s"),
            (has_sub_agents, ",sub_agent"),
            (self.cached_tokens.is_some(), ",cached_tokens"),
            (self.hashes.is_some(), ",block_tokens,hash_ids"),
        ];
        let columns: String =
            optional_columns.iter().filter(|(present, _)| *present).map(|&(_, names)| names).collect();
        writeln!(out, "arrival_s,prompt_tokens,output_tokens{columns}")?;
        for (index, Request { arrival_s, prompt_tokens, output_tokens }) in self.requests.iter().enumerate() {
            write!(out, "{arrival_s},{prompt_tokens},{output_tokens}")?;
            if let Some(turn) = turns.get(index) {
                let think_s = turn.think_s.map(|think_s| think_s.to_string());
                write!(out, ",{},{}", turn.session, think_s.unwrap_or_default())?;
                if has_sub_agents {
                    write!(out, ",{}", turn.agent)?;
                }
            }
            if let Some(cached_tokens) = &self.cached_tokens {
                write!(out, ",{}", cached_tokens[index])?;
            }
            if let Some(hashes) = &self.hashes {
                // The brackets keep a spreadsheet from rounding a lone id.
                let ids: Vec<_> = hashes.of(index).iter().map(u64::to_string).collect();
                write!(out, ",{},[{}]", hashes.block_tokens(), ids.join(" "))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
