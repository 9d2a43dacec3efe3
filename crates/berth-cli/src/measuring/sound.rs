//! `berth sound`.

use std::path::PathBuf;

use berth_catalog::Dtype;
use berth_measure::Subject;
use berth_measure::record::Source;
use berth_measure::sound::{Event, Existing, Grid, Sounding, Tally};
use berth_physics::Profile;
use berth_plan::Deployment;
use berth_scenario::{Command, ResolvedWorkload};

use super::play::play;
use super::server::ServerFlags;
use super::{exit, warn_of_mock};
use crate::estimating::flags;
use crate::exit::{Exit, Outcome};
use crate::options::{OptionFlags, TakesOptions};
use crate::output;

const GRID: &str = "Grid";
const RECORDS_FILE: &str = "traces.jsonl";

/// Measure a live OpenAI-compatible server over a grid of sizes, or under a trace
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth sound --base-url http://localhost:8000 --model llama3-8b --silicon l40s --out traces.jsonl
  berth sound --base-url http://localhost:8000 --plan plan.json --window 5m")]
pub(crate) struct Sound {
    /// The records to write [default: traces.jsonl]; under a trace, a CSV of its requests
    #[arg(long, value_name = "FILE", alias = "requests-out")]
    out: Option<PathBuf>,
    /// Replace --out if it exists
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerFlags,
    /// Requests sent together [default: 1,4,8,16,32]
    #[arg(long, value_name = "N,…", num_args = 1.., value_delimiter = ',', value_parser = flags::count, allow_negative_numbers = true, help_heading = GRID)]
    batches: Vec<u32>,
    /// Prompt lengths in tokens [default: 512,2048,7680, or less for a short context]
    #[arg(long, value_name = "N,…", num_args = 1.., value_delimiter = ',', value_parser = flags::count, allow_negative_numbers = true, help_heading = GRID)]
    prompts: Vec<u32>,
    /// Output lengths in tokens [default: 128,256, or less for a short context]
    #[arg(long, value_name = "N,…", num_args = 1.., value_delimiter = ',', value_parser = flags::count, allow_negative_numbers = true, help_heading = GRID)]
    outputs: Vec<u32>,
    /// How often each cell is measured
    #[arg(long, value_name = "N", default_value = "3", value_parser = flags::count, allow_negative_numbers = true, help_heading = GRID)]
    reps: u32,
    /// Measure only the cells that --out does not have yet
    #[arg(long, help_heading = GRID)]
    resume: bool,
    /// Draw the records from the cost model, with noise; no server is needed
    #[arg(long, conflicts_with = "base_url", help_heading = GRID)]
    mock: bool,
    #[command(flatten)]
    options: OptionFlags<Self>,
    /// Bytes of a weight, in place of --weight-dtype: 2, 1 or 0.5
    #[arg(long, value_name = "BYTES", value_parser = dtype_of_bytes, conflicts_with = "weight_dtype", allow_negative_numbers = true)]
    weight_bytes: Option<Dtype>,
    /// Bytes of a number in the KV cache, in place of --kv-dtype: 2 or 1
    #[arg(long, value_name = "BYTES", value_parser = dtype_of_bytes, conflicts_with = "kv_dtype", allow_negative_numbers = true)]
    kv_bytes: Option<Dtype>,
}

impl TakesOptions for Sound {
    const COMMAND: Command = Command::Sound;
}

fn dtype_of_bytes(text: &str) -> Result<Dtype, String> {
    let bytes = super::positive(text)?;
    if (0.4..=4.0).contains(&bytes) { Ok(Dtype::nearest(bytes)) } else { Err("must be from 0.5 to 4".into()) }
}

