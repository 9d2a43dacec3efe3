//! A saved plan as the files that start it, on Kubernetes or with Docker Compose.
//!
//! The files are renderings of the plan's [`Launch`](berth_plan::launch::Launch), as its shell lines are. Nothing
//! here talks to a cluster.

mod compose;
mod container;
mod folder;
mod kubernetes;
mod names;
mod options;
mod platforms;
mod pool;

use std::path::{Path, PathBuf};

use berth_scenario::{Result, SavedPool};
use serde::Serialize;
use serde_json::Value;

pub use options::{DeployOptions, Platform};

/// What `berth deploy` did.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Deployed {
    pub files: Vec<PathBuf>,
    /// The shell command that starts what the files describe.
    pub start_command: String,
    /// Where clients reach each pool once it runs.
    pub endpoints: Vec<String>,
    /// What the cluster or host must have, and what else to know, in sentences.
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Rendered {
    files: Vec<File>,
    endpoints: Vec<String>,
    notes: Vec<String>,
}

struct File {
    name: String,
    text: String,
}

impl File {
    fn yaml(name: String, title: &str, documents: &[Value]) -> Self {
        let title = on_one_line(title);
        // Folding a long argument over several lines would make it hard to copy.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let yaml =
            serde_saphyr::to_string_multiple_with_options(documents, options).expect("JSON values are YAML");
        Self { name, text: format!("# {title}. Written by `berth deploy`.\n{yaml}") }
    }
}

/// A comment may hold users' names, and YAML ends it at several characters besides a newline.
fn on_one_line(comment: &str) -> String {
    comment.replace(|c: char| c.is_control() || c.is_whitespace(), " ")
}

fn render(saved: &[SavedPool], options: &DeployOptions) -> Result<Rendered> {
    options.check()?;
    let mut pools = pool::pools(saved, options)?;
    let mut rendered = Rendered::default();
    match options.to {
        Platform::Kubernetes => {
            pools.iter().try_for_each(|pool| kubernetes::render(pool, options, &mut rendered))?
        }
        Platform::Compose => compose::render(&mut pools, options, &mut rendered)?,
    }
    let mut notes = Vec::new();
    for note in rendered.notes.drain(..).chain(pools.into_iter().flat_map(|pool| pool.notes)) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    Ok(Rendered { notes, ..rendered })
}

/// All that [`deploy`] would write as one stream of YAML documents, with its notes as comments at the top.
pub fn as_one_file(saved: &[SavedPool], options: &DeployOptions) -> Result<String> {
    let Rendered { files, notes, .. } = render(saved, options)?;
    let comments: String = notes.iter().map(|note| format!("# {}\n", on_one_line(note))).collect();
    Ok(comments + &files.into_iter().map(|file| file.text).collect::<Vec<_>>().join("---\n"))
}

/// Writes the files that start a plan's pools into `folder`.
pub fn deploy(saved: &[SavedPool], options: &DeployOptions, folder: &Path) -> Result<Deployed> {
    let Rendered { files, endpoints, mut notes } = render(saved, options)?;
    let files = folder::write(&files, folder, options.force)?;
    let others = folder::other_manifests(folder, &files);
    if let (Platform::Kubernetes, Some(other)) = (options.to, others.first()) {
        notes.push(format!(
            "The folder also holds {}, which kubectl would apply with these files.",
            other.display()
        ));
    }
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let start_command = match options.to {
        Platform::Kubernetes => format!("kubectl apply -f {}", quoted(folder)),
        Platform::Compose => format!("docker compose -f {} up -d", quoted(&files[0])),
    };
    Ok(Deployed { files, start_command, endpoints, notes })
}
