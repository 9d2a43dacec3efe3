//! From options to a job. Each option is the command line's flag of the same name.

use std::path::PathBuf;
use std::sync::Arc;

use berth_catalog::{Model, PriceOptions, Prices, Silicon};
use berth_files::Input;
use berth_physics::{Layout, Profile};
use berth_plan::{
    ApiPrice, Deployment, Features, Group, Interrupt, Metric, PlanJob, SavedPlan, Speculation, Target,
    Workload,
};
use berth_traffic::{MAX_TRACE_BYTES, Trace, Traffic};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::options::{Options, convert};
use super::{Object, invalid, raised};
use crate::placement::{accelerator_of, model_of};

/// The caller of the package's function, above its frame.
const CALLERS_STACK_LEVEL: u32 = 2;

pub(super) fn warn(py: Python<'_>, notes: &[String]) -> PyResult<()> {
    let warn = py.import("warnings")?.getattr("warn")?;
    notes.iter().try_for_each(|note| warn.call1((note, py.None(), CALLERS_STACK_LEVEL)).map(drop))
}

fn missing(name: &str) -> PyErr {
    PyTypeError::new_err(format!("`{name}` is required"))
}

pub(super) fn profile(options: &mut Options<'_>) -> PyResult<Profile> {
    profile_over(options, Profile::default())
}

fn profile_over(options: &mut Options<'_>, base: Profile) -> PyResult<Profile> {
    options.take::<PathBuf>("profile")?.map_or(Ok(base), |path| Profile::load(&path).map_err(invalid))
}

/// A key, a file or a `SiliconProfile`, whose stated or calibrated constants join the profile.
fn silicon(name: &str, object: &Object<'_>, profile: &mut Profile) -> PyResult<Silicon> {
    if !object.hasattr("peak_tflops")? {
        return Silicon::load(&convert::<String>(name, object)?).map_err(invalid);
    }
    let own = accelerator_of(object)?;
    if own.profile != *Profile::built_in() && *profile == *Profile::built_in() {
        *profile = own.profile;
    } else if let Some(calibration) = own.profile.calibration(&own.silicon.key) {
        *profile.calibration_mut(&own.silicon.key) = calibration.clone();
    }
    Ok(own.silicon)
}

fn prices(options: &mut Options<'_>, own: &[Silicon]) -> PyResult<Option<Prices>> {
    let mut sources = Vec::new();
    for source in options.objects("prices")? {
        if !source.hasattr("items")? {
            sources.push(convert("prices", &source)?);
            continue;
        }
        for item in source.call_method0("items")?.try_iter()? {
            let (key, usd): (String, f64) = item?.extract()?;
            sources.push(format!("{key}={usd}"));
        }
    }
    let (spot, region) = (options.take("spot")?.unwrap_or(false), options.take::<String>("region")?);
    let (prices, notes) =
        Prices::load(&sources, &PriceOptions { spot, region: region.as_deref(), own }).map_err(invalid)?;
    warn(options.py(), &notes)?;
    Ok((!sources.is_empty()).then_some(prices))
}

fn features(options: &mut Options<'_>, base: Features) -> PyResult<Features> {
    let (tokens, acceptance) = (options.take("draft_tokens")?, options.take("acceptance_rate")?);
    let (cost, draft_model) = (options.take("draft_cost")?, options.take::<String>("draft_model")?);
    let speculation = match (tokens, acceptance) {
        (Some(draft_tokens), Some(acceptance_rate)) => {
            let draft_cost = cost.unwrap_or(Speculation::DEFAULT_DRAFT_COST);
            Some(Speculation { draft_tokens, acceptance_rate, draft_cost, draft_model })
        }
        (None, None) if cost.is_none() && draft_model.is_none() => base.speculation.clone(),
        _ => return Err(invalid("speculative decoding needs both `draft_tokens` and `acceptance_rate`")),
    };
    options.over(Features { speculation, ..base })
}

pub(super) fn plan_job(model: &Object<'_>, options: &mut Options<'_>) -> PyResult<PlanJob> {
    let (mut job, mut profile) = (PlanJob::new(model_of(model)?), profile(options)?);
    let named = options.objects("silicon")?;
    if !named.is_empty() {
        job.silicons =
            named.iter().map(|one| silicon("silicon", one, &mut profile)).collect::<PyResult<_>>()?;
    }
    let mut keys = std::collections::HashSet::new();
    if let Some(twice) = job.silicons.iter().find(|silicon| !keys.insert(&silicon.key)) {
        return Err(invalid(format!("two accelerators have the name `{}`", twice.key)));
    }
    let api_price = match options.list("api_price")?[..] {
        [] => None,
        [prompt_per_mtok, output_per_mtok] => Some(ApiPrice { prompt_per_mtok, output_per_mtok }),
        _ => return Err(invalid("`api_price` is a pair: US$ for a million prompt and output tokens")),
    };
    Ok(PlanJob {
        tp: options.list("tp")?,
        pp: options.list("pp")?,
        ep: options.list("ep")?,
        dp_attention: options.take("dp_attention")?,
        weight_dtypes: options.list("weight_dtype")?,
        // The options above are taken, so they leave the layout alone.
        layout: options.over(job.layout)?,
        features: features(options, job.features)?,
        prices: prices(options, &job.silicons)?.map_or(job.prices, Arc::new),
        profile: Arc::new(profile),
        max_replicas: options.take("max_replicas")?.unwrap_or(job.max_replicas),
        measured_only: options.take("measured_only")?.unwrap_or(job.measured_only),
        disaggregation: options.take("disaggregation")?.unwrap_or(job.disaggregation),
        api_price,
        ..job
    })
}

