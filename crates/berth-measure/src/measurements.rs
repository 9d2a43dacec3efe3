//! Records, benchmark results and tables of cases, as the cases that the cost model is fitted to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_catalog::{Engine, Model, Silicon};
use berth_files::{Error, Input, Result, excerpt, same_name};
use berth_fit::{CalibrateOptions, Calibrated, Case, CaseTable, Figures, Load, Simulator, Stat};
use berth_physics::{Layout, Profile};

use crate::Subject;
use crate::import::{self, MAX_RESULT_BYTES, Run};
use crate::record::{self, Record, Source};

/// A client limit shapes the load if the run kept at least this share of it busy.
const BINDING_SHARE: f64 = 0.8;
/// Servers that one set of records may be of.
const MAX_SUBJECTS: usize = 1000;

/// What the user knows and a file may not say.
#[derive(Default)]
pub struct Given<'a> {
    pub model: Option<Model>,
    /// Measurements that name another accelerator are left out.
    pub silicon: Option<Silicon>,
    /// For records, these replace the catalog's models of the same name.
    pub own_models: Vec<Model>,
    /// Puts the user's flags over the layout that a file gives.
    pub layout: Option<&'a dyn Fn(Layout) -> Layout>,
    /// Whether those flags say how many chips a replica has.
    pub states_chips: bool,
    /// The rest is for benchmark results only.
    pub replicas: Option<u32>,
    pub concurrency: Option<u32>,
    pub rate_rps: Option<f64>,
    /// A folder of `ORG--NAME.json` configs, for tables.
    pub models: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Measurements {
    pub source: Source,
    pub cases: Vec<Case>,
    /// What was left out, and what is doubtful.
    pub warnings: Vec<String>,
}

impl Measurements {
    /// Each file may be records, a benchmark result or a table of cases.
    pub fn read(paths: &[PathBuf], given: &Given) -> Result<Self> {
        let mut all = Self::default();
        for (index, path) in paths.iter().enumerate() {
            let in_file = |error: Error| error.in_file(path.display());
            let one = Self::read_one(path, given).map_err(in_file)?;
            all.source = if index == 0 { one.source } else { all.source };
            record::one_source([all.source, one.source]).map_err(in_file)?;
            all.cases.extend(one.cases);
            all.warnings.extend(one.warnings);
        }
        if all.cases.is_empty() {
            let why = all.warnings.first().map_or(String::new(), |warning| format!(": {warning}"));
            return Err(Error::new(format!("there is no measurement to use{why}")));
        }
        Ok(all)
    }

    fn read_one(path: &Path, given: &Given) -> Result<Self> {
        let input = Input::open(path, MAX_RESULT_BYTES)?;
        let head = String::from_utf8_lossy(input.head()).to_lowercase();
        if import::is_json(&head) && ["\"measured_t", "\"model_name\""].iter().any(|key| head.contains(key)) {
            Self::of_records(&record::parse(input)?, given)
        } else if import::is_result(&head) {
            let imported = import::parse(input)?;
            let mut found = Self::of_runs(&imported.runs, given)?;
            found.warnings.extend(imported.refused.iter().map(Error::to_string));
            found.warnings.extend(imported.runs.iter().flat_map(Run::located_warnings));
            Ok(found)
        } else {
            Self::of_table(CaseTable::from_input(input, given.models.as_deref())?, given)
        }
    }

    pub fn of_records(records: &[Record], given: &Given) -> Result<Self> {
        let mut found =
            Self { source: record::one_source(records.iter().map(|r| r.source))?, ..Self::default() };
        let mut subjects: Vec<(&Record, Subject)> = Vec::new();
        for record in records {
            if !found.is_of_wanted_silicon(&record.silicon, given) {
                continue;
            }
            let known = subjects.iter().position(|(earlier, _)| earlier.has_subject_of(record));
            if known.is_none() {
                if subjects.len() == MAX_SUBJECTS {
                    return Err(Error::new(format!("the records are of more than {MAX_SUBJECTS} servers")));
                }
                subjects.push((record, found.subject_of(record, given)?));
            }
            let (_, subject) = &subjects[known.unwrap_or(subjects.len() - 1)];
            let mut case = subject.burst(record.batch, record.avg_prompt_tokens, record.avg_output_tokens);
            case.measured.ttft_ms = Some(record.measured_ttft_ms);
            case.measured.tpot_ms = Some(record.measured_tpot_ms);
            case.check()?;
            found.cases.push(case);
        }
        Ok(found)
    }

