//! `ModelSpec`, `SiliconProfile` and `WorkloadSpec`.
//!
//! A spec that comes from the catalog or a file keeps the full description in `detail`, as JSON, so
//! that it survives `dataclasses.replace` and pickling. Its visible fields are laid over that.

use berth_catalog::{Dtype, Model, Silicon, Summary};
use berth_physics::Profile;
use berth_placement::{Accelerator, Rating, Workload};
use pyo3::prelude::*;

use super::values::{count, field, fields, instance, invalid, raised, refused, variant, variant_name};

type Object<'py> = Bound<'py, PyAny>;

fn detail<T: serde::de::DeserializeOwned>(spec: &Object<'_>) -> PyResult<Option<T>> {
    let json: Option<String> = field(spec, "detail")?;
    json.map(|json| serde_json::from_str(&json).map_err(|error| invalid(format!("`detail`: {error}"))))
        .transpose()
}

/// The model that a `ModelSpec` describes.
pub(crate) fn model_of(spec: &Object<'_>) -> PyResult<Model> {
    let summary = Summary {
        name: field(spec, "name")?,
        total_params_b: field(spec, "total_params_b")?,
        active_params_b: field(spec, "active_params_b")?,
        n_layers: count(spec, "n_layers")?,
        n_kv_heads: count(spec, "n_kv_heads")?,
        head_dim: count(spec, "head_dim")?,
        n_heads: count(spec, "n_heads")?,
        bytes_per_param: field(spec, "bytes_per_param")?,
        bytes_per_kv: field(spec, "bytes_per_kv")?,
        attn: variant(spec, "attn")?,
        kv_lora_rank: count(spec, "kv_lora_rank")?,
        qk_rope_head_dim: count(spec, "qk_rope_head_dim")?,
        weight_fmt: field(spec, "weight_fmt")?,
        kv_fmt: field(spec, "kv_fmt")?,
    };
    match detail::<Model>(spec)? {
        Some(origin) => origin.check().and_then(|()| summary.model_from(&origin)),
        None => summary.model(),
    }
    .map_err(refused)
}

fn model_spec<'py>(py: Python<'py>, model: &Model) -> PyResult<Object<'py>> {
    let summary = model.summary();
    let fields = fields!(
        py,
        summary {
            name,
            total_params_b,
            active_params_b,
            n_layers,
            n_kv_heads,
            head_dim,
            n_heads,
            bytes_per_param,
            bytes_per_kv,
            kv_lora_rank,
            qk_rope_head_dim
        },
        attn = variant_name(summary.attn)?,
        detail = serde_json::to_string(model).map_err(invalid)?,
    );
    instance("berth.workload", "ModelSpec", &fields)
}

/// The chip that a `SiliconProfile` describes, with the constants that it states or was fitted with.
pub(crate) fn accelerator_of(profile: &Object<'_>) -> PyResult<Accelerator> {
    let rating = Rating {
        name: field(profile, "name")?,
        class: variant(profile, "silicon_class").unwrap_or_default(),
        peak_tflops: field(profile, "peak_tflops")?,
        hbm_bw_tbs: field(profile, "hbm_bw_tbs")?,
        mem_gb: field(profile, "mem_gb")?,
        base_price_hr: field(profile, "base_price_hr")?,
        mfu: field(profile, "mfu")?,
        bw_eff: field(profile, "bw_eff")?,
        prefill_overhead_ms: field(profile, "prefill_overhead_ms")?,
        fp8_tflops: field(profile, "fp8_tflops")?,
        fp4_tflops: field(profile, "fp4_tflops")?,
    };
    Accelerator::rated(&rating, detail(profile)?).map_err(raised)
}

/// A `SiliconProfile` that carries this chip and its profile.
pub(crate) fn silicon_profile<'py>(py: Python<'py>, accelerator: &Accelerator) -> PyResult<Object<'py>> {
    let rating = accelerator.rating();
    let fields = fields!(
        py,
        rating {
            name,
            peak_tflops,
            hbm_bw_tbs,
            mem_gb,
            base_price_hr,
            mfu,
            bw_eff,
            prefill_overhead_ms,
            fp8_tflops,
            fp4_tflops
        },
        silicon_class = variant_name(rating.class)?,
        detail = serde_json::to_string(accelerator).map_err(invalid)?,
    );
    instance("berth.silicon", "SiliconProfile", &fields)
}

