//! A plan's pools with everything settled that both platforms need: names, images, paths and times.

use std::path::Path;
use std::sync::Arc;

use berth_catalog::{EngineKind, Silicon};
use berth_files::excerpt;
use berth_plan::Deployment;
use berth_plan::autoscale::policy::{ScalingPolicy, default_cold_start_s};
use berth_plan::launch::{GroupLaunch, Part, Router, RouterProgram, Side, Variable};
use berth_scenario::{Error, Result, SavedPool};

use crate::names::{MAX_NAME_CHARS, name_from};
use crate::options::DeployOptions;
use crate::platforms::{EngineFacts, PLATFORMS};

/// A replica is given this many times its expected cold start, as each stage of that varies severalfold.
const START_ALLOWANCE: f64 = 3.0;
/// A stopping replica waits for an answer of this many times the mean length, and at least `LEAST_DRAIN_S`.
const LONG_ANSWER_FACTOR: f64 = 10.0;
const LEAST_DRAIN_S: f64 = 100.0;
const LONGEST_DEFAULT_DRAIN_S: f64 = 3600.0;
/// The first vLLM known to take `--shutdown-timeout`.
const VLLM_DRAINS_FROM: (u32, u32) = (0, 20);

pub(crate) struct Pool {
    /// Starts the name of each of its objects and files.
    pub(crate) name: String,
    /// One line on what it is.
    pub(crate) summary: String,
    /// The prefill group, if there is one, and then the group that decodes.
    pub(crate) groups: Vec<Group>,
    pub(crate) router: Option<Router>,
    pub(crate) router_image: String,
    pub(crate) engine: &'static EngineFacts,
    pub(crate) autoscale: Option<ScalingPolicy>,
    /// What `--checkpoint` named.
    pub(crate) checkpoint: Option<String>,
    /// Checkpoints on disk, which containers mount at the same absolute paths.
    pub(crate) local_paths: Vec<String>,
    /// How long a replica may take to start.
    pub(crate) start_s: u32,
    /// How long a stopping replica may take to finish its requests.
    pub(crate) drain_s: u32,
    pub(crate) notes: Vec<String>,
}

/// Identical replicas.
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) side: Side,
    pub(crate) launch: GroupLaunch,
    pub(crate) silicon: Arc<Silicon>,
    pub(crate) image: String,
}

/// The pools that the options select, each with a name of its own.
pub(crate) fn pools(saved: &[SavedPool], options: &DeployOptions) -> Result<Vec<Pool>> {
    let is_selected =
        |pool: &SavedPool| options.workload.as_ref().is_none_or(|name| pool.workloads.contains(name));
    let selected = saved.iter().zip(pool_names(saved, options)).filter(|(pool, _)| is_selected(pool));
    let selected: Vec<_> = selected.collect();
    let Some((first, _)) = selected.first() else {
        let names: Vec<_> = saved.iter().flat_map(|pool| &pool.workloads).map(|name| excerpt(name)).collect();
        return Err(Error::invalid(format!("--workload must be one of the plan's: {}", names.join(", "))));
    };
    let model_of =
        |pool: &SavedPool| (pool.deployment.model.name.clone(), pool.deployment.serving.layout.weight_dtype);
    let is_one_model = selected.iter().all(|(pool, _)| model_of(pool) == model_of(first));
    if !is_one_model && (options.checkpoint.is_some() || options.draft_model.is_some()) {
        return Err(Error::invalid(
            "the plan's pools serve different checkpoints; name one with --workload, and deploy each in turn",
        ));
    }
    selected.into_iter().map(|(pool, name)| Pool::new(pool, name, options)).collect()
}

