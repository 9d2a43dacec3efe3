//! The console log of vLLM or SGLang, to a neutral trace.
//!
//! Only numbers are taken from the engines' own status lines. Every other line is skipped and is never
//! repeated in a message, since it may hold a prompt.

mod clock;
mod line;
mod samples;
mod sglang;
mod vllm;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use berth_files::{Error, Input, Result, thousands};

use crate::scrape::Adapter;
use crate::trace::{
    Kind, MAX_REPLICAS, MAX_SAMPLES, MAX_VALUE, NeutralTrace, Replica, Signal, Source, SourceKind,
};
use crate::words::count;
use clock::{Clock, Stamp};
use line::{Content, Message, Origin, Scope, Status};
use samples::{Engine, Second, Values};

/// A log is read as a stream, so this bounds time and not memory.
pub(crate) const MAX_LOG_BYTES: u64 = 8 << 30;
/// A status line is a few hundred bytes. The rest of a longer line is skipped.
const MAX_LINE_BYTES: usize = 8 << 10;
/// A line with one of these before its message logs a request, and the message is part of the prompt.
const REQUEST_LOG_PHRASES: [&str; 9] = [
    "Received request",
    "Receive:",
    "Finish:",
    "prompt:",
    "prompt=",
    "prompt\"",
    "text=",
    "content':",
    "content\":",
];

/// Whether a text has a status line of either engine.
pub(crate) fn has_status_line(text: &str) -> bool {
    let is_status = |(_, message): (Engine, Message)| matches!(message.content, Content::Status(_));
    text.split(['\n', '\r']).any(|line| parse_line(&plain_text(line)).is_some_and(is_status))
}

/// A line without its colour codes, and without the no-break spaces of a copy from a web page.
fn plain_text(line: &str) -> Cow<'_, str> {
    if !line.contains(['\x1b', '\u{a0}']) {
        return line.into();
    }
    anstream::adapter::strip_str(line).to_string().replace('\u{a0}', " ").into()
}

fn parse_line(line: &str) -> Option<(Engine, Message<'_>)> {
    let (engine, message) = match vllm::parse(line) {
        Some(message) => (Engine::Vllm, message),
        None => (Engine::Sglang, sglang::parse(line)?),
    };
    let is_quoted = REQUEST_LOG_PHRASES.iter().any(|phrase| message.prefix.contains(phrase));
    (!is_quoted).then_some((engine, message))
}

/// The container that printed a line, as `docker compose logs` (`vllm-1 | …`) and `kubectl logs --prefix`
/// (`[pod/NAME/CONTAINER] …`) name it. Empty if the line names none.
fn container_name(prefix: &str) -> &str {
    let pod = || prefix.strip_prefix("[pod/")?.split_once('/').map(|(pod, _)| pod);
    let service = || prefix.split_once('|').map(|(service, _)| service.trim());
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    pod().or_else(service).filter(is_name).unwrap_or_default()
}

/// The lines that one container printed in one file.
#[derive(Default)]
struct ServerLog {
    clock: Clock,
    /// The limits that were printed at each start, by their time.
    startups: BTreeMap<i64, Values>,
    timed: BTreeMap<Origin, BTreeMap<i64, Second>>,
    /// Lines without a time, in their order. They are used only if no line has one.
    untimed: BTreeMap<Origin, Vec<Second>>,
}

impl ServerLog {
    /// Adds a status line, and says whether it starts a new sample.
    fn add(&mut self, status: Status, time_s: Option<i64>) -> bool {
        let Some(time_s) = time_s else {
            let lines = self.untimed.entry(status.origin).or_default();
            let mut second = Second::default();
            second.add(status);
            lines.extend(Some(second).filter(Second::has_status));
            return true;
        };
        let seconds = self.timed.entry(status.origin).or_default();
        let is_new = !seconds.contains_key(&time_s);
        seconds.entry(time_s).or_default().add(status);
        is_new
    }

    fn period_s(&self) -> Option<(i64, i64)> {
        let first = self.timed.values().filter_map(|seconds| seconds.keys().next()).min()?;
        let last = self.timed.values().filter_map(|seconds| seconds.keys().next_back()).max()?;
        Some((*first, *last))
    }

    /// Adds the lines of another file of the same server.
    fn absorb(&mut self, other: Self) {
        self.startups.extend(other.startups);
        other.timed.into_iter().for_each(|(origin, more)| self.timed.entry(origin).or_default().extend(more));
        other
            .untimed
            .into_iter()
            .for_each(|(origin, more)| self.untimed.entry(origin).or_default().extend(more));
    }

    /// The lines of each replica: those of its lowest rank, and no sum over replicas that have their own.
    fn take_replicas(&mut self) -> BTreeMap<Scope, BTreeMap<i64, Second>> {
        let mut replicas = BTreeMap::new();
        for (origin, seconds) in std::mem::take(&mut self.timed) {
            if seconds.values().any(Second::has_status) {
                replicas.entry(origin.scope).or_insert(seconds);
            }
        }
        if replicas.keys().any(|scope| matches!(scope, Scope::Replica(_))) {
            replicas.retain(|scope, _| !matches!(scope, Scope::SumOf(_)));
        }
        replicas
    }
}

