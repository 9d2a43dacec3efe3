//! The scrapes that vLLM would have exposed during a replay, with its habits: prompts are counted at the
//! first token, and queue times when a request ends.

mod engine;
mod histogram;

use std::io::Read;
use std::path::Path;

use berth_files::{Error, Result, thousands};
use berth_plan::Replay;

use crate::scrape::SIMULATED_AT;
use engine::Engine;

const MAX_FILES: usize = 100_000;

/// The time and text of a scrape for each of the replay's samples. Each replica that decodes is an `engine`.
pub fn simulated_scrapes(replay: &Replay) -> impl Iterator<Item = (f64, String)> {
    scrapes_between(replay, 0.0, f64::MAX)
}

pub(crate) fn scrapes_between(
    replay: &Replay,
    start_s: f64,
    end_s: f64,
) -> impl Iterator<Item = (f64, String)> {
    let replicas = replay.samples.first().map_or(0, |sample| sample.replicas.len());
    let mut served = vec![Vec::new(); replicas];
    for request in &replay.served {
        if let Some(own) = served.get_mut(usize::from(request.replica)) {
            own.push(request);
        }
    }
    let mut engines: Vec<_> =
        served.into_iter().enumerate().map(|(index, own)| Engine::new(&replay.fleet, index, own)).collect();
    replay.samples.iter().filter(move |sample| (start_s..=end_s).contains(&sample.time_s)).map(
        move |sample| {
            let mut families = engines.iter_mut().zip(&sample.replicas).map(|(engine, state)| {
                engine.advance(sample.time_s);
                engine.families(state)
            });
            // The lines of a family stay together, under one TYPE.
            let mut all = families.next().unwrap_or_default();
            for more in families {
                all.iter_mut().zip(more).for_each(|(family, more)| family.lines += &more.lines);
            }
            let body = all.iter().map(|it| format!("# TYPE vllm:{} {}\n{}", it.name, it.kind, it.lines));
            (sample.time_s, format!("{SIMULATED_AT}{} s\n{}", sample.time_s, body.collect::<String>()))
        },
    )
}

/// Writes them as `00000.prom`, `00001.prom`, … in a folder, and gives their number. They replace earlier
/// simulated scrapes there; a folder that holds real ones is refused.
pub fn write_scrapes(folder: &Path, replay: &Replay) -> Result<usize> {
    let failed = |cause: std::io::Error| Error::new(cause).in_file(folder.display());
    if replay.samples.len() > MAX_FILES {
        let cause = format!("that would be over {} scrapes", thousands(MAX_FILES as u64));
        return Err(Error::new(cause).remedy("raise --metrics-interval"));
    }
    std::fs::create_dir_all(folder).map_err(failed)?;
    let mut earlier = std::collections::BTreeSet::new();
    for entry in folder.read_dir().map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        if path.extension().is_some_and(|extension| extension == "prom") {
            let mut head = [0; SIMULATED_AT.len()];
            let read = std::fs::File::open(&path).and_then(|mut file| file.read_exact(&mut head));
            if read.is_err() || head != SIMULATED_AT.as_bytes() {
                let error = Error::new("this is not a simulated scrape, and would be mixed with them");
                return Err(error.in_file(path.display()).remedy("give another folder"));
            }
            earlier.insert(path);
        }
    }
    for (index, (_, text)) in simulated_scrapes(replay).enumerate() {
        let path = folder.join(format!("{index:05}.prom"));
        berth_files::write(&path, text)?;
        earlier.remove(&path);
    }
    earlier.into_iter().try_for_each(std::fs::remove_file).map_err(failed)?;
    Ok(replay.samples.len())
}
