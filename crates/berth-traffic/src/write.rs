//! The plain CSV format.

use std::io::{self, Write};

use crate::{Request, Trace};

impl Trace {
    /// Writes the plain CSV. A trace that starts at 0 reads back bit for bit, block hashes included.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let hash_columns = if self.hashes.is_some() { ",block_tokens,hash_ids" } else { "" };
        writeln!(out, "arrival_s,prompt_tokens,output_tokens{hash_columns}")?;
        for (index, Request { arrival_s, prompt_tokens, output_tokens }) in self.requests.iter().enumerate() {
            write!(out, "{arrival_s},{prompt_tokens},{output_tokens}")?;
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
