//! The traffic that a user asks for, and its loading.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use berth_files::{Error, Input, Result, thousands};
use serde::{Deserialize, Serialize};

use crate::read::{self, Recorded, Recording};
use crate::trace::{MAX_REQUESTS, MAX_SPAN_S, MAX_TOKENS};
use crate::window::Window;
use crate::{LoadCurve, Origin, Preset, TimeUnit, TooLong, Trace};

const RATES_PER_S: RangeInclusive<f64> = 1e-4..=1e5;
const RATE_SCALES: RangeInclusive<f64> = 1e-6..=1e6;
const SPREADS: RangeInclusive<f64> = 0.0..=10.0;
const BURSTINESSES: RangeInclusive<f64> = 1e-3..=1e6;
const GROWTHS: RangeInclusive<f64> = 1e-3..=1e4;
const MAX_TURNS: f64 = 100_000.0;
const MAX_THINK_S: f64 = 7.0 * 86_400.0;
/// Why a trace is refused that only a rate or a number of users would make readable.
pub const NO_ARRIVAL_TIMES: &str = "the trace has no arrival times";
/// The most clients or open sessions.
pub const MAX_CONCURRENCY: u32 = 1_000_000;

/// Either a trace file, or a load and lengths. Each field is the command line's flag of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traffic {
    pub trace: Option<PathBuf>,
    /// The address of a Prometheus server that has the load. `berth-prometheus` reads such traffic.
    pub prometheus: Option<String>,
    /// How many of the last seconds are read from Prometheus.
    pub since: Option<f64>,
    /// Filters on the labels of Prometheus' series.
    pub label: Vec<String>,
    /// Requests a second. A trace with times is sped up or slowed down to it.
    pub rate: Option<f64>,
    /// Mean tokens of a synthetic prompt.
    pub prompt: Option<u32>,
    /// Mean tokens of a synthetic output.
    pub output: Option<u32>,
    /// Standard deviation of synthetic lengths over their mean; 0 by default.
    pub spread: Option<f64>,
    /// Shape of the gamma distribution of gaps: 1, the default, is Poisson, and less is burstier.
    pub burstiness: Option<f64>,
    /// Published figures for the lengths, turns and pauses that are not stated.
    pub workload: Option<Preset>,
    /// The turns of a synthetic session, whose first prompt is `prompt`.
    pub turns: Option<u32>,
    /// What each later turn adds to the last prompt and its answer; 0 by default.
    pub turn_tokens: Option<u32>,
    /// Seconds between an answer and the next turn; 0 by default.
    pub think: Option<f64>,
    /// Clients, or sessions that are open at once, in place of arrival times.
    pub concurrency: Option<u32>,
    /// Seconds at the start whose requests are served but left out of every figure.
    pub warmup: Option<f64>,
    /// This many times the users, over the same hours.
    pub grow: Option<f64>,
    /// Takes each turn for a request of its own.
    pub no_sessions: bool,
    /// How many synthetic requests, or how many of a trace's first.
    pub requests: Option<u64>,
    pub seed: Option<u64>,
    /// `10m..20m`, `1h..`, `10m` or `busiest:10m`.
    pub window: Option<String>,
    pub rate_scale: Option<f64>,
    pub too_long: Option<TooLong>,
    /// The one model whose rows are read from a log.
    pub only_model: Option<String>,
    pub time_column: Option<String>,
    pub time_unit: Option<TimeUnit>,
    pub prompt_column: Option<String>,
    pub output_column: Option<String>,
    pub block_tokens: Option<u32>,
    /// No flag sets this. Sessions at a rate warm up for long enough to settle on a fleet whose mean answer takes
    /// this long.
    #[serde(skip)]
    pub slowest_answer_s: Option<f64>,
}

/// At least one request, the first at time 0.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub trace: Trace,
    /// The load curve that the requests were drawn from, cut and scaled as the flags say. Unless it
    /// [is drawn whole](LoadCurve::is_drawn_whole), the trace is only its busiest stretch.
    pub curve: Option<LoadCurve>,
    pub origin: Origin,
    /// What was dropped or changed, to be told to the user.
    pub notes: Vec<String>,
}

impl Trace {
    /// The requests of a trace file that needs no options.
    pub fn read(path: impl AsRef<Path>) -> Result<Loaded> {
        Traffic { trace: Some(path.as_ref().to_owned()), ..Traffic::default() }.load(None)
    }
}

impl Traffic {
    /// Reads or draws the requests. With a context, none of them is longer than it.
    pub fn load(&self, context_tokens: Option<u32>) -> Result<Loaded> {
        self.check_ranges()?;
        let querying = [self.since.map(|_| "since"), self.label.first().map(|_| "label")];
        refuse(querying, "needs `--prometheus URL`, which a saved plan does not keep")?;
        if let Some(path) = &self.trace {
            return self.load_recording(read::read_path(path, self)?, context_tokens);
        }
        let reading = [
            self.only_model.as_ref().map(|_| "only-model"),
            self.time_column.as_ref().map(|_| "time-column"),
            self.prompt_column.as_ref().map(|_| "prompt-column"),
            self.output_column.as_ref().map(|_| "output-column"),
            self.time_unit.map(|_| "time-unit"),
            self.block_tokens.map(|_| "block-tokens"),
        ];
        let traffic = self.with_growth_folded_in(false);
        traffic.check_ranges().map_err(|error| error.remedy("lower `--grow`"))?;
        let generated = traffic.generate(context_tokens)?;
        refuse(reading, "needs `--trace`")?;
        traffic.arrange(generated, false, context_tokens)
    }

