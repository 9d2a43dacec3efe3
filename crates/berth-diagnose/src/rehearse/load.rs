//! Requests that would leave the observed metrics.

use berth_files::{Error, Result};
use berth_physics::Replica;
use berth_plan::{Percentiles, Workload};
use berth_traffic::{Request, Trace};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::lengths::LengthDistribution;
use super::server::Server;
use crate::diagnosis::Diagnosis;
use crate::finding::{Class, Verdict};
use crate::physics::lengths;
use crate::rehearsal::Load;
use crate::trace::{Histogram, Signal};
use crate::window::{Window, add_buckets, in_flight};
use crate::words::number;

/// Enough for a p99 in a steady state.
const STEADY_REQUESTS: f64 = 2_000.0;
const MAX_REQUESTS: f64 = 200_000.0;
/// Each client of a closed loop sends at least this many requests.
const ROUNDS: f64 = 8.0;
/// With fewer completions, tokens give the rate more exactly than requests do.
const COUNTABLE: f64 = 50.0;
/// Fewer cache hits are not worth simulating.
const MIN_HIT_RATIO: f64 = 0.02;

/// A load with the requests that make it up.
pub(super) struct RebuiltLoad {
    pub(super) load: Load,
    /// Requests always wait, so that throughput is the server's capacity.
    pub(super) saturated: bool,
    /// Requests that ended while the server was watched.
    pub(super) completed: f64,
    pub(super) completion_rps: f64,
    /// The stretch of an overload that was watched; a steady load is the same at any time.
    pub(super) watched_s: Option<(f64, f64)>,
    trace: Trace,
}

impl RebuiltLoad {
    pub(super) fn new(
        diagnosis: &Diagnosis,
        windows: &[Window],
        saturated: bool,
        server: &Server,
        hardware: &Replica,
        assumptions: &mut Vec<String>,
    ) -> Result<Self> {
        let figures = &diagnosis.figures;
        let output_tok_s = figures.output_tok_s.filter(|rate| *rate > 0.0);
        let output_tok_s =
            output_tok_s.ok_or_else(|| Error::new("no output was counted, so there is no load"))?;
        let (prompt, output) = mean_lengths(diagnosis, windows, server, assumptions)?;
        let span_s = diagnosis.period.end_s - diagnosis.period.start_s;
        let counted = figures.completion_rps.filter(|_| figures.completed >= Some(COUNTABLE));
        let completion_rps = counted.unwrap_or(output_tok_s / output);

        let grows =
            diagnosis.findings.iter().any(|it| it.class == Class::Queue && it.verdict == Verdict::Supported);
        let rise: f64 = windows.iter().filter_map(|window| Some(window.backlog_trend()?.rise)).sum();
        let waiting = figures.waiting.unwrap_or(0.0);
        let overloaded = grows && rise > 0.0;
        let clients = (saturated && !overloaded)
            .then(|| windows.iter().map(median_in_flight).sum::<f64>().round().max(1.0));
        let rate = completion_rps + if overloaded { rise / span_s } else { 0.0 };
        // An overload is started from an empty server, as long before the first sample as its backlog took.
        let lead_s = ((waiting - rise / 2.0) / rise * span_s).max(0.0);
        let spans_s = match clients {
            _ if overloaded => [lead_s, span_s],
            Some(clients) => [0.0, STEADY_REQUESTS.max(ROUNDS * clients) / rate],
            None => [0.0, STEADY_REQUESTS.max(ROUNDS * figures.running.unwrap_or(0.0)) / rate],
        };
        if !(1.0..=MAX_REQUESTS).contains(&(rate * (spans_s[0] + spans_s[1]))) {
            return Err(Error::new(format!(
                "the load is not between 1 and {} requests",
                number(MAX_REQUESTS)
            )));
        }

        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut arrivals_s = Vec::new();
        for (start_s, span_s) in [0.0, spans_s[0]].into_iter().zip(spans_s) {
            // A Poisson process with a known count is that many uniform draws.
            arrivals_s
                .extend((0..(rate * span_s).ceil() as usize).map(|_| start_s + span_s * rng.random::<f64>()));
        }
        arrivals_s.sort_by(f64::total_cmp);
        let count = arrivals_s.len();
        let [prompts, outputs] = [(Histogram::Prompt, prompt), (Histogram::Output, output)]
            .map(|(histogram, mean)| draw_lengths(windows, histogram, mean, count, &mut rng));
        let longest =
            hardware.pool.longest_request().min(hardware.settings.max_model_len.into()).max(2) as u32;
        let requests =
            arrivals_s.into_iter().zip(prompts).zip(outputs).map(|((arrival_s, prompt), output)| {
                let prompt_tokens = prompt.min(longest - 1);
                Request { arrival_s, prompt_tokens, output_tokens: output.min(longest - prompt_tokens) }
            });
        let trace = Trace::new(requests.collect());

        let shared =
            figures.prefix_hit_ratio.filter(|ratio| *ratio >= MIN_HIT_RATIO).map(|ratio| ratio * prompt);
        let shared_prefix_tokens = shared.map(|tokens| (tokens as u32).clamp(1, longest - 1));
        assumptions.extend(
            shared.map(|it| format!("Cache hits are one prefix of {} tokens that all share.", number(it))),
        );
        let load = Load {
            concurrency: clients.map(|clients| clients as u32),
            arrival_rps: clients.is_none().then_some(rate),
            overload_s: overloaded.then_some(lead_s + span_s),
            prompt_tokens: prompt,
            output_tokens: output,
            shared_prefix_tokens,
            requests: count,
        };
        let watched_s = overloaded.then_some((lead_s, lead_s + span_s));
        Ok(Self { load, saturated, completed: completion_rps * span_s, completion_rps, watched_s, trace })
    }

