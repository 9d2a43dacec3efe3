//! The traffic that a user asks for, and its loading.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use berth_files::{Error, Input, Result, thousands};
use serde::{Deserialize, Serialize};

use crate::trace::{MAX_REQUESTS, MAX_SPAN_S, MAX_TOKENS};
use crate::window::Window;
use crate::{MAX_TRACE_BYTES, TimeUnit, TooLong, Trace, read, synthetic};

const RATES_PER_S: RangeInclusive<f64> = 1e-4..=1e5;
const RATE_SCALES: RangeInclusive<f64> = 1e-6..=1e6;
const SPREADS: RangeInclusive<f64> = 0.0..=10.0;
const BURSTINESSES: RangeInclusive<f64> = 1e-3..=1e6;

/// Either a trace file, or a rate and lengths. Each field is the command line's flag of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traffic {
    pub trace: Option<PathBuf>,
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
    /// How many synthetic requests, or how many of a trace's first.
    pub requests: Option<u64>,
    pub seed: Option<u64>,
    /// `10m..20m`, `1h..`, `10m` or `busiest:10m`.
    pub window: Option<String>,
    pub rate_scale: Option<f64>,
    pub too_long: Option<TooLong>,
    pub time_column: Option<String>,
    pub time_unit: Option<TimeUnit>,
    pub prompt_column: Option<String>,
    pub output_column: Option<String>,
    pub block_tokens: Option<u32>,
}

/// At least one request, the first at time 0.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub trace: Trace,
    pub origin: Origin,
    /// What was dropped or changed, to be told to the user.
    pub notes: Vec<String>,
}

/// Where the requests came from, and what was left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// None for synthetic traffic.
    pub file: Option<String>,
    /// The trace's format, or how synthetic traffic was drawn.
    pub format: String,
    /// Rows with no prompt or no output.
    pub failed_rows: u64,
    pub failed_prompt_tokens: u64,
    pub clipped_requests: u64,
    pub dropped_requests: u64,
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
        if let Some(path) = &self.trace {
            return self.load_from(Input::open(path, MAX_TRACE_BYTES)?, context_tokens);
        }
        self.check_ranges()?;
        self.shape(self.draw()?, context_tokens)
    }

    /// [`Traffic::load`] with this input as the trace.
    pub fn load_from(&self, input: Input<'_>, context_tokens: Option<u32>) -> Result<Loaded> {
        self.check_ranges()?;
        let lengths =
            [self.prompt.map(|_| "prompt"), self.output.map(|_| "output"), self.spread.map(|_| "spread")];
        refuse(lengths, "is for synthetic traffic, and a trace has its own lengths")?;
        let name = input.name().to_owned();
        let (mut loaded, timed) = read::read(input, self)?;
        if timed {
            refuse([self.burstiness.map(|_| "burstiness")], "cannot change a trace that has its own times")?;
        } else {
            let rate = self.rate.ok_or_else(|| {
                Error::new("the trace has no arrival times")
                    .remedy("give a rate with `--rate`, or name the times with `--time-column`")
                    .in_file(&name)
            })?;
            self.time(&mut loaded.trace, rate)?;
            loaded.origin.format += &format!(" lengths, {}", self.arrivals());
        }
        self.shape(loaded, context_tokens).map_err(|error| error.in_file(name))
    }

    fn check_ranges(&self) -> Result<()> {
        let tokens = || 1.0..=MAX_TOKENS as f64;
        let ranges = [
            ("rate", self.rate, RATES_PER_S),
            ("rate-scale", self.rate_scale, RATE_SCALES),
            ("spread", self.spread, SPREADS),
            ("burstiness", self.burstiness, BURSTINESSES),
            ("prompt", self.prompt.map(f64::from), tokens()),
            ("output", self.output.map(f64::from), tokens()),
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

    fn window(&self) -> Result<Option<Window>> {
        self.window.as_deref().map(Window::parse).transpose().map_err(|error| error.about("`--window`"))
    }

    fn draw(&self) -> Result<Loaded> {
        let (Some(rate), Some(prompt), Some(output)) = (self.rate, self.prompt, self.output) else {
            let cause = match (self.rate, self.prompt, self.output) {
                (None, None, None) => "no traffic is given",
                (None, ..) => "`--rate` is missing",
                (_, None, _) => "`--prompt` is missing",
                _ => "`--output` is missing",
            };
            return Err(
                Error::new(cause).remedy("give `--trace FILE`, or `--rate`, `--prompt` and `--output`")
            );
        };
        let reading = [
            self.time_column.as_ref().map(|_| "time-column"),
            self.prompt_column.as_ref().map(|_| "prompt-column"),
            self.output_column.as_ref().map(|_| "output-column"),
            self.time_unit.map(|_| "time-unit"),
            self.block_tokens.map(|_| "block-tokens"),
        ];
        refuse(reading, "needs `--trace`")?;
        let count = self.requests.unwrap_or_else(|| synthetic::default_requests(rate));
        let spread = self.spread.unwrap_or(0.0);
        let requests = synthetic::lengths(count, prompt, output, spread, self.seed.unwrap_or(0))?;
        let mut trace = Trace::new(requests);
        self.time(&mut trace, rate)?;
        let lengths =
            if spread > 0.0 { format!("lengths with spread {spread}") } else { "fixed lengths".into() };
        let origin =
            Origin { format: format!("synthetic: {}, {lengths}", self.arrivals()), ..Origin::default() };
        Ok(Loaded { trace, origin, notes: Vec::new() })
    }

    fn time(&self, trace: &mut Trace, rate: f64) -> Result<()> {
        synthetic::time(&mut trace.requests, rate, self.burstiness.unwrap_or(1.0), self.seed.unwrap_or(0))
    }

    fn arrivals(&self) -> String {
        match self.burstiness {
            None | Some(1.0) => "Poisson arrivals".to_owned(),
            Some(shape) => format!("arrivals with burstiness {shape}"),
        }
    }

    /// Cuts, then fits to the context, then changes the rate.
    fn shape(&self, mut loaded: Loaded, context_tokens: Option<u32>) -> Result<Loaded> {
        let rate_before = loaded.trace.rate_rps();
        if let Some(window) = self.window()? {
            loaded.trace = window.cut(&loaded.trace)?;
        }
        if let Some(count) = self.requests.filter(|&count| count < loaded.trace.requests.len() as u64) {
            loaded.trace = loaded.trace.slice(0..count as usize);
        }
        // Drawn times are at the rate already.
        let rate =
            self.rate.filter(|rate| rate_before.is_none_or(|before| (before / rate - 1.0).abs() > 1e-9));
        let to_rate = match (rate, loaded.trace.rate_rps()) {
            (Some(asked), Some(own)) => asked / own,
            (Some(_), None) if loaded.trace.requests.len() > 1 => {
                return Err(Error::new("`--rate` cannot spread requests that all arrive at once"));
            }
            _ => 1.0,
        };
        if let Some(context_tokens) = context_tokens {
            loaded.fit(context_tokens, self.too_long)?;
        }
        loaded.trace.scale_rate(to_rate * self.rate_scale.unwrap_or(1.0));
        if !(..=MAX_SPAN_S).contains(&loaded.trace.duration_s()) {
            return Err(Error::new("the traffic would last more than ten years").remedy("raise its rate"));
        }
        Ok(loaded)
    }
}

/// Refuses the first of these flags that is given.
fn refuse<const N: usize>(flags: [Option<&str>; N], reason: &str) -> Result<()> {
    flags.into_iter().flatten().next().map_or(Ok(()), |flag| Err(Error::new(format!("`--{flag}` {reason}"))))
}
