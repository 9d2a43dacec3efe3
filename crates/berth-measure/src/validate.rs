//! Each physical term against the cells that isolate it. One overall error can hide two that cancel.

use std::collections::BTreeMap;

use berth_files::{Error, Result};
use berth_fit::{CalibrateOptions, Case, Figures, Scores, predict};
use berth_physics::{Profile, Replica};
use serde::Serialize;

use crate::Measurements;
use crate::floor::Floor;
use crate::record::Source;
use crate::stats::{self, Line};

/// How far a term may be from its prediction, as a share.
const DECODE_TOLERANCE: f64 = 0.15;
const TERM_TOLERANCE: f64 = 0.25;
/// After calibration, how far a group of cells may lean to one side.
const RESIDUAL_TOLERANCE: f64 = 0.10;
/// A slope is judged only if its interval is narrower than this many times the prediction.
const WIDEST_SLOPE_INTERVAL: f64 = 1.5;

/// What a microbenchmark or an earlier fit has shown of the chip.
#[derive(Clone, Copy, Debug, Default)]
pub struct Known {
    /// For one chip; the datasheet's if none.
    pub bandwidth_gb_s: Option<f64>,
    pub tflops: Option<f64>,
    /// Fitted from the records if none.
    pub floor_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// The cells cannot tell.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// `bandwidth`, `kv`, `prefill`, `tail` or `residual`.
    pub term: &'static str,
    /// Which cells it rests on.
    pub scope: String,
    pub unit: &'static str,
    pub measured: Option<f64>,
    pub predicted: Option<f64>,
    /// Measured over predicted, less one.
    pub error_pct: Option<f64>,
    pub verdict: Verdict,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ServerChecks {
    pub silicon: String,
    pub model: String,
    pub chips: u32,
    pub records: usize,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Validation {
    pub source: Source,
    pub servers: Vec<ServerChecks>,
    /// Held-out error before and after a calibration on these records.
    pub before: Scores,
    pub after: Scores,
}

/// `measurements` are of records.
pub fn validate(measurements: &Measurements, profile: &Profile, known: Known) -> Result<Validation> {
    let calibrated = measurements.calibrate(profile, &CalibrateOptions::default(), None)?;
    let mut groups: Vec<Vec<Cell>> = Vec::new();
    for case in &measurements.cases {
        let cell = Cell::new(case, profile, &calibrated.profile)?;
        let is_alike = |other: &Case| {
            (&other.model, &other.silicon, other.layout) == (&case.model, &case.silicon, case.layout)
        };
        match groups.iter_mut().find(|group| is_alike(group[0].case)) {
            Some(group) => group.push(cell),
            None => groups.push(vec![cell]),
        }
    }
    let mut servers = Vec::new();
    for cells in groups {
        let replica = cells[0].case.launched(profile).map_err(Error::new)?.serving;
        let server = Server { cells: &cells, replica: &replica, known };
        let mut checks = vec![server.bandwidth()];
        checks.extend(server.kv());
        checks.extend([server.prefill(), server.tail()]);
        checks.extend(server.residuals());
        let (silicon, model) = (replica.silicon.key.clone(), replica.model.name.clone());
        servers.push(ServerChecks {
            silicon,
            model,
            chips: replica.settings.chips(),
            records: cells.len(),
            checks,
        });
    }
    Ok(Validation {
        source: measurements.source,
        servers,
        before: calibrated.before,
        after: calibrated.after,
    })
}

#[derive(Clone, Copy)]
struct Latency {
    ttft_ms: f64,
    tpot_ms: f64,
}

struct Cell<'a> {
    case: &'a Case,
    batch: u32,
    /// The mean over the decode.
    context: f64,
    measured: Latency,
    predicted: Latency,
    calibrated: Latency,
}

impl<'a> Cell<'a> {
    fn new(case: &'a Case, prior: &Profile, calibrated: &Profile) -> Result<Self> {
        let latency = |figures: Figures| {
            let both =
                figures.ttft_ms.zip(figures.tpot_ms).ok_or_else(|| Error::new("a record has both latencies"));
            both.map(|(ttft_ms, tpot_ms)| Latency { ttft_ms, tpot_ms })
        };
        Ok(Self {
            case,
            batch: case.requests(),
            context: case.prompt_tokens + case.output_tokens / 2.0,
            measured: latency(case.measured)?,
            predicted: latency(predict(case, prior).map_err(Error::new)?)?,
            calibrated: latency(predict(case, calibrated).map_err(Error::new)?)?,
        })
    }
}

struct Server<'a> {
    cells: &'a [Cell<'a>],
    replica: &'a Replica,
    known: Known,
}