    pub(super) fn workload(&self) -> Workload<'_> {
        let mut workload = Workload::new(&self.trace);
        workload.concurrency = self.load.concurrency;
        workload.shared_prefix_tokens = self.load.shared_prefix_tokens;
        workload
    }
}

/// The median ignores the samples in which the clients start and stop.
fn median_in_flight(window: &Window) -> f64 {
    Percentiles::of(window.samples.iter().filter_map(in_flight)).map_or(0.0, |requests| requests.p50)
}

fn mean_lengths(
    diagnosis: &Diagnosis,
    windows: &[Window],
    server: &Server,
    assumptions: &mut Vec<String>,
) -> Result<(f64, f64)> {
    let mut figures = diagnosis.figures.clone();
    figures.prompt_tokens = server.prompt_tokens.map(f64::from).or(figures.prompt_tokens);
    figures.output_tokens = server.output_tokens.map(f64::from).or(figures.output_tokens);
    let remedy = "give --prompt and --output";
    if let (None, None, Some(planned)) = (figures.prompt_tokens, figures.output_tokens, server.planned_tokens)
    {
        assumptions
            .push(format!("The metrics show no lengths, so they are the plan's; {remedy} if they differ."));
        return Ok(planned);
    }
    let (prompt, output) = lengths(&windows[0], &figures)
        .ok_or_else(|| Error::new("the metrics do not show how long requests are").remedy(remedy))?;
    let output = figures.output_tokens.map_or(output, |known| known.max(1.0));
    if figures.prompt_tokens.is_none() || figures.output_tokens.is_none() {
        let why = match windows[0].total(Signal::Completions) {
            Some(_) => "No request ended",
            None => "The engine counts no requests",
        };
        assumptions.push(format!("{why}, so their lengths are inferred; {remedy} if you know them."));
    }
    Ok((prompt, output))
}

/// Lengths with this mean and the histogram's shape, in random order.
fn draw_lengths(
    windows: &[Window],
    histogram: Histogram,
    mean: f64,
    count: usize,
    rng: &mut ChaCha8Rng,
) -> Vec<u32> {
    let mut buckets = Vec::new();
    windows.iter().for_each(|window| add_buckets(&mut buckets, window.buckets(histogram).iter().copied()));
    let total: f64 = windows.iter().filter_map(|window| window.total(histogram.sum_and_count().1)).sum();
    let shape = LengthDistribution::new(&buckets, total, mean);
    let mut lengths: Vec<_> = (0..count).map(|at| shape.quantile((at as f64 + 0.5) / count as f64)).collect();
    lengths.shuffle(rng);
    let scale = mean * count as f64 / lengths.iter().sum::<f64>();
    lengths.into_iter().map(|tokens| ((tokens * scale).round() as u32).max(1)).collect()
}
