//! `berth sound`.

use std::path::PathBuf;
use std::time::Duration;

use berth_catalog::Dtype;
use berth_measure::Subject;
use berth_measure::client::Endpoint;
use berth_measure::record::Source;
use berth_measure::sound::{Claim, Event, Existing, Grid, Server, Sounding, Tally};
use berth_physics::Profile;

use super::{exit, warn_of_mock};
use crate::estimating::flags::{self, LayoutFlags, MODEL_HELP, ProfileFlag, SILICON_HELP};
use crate::exit::{Exit, Outcome};
use crate::output;

const SERVER: &str = "Server";
const GRID: &str = "Grid";
const RECORDS_FILE: &str = "traces.jsonl";
const MAX_TIMEOUT_S: f64 = 86_400.0;

/// Measure a live OpenAI-compatible server over a grid of sizes, or under a trace
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth sound --base-url http://localhost:8000 --model llama3-8b --silicon l40s --out traces.jsonl
  berth sound --base-url http://localhost:8000 --plan plan.json --trace conv.csv --window 5m")]
pub(crate) struct Sound {
    #[arg(long, help = MODEL_HELP)]
    model: String,
    #[arg(long, help = SILICON_HELP)]
    silicon: String,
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
    profile: ProfileFlag,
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
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Bytes of a weight, in place of --weight-dtype: 2, 1 or 0.5
    #[arg(long, value_name = "BYTES", value_parser = dtype_of_bytes, conflicts_with = "weight_dtype", allow_negative_numbers = true)]
    weight_bytes: Option<Dtype>,
    /// Bytes of a number in the KV cache, in place of --kv-dtype: 2 or 1
    #[arg(long, value_name = "BYTES", value_parser = dtype_of_bytes, conflicts_with = "kv_dtype", allow_negative_numbers = true)]
    kv_bytes: Option<Dtype>,
}

#[derive(clap::Args)]
#[command(next_help_heading = SERVER)]
struct ServerFlags {
    /// Where the server is, such as http://localhost:8000
    #[arg(long, value_name = "URL", required_unless_present = "mock")]
    base_url: Option<String>,
    /// The model's name on the server [default: the only one that it lists]
    #[arg(long, value_name = "NAME")]
    model_id: Option<String>,
    /// Use /v1/chat/completions in place of /v1/completions
    #[arg(long)]
    chat: bool,
    /// A bearer token; safer in the environment, where OPENAI_API_KEY also serves
    #[arg(long, value_name = "KEY", env = "BERTH_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// The longest that one request may take
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = timeout, allow_negative_numbers = true)]
    timeout: Duration,
    /// Go on even if the server describes another model than --model
    #[arg(long)]
    trust_model: bool,
}

fn dtype_of_bytes(text: &str) -> Result<Dtype, String> {
    let bytes = super::positive(text)?;
    if (0.4..=4.0).contains(&bytes) { Ok(Dtype::nearest(bytes)) } else { Err("must be from 0.5 to 4".into()) }
}

/// A bare number is seconds.
fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = berth_files::parse_number(text).or_else(|_| berth_files::parse_duration_s(text));
    match seconds.map_err(|error| error.to_string())? {
        seconds if seconds > 0.0 && seconds <= MAX_TIMEOUT_S => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("must be above 0 and at most a day".into()),
    }
}

impl ServerFlags {
    fn endpoint(&self) -> Outcome<Endpoint> {
        let key = self.api_key.clone().filter(|key| !key.is_empty());
        let key = key.or_else(|| std::env::var("OPENAI_API_KEY").ok());
        let url = self.base_url.as_deref().unwrap_or_default();
        Endpoint::new(url, key.as_deref(), self.chat, self.timeout).map_err(exit)
    }

    fn connect(&self, subject: &Subject) -> Outcome<Server> {
        let weight_dtype = subject.replica(Profile::built_in())?.settings.weight_dtype;
        let claim = Claim { model_id: self.model_id.clone(), weight_dtype, trust: self.trust_model };
        let server = Server::connect(&self.endpoint()?, &subject.model, &claim).map_err(exit)?;
        server.warnings.iter().for_each(output::warning);
        Ok(server)
    }
}

impl Sound {
    pub(super) fn run(self) -> Outcome {
        let subject = self.subject()?;
        self.grid(&subject, self.seed.unwrap_or(0))
    }

    fn subject(&self) -> Outcome<Subject> {
        let (model, silicon) = (flags::model(&self.model)?, flags::silicon(&self.silicon)?);
        let mut layout = self.layout.layout()?;
        // A size that the checkpoint already has does not change its type.
        let differing = |bytes: Option<Dtype>, own: Dtype| bytes.filter(|dtype| dtype.bits() != own.bits());
        layout.weight_dtype = differing(self.weight_bytes, model.weight_dtype()).or(layout.weight_dtype);
        layout.kv_dtype = differing(self.kv_bytes, model.kv_dtype.unwrap_or(model.dtype)).or(layout.kv_dtype);
        let subject = Subject { model: model.into(), silicon: silicon.into(), layout };
        if self.layout.split.tp.or(self.layout.split.pp).is_some() {
            return Ok(subject);
        }
        let subject = subject.on_fewest_chips()?;
        subject.assumed_chips().iter().for_each(output::note);
        Ok(subject)
    }

    fn grid(&self, subject: &Subject, seed: u64) -> Outcome {
        let (batches, prompts, outputs) = (self.batches.clone(), self.prompts.clone(), self.outputs.clone());
        let grid = Grid { batches, prompts, outputs, reps: self.reps, seed };
        let existing = match (self.resume, self.overwrite) {
            (true, _) => Existing::Resume,
            (_, true) => Existing::Overwrite,
            _ => Existing::Refuse,
        };
        let source = if self.mock { Source::Mock } else { Source::Measured };
        let (out, profile) = (self.out.clone().unwrap_or(RECORDS_FILE.into()), self.profile.load()?);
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
            None => sounding.mock(&profile, tell),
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