impl Sound {
    pub(super) fn run(self) -> Outcome {
        let resolved = self.options.resolve()?;
        let asked = resolved.only_workload()?;
        let (subject, deployment) = self.deployment(asked)?;
        // A saved plan's own traffic is played only when a flag asks for it, such as --window.
        if !asked.changes.mentions_traffic() {
            if deployment.serving.replicas > 1 {
                output::note("a grid measures one replica, so --base-url must not be the fleet's router");
            }
            return self.grid(&subject, &deployment.profile, asked.changes.one("seed")?.unwrap_or(0));
        }
        if self.mock
            || self.resume
            || [&self.batches, &self.prompts, &self.outputs].iter().any(|n| !n.is_empty())
        {
            return Err(Exit::bad_input(
                "traffic cannot go with --batches, --prompts, --outputs, --resume or --mock, which are for a grid",
            ));
        }
        if let Some(out) = self.out.as_ref().filter(|out| out.exists() && !self.overwrite) {
            return Err(Exit::bad_input(format!(
                "{} already exists; replace it with --overwrite",
                out.display()
            )));
        }
        berth_files::spare_inputs(&resolved.inputs, &self.out)?;
        play(&mut self.server.connect(&subject)?, &deployment, asked, self.out.as_deref(), self.json)
    }

    /// One replica, and the fleet of them.
    fn deployment(&self, asked: &ResolvedWorkload) -> Outcome<(Subject, Deployment)> {
        let mut fleet = asked.deployment()?;
        let (model, silicon, mut layout) =
            (fleet.model.clone(), fleet.serving.silicon.clone(), fleet.serving.layout);
        // A size that the checkpoint already has does not change its type.
        let differing = |bytes: Option<Dtype>, own: Dtype| bytes.filter(|dtype| dtype.bits() != own.bits());
        layout.weight_dtype = differing(self.weight_bytes, model.weight_dtype()).or(layout.weight_dtype);
        layout.kv_dtype = differing(self.kv_bytes, model.kv_dtype.unwrap_or(model.dtype)).or(layout.kv_dtype);
        let mut subject = Subject { model, silicon, layout };
        if asked.planned.is_none() && !asked.changes.states_chips() {
            subject = subject.on_fewest_chips()?;
            subject.assumed_chips().iter().for_each(output::note);
        }
        fleet.serving.layout = subject.layout;
        Ok((subject, fleet))
    }

    fn grid(&self, subject: &Subject, profile: &Profile, seed: u64) -> Outcome {
        let (batches, prompts, outputs) = (self.batches.clone(), self.prompts.clone(), self.outputs.clone());
        let grid = Grid { batches, prompts, outputs, reps: self.reps, seed };
        let existing = match (self.resume, self.overwrite) {
            (true, _) => Existing::Resume,
            (_, true) => Existing::Overwrite,
            _ => Existing::Refuse,
        };
        let source = if self.mock { Source::Mock } else { Source::Measured };
        let out = self.out.clone().unwrap_or(RECORDS_FILE.into());
        let sounding = Sounding::new(subject, grid, source, &out, existing).map_err(exit)?;
        let mut server = (!self.mock).then(|| self.server.connect(subject)).transpose()?;

        let bar = output::progress(0);
        let tell = |event: Event| match event {
            Event::Starting { cell, done, of } => {
                bar.set_length(of as u64);
                bar.set_position(done as u64);
                bar.set_message(cell.to_string());
            }
            Event::Warning(warning) => bar.suspend(|| output::warning(warning)),
        };
        let tally = match &mut server {
            Some(server) => sounding.measure(server, tell),
            None => sounding.mock(profile, tell),
        };
        bar.finish_and_clear();
        let tally = tally.map_err(exit)?;
        warn_of_mock(source);
        match self.json {
            true => output::json(&tally)?,
            false => output::text(berth_report::measuring::sounding(&tally, &out.to_string_lossy()))?,
        }
        verdict(&tally)
    }
}

/// A grid with a hole in it is not an answer, though every finished cell is kept.
fn verdict(tally: &Tally) -> Outcome {
    const RESUME: &str = "finished cells are kept; --resume measures the rest";
    let Tally { cells, cells_failed, cells_refused, failures, .. } = tally;
    match &tally.stopped {
        Some(why) => Err(Exit::failed(format!("{why}; {RESUME}"))),
        None if *cells_failed > 0 => {
            Err(Exit::failed(format!("{cells_failed} of {cells} cells failed ({failures}); {RESUME}")))
        }
        None if *cells_refused > 0 => {
            Err(Exit::bad_input(format!("{cells_refused} of {cells} cells were refused")))
        }
        None => Ok(()),
    }
}
