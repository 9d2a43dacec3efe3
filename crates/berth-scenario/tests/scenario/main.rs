//! Scenarios from each of their sources, and the files that are generated from the options.

mod files;
mod generated;
mod layers;
mod saved;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use berth_scenario::{Loader, Options, Remark};
use serde_json::Value;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn options(table: Value) -> Options {
    let mut options = Options::default();
    for (key, value) in table.as_object().unwrap() {
        options.set(key, value).unwrap();
    }
    options
}

fn loader() -> (Loader, Receiver<Remark>) {
    let (tell, remarks) = mpsc::channel();
    (Loader::new(move |remark| drop(tell.send(remark))), remarks)
}