impl Server<'_> {
    fn lone_requests(&self) -> impl Iterator<Item = &Cell<'_>> {
        self.cells.iter().filter(|cell| cell.batch == 1)
    }

    fn chips(&self) -> f64 {
        f64::from(self.replica.settings.tp)
    }

    /// A lone decode reads the weights once and does little else.
    fn bandwidth(&self) -> Check {
        let rates = self.lone_requests().map(|cell| {
            let work = self.replica.work(&self.replica.decode_batch(1.0, cell.context));
            let gb_s = |tpot_ms: f64| (work.weight_bytes + work.kv_bytes) / self.chips() / tpot_ms / 1e6;
            (gb_s(cell.measured.tpot_ms), gb_s(cell.predicted.tpot_ms))
        });
        let ceiling = self.known.bandwidth_gb_s.unwrap_or(self.replica.silicon.bandwidth_gb_s);
        Check::of("bandwidth", "batch 1", "GB/s", rates.collect(), DECODE_TOLERANCE).fail_above(ceiling)
    }

    /// At one batch size, what TPOT gains with context beyond the stalls for other prompts is KV reads.
    fn kv(&self) -> Vec<Check> {
        let check = |(batch, cells): (u32, Vec<&Cell>)| {
            let kv_us = |cell: &Cell| {
                let fitting = self.replica.requests_that_fit(cell.context).max(1);
                let step = self.replica.decode_batch(fitting.min(batch.into()) as f64, cell.context);
                self.replica.cost.terms(&step).kv * 1e6
            };
            let slope = |us: &dyn Fn(&Cell) -> f64| {
                Line::through(&cells.iter().map(|cell| (cell.context, us(cell))).collect::<Vec<_>>())
            };
            let measured =
                slope(&|cell| kv_us(cell) + (cell.measured.tpot_ms - cell.predicted.tpot_ms) * 1e3);
            let predicted = slope(&kv_us).map(|line| line.slope).filter(|&slope| slope > 0.0);
            let slopes = measured.map(|line| line.slope).zip(predicted);
            let check =
                Check::of("kv", format!("batch {batch}"), "µs/token", Vec::from_iter(slopes), TERM_TOLERANCE);
            match measured.and_then(|line| line.slope_interval).zip(predicted) {
                None => check.unknown("needs more cells, at several prompt lengths"),
                Some(([low, high], predicted)) => {
                    let margin = TERM_TOLERANCE * predicted;
                    let is_ruled_out = high < predicted - margin || low > predicted + margin;
                    let is_sharp = high - low < WIDEST_SLOPE_INTERVAL * predicted;
                    if is_ruled_out || (is_sharp && check.verdict == Verdict::Pass) {
                        check
                    } else {
                        check.unknown("too noisy to tell; add --reps or longer prompts")
                    }
                }
            }
        };
        self.cells_by(|cell| cell.batch).into_iter().map(check).collect()
    }

    /// Above its floor, a lone request's TTFT is arithmetic. The longer half of the prompts shows it best.
    fn prefill(&self) -> Check {
        let floor_ms = |ttft_ms: fn(&Cell) -> f64| {
            let floor = Floor::through(
                self.lone_requests().map(|cell| (cell.case.prompt_tokens, ttft_ms(cell))).collect(),
            );
            floor.map_or(self.replica.cost.front_end_s(0.0) * 1e3, |floor| floor.floor_ms.max(0.0))
        };
        let measured_floor_ms = self.known.floor_ms.unwrap_or_else(|| floor_ms(|cell| cell.measured.ttft_ms));
        let predicted_floor_ms = floor_ms(|cell| cell.predicted.ttft_ms);
        let middle = stats::median(self.lone_requests().map(|cell| cell.case.prompt_tokens)).unwrap_or(0.0);
        let rates =
            self.lone_requests().filter(|cell| cell.case.prompt_tokens >= middle).filter_map(|cell| {
                let flops =
                    self.replica.work(&self.replica.prefill_batch(1.0, cell.case.prompt_tokens)).flops;
                let tflops = |ms: f64| (ms > 0.0).then(|| flops / self.chips() / ms / 1e9);
                tflops(cell.measured.ttft_ms - measured_floor_ms)
                    .zip(tflops(cell.predicted.ttft_ms - predicted_floor_ms))
            });
        let peak = self.replica.silicon.peak_flops(self.replica.settings.weight_dtype) / 1e12;
        let mut check = Check::of("prefill", "batch 1", "TFLOP/s", rates.collect(), TERM_TOLERANCE);
        match check.measured {
            Some(tflops) => {
                let share = tflops / peak * 100.0;
                check.note =
                    Some(format!("{share:.0}% of the peak, above a floor of {measured_floor_ms:.1} ms"));
            }
            None if middle > 0.0 => check.note = Some("no TTFT is above the floor".into()),
            None => {}
        }
        check.fail_above(self.known.tflops.unwrap_or(peak))
    }

    /// The last request of a batch waits for every prompt before it.
    fn tail(&self) -> Check {
        let batched = self.cells.iter().filter(|cell| cell.batch > 1);
        let tails = batched.map(|cell| (cell.measured.ttft_ms, cell.predicted.ttft_ms));
        Check::of("tail", "batches above 1", "ms TTFT", tails.collect(), TERM_TOLERANCE)
    }

    /// An error that calibration cannot remove, and that goes with batch or context, is missing physics.
    fn residuals(&self) -> Vec<Check> {
        let by_batch = self
            .cells_by(|cell| cell.batch)
            .into_iter()
            .map(|(batch, cells)| (format!("batch {batch}"), cells));
        let by_context = self.cells_by(|cell| (cell.context.ceil() as u32).next_power_of_two()).into_iter();
        let by_context = by_context.map(|(most, cells)| (format!("context ≤ {most}"), cells));
        let check = |(scope, cells): (String, Vec<&Cell>)| {
            let tpots = cells.iter().map(|cell| (cell.measured.tpot_ms, cell.calibrated.tpot_ms));
            Check::of("residual", scope, "ms TPOT", tpots.collect(), RESIDUAL_TOLERANCE)
        };
        by_batch.chain(by_context).map(check).collect()
    }

    fn cells_by(&self, key: impl Fn(&Cell) -> u32) -> BTreeMap<u32, Vec<&Cell<'_>>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.cells.iter().for_each(|cell| groups.entry(key(cell)).or_default().push(cell));
        groups
    }
}

