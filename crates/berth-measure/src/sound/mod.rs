//! A sounding: a grid of cells measured on a live server, each written down as soon as it is done.

mod burst;
mod grid;
mod identity;
mod mock;
mod play;
mod records_file;
mod refusal;
mod server;

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use berth_physics::{Profile, Replica};
use serde::Serialize;
use serde_json::json;

pub use grid::{Cell, Grid};
pub use identity::Claim;
pub use play::{Latencies, Played, PlayedTarget};
pub use records_file::Existing;
pub use server::Server;

use crate::client::{Failure, Failures};
use crate::record::{self, Record, SCHEMA, Source};
use crate::{Error, Subject};
use records_file::RecordsFile;

/// A server that fails this many cells in a row is taken for dead.
const MAX_FAILED_CELLS: u32 = 5;
/// A reply may fall short of the length asked for by this share without a warning.
const SHORT_OUTPUT: f64 = 0.05;
/// A client that is late by less than this share of a cell's prefill and decode is not warned of.
const LATE_SHARE: f64 = 0.02;
/// Keys of the sizes that were asked for, by which a resumed run knows its cells.
const ASKED_PROMPT: &str = "requested_prompt_tokens";
const ASKED_OUTPUT: &str = "requested_output_tokens";

/// What became of a sounding.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub source: Source,
    pub cells: usize,
    /// Cells that a resumed file already had.
    pub cells_kept: usize,
    /// Longer than the server's context.
    pub cells_skipped: usize,
    pub cells_failed: usize,
    /// Faster than the roofline, or served from the prefix cache.
    pub cells_refused: usize,
    /// Requests, by cause.
    pub failures: Failures,
    /// Why the grid was not finished.
    pub stopped: Option<String>,
    /// Those that this run wrote.
    pub records: Vec<Record>,
}

/// What the user is told while a sounding runs.
pub enum Event<'a> {
    Starting { cell: Cell, done: usize, of: usize },
    Warning(&'a str),
}

/// Everything that can be checked before the first request has been.
pub struct Sounding {
    grid: Grid,
    subject: Subject,
    replica: Replica,
    /// A record of this server, but for its figures.
    template: Record,
    records_file: RecordsFile,
    earlier: Vec<Record>,
    tally: Tally,
}

impl Sounding {
    pub fn new(
        subject: &Subject,
        grid: Grid,
        source: Source,
        out: &Path,
        existing: Existing,
    ) -> Result<Self, Error> {
        grid.check()?;
        let replica = subject.replica(Profile::built_in())?;
        let template = Record {
            schema: SCHEMA,
            silicon: subject.silicon.key.clone(),
            model_name: subject.model.name.clone(),
            batch: 0,
            avg_prompt_tokens: 0,
            avg_output_tokens: 0,
            measured_ttft_ms: 0.0,
            measured_tpot_ms: 0.0,
            t: 0.0,
            w_bytes: f64::from(replica.settings.weight_dtype.bits()) / 8.0,
            kv_bytes: f64::from(replica.settings.kv_dtype.bits()) / 8.0,
            source,
            silicon_provenance: if source == Source::Mock {
                source.to_string()
            } else {
                record::self_reported()
            },
            power_w: None,
            power_provenance: None,
            extra: subject.record_keys(),
        };
        let (records_file, earlier) = RecordsFile::open(out, existing)?;
        record::one_source(earlier.iter().chain([&template]).map(|record| record.source))
            .map_err(|error| error.in_file(out.display()))?;
        let is_other = |record: &&Record| {
            let names_differ =
                (&record.silicon, &record.model_name) != (&template.silicon, &template.model_name);
            names_differ || (record.states_layout() && !record.has_subject_of(&template))
        };
        if let Some(other) = earlier.iter().find(is_other) {
            return Err(Error::Input(format!(
                "{} has records of another model, accelerator or layout ({} on {}); resume with the same flags, \
                 or name another --out",
                out.display(),
                berth_files::excerpt(&other.model_name),
                berth_files::excerpt(&other.silicon),
            )));
        }
        Ok(Self {
            grid,
            subject: subject.clone(),
            replica,
            template,
            records_file,
            earlier,
            tally: Tally { source, ..Tally::default() },
        })
    }

    /// Writes what the cost model predicts, with noise.
    pub fn mock(mut self, profile: &Profile, report: impl FnMut(Event)) -> Result<Tally, Error> {
        for cell in self.cells_to_do(self.replica.settings.max_model_len, report)? {
            let place = self.tally.cells_kept + self.tally.records.len();
            let [measured_ttft_ms, measured_tpot_ms] =
                mock::latencies_ms(&self.subject, profile, cell, self.grid.seed, place)?;
            self.write(Record {
                measured_ttft_ms,
                measured_tpot_ms,
                t: place as f64,
                ..self.record_of(cell)
            })?;
        }
        Ok(self.tally)
    }