    fn subject_of(&mut self, record: &Record, given: &Given) -> Result<Subject> {
        let own_model = given.own_models.iter().find(|model| model.name == record.model_name);
        let own_model = own_model.filter(|_| !record.describes_model());
        let model = own_model.cloned().map_or_else(|| record.model(given.model.as_ref()), Ok)?;
        let silicon = given.silicon.clone().map_or_else(|| record.silicon(), Ok)?;
        let layout = record.layout(&model)?;
        self.subject_under_flags(model.into(), silicon.into(), layout, record.states_layout(), given)
    }

    /// The file's layout under the user's flags; on the fewest chips that run it, if neither says how many.
    fn subject_under_flags(
        &mut self,
        model: Arc<Model>,
        silicon: Arc<Silicon>,
        layout: Layout,
        states_chips: bool,
        given: &Given,
    ) -> Result<Subject> {
        let subject = Subject { model, silicon, layout: given.over(layout) };
        if states_chips || given.states_chips {
            return Ok(subject);
        }
        let subject = subject.on_fewest_chips().map_err(Error::new)?;
        if let Some(assumed) = subject.assumed_chips() {
            self.warn_once(assumed);
        }
        Ok(subject)
    }

    pub fn of_runs(runs: &[Run], given: &Given) -> Result<Self> {
        let mut found = Self::default();
        for run in runs {
            let place = run.place();
            if run.server.speculative {
                found
                    .warnings
                    .push(format!("{place}: left out, since speculative decoding hides the step's time"));
                continue;
            }
            let case = found.case_of(run, given).and_then(|case| case.check().map(|()| case));
            found.cases.push(case.map_err(|error| error.in_file(place))?);
        }
        Ok(found)
    }

    fn case_of(&mut self, run: &Run, given: &Given) -> Result<Case> {
        let Some(silicon) = given.silicon.clone() else {
            let seen =
                run.server.gpu_name.as_ref().map(|gpu| format!(" (its telemetry has {})", excerpt(gpu)));
            let remedy = format!("pass --silicon{}, and --tp if it is not 1", seen.unwrap_or_default());
            return Err(Error::new("a benchmark result does not say what it ran on").remedy(remedy));
        };
        let model = match (&given.model, &run.model) {
            (Some(model), _) => model.clone(),
            (None, Some(name)) => {
                Model::load(name).map_err(|error| Error::new(error).remedy("pass --model"))?
            }
            (None, None) => {
                return Err(Error::new("the result does not name its model").remedy("pass --model"));
            }
        };
        let server = &run.server;
        let dtype = |name: &Option<String>| name.as_ref().and_then(|name| name.parse().ok());
        let version = server.engine_version.as_deref().unwrap_or_default();
        let layout = Layout {
            engine: server.engine.as_ref().and_then(|name| Engine::named(name, version)).unwrap_or_default(),
            tp: server.tp.unwrap_or(1),
            ep: server.ep.unwrap_or(1),
            dp_attention: server.dp_attention,
            weight_dtype: dtype(&server.weight_dtype),
            kv_dtype: dtype(&server.kv_dtype),
            ..Layout::default()
        };
        let subject =
            self.subject_under_flags(model.into(), silicon.into(), layout, server.tp.is_some(), given)?;

        let replicas = f64::from(given.replicas.or(server.replicas).unwrap_or(1));
        let each = |count: f64| (count / replicas).round().max(1.0) as u32;
        let lengths = (run.mean_prompt_tokens, run.mean_output_tokens);
        let load = match load_of(run, given)? {
            Load::Burst { concurrency } => Load::Burst { concurrency: each(concurrency.into()) },
            Load::Closed { concurrency } => Load::Closed { concurrency: each(concurrency.into()) },
            Load::Poisson { rate_rps } => Load::Poisson { rate_rps: rate_rps / replicas },
            Load::Constant { rate_rps } => Load::Constant { rate_rps: rate_rps / replicas },
        };
        Ok(Case {
            length_spread: run.has_equal_lengths().then_some(0.0),
            num_requests: Some(each(run.completed as f64)),
            measured: Figures {
                ttft_ms: run.mean_ttft_ms,
                tpot_ms: run.mean_tpot_ms.filter(|_| run.contradicting_tpot_ms.is_none()),
                output_tok_s: run.output_tok_s.map(|rate| rate / replicas),
                ..Figures::default()
            },
            source: run.tool.to_owned(),
            ..subject.case(lengths, load)
        })
    }