    /// [`Traffic::load`] with this input as the trace.
    pub fn load_from(&self, input: Input<'_>, context_tokens: Option<u32>) -> Result<Loaded> {
        self.check_ranges()?;
        self.load_recording(read::read(input, self)?, context_tokens)
    }

    fn load_recording(&self, recording: Recording, context_tokens: Option<u32>) -> Result<Loaded> {
        let Recording { recorded, origin, notes } = recording;
        let name = origin.file.clone().unwrap_or_default();
        let loaded = match recorded {
            Recorded::Curve { curve, counts_are_made_up: false } => {
                self.load_curve(curve, origin, notes, context_tokens)
            }
            Recorded::Curve { curve, counts_are_made_up: true } => {
                Self { rate: None, prompt: None, output: None, ..self.clone() }.load_curve(
                    curve,
                    origin,
                    notes,
                    context_tokens,
                )
            }
            Recorded::Requests { trace, timed } => {
                let lengths = [
                    self.prompt.map(|_| "prompt"),
                    self.output.map(|_| "output"),
                    self.spread.map(|_| "spread"),
                ];
                let reason = "is for synthetic traffic, and a trace has its own lengths";
                refuse(lengths, reason).and(refuse(self.session_flags(), reason))?;
                let loaded = Loaded { trace, curve: None, origin, notes };
                self.with_growth_folded_in(true).arrange_trace(loaded, timed, context_tokens)
            }
        };
        loaded.map_err(|error| error.in_file(name))
    }

    /// The given flags that shape synthetic sessions.
    pub(crate) fn session_flags(&self) -> [Option<&str>; 4] {
        [
            self.workload.map(|_| "workload"),
            self.turns.map(|_| "turns"),
            self.turn_tokens.map(|_| "turn-tokens"),
            self.think.map(|_| "think"),
        ]
    }

    fn arrange_trace(&self, mut loaded: Loaded, timed: bool, context_tokens: Option<u32>) -> Result<Loaded> {
        self.check_ranges().map_err(|error| error.remedy("lower `--grow`"))?;
        if self.no_sessions {
            loaded.trace.forget_sessions();
        }
        if timed {
            refuse([self.burstiness.map(|_| "burstiness")], "cannot change a trace that has its own times")?;
        } else if self.demand().is_none() {
            return Err(Error::new(NO_ARRIVAL_TIMES).remedy(
                "give a rate with `--rate` or users with `--concurrency`, or name the times with `--time-column`",
            ));
        } else {
            self.give_times(&mut loaded.trace)?;
            loaded.origin.format +=
                &self.rate.map_or(String::new(), |_| format!(" lengths, {}", self.arrivals()));
        }
        self.arrange(loaded, timed, context_tokens)
    }

    pub(crate) fn check_ranges(&self) -> Result<()> {
        let tokens = || 1.0..=MAX_TOKENS as f64;
        let ranges = [
            ("rate", self.rate, RATES_PER_S),
            ("rate-scale", self.rate_scale, RATE_SCALES),
            ("spread", self.spread, SPREADS),
            ("burstiness", self.burstiness, BURSTINESSES),
            ("prompt", self.prompt.map(f64::from), tokens()),
            ("output", self.output.map(f64::from), tokens()),
            ("turns", self.turns.map(f64::from), 1.0..=MAX_TURNS),
            ("turn-tokens", self.turn_tokens.map(f64::from), 0.0..=MAX_TOKENS as f64),
            ("think", self.think, 0.0..=MAX_THINK_S),
            ("concurrency", self.concurrency.map(f64::from), 1.0..=MAX_CONCURRENCY.into()),
            ("warmup", self.warmup, 0.0..=MAX_SPAN_S),
            ("grow", self.grow, GROWTHS),
            ("block-tokens", self.block_tokens.map(f64::from), tokens()),
            ("requests", self.requests.map(|count| count as f64), 1.0..=MAX_REQUESTS as f64),
        ];
        for (flag, value, range) in ranges {
            if let Some(value) = value.filter(|value| !range.contains(value)) {
                let value = berth_files::compact(value);
                let (least, most) = (range.start(), thousands(*range.end() as u64));
                return Err(Error::new(format!("`--{flag}` is {value}, but must be from {least} to {most}")));
            }
        }
        self.window().map(drop)
    }

    pub(crate) fn window(&self) -> Result<Option<Window>> {
        self.window.as_deref().map(Window::parse).transpose().map_err(|error| error.about("`--window`"))
    }

    pub(crate) fn arrivals(&self) -> String {
        match self.burstiness {
            None | Some(1.0) => "Poisson arrivals".to_owned(),
            Some(shape) => format!("arrivals with burstiness {shape}"),
        }
    }
}

/// Refuses the first of these flags that is given.
pub(crate) fn refuse<const N: usize>(flags: [Option<&str>; N], reason: &str) -> Result<()> {
    flags.into_iter().flatten().next().map_or(Ok(()), |flag| Err(Error::new(format!("`--{flag}` {reason}"))))
}