/// From a `WorkloadSpec` or a `ComputeSignature`, which name the batch differently.
pub(super) fn workload_of(spec: &Object<'_>, batch: &str) -> PyResult<Workload> {
    Ok(Workload {
        model: model_of(&spec.getattr("model")?)?,
        prompt_tokens: field(spec, "avg_prompt_tokens")?,
        output_tokens: field(spec, "avg_output_tokens")?,
        batch: count(spec, batch)?,
        p99_ttft_ms: field(spec, "p99_ttft_ms")?,
        p99_tpot_ms: field(spec, "p99_tpot_ms")?,
        arrival_rps: field(spec, "arrival_rps")?,
    })
}

#[pyfunction]
fn models(py: Python<'_>) -> PyResult<Vec<Object<'_>>> {
    Model::catalog().iter().map(|model| model_spec(py, model)).collect()
}

/// The spec, and what was assumed to size it.
#[pyfunction]
fn load_model<'py>(py: Python<'py>, name: &str) -> PyResult<(Object<'py>, Vec<String>)> {
    let model = py.detach(|| Model::load(name)).map_err(refused)?;
    Ok((model_spec(py, &model)?, model.assumptions))
}

/// Bytes of all weights, and of one token's KV cache.
#[pyfunction]
fn model_bytes(spec: &Object<'_>) -> PyResult<(f64, f64)> {
    let model = model_of(spec)?;
    Ok((model.weights().bytes(), model.kv_bytes_per_token(model.kv_dtype.unwrap_or(model.dtype))))
}

#[pyfunction]
fn fleet(py: Python<'_>) -> PyResult<Vec<Object<'_>>> {
    Silicon::catalog().iter().map(|silicon| silicon_profile(py, &silicon.clone().into())).collect()
}

#[pyfunction]
fn load_silicon<'py>(
    py: Python<'py>,
    name: &str,
    profile: Option<std::path::PathBuf>,
) -> PyResult<Object<'py>> {
    let profile = profile.as_deref().map(Profile::load).transpose().map_err(invalid)?.unwrap_or_default();
    silicon_profile(py, &Accelerator { silicon: Silicon::load(name).map_err(refused)?, profile })
}

#[pyfunction]
fn is_measured(profile: &Object<'_>) -> PyResult<bool> {
    accelerator_of(profile).map(|Accelerator { silicon, profile }| profile.evidence(&silicon).is_measured())
}

#[pyfunction]
fn peak_tflops_for(profile: &Object<'_>, bytes_per_param: f64) -> PyResult<f64> {
    let silicon = accelerator_of(profile)?.silicon;
    let wide_enough = [Dtype::Nvfp4, Dtype::Fp8]
        .into_iter()
        .filter(|dtype| dtype.bits() >= Dtype::nearest(bytes_per_param).bits());
    Ok(wide_enough.filter_map(|dtype| silicon.native_tflops(dtype)).next().unwrap_or(silicon.bf16_tflops))
}

/// A `WorkloadSpec`'s operations for a prompt and for a decoded token, and for each byte that a decode reads.
#[pyfunction]
fn work(spec: &Object<'_>) -> PyResult<(f64, f64, f64)> {
    let signature = workload_of(spec, "target_batch")?.signature().map_err(raised)?;
    Ok((signature.prefill_flops_per_request, signature.decode_flops_per_token, signature.decode_intensity))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(models, module)?)?;
    module.add_function(wrap_pyfunction!(load_model, module)?)?;
    module.add_function(wrap_pyfunction!(model_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(fleet, module)?)?;
    module.add_function(wrap_pyfunction!(load_silicon, module)?)?;
    module.add_function(wrap_pyfunction!(is_measured, module)?)?;
    module.add_function(wrap_pyfunction!(peak_tflops_for, module)?)?;
    module.add_function(wrap_pyfunction!(work, module)?)
}