/// One pool is named for its model, and several for their first workloads.
fn pool_names(saved: &[SavedPool], options: &DeployOptions) -> Vec<String> {
    let model_name =
        |pool: &SavedPool| pool.deployment.model.name.rsplit('/').next().unwrap_or_default().to_owned();
    if let [only] = saved {
        return vec![options.name.clone().unwrap_or_else(|| name_from(&model_name(only), MAX_NAME_CHARS))];
    }
    let mut names: Vec<String> = Vec::new();
    for pool in saved {
        let own = pool.workloads.first().cloned().unwrap_or_else(|| model_name(pool));
        let wanted = format!("{} {own}", options.name.as_deref().unwrap_or_default());
        // A pool's objects add to its name, so `a` and `a-router` would collide as surely as two `a`.
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        let is_free = |name: &String| !names.iter().any(|taken| extends(name, taken) || extends(taken, name));
        let numbered = (1..).map(|number| name_from(&format!("pool{number} {wanted}"), MAX_NAME_CHARS));
        let name = std::iter::once(name_from(&wanted, MAX_NAME_CHARS)).chain(numbered).find(is_free);
        names.extend(name);
    }
    names
}

impl Pool {
    fn new(saved: &SavedPool, name: String, options: &DeployOptions) -> Result<Self> {
        let (deployment, local_paths) = with_container_paths(&saved.deployment, options)?;
        let launch = deployment.launch()?;
        let engine = &PLATFORMS.engines[&launch.serving.settings.engine.kind];
        let program = launch.router.as_ref().map(|router| router.program);
        let checkpoint = options.checkpoint.as_ref().and(deployment.model.checkpoint.clone());
        let drain_s = options.drain_s.unwrap_or_else(|| default_drain_s(saved)).ceil() as u32;

        let serving_name = if launch.prefill.is_some() { "decode" } else { "server" };
        let prefill = launch
            .prefill
            .zip(deployment.prefill.as_ref())
            .map(|(launch, group)| (launch, group, Side::Prefill, "prefill"));
        let mut groups = Vec::new();
        for (mut launch, group, side, suffix) in
            prefill.into_iter().chain([(launch.serving, &deployment.serving, Side::Serving, serving_name)])
        {
            check_gaps(&launch, checkpoint.is_some())?;
            let image = image(&launch, &group.silicon, program, options)?;
            prepare_for_container(&mut launch, engine, program, drain_s);
            groups.push(Group {
                name: format!("{name}-{suffix}"),
                side,
                launch,
                silicon: group.silicon.clone(),
                image,
            });
        }

        let autoscale = deployment.features.autoscale;
        let expected_start_s = default_cold_start_s(groups[0].launch.weights_bytes)
            .max(autoscale.and_then(|policy| policy.cold_start_s).unwrap_or(0.0));
        let known_router_image = program.and_then(|program| PLATFORMS.router_images.get(&program));
        Ok(Self {
            summary: format!("{} on {}", deployment.model.name, saved.fleet),
            router_image: options
                .router_image
                .as_ref()
                .or(known_router_image)
                .unwrap_or(&groups[0].image)
                .clone(),
            router: launch.router,
            start_s: (START_ALLOWANCE * expected_start_s) as u32,
            notes: launch.notes,
            name,
            groups,
            engine,
            autoscale,
            checkpoint,
            local_paths,
            drain_s,
        })
    }

    pub(crate) fn serving(&self) -> &Group {
        self.groups.last().expect("a pool has a group that decodes")
    }

    pub(crate) fn router_program(&self) -> Option<RouterProgram> {
        self.router.as_ref().map(|router| router.program)
    }

    pub(crate) fn router_name(&self) -> String {
        format!("{}-router", self.name)
    }

    pub(crate) fn etcd_name(&self) -> String {
        format!("{}-etcd", self.name)
    }
}

impl Group {
    pub(crate) fn chips_per_node(&self) -> u32 {
        self.launch.settings.chips() / self.launch.settings.nodes
    }
}

