//! The serQ language: from program text to a checked [`Program`].
//!
//! `syntax` reads text into a tree, `lower` resolves and types it into a [`Program`], and each module
//! of `check` enforces one static rule on the one or the other. One text is serQ 0.1.5. A deployment with a
//! workload file is serQ 0.1.6, which `syntax/pair.rs` reads into the same tree.

mod check;
mod error;
mod json;
mod limits;
mod lower;
mod options;
mod place;
pub mod program;
mod spelling;
mod syntax;
mod tree;

use std::path::Path;

pub use error::{Error, quote};
use limits::MAX_SOURCE_BYTES;
pub use options::{Options, WorkloadSource};
pub use program::Program;

/// Compiles program text. A `trace` file that it names is looked for in the working directory.
pub fn compile(source: &str, options: &Options) -> Result<Program, Error> {
    compile_in(source, Path::new(""), options)
}

/// Compiles the text of the file at `path`: a compiled program if it is named `.json`, else source whose
/// `trace` file, if any, is looked for beside it.
pub fn compile_file(path: &Path, text: &str, options: &Options) -> Result<Program, Error> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        if options.workload.is_some() {
            return Err(Error::new("a compiled program has its workload already")
                .hint("give the deployment's source text"));
        }
        return Program::from_json(text, options);
    }
    compile_in(text, path.parent().unwrap_or(Path::new("")), options)
}

fn compile_in(source: &str, folder: &Path, options: &Options) -> Result<Program, Error> {
    let workload = options.workload.as_ref();
    let workload_text = workload.map_or("", |workload| &workload.text);
    if source.len().max(workload_text.len()) > MAX_SOURCE_BYTES {
        return Err(Error::new(format!("a program's text is at most {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    let mut program = translate(source, options).map_err(|error| {
        let in_workload = error.position().is_some_and(|at| at.in_workload);
        error.quoting(if in_workload { workload_text } else { source })
    })?;
    let folder =
        workload.map_or(folder, |it| it.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("")));
    if let Some(trace) = &mut program.workload.trace {
        trace.path = folder.join(&trace.path);
    }
    options.apply(&mut program)?;
    Ok(program)
}

fn translate(source: &str, options: &Options) -> Result<Program, Error> {
    let ast = match &options.workload {
        Some(workload) => syntax::parse_pair(source, &workload.text, options)?,
        None => syntax::parse(source, options)?,
    };
    check::written(&ast)?;
    let (program, facts) = lower::lower(&ast, lower::Folding::Constants)?;
    check::compiled(&program, &facts)?;
    check::pair(&ast, &program, &facts)?;
    Ok(program)
}