/// The fleet to replay, and the targets of the saved plan that it comes from, if any.
pub(super) fn deployment(
    model: Option<&Object<'_>>,
    options: &mut Options<'_>,
) -> PyResult<(Deployment, Vec<Target>)> {
    let saved =
        options.take::<PathBuf>("plan")?.map(|path| SavedPlan::load(&path)).transpose().map_err(raised)?;
    let (base, targets) = saved.map(|saved| (saved.deployment, saved.targets)).unzip();
    let base = base.as_ref();
    let model = model.map(model_of).transpose()?.map(Arc::new).or(base.map(|base| base.model.clone()));
    let model = model.ok_or_else(|| missing("model"))?;
    let mut profile = profile_over(options, base.map(|base| (*base.profile).clone()).unwrap_or_default())?;
    let mut chip = |name: &str, options: &mut Options<'_>| {
        options.object(name)?.map(|object| silicon(name, &object, &mut profile).map(Arc::new)).transpose()
    };

    let earlier = base.map(|base| &base.serving);
    let silicon = chip("silicon", options)?.or(earlier.map(|group| group.silicon.clone()));
    let serving = Group {
        silicon: silicon.ok_or_else(|| missing("silicon"))?,
        layout: options.over(earlier.map(|group| group.layout).unwrap_or_default())?,
        replicas: options.take("replicas")?.or(earlier.map(|group| group.replicas)).unwrap_or(1),
    };
    let earlier = base.and_then(|base| base.prefill.as_ref());
    let prefill = prefill_group(chip("prefill_silicon", options)?, options, &serving, earlier)?;
    let chips: Vec<_> = prefill.iter().chain([&serving]).map(|group| (*group.silicon).clone()).collect();
    let prices =
        prices(options, &chips)?.map(Arc::new).or(base.map(|base| base.prices.clone())).unwrap_or_default();
    let features = features(options, base.map(|base| base.features.clone()).unwrap_or_default())?;
    Ok((
        Deployment { model, serving, prefill, features, prices, profile: profile.into() },
        targets.unwrap_or_default(),
    ))
}

/// Any `prefill_` option splits the fleet.
fn prefill_group(
    silicon: Option<Arc<Silicon>>,
    options: &mut Options<'_>,
    serving: &Group,
    earlier: Option<&Group>,
) -> PyResult<Option<Group>> {
    let names = ["replicas", "tp", "pp", "ep", "max_num_batched_tokens"];
    let [replicas, tp, pp, ep, tokens] = names.map(|name| options.take::<u32>(&format!("prefill_{name}")));
    let counts @ [replicas, tp, pp, ep, tokens] = [replicas?, tp?, pp?, ep?, tokens?];
    let dp_attention = options.take("prefill_dp_attention")?;
    if earlier.is_none() && silicon.is_none() && dp_attention.is_none() && counts.iter().all(Option::is_none)
    {
        return Ok(None);
    }
    let base =
        earlier.cloned().unwrap_or_else(|| Group::new(serving.silicon.clone(), serving.prefill_layout(), 1));
    let layout = Layout {
        tp: tp.unwrap_or(base.layout.tp),
        pp: pp.unwrap_or(base.layout.pp),
        ep: ep.unwrap_or(base.layout.ep),
        dp_attention: dp_attention.unwrap_or(base.layout.dp_attention),
        max_num_batched_tokens: tokens.or(base.layout.max_num_batched_tokens),
        ..serving.prefill_layout()
    };
    Ok(Some(Group::new(silicon.unwrap_or(base.silicon), layout, replicas.unwrap_or(base.replicas))))
}

/// The traffic and its targets.
pub(super) struct Demand {
    pub(super) trace: Trace,
    pub(super) targets: Vec<Target>,
    shared_prefix_tokens: Option<u32>,
    pub(super) concurrency: Option<u32>,
}

impl Demand {
    /// Reads the last of the options. Targets among them replace the `saved` ones of the same metric.
    pub(super) fn new(
        mut options: Options<'_>,
        model: &Model,
        layout: &Layout,
        saved: Vec<Target>,
    ) -> PyResult<Self> {
        let mut targets = Vec::new();
        for (name, metric) in [("ttft", Metric::Ttft), ("tpot", Metric::Tpot), ("e2e", Metric::E2e)] {
            let stated: Vec<String> = options.list(name)?;
            targets.extend(saved.iter().filter(|target| target.metric == metric && stated.is_empty()));
            for text in stated {
                targets.push(Target::parse(metric, &text).map_err(raised)?);
            }
        }
        let (py, trace) = (options.py(), options.object("trace")?);
        let csv = trace.as_ref().and_then(|trace| trace.extract::<&[u8]>().ok());
        let path = trace.as_ref().filter(|_| csv.is_none()).map(|path| path.extract()).transpose()?;
        let traffic = Traffic { trace: path, ..options.over(Traffic::default())? };
        let (shared_prefix_tokens, concurrency) =
            (options.take("shared_prefix")?, options.take("concurrency")?);
        options.finish()?;
        let context = Some(layout.max_model_len.unwrap_or(model.context_tokens));
        let loaded = py.detach(|| match csv {
            Some(csv) => traffic.load_from(Input::from_reader("trace", csv, MAX_TRACE_BYTES)?, context),
            None => traffic.load(context),
        });
        let loaded = loaded.map_err(invalid)?;
        warn(py, &loaded.notes)?;
        Ok(Self { trace: loaded.trace, targets, shared_prefix_tokens, concurrency })
    }

    pub(super) fn workload<'a>(&'a self, interrupt: Interrupt<'a>) -> Workload<'a> {
        let mut workload = Workload::new(&self.trace);
        workload.targets.clone_from(&self.targets);
        (workload.shared_prefix_tokens, workload.concurrency) = (self.shared_prefix_tokens, self.concurrency);
        workload.interrupt = Some(interrupt);
        workload
    }
}