/// The deployment with the checkpoints that the options name, and those among its checkpoints that are on disk.
fn with_container_paths(saved: &Deployment, options: &DeployOptions) -> Result<(Deployment, Vec<String>)> {
    let mut deployment = saved.clone();
    let model = Arc::make_mut(&mut deployment.model);
    model.checkpoint = options.checkpoint.clone().or(model.checkpoint.take());
    let mut checkpoints = vec![&mut model.checkpoint];
    match &mut deployment.features.speculation {
        Some(draft) => {
            draft.draft_model = options.draft_model.clone().or(draft.draft_model.take());
            checkpoints.push(&mut draft.draft_model);
        }
        None if options.draft_model.is_some() => {
            return Err(Error::invalid("--draft-model needs a plan with speculative decoding"));
        }
        None => {}
    }
    let mut local_paths = Vec::new();
    for path in checkpoints.into_iter().flatten().filter(|checkpoint| is_path(checkpoint, options)) {
        // A container has a working folder of its own.
        *path = std::path::absolute(&*path).map_err(Error::failed)?.to_string_lossy().into_owned();
        local_paths.push(path.clone());
    }
    Ok((deployment, local_paths))
}

/// Whether a checkpoint is a file or folder, and not the id of one on the hub.
fn is_path(checkpoint: &str, options: &DeployOptions) -> bool {
    checkpoint.starts_with(['/', '.'])
        || checkpoint.matches('/').count() > 1
        || checkpoint.to_ascii_lowercase().ends_with(".gguf")
        || !options.confined && Path::new(checkpoint).exists()
}

/// A shell line leaves an unknown checkpoint to a variable, but a manifest must name it.
fn check_gaps(launch: &GroupLaunch, has_checkpoint: bool) -> Result<()> {
    let settings = &launch.settings;
    let artefact = if settings.engine.kind == EngineKind::LlamaCpp { "GGUF file" } else { "checkpoint" };
    if launch.process.needs(Variable::Model) && !has_checkpoint {
        return Err(Error::invalid(format!(
            "the plan needs a {artefact} of its model in {}, and berth knows none; name it with --checkpoint",
            settings.weight_dtype
        )));
    }
    if launch.process.needs(Variable::DraftModel) {
        return Err(Error::invalid(format!(
            "the plan does not name its draft's {artefact}; give it with --draft-model"
        )));
    }
    if launch.process.needs(Variable::MpiHosts) {
        return Err(Error::invalid(
            "TensorRT-LLM joins nodes with MPI, for which berth writes no manifests; use the launch line of \
             `berth replay --plan`, or plan with --engine vllm or sglang",
        ));
    }
    Ok(())
}

fn image(
    launch: &GroupLaunch,
    silicon: &Silicon,
    router: Option<RouterProgram>,
    options: &DeployOptions,
) -> Result<String> {
    let engine = launch.settings.engine;
    let facts = &PLATFORMS.engines[&engine.kind];
    let known = match router {
        Some(RouterProgram::Dynamo) => facts.dynamo_image.clone().filter(|_| silicon.maker() == "nvidia"),
        _ => facts.image(engine, silicon),
    };
    options.image.clone().or(known).ok_or_else(|| {
        Error::invalid(format!(
            "berth knows no image of {engine} for {}; name one with --image",
            excerpt(&silicon.key)
        ))
    })
}

fn prepare_for_container(
    launch: &mut GroupLaunch,
    facts: &EngineFacts,
    router: Option<RouterProgram>,
    drain_s: u32,
) {
    if let Some(path) = &facts.program {
        launch.process.argv[0] = Part::Text(path.clone()).into();
    }
    // vLLM aborts its running requests when it is stopped, unless it is given time for them. Dynamo drains by itself.
    let engine = launch.settings.engine;
    if engine.kind == EngineKind::Vllm
        && engine.release() >= VLLM_DRAINS_FROM
        && router != Some(RouterProgram::Dynamo)
    {
        launch.process.flag("--shutdown-timeout", drain_s);
    }
}

fn default_drain_s(saved: &SavedPool) -> f64 {
    let first_token_ms = saved.ttft_ms.map_or(0.0, |ttft| ttft.max);
    let answer_ms =
        saved.tpot_ms.map_or(0.0, |tpot| tpot.p99 * saved.mean_output_tokens * LONG_ANSWER_FACTOR);
    ((first_token_ms + answer_ms) / 1e3).clamp(LEAST_DRAIN_S, LONGEST_DEFAULT_DRAIN_S)
}
