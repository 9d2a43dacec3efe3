//! The flags that set up a program's run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use berth_files::{excerpt, parse_duration_s, parse_number, parse_whole};
use berth_lang::{Options, WorkloadSource};

use crate::exit::{Exit, Outcome};

#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// The workload file of a serQ 0.1.6 program, whose deployment is PROGRAM
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
    /// How long to simulate, in the program's time; `10m` is 600. Optional with `arrive trace`
    #[arg(long, value_name = "TIME", value_parser = time, allow_negative_numbers = true)]
    horizon: Option<f64>,
    /// Leave the time before this out of the statistics [default: 0]
    #[arg(long, value_name = "TIME", value_parser = time, allow_negative_numbers = true)]
    warmup: Option<f64>,
    /// Seed of the random streams [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// End once this many sessions have come and gone
    #[arg(long, value_name = "N", value_parser = parse_whole, allow_negative_numbers = true)]
    arrivals: Option<u64>,
    /// Give an input of `args.number` a constant expression; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Replace the body of an expression `def`; may be repeated
    #[arg(long, value_name = "NAME=BODY", value_parser = pair)]
    def: Vec<(String, String)>,
    /// Replace or supply the workload's trace: of requests with `arrive trace`, else of sessions
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl RunFlags {
    pub fn options(self, never_run: bool) -> Outcome<Options> {
        let Self { workload: path, horizon, warmup, seed, arrivals, set, def, trace } = self;
        let (sets, defs) = (once_each(set, "--set")?, once_each(def, "--def")?);
        let workload =
            path.as_ref().map(berth_files::read_text).transpose()?.map(|text| WorkloadSource { text, path });
        Ok(Options { horizon, warmup, seed, arrivals, trace, sets, defs, workload, never_run })
    }
}

fn time(text: &str) -> berth_files::Result<f64> {
    let has_unit =
        text.starts_with(|first: char| !first.is_alphabetic()) && text.ends_with(char::is_alphabetic);
    if has_unit { parse_duration_s(text) } else { parse_number(text) }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write a name, `=` and its value")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn once_each(pairs: Vec<(String, String)>, flag: &str) -> Outcome<BTreeMap<String, String>> {
    let mut given = BTreeMap::new();
    for (key, value) in pairs {
        if given.insert(key.clone(), value).is_some() {
            return Err(Exit::bad_input(format!("{flag} gives {} twice", excerpt(&key))));
        }
    }
    Ok(given)
}