impl Check {
    /// Judges the (measured, predicted) pair whose ratio is the median.
    fn of(
        term: &'static str,
        scope: impl Into<String>,
        unit: &'static str,
        mut pairs: Vec<(f64, f64)>,
        tolerance: f64,
    ) -> Self {
        pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let (measured, predicted) = pairs.get(pairs.len() / 2).copied().unzip();
        let error = measured.zip(predicted).map(|(measured, predicted)| measured / predicted - 1.0);
        let verdict =
            if error.is_some_and(|error| error.abs() <= tolerance) { Verdict::Pass } else { Verdict::Fail };
        let error_pct = error.map(|error| error * 100.0);
        let check =
            Self { term, scope: scope.into(), unit, measured, predicted, error_pct, verdict, note: None };
        if error.is_some() { check } else { check.unknown("no such cells") }
    }

    fn unknown(self, why: &str) -> Self {
        Self { verdict: Verdict::Unknown, note: Some(why.into()), ..self }
    }

    /// A rate above what the chip can do is a wrong label, however well it agrees.
    fn fail_above(self, ceiling: f64) -> Self {
        if self.measured.is_none_or(|rate| rate <= ceiling) {
            return self;
        }
        let note = format!("above the ceiling of {ceiling} {}, so a label is wrong", self.unit);
        Self { verdict: Verdict::Fail, note: Some(note), ..self }
    }
}