/// Console logs as they are read.
#[derive(Default)]
pub struct ConsoleLogs {
    /// By engine and container, and then by file.
    servers: BTreeMap<(Engine, String), Vec<(String, ServerLog)>>,
    samples: usize,
    incomplete_lines: usize,
}

impl ConsoleLogs {
    /// Reads one file. Files whose times overlap are different servers, and others are parts of one log.
    pub fn read(&mut self, input: Input) -> Result<()> {
        let file = input.name().to_owned();
        let mut reader = input.into_reader();
        let mut servers: BTreeMap<(Engine, String), ServerLog> = BTreeMap::new();
        let mut line = Vec::new();
        let samples_before = self.samples;
        while next_line(&mut reader, &mut line).map_err(|error| Error::new(error).in_file(&file))? {
            let text = String::from_utf8_lossy(&line);
            let text = plain_text(&text);
            let Some((engine, Message { prefix, content })) = parse_line(&text) else { continue };
            let server = servers.entry((engine, container_name(prefix).to_owned())).or_default();
            let time_s = Stamp::last_in(prefix).and_then(|stamp| server.clock.seconds(stamp));
            match content {
                Content::Status(status) => self.samples += usize::from(server.add(status, time_s)),
                Content::Startup(limits) => {
                    let after_last_line_s = server.clock.last_s().map_or(i64::MIN, |last_s| last_s + 1);
                    server.startups.entry(time_s.unwrap_or(after_last_line_s)).or_default().extend(limits);
                }
                Content::Incomplete => self.incomplete_lines += 1,
            }
            if self.samples.max(server.startups.len()) > MAX_SAMPLES || servers.len() > MAX_REPLICAS {
                return Err(too_large().in_file(file));
            }
        }
        if self.samples == samples_before {
            return Err(self.no_status_line().in_file(file));
        }
        for (key, server) in servers {
            self.servers.entry(key).or_default().push((file.clone(), server));
        }
        Ok(())
    }

    fn no_status_line(&self) -> Error {
        if self.incomplete_lines > 0 {
            return Error::new("its status lines lack fields, as if they were cut or wrapped")
                .remedy("save the log with `docker logs` or `kubectl logs`, and not from a terminal");
        }
        Error::new("it holds neither Prometheus text nor the status lines of vLLM or SGLang").remedy(format!(
            "give the body of the server's /metrics, or a log with `{}`, `{}` or `{}` lines",
            vllm::STATUS,
            sglang::PREFILL,
            sglang::DECODE
        ))
    }

    /// `engine` chooses one, where the logs are of both. `interval_s` is the time between lines that have no time.
    pub fn into_trace(self, engine: Option<&str>, interval_s: Option<f64>) -> Result<NeutralTrace> {
        let engine = self.choose_engine(engine)?;
        let mut notes = Vec::new();
        let mut servers = separate_servers(self.servers.into_iter().filter(|((own, _), _)| *own == engine));
        let mut stated_interval_s = None;
        if servers.iter().all(|(_, server)| server.timed.is_empty()) {
            if engine == Engine::Sglang {
                return Err(Error::new(
                    "the lines carry no time, and SGLang prints them at no fixed interval",
                )
                .remedy("copy whole lines, with the time in brackets before each"));
            }
            let interval_s = interval_s.unwrap_or(vllm::INTERVAL_S).round().max(1.0);
            notes.push(format!("The lines carry no time, so they are taken to be {interval_s} s apart."));
            stated_interval_s = Some(interval_s);
            for (_, server) in &mut servers {
                for (origin, lines) in std::mem::take(&mut server.untimed) {
                    server.timed.insert(origin, (0..).step_by(interval_s as usize).zip(lines).collect());
                }
            }
        }

        let mut replicas = Vec::new();
        let mut sample_count = 0;
        for (instance, mut server) in servers {
            for (scope, seconds) in server.take_replicas() {
                let samples = samples::samples(engine, seconds, &server.startups, stated_interval_s);
                let copies = if let Scope::SumOf(count) = scope { count as usize } else { 1 };
                sample_count += copies * samples.len();
                if sample_count > 2 * MAX_SAMPLES || replicas.len() + copies > MAX_REPLICAS {
                    return Err(too_large());
                }
                let labels = (!instance.is_empty()).then(|| ("instance".to_owned(), instance.clone()));
                replicas.extend(replicas_of(
                    engine,
                    scope,
                    Replica { labels: labels.into_iter().collect(), samples },
                ));
            }
        }
        let start_s = replicas.iter().map(|replica| replica.samples[0].t_s).reduce(f64::min);
        let start_s = start_s.ok_or_else(|| Error::new("no line of the log shows the running requests"))?;
        for sample in replicas.iter_mut().flat_map(|replica| &mut replica.samples) {
            sample.t_s -= start_s;
            sample.values.retain(|_, value| (0.0..=MAX_VALUE).contains(value));
        }
        if self.incomplete_lines > 0 {
            notes.push(format!(
                "Left out as cut or wrapped: {}.",
                count(self.incomplete_lines as f64, "status line")
            ));
        }
        notes.extend(caveats(engine, &replicas));
        let adapter = Some(adapter_name(engine).to_owned());
        Ok(NeutralTrace::new(
            Source { kind: SourceKind::Console, adapter, notes, ..Source::default() },
            replicas,
        ))
    }

