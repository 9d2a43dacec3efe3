//! A deployment as a serQ program.
//!
//! Each part of a deployment has a writer of its own, and [`Source::text`] puts their lines in order:
//!
//! | Writer | Writes |
//! |---|---|
//! | [`engine`] | one replica: its device, scheduler and step cost |
//! | [`engine_pool`] | a pool of identical replicas, and the transfer of KV between two pools |
//! | [`cache`] | what a replica keeps of a prompt for later requests |
//! | [`router`] | the choice of a replica |
//! | [`scaler`] | the autoscaler, which decides how many replicas the router may choose from |
//! | [`workload`] | how requests arrive, and which of them go first |

mod cache;
mod engine;
mod engine_pool;
pub(crate) mod router;
mod scaler;
mod text;
mod workload;

use std::path::Path;

use crate::deployment::{Deployment, StartedFleet};
use crate::error::{Error, Result, within};
use crate::fleet::Fleet;
use crate::workload::Workload;
pub(crate) use cache::Offload;
pub(crate) use engine_pool::CHOSEN_PREFILLER;
use engine_pool::Pools;
use text::Text;

/// Names in the program, by which a replay finds its figures.
pub(crate) const SERVING_QUEUE: &str = "replica";
pub(crate) const PREFILL_QUEUE: &str = "prefiller";
pub(crate) const CHOSEN_REPLICA: &str = "j";

/// A deployment under some traffic, with every step `slowdown` times as long.
pub(crate) struct Source<'a> {
    pub(crate) deployment: &'a Deployment,
    pub(crate) started: &'a StartedFleet,
    pub(crate) workload: &'a Workload<'a>,
    pub(crate) slowdown: f64,
}

impl Source<'_> {
    pub(crate) fn text(&self, title: &str, trace_file: Option<&str>) -> Result<String> {
        within("--slowdown", self.slowdown, 0.01..=100.0)?;
        let (pools, mut out) = (Pools::new(self), Text::default());
        out.line(format!("// {title}"));
        out.line("// Times are in seconds and sizes in tokens. Run it with `berth simulate`.");
        pools.write_constants(&mut out);
        out.blank_line();
        out.block("fn main()", |out| {
            pools.write_front_end(out);
            out.blank_line();
            pools.write_declarations(out);
            out.blank_line();
            workload::write_arrivals(out, self.workload, trace_file);
            out.blank_line();
            out.block("server", |out| {
                pools.write_request_path(out);
            });
        });
        Ok(out.finish())
    }
}

/// Writes the program that [`replay`](crate::replay) runs, and beside it the requests that it reads.
pub fn emit_program(deployment: &Deployment, workload: &Workload, slowdown: f64, path: &Path) -> Result<()> {
    workload.check()?;
    let started = deployment.start(workload)?;
    let fleet = Fleet::new(deployment, &started, workload);
    let title = format!("{} on {} under {}.", fleet.model, fleet.label(), fleet.serving.settings.engine);
    // A comment ends at a line break.
    let title = title.replace(char::is_control, " ");
    let trace_file = emitted_trace_name(path);
    let text =
        Source { deployment, started: &started, workload, slowdown }.text(&title, Some(&trace_file))?;
    let with_prefix = workload
        .shared_prefix_tokens
        .map(|tokens| workload.trace.as_ref().clone().with_common_prefix(tokens));
    let trace = with_prefix.as_ref().unwrap_or(&workload.trace);
    berth_files::write_with(path.with_file_name(&trace_file), |out| trace.write_csv(out))
        .and_then(|()| berth_files::write(path, text))
        .map_err(|error| Error::Unwritable(error.to_string()))
}

/// The name of the file of requests that [`emit_program`] writes beside `program`.
pub fn emitted_trace_name(program: &Path) -> String {
    // A program's strings have no escapes.
    let stem = program.file_stem().unwrap_or_default().to_string_lossy();
    stem.replace(|c: char| c == '"' || c.is_control(), "_") + ".trace.csv"
}
