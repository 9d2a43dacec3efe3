//! The token counts of a row, whichever way its format counts the cache.

use berth_files::Result;

use super::fields::Fields;
use super::row::Row;

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// The whole prompt, with its cached part.
    pub(super) prompt: u64,
    pub(super) output: u64,
    /// None if the row does not say.
    pub(super) cache_read: Option<u64>,
    /// Cache reads and writes that `prompt` is taken to include on the word of the format alone. Some
    /// emitters break their format's convention, and their prompts are short by this much.
    pub(super) trusted_cache: u64,
}

impl Usage {
    pub(super) fn of(row: &impl Row, fields: &Fields) -> Result<Self> {
        let (input, output) =
            (row.count(&fields.prompt)?.unwrap_or(0), row.count(&fields.output)?.unwrap_or(0));
        let (read, write) = (row.count(&fields.cache_read)?, row.count(&fields.cache_write)?);
        let separate_read = row.count(&fields.separate_cache_read)?;
        let separate_write = row.count(&fields.separate_cache_write)?;
        let cache_read = read.or(separate_read);
        let cache = cache_read.unwrap_or(0).saturating_add(write.or(separate_write).unwrap_or(0));

        let input_leaves_out_cache = read.is_none()
            && separate_read.or(separate_write).is_some()
            && row.choice(&fields.prompt) == row.choice(&fields.prompt_without_cache);
        Ok(match input_leaves_out_cache {
            true => Self { prompt: input.saturating_add(cache), output, cache_read, trusted_cache: 0 },
            false => Self { prompt: input, output, cache_read, trusted_cache: cache },
        })
    }
}