    fn of_table(table: CaseTable, given: &Given) -> Result<Self> {
        let mut found = Self::default();
        for row in table.rows {
            let mut case = row.case?;
            if case.measured.is_empty() {
                found.warn_once("rows without ttft_ms, tpot_ms or output_tok_s are left out".into());
            } else if found.is_of_wanted_silicon(&case.silicon.key, given) {
                row.note.into_iter().for_each(|note| found.warn_once(note));
                case.layout = given.over(case.layout);
                found.cases.push(case);
            }
        }
        let source =
            |case: &Case| if same_name(&case.source, "mock") { Source::Mock } else { Source::Measured };
        found.source = record::one_source(found.cases.iter().map(source))?;
        Ok(found)
    }

    fn is_of_wanted_silicon(&mut self, key: &str, given: &Given) -> bool {
        let Some(wanted) = given.silicon.as_ref().filter(|wanted| !same_name(&wanted.key, key)) else {
            return true;
        };
        self.warn_once(format!("measurements of any accelerator but {} are left out", excerpt(&wanted.key)));
        false
    }

    fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// What a reader of the TTFT errors must know, if any cell is a batch.
    pub fn tail_note(&self) -> Option<String> {
        let tails = self.cases.iter().filter(|case| case.stat == Stat::Tail && !case.is_lone());
        let batches: BTreeSet<_> = tails.map(Case::requests).collect();
        (!batches.is_empty()).then(|| {
            format!(
                "batch sizes {:?} record the batch's tail TTFT and are scored against the predicted tail; a \
                 single-request TTFT, such as an estimate's ttft_ms, cannot be compared with them",
                Vec::from_iter(batches)
            )
        })
    }

    /// A profile fitted to mock figures claims no measurements and no narrower band.
    pub fn calibrate(
        &self,
        prior: &Profile,
        options: &CalibrateOptions,
        simulator: Option<Simulator>,
    ) -> Result<Calibrated> {
        let mut calibrated = berth_fit::calibrate(&self.cases, prior, options, simulator)?;
        if self.source == Source::Mock {
            for fit in &calibrated.silicon {
                let calibration = calibrated.profile.calibration_mut(&fit.silicon);
                (calibration.support, calibration.bands) = Default::default();
            }
        }
        Ok(calibrated)
    }
}

impl Given<'_> {
    fn over(&self, layout: Layout) -> Layout {
        self.layout.map_or(layout, |flags| flags(layout))
    }
}

/// The load on the whole server. A run with both a rate and a limit is shaped by whichever held it back.
fn load_of(run: &Run, given: &Given) -> Result<Load> {
    let count = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let completed = count(run.completed);
    let (limit, rate) = match (given.concurrency, given.rate_rps) {
        (None, None) => (run.concurrency_limit.map(count), run.offered_rps),
        stated => stated,
    };
    let latency_ms = run
        .mean_e2e_ms
        .or_else(|| Some(run.mean_ttft_ms? + run.mean_tpot_ms? * (run.mean_output_tokens - 1.0)));
    // By Little's law, the requests that this rate would keep in flight.
    let binds = |limit: u32, rate: f64| {
        rate.is_infinite() || latency_ms.is_some_and(|ms| rate * ms / 1e3 >= BINDING_SHARE * f64::from(limit))
    };
    match (limit.filter(|&limit| rate.is_none_or(|rate| binds(limit, rate))), rate) {
        (Some(concurrency), _) if concurrency < completed => Ok(Load::Closed { concurrency }),
        (_, Some(rate_rps)) if rate_rps.is_finite() => Ok(Load::Poisson { rate_rps }),
        (None, None) => Err(Error::new("the result does not say how it loaded the server")
            .remedy("pass --concurrency or --rate")),
        _ => Ok(Load::Burst { concurrency: completed }),
    }
}
