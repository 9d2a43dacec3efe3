//! `diagnose`.

use std::path::PathBuf;

use berth_catalog::Engine;
use berth_diagnose::{Server, Thresholds};
use berth_scenario::{Error, Kind, Resolved, ResolvedWorkload, Result};

use crate::{Answer, MetricsSource};

/// Each field is the flag of its name.
#[derive(Default)]
pub struct DiagnoseFiles {
    pub thresholds: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub html: Option<PathBuf>,
}

/// `progress` hears the seconds sampled of a live server, and the seconds to sample in all.
pub fn diagnose(
    resolved: &Resolved,
    source: &MetricsSource,
    files: &DiagnoseFiles,
    progress: &dyn Fn(f64, f64),
) -> Result<Answer> {
    let inputs = resolved.inputs.iter().chain(&source.scrapes).chain(&files.thresholds);
    berth_files::spare_inputs(inputs, files.out.iter().chain(&files.html))?;
    let thresholds = Thresholds::load(files.thresholds.as_deref())?;
    let asked = resolved.only_workload()?;
    // A mistaken layout is refused before the server is sampled.
    let server = described_server(asked)?;
    let targets = asked.targets()?;
    let engine = asked.changes.one::<Engine>("engine")?;
    let scrapes = source.read(engine.map(|engine| engine.kind.name()), progress)?;
    if let Some(path) = &files.out {
        berth_files::write_with(path, |out| Ok(serde_json::to_writer(out, &scrapes)?))?;
    }
    let mut diagnosis = match server {
        Some(server) => {
            let server = with_engine_seen(server, scrapes.source.adapter.as_deref());
            berth_diagnose::diagnose_and_rehearse(&scrapes, &thresholds, &server)?
        }
        None => berth_diagnose::diagnose(&scrapes, &thresholds, None),
    };
    berth_diagnose::check_targets(&mut diagnosis, &scrapes, &thresholds, &targets);
    if let Some(path) = &files.html {
        berth_files::write(path, berth_report::html::diagnosis(&diagnosis, &scrapes))?;
    }
    Ok(Answer::new(&diagnosis, berth_report::diagnosing::diagnosis(&diagnosis)))
}

/// None if the options say nothing of the server.
fn described_server(asked: &ResolvedWorkload) -> Result<Option<Server>> {
    let needs_a_model = |kind: Kind| !matches!(kind, Kind::Engine | Kind::Target);
    if asked.planned.is_none() {
        if !asked.changes.stated().any(|(option, _)| needs_a_model(option.kind)) {
            return Ok(None);
        }
        if asked.model.is_none() || asked.silicons.is_empty() {
            return Err(Error::invalid("physics and rehearsal need both --model and --silicon, or --plan"));
        }
    }
    Ok(Some(Server {
        deployment: asked.deployment()?,
        prompt_tokens: asked.changes.one("prompt")?,
        output_tokens: asked.changes.one("output")?,
        planned_tokens: asked.planned.as_ref().map(|pool| (pool.mean_prompt_tokens, pool.mean_output_tokens)),
    }))
}

/// The server with the engine that its metrics show.
fn with_engine_seen(mut server: Server, adapter: Option<&str>) -> Server {
    let layout = &mut server.deployment.serving.layout;
    let seen = adapter.and_then(|name| name.parse::<Engine>().ok());
    layout.engine = seen.filter(|seen| seen.kind != layout.engine.kind).unwrap_or(layout.engine);
    server
}
