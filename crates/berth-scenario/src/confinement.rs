//! What a [`Loader`] may do for a scenario that someone else sends.

use std::collections::HashSet;
use std::io::BufRead;
use std::path::Path;

use berth_catalog::{PriceOptions, Prices};
use berth_files::{Input, excerpt, thousands};
use berth_traffic::{Loaded, Traffic};

use crate::error::{Error, Result};
use crate::loader::Loader;
use crate::options::{Kind, Options};

/// A steady state plays about this many requests for each client or open session.
const REQUESTS_FOR_EACH_CLIENT: u64 = 20;
/// A log may spend more than one line on a request, so lines are refused later than requests are.
const LINES_FOR_EACH_REQUEST: u64 = 2;

/// A confined loader finds names only among its supplied files, in the catalog and on the hub. It asks no
/// server that a scenario names, and refuses traffic that would take much memory.
#[derive(Clone, Debug)]
pub struct Confinement {
    /// Paths that whoever runs the loader has named. They alone are read from the disk, under this very spelling.
    pub granted_paths: HashSet<String>,
    pub max_requests: u64,
    /// Of a supplied file once it is unzipped.
    pub max_unzipped_bytes: u64,
}

/// Only the wording of a refusal depends on this guess.
pub(crate) fn looks_like_a_file(name: &str) -> bool {
    let ending = Path::new(name).extension().unwrap_or_default();
    ["toml", "json", "gguf"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        || name.starts_with(['/', '.', '~'])
}

pub(crate) fn not_uploaded(name: &str) -> berth_files::Error {
    berth_files::Error::new(format!("no file called {} has been uploaded", excerpt(name)))
        .remedy("upload it, since the server reads no path that a request names")
}

impl Loader {
    pub(crate) fn reads_from_disk(&self, name: &str) -> bool {
        let is_granted =
            self.confinement.as_ref().is_none_or(|confined| confined.granted_paths.contains(name));
        is_granted && !self.files.contains_key(name)
    }

    pub(crate) fn supplied_text(&self, name: &str) -> Result<String> {
        Ok(Input::from_bytes(name, self.files.get(name).ok_or_else(|| not_uploaded(name))?)?.text()?)
    }

    pub(crate) fn refuse_addresses(&self, options: &Options) -> Result<()> {
        match options.stated().find(|(option, _)| option.kind == Kind::Address) {
            Some((option, _)) if self.confinement.is_some() => Err(Error::invalid(format!(
                "`{}` names a server, which a request may not do; save its traffic with `berth traffic --out`, \
                 and upload that file",
                option.key
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn confined_prices(
        &self,
        confinement: &Confinement,
        sources: &[String],
        options: &PriceOptions,
    ) -> Result<(Prices, Vec<String>)> {
        let is_entry = |source: &&str| source.contains('=') && !self.has_file(Path::new(source));
        let (entries, lists): (Vec<_>, Vec<_>) = sources.iter().map(String::as_str).partition(is_entry);
        let open = |name: &str| match self.files.get(name) {
            Some(bytes) => Input::from_reader(name, &bytes[..], confinement.max_unzipped_bytes),
            None if self.reads_from_disk(name) => Input::open(name, confinement.max_unzipped_bytes),
            None => Err(not_uploaded(name)),
        };
        Ok(Prices::from_sources(&entries, &lists, options, open)?)
    }

    /// Reads or draws the requests. Whatever shows that they will be too many is checked before they are made.
    pub(crate) fn traffic_within_limits(
        &self,
        traffic: &Traffic,
        context_tokens: Option<u32>,
    ) -> Result<Loaded> {
        let Some(confinement) = &self.confinement else { return self.traffic(traffic, context_tokens) };
        let growth = traffic.grow.unwrap_or(1.0).max(1.0);
        let clients = f64::from(traffic.concurrency.unwrap_or(0)) * growth;
        confinement.check_requests(traffic.requests.unwrap_or(0) as f64, "lower `--requests`")?;
        confinement.check_requests(clients * REQUESTS_FOR_EACH_CLIENT as f64, "lower `--concurrency`")?;
        if let Some(path) = &traffic.trace {
            let name = path.to_string_lossy();
            match self.supplied_file(path) {
                Some(bytes) => confinement.check_size_of_trace(&name, bytes)?,
                None if self.reads_from_disk(&name) => {}
                None => return Err(not_uploaded(&name).into()),
            }
        }
        if growth > 1.0 && traffic.trace.is_some() {
            let before = self.traffic(&Traffic { grow: None, ..traffic.clone() }, context_tokens)?;
            // Of a load curve, only as many requests are drawn as can be simulated.
            if before.curve.is_none() {
                confinement.check_requests(before.trace.requests.len() as f64 * growth, "lower `--grow`")?;
            }
        }
        let loaded = self.traffic(traffic, context_tokens)?;
        confinement.check_requests(loaded.trace.requests.len() as f64, "take a part with `--window`")?;
        Ok(loaded)
    }
}

impl Confinement {
    fn check_requests(&self, requests: f64, remedy: &str) -> Result<()> {
        if requests <= self.max_requests as f64 {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "this traffic comes to {} requests, and the server takes at most {}; {remedy}, or use the command line",
            thousands(requests as u64),
            thousands(self.max_requests)
        )))
    }

    fn check_size_of_trace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let max_lines = self.max_requests * LINES_FOR_EACH_REQUEST;
        let refusal = |cause: String| {
            berth_files::Error::new(cause).in_file(name).remedy("the command line reads larger files")
        };
        let mut text = Input::from_reader(name, bytes, self.max_unzipped_bytes)?.into_reader();
        for _ in 0..=max_lines {
            if text.skip_until(b'\n').map_err(|error| refusal(error.to_string()))? == 0 {
                return Ok(());
            }
        }
        Err(refusal(format!("the server reads at most {} lines", thousands(max_lines))).into())
    }
}
