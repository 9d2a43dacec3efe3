//! Estimates, placement over a Python backend and policy, and the seeded market.

use berth_placement::{
    Backend, Estimate, Fleet, Placement, PlacementClient, PlacementPolicy, Result, SimBackend, SimOptions,
};
use pyo3::prelude::*;
use pyo3::types::PyMapping;

use super::specs::{accelerator_of, workload_of};
use super::values::{calling, field, fields, instance, invalid, raised, whole};

type Object<'py> = Bound<'py, PyAny>;

fn python_estimate<'py>(py: Python<'py>, estimate: &Estimate) -> PyResult<Object<'py>> {
    let fields = fields!(
        py,
        estimate {
            silicon,
            feasible,
            kv_pressure,
            reason,
            n_devices,
            ttft_ms,
            tpot_ms,
            tokens_per_s,
            cost_per_mtok,
            placement_premium,
            replicas,
            utilization,
            p99_ttft_ms,
            measured
        },
        replica_price_hr = if estimate.feasible { estimate.price_hr } else { 0.0 },
        bound = estimate.bound.map_or("", |bound| bound.name()),
        ttft_band_ms = estimate.ttft_band_ms.map(<(f64, f64)>::from),
        tpot_band_ms = estimate.tpot_band_ms.map(<(f64, f64)>::from),
        cost_band_per_mtok = estimate.cost_band_per_mtok.map(<(f64, f64)>::from),
    );
    instance("berth.estimate", "Estimate", &fields)
}

fn fleet_of(profiles: &Object<'_>) -> PyResult<Fleet> {
    let entry = |item: Object<'_>| Ok((item.get_item(0)?.extract()?, accelerator_of(&item.get_item(1)?)?));
    profiles.cast::<PyMapping>()?.items()?.iter().map(entry).collect()
}

/// A user's backend, and its fleet as the client has resolved it for one workload.
#[derive(FromPyObject)]
struct UsersBackend<'py>(Object<'py>, Object<'py>);

impl Backend for UsersBackend<'_> {
    fn fleet(&self) -> Result<Fleet> {
        calling(|| fleet_of(&self.1))
    }

    fn price_hr(&self, silicon: &str) -> Result<f64> {
        calling(|| self.0.call_method1("price_hr", (silicon,))?.extract())
    }

    fn bind(&mut self, silicon: &str, n_devices: u64) -> Result<String> {
        calling(|| self.0.call_method1("bind", (silicon, n_devices))?.extract())
    }

    fn release(&mut self, allocation_id: &str) -> Result<()> {
        calling(|| self.0.call_method1("release", (allocation_id,)).map(|_| ()))
    }
}

fn policy_of<'py>(policy: &Object<'py>) -> PyResult<PlacementPolicy<'py>> {
    let judge = |function: &Object<'py>, estimate: &Estimate| {
        function.call1((python_estimate(function.py(), estimate)?,))
    };
    let objective = policy.getattr("objective")?;
    let mut own = PlacementPolicy::new(move |estimate| calling(|| judge(&objective, estimate)?.extract()));
    for constraint in policy.getattr("constraints")?.try_iter()? {
        let constraint = constraint?;
        own.constraints.push(Box::new(move |estimate| calling(|| judge(&constraint, estimate)?.is_truthy())));
    }
    own.min_improvement =
        PlacementPolicy::check_min_improvement(field(policy, "min_improvement")?).map_err(raised)?;
    Ok(own)
}

#[pyfunction]
fn check_policy(policy: &Object<'_>) -> PyResult<()> {
    policy_of(policy).map(|_| ())
}

#[pyfunction]
fn estimate<'py>(signature: &Object<'py>, profile: &Object<'py>, price_hr: f64) -> PyResult<Object<'py>> {
    let accelerator = accelerator_of(profile)?;
    if price_hr == f64::INFINITY && accelerator.silicon.price_hr.is_some() {
        return Err(invalid("`price_hr` must be finite"));
    }
    let estimate = berth_placement::estimate(&workload_of(signature, "batch")?, &accelerator, price_hr);
    python_estimate(signature.py(), &estimate.map_err(raised)?)
}

#[pyfunction]
fn estimates<'py>(backend: UsersBackend<'py>, signature: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
    let estimates =
        PlacementClient { backend }.estimate(&workload_of(signature, "batch")?).map_err(raised)?;
    estimates.iter().map(|estimate| python_estimate(signature.py(), estimate)).collect()
}

/// Places a workload, or migrates it from `current`: a silicon and its allocation.
#[pyfunction]
fn place<'py>(
    backend: UsersBackend<'py>,
    signature: &Object<'py>,
    policy: &Object<'py>,
    current: Option<(String, String)>,
) -> PyResult<(String, Object<'py>)> {
    let (workload, policy) = (workload_of(signature, "batch")?, policy_of(policy)?);
    let mut client = PlacementClient { backend };
    let Placement { allocation_id, estimate } = match current {
        Some((silicon, allocation_id)) => client.migrate(&workload, &policy, &silicon, &allocation_id),
        None => client.place(&workload, &policy),
    }
    .map_err(raised)?;
    Ok((allocation_id, python_estimate(signature.py(), &estimate)?))
}

#[pyclass(module = "_berth._native.placement")]
struct Market(SimBackend);

#[pymethods]
impl Market {
    #[new]
    fn new(seed: i128, capacity: f64, drift: f64, fleet: &Object<'_>) -> PyResult<Self> {
        let options =
            SimOptions { seed: seed as u64, capacity: whole("capacity_per_class", capacity)?, drift };
        SimBackend::new(options, Some(fleet_of(fleet)?)).map(Self).map_err(raised)
    }

    fn price_hr(&self, silicon: &str) -> PyResult<f64> {
        self.0.price_hr(silicon).map_err(raised)
    }

    fn bind(&mut self, silicon: &str, n_devices: f64) -> PyResult<String> {
        self.0.bind(silicon, whole("n_devices", n_devices)?).map_err(raised)
    }

    fn release(&mut self, allocation_id: &str) -> PyResult<()> {
        self.0.release(allocation_id).map_err(raised)
    }

    fn tick(&mut self, n: f64) -> PyResult<()> {
        self.0.tick(whole("n", n)?).map_err(raised)
    }

    fn shock(&mut self, silicon: &str, multiplier: f64) -> PyResult<()> {
        self.0.shock(silicon, multiplier).map_err(raised)
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_policy, module)?)?;
    module.add_function(wrap_pyfunction!(estimate, module)?)?;
    module.add_function(wrap_pyfunction!(estimates, module)?)?;
    module.add_function(wrap_pyfunction!(place, module)?)?;
    module.add_class::<Market>()
}