    fn choose_engine(&self, named: Option<&str>) -> Result<Engine> {
        let has_lines =
            |files: &[(String, ServerLog)]| files.iter().any(|(_, it)| it.timed.len() + it.untimed.len() > 0);
        let found: BTreeSet<_> =
            self.servers.iter().filter(|(_, files)| has_lines(files)).map(|(key, _)| key.0).collect();
        let names = found.iter().map(|&engine| adapter_name(engine)).collect::<Vec<_>>().join(" and ");
        match named.map(Adapter::engine).transpose()? {
            Some(adapter) => (found.into_iter().find(|&engine| adapter_name(engine) == adapter.name))
                .ok_or_else(|| Error::new(format!("this is a log of {names}, not {}", adapter.name))),
            None if found.len() > 1 => {
                Err(Error::new(format!("the log has lines of {names}")).remedy("choose one with --engine"))
            }
            None => found.first().copied().ok_or_else(|| self.no_status_line()),
        }
    }
}

/// Reads the start of the next line into `line`, and says whether there was one. A carriage return ends a line
/// too, as it does for a progress bar.
fn next_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> std::io::Result<bool> {
    line.clear();
    loop {
        let buffered = reader.fill_buf()?;
        if buffered.is_empty() {
            return Ok(!line.is_empty());
        }
        let end = buffered.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let length = end.unwrap_or(buffered.len());
        line.extend_from_slice(&buffered[..length.min(MAX_LINE_BYTES - line.len())]);
        reader.consume(length + usize::from(end.is_some()));
        if end.is_some() {
            return Ok(true);
        }
    }
}

fn too_large() -> Error {
    let most = thousands(MAX_SAMPLES as u64);
    Error::new(format!("the log has over {most} seconds with a status line, or over {MAX_REPLICAS} replicas"))
        .remedy("give the part around the trouble, as with `docker logs --since 2h`")
}

fn adapter_name(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => "vllm",
        Engine::Sglang => "sglang",
    }
}

/// Each server with its name. A container's files are one server, unless their times overlap.
fn separate_servers(
    containers: impl Iterator<Item = ((Engine, String), Vec<(String, ServerLog)>)>,
) -> Vec<(String, ServerLog)> {
    let mut servers = Vec::new();
    for ((_, container), files) in containers {
        let mut periods: Vec<_> = files.iter().filter_map(|(_, server)| server.period_s()).collect();
        periods.sort_unstable();
        if periods.windows(2).any(|pair| pair[1].0 < pair[0].1) {
            let named = |(file, server)| (format!("{file} {container}").trim_end().to_owned(), server);
            servers.extend(files.into_iter().map(named));
        } else {
            let mut whole = ServerLog::default();
            files.into_iter().for_each(|(_, part)| whole.absorb(part));
            servers.push((container, whole));
        }
    }
    servers
}

/// The replicas behind one scheduler's lines, labelled as the engine's metrics would label them.
fn replicas_of(engine: Engine, scope: Scope, mut replica: Replica) -> Vec<Replica> {
    let numbers = match scope {
        Scope::WholeServer => return vec![replica],
        Scope::Replica(number) => number..=number,
        Scope::SumOf(count) => {
            let values = replica.samples.iter_mut().flat_map(|sample| &mut sample.values);
            for (_, total) in
                values.filter(|(signal, _)| matches!(signal.kind(), Kind::Level | Kind::Counter))
            {
                *total /= f64::from(count);
            }
            0..=count - 1
        }
    };
    let label = if engine == Engine::Vllm { "engine" } else { "dp_rank" };
    let numbered = |number: u32| {
        let mut replica = replica.clone();
        replica.labels.insert(label.into(), number.to_string());
        replica
    };
    numbers.map(numbered).collect()
}

/// What a reader must know of figures that come from these lines.
fn caveats(engine: Engine, replicas: &[Replica]) -> Vec<String> {
    let samples = || replicas.iter().flat_map(|replica| &replica.samples);
    let exceeds = |signal, least| samples().any(|sample| sample.get(signal) > Some(least));
    let mut notes = Vec::new();
    if exceeds(Signal::SilentS, 0.0) {
        notes.push(
            "Rates and means leave out the time in which the log is silent, as it is on an idle server.",
        );
    }
    if engine == Engine::Vllm && exceeds(Signal::PrefixHitRatio, 0.2) && !exceeds(Signal::Completions, 0.0) {
        notes.push(
            "Older vLLM releases count cached tokens in the prompt throughput, so prefill may be overstated.",
        );
    }
    if engine == Engine::Sglang && !exceeds(Signal::OutputTokens, 0.0) {
        notes.push("The log has no `Decode batch` line, so the little output that there was is not counted.");
    }
    notes.into_iter().map(String::from).collect()
}