    pub fn measure(mut self, server: &mut Server, mut report: impl FnMut(Event)) -> Result<Tally, Error> {
        let context_tokens = server.context_tokens.unwrap_or(self.replica.settings.max_model_len);
        let cells = self.cells_to_do(context_tokens, &mut report)?;
        let mut failed_in_a_row = 0;
        for (done, &cell) in cells.iter().enumerate() {
            report(Event::Starting { cell, done, of: cells.len() });
            let mut warn = |warning: &str| report(Event::Warning(&format!("{cell}: {warning}")));
            match server.burst(cell) {
                Ok(Ok(burst)) => {
                    failed_in_a_row = 0;
                    self.record_burst(cell, &burst, server.model_id(), warn)?;
                }
                Ok(Err(failures)) => {
                    let (count, first) = (failures.len(), &failures[0]);
                    warn(&format!("not recorded, since {count} of {} requests failed; {first}", cell.batch));
                    failures.iter().for_each(|failure| self.tally.failures.add(failure));
                    self.tally.cells_failed += 1;
                    failed_in_a_row += u32::from(!first.is_rejection());
                    let is_gone = count == cell.batch as usize && failures.iter().all(Failure::is_final);
                    if is_gone || failed_in_a_row == MAX_FAILED_CELLS {
                        self.tally.stopped = Some(format!("the server no longer serves ({})", first.kind));
                        break;
                    }
                }
                Err(interrupted) => {
                    self.tally.stopped = Some(Error::from(interrupted).to_string());
                    break;
                }
            }
        }
        Ok(self.tally)
    }

    /// The grid, less what the file has and what the server has no room for.
    fn cells_to_do(
        &mut self,
        context_tokens: u32,
        mut report: impl FnMut(Event),
    ) -> Result<Vec<Cell>, Error> {
        let mut cells = self.grid.cells(context_tokens);
        self.tally.cells = cells.len();
        cells.retain(|cell| cell.prompt_tokens + cell.output_tokens <= context_tokens);
        self.tally.cells_skipped = self.tally.cells - cells.len();
        let too_long = format!("longer than the server's context of {context_tokens} tokens");
        if cells.is_empty() {
            return Err(Error::Input(format!("every cell is {too_long}; lower --prompts or --outputs")));
        } else if self.tally.cells_skipped > 0 {
            report(Event::Warning(&format!("{} cells are skipped as {too_long}", self.tally.cells_skipped)));
        }
        let mut done: HashMap<Cell, usize> = HashMap::new();
        for record in &self.earlier {
            let asked = |key, used| record.extra.get(key).and_then(|n| n.as_u64()).map_or(used, |n| n as u32);
            let prompt_tokens = asked(ASKED_PROMPT, record.avg_prompt_tokens);
            let output_tokens = asked(ASKED_OUTPUT, record.avg_output_tokens);
            *done.entry(Cell { batch: record.batch, prompt_tokens, output_tokens }).or_default() += 1;
        }
        cells.retain(|cell| done.get_mut(cell).filter(|left| **left > 0).map(|left| *left -= 1).is_none());
        self.tally.cells_kept = self.tally.cells - self.tally.cells_skipped - cells.len();
        Ok(cells)
    }

    fn record_burst(
        &mut self,
        cell: Cell,
        burst: &burst::Burst,
        id: &str,
        mut warn: impl FnMut(&str),
    ) -> Result<(), Error> {
        let prompt_tokens = burst.prompt_tokens.unwrap_or(f64::from(cell.prompt_tokens));
        if let Some(cause) = refusal::of(burst, cell.batch, prompt_tokens, &self.replica) {
            self.tally.cells_refused += 1;
            warn(&format!("refused: {cause}"));
            return Ok(());
        }
        if burst.output_tokens < (1.0 - SHORT_OUTPUT) * f64::from(cell.output_tokens) {
            warn(&format!("the server stopped after {:.0} tokens, which is recorded", burst.output_tokens));
        }
        if burst.late_ms > LATE_SHARE * burst.tail_ttft_ms.min(burst.mean_tpot_ms * burst.output_tokens) {
            server::lateness_warning(burst.late_ms).iter().for_each(|warning| warn(warning));
        }
        let mut record = Record {
            avg_prompt_tokens: prompt_tokens.round() as u32,
            avg_output_tokens: burst.output_tokens.round() as u32,
            measured_ttft_ms: burst.tail_ttft_ms,
            measured_tpot_ms: burst.mean_tpot_ms,
            t: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            ..self.record_of(cell)
        };
        record.extra.extend([
            ("median_ttft_ms".into(), json!(burst.median_ttft_ms)),
            (
                "token_counts".into(),
                json!(if burst.prompt_tokens.is_some() { "server" } else { "estimated" }),
            ),
            ("late_ms".into(), json!(burst.late_ms)),
            ("model_id".into(), json!(id)),
        ]);
        self.write(record)
    }

    fn record_of(&self, cell: Cell) -> Record {
        let Cell { batch, prompt_tokens, output_tokens } = cell;
        let mut record = Record {
            batch,
            avg_prompt_tokens: prompt_tokens,
            avg_output_tokens: output_tokens,
            ..self.template.clone()
        };
        record.extra.extend([
            (ASKED_PROMPT.into(), json!(prompt_tokens)),
            (ASKED_OUTPUT.into(), json!(output_tokens)),
        ]);
        record
    }

    fn write(&mut self, record: Record) -> Result<(), Error> {
        self.records_file.append(&record)?;
        self.tally.records.push(record);
        Ok(())
    }
}
