//! A deployment as it is reported: every setting, its price, and how to launch and replay it.

use berth_catalog::Rental;
use berth_physics::{Evidence, Replica, Settings};
use serde::Serialize;

use crate::cache_assumptions::cache_assumptions;
use crate::deployment::{Deployment, Group, StartedFleet};
use crate::error::Result;
use crate::features::Features;
use crate::launch::{GroupLaunch, Launch, LaunchStep};
use crate::workload::Workload;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fleet {
    pub model: String,
    /// The replicas that decode.
    #[serde(flatten)]
    pub serving: FleetGroup,
    pub prefill: Option<FleetGroup>,
    #[serde(flatten)]
    pub features: Features,
    /// For the whole fleet, and the mean over a replay if it is autoscaled; none if an accelerator has no price.
    pub price_hr: Option<f64>,
    /// Real runs cover each of its groups, with nothing extrapolated.
    pub measured: bool,
    pub evidence: Evidence,
    /// What the figures take for granted, in sentences.
    pub assumptions: Vec<String>,
    /// The arguments of `berth replay`, less `--model` and the traffic, that give the same figures.
    pub replay_args: Vec<String>,
    /// Every command that starts the fleet, the router's included.
    pub processes: Vec<LaunchStep>,
    /// What whoever runs those commands should know, in sentences.
    pub launch_notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FleetGroup {
    pub silicon: String,
    pub replicas: u32,
    #[serde(flatten)]
    pub settings: Settings,
    /// Of one replica, as the engine logs it.
    pub kv_capacity_tokens: u64,
    pub rental: Option<Rental>,
    /// The shell command that starts one replica, on any of its nodes.
    pub launch: String,
}

impl FleetGroup {
    /// As in `2 × (4 × h100-sxm)`, with any split other than by tensors.
    pub fn label(&self) -> String {
        let Settings { pp, ep, dp_attention, .. } = self.settings;
        let stages = if pp > 1 { format!(", pp {pp}") } else { String::new() };
        let experts = match (dp_attention, ep) {
            (true, _) => ", dp attention".to_owned(),
            (false, 1) => String::new(),
            (false, ep) => format!(", ep {ep}"),
        };
        format!("{} × ({} × {}{stages}{experts})", self.replicas, self.settings.chips(), self.silicon)
    }
}

impl Deployment {
    /// The fleet that this deployment is under that traffic, without simulating it.
    pub fn fleet(&self, workload: &Workload) -> Result<Fleet> {
        Ok(Fleet::new(self, &self.start(workload)?, workload))
    }
}

impl Fleet {
    pub(crate) fn new(deployment: &Deployment, started: &StartedFleet, workload: &Workload) -> Self {
        let launch = Launch::new(deployment, &started.serving, started.prefill.as_ref());
        let describe = |group: &Group, replica: &Replica, launch: &GroupLaunch| FleetGroup {
            silicon: group.silicon.key.clone(),
            replicas: group.replicas,
            settings: replica.settings,
            kv_capacity_tokens: replica.memory.kv_capacity_tokens,
            rental: deployment.rental(group),
            launch: launch.process.shell_line(),
        };
        let prefill = deployment.prefill.as_ref().zip(started.prefill.as_ref()).zip(launch.prefill.as_ref());
        Self {
            model: deployment.model.name.clone(),
            serving: describe(&deployment.serving, &started.serving, &launch.serving),
            prefill: prefill.map(|((group, replica), launch)| describe(group, replica, launch)),
            features: deployment.features.clone(),
            price_hr: deployment.price_hr(),
            measured: started
                .prefill
                .iter()
                .chain([&started.serving])
                .all(|replica| replica.evidence.is_measured()),
            evidence: started.evidence.clone(),
            assumptions: assumptions(deployment, started, workload),
            replay_args: deployment.replay_args(),
            processes: launch.steps(),
            launch_notes: launch.notes,
        }
    }

    /// As in `2 × (4 × h100-sxm)` or, autoscaled, `1..8 × (…)`. A split is its prefill group, an arrow and the rest.
    pub fn label(&self) -> String {
        let least = self.features.autoscale.map(|policy| format!("{}..", policy.min_replicas));
        let serving = least.unwrap_or_default() + &self.serving.label();
        match &self.prefill {
            Some(prefill) => format!("{} → {serving}", prefill.label()),
            None => serving,
        }
    }

    /// How many of the user's own chips each group takes, with the key of their accelerator.
    pub fn owned_chips(&self) -> impl Iterator<Item = (&str, u32)> {
        let groups = self.prefill.iter().chain([&self.serving]);
        groups
            .filter_map(|group| Some((&*group.silicon, group.rental.as_ref()?.owned_chips)))
            .filter(|&(_, chips)| chips > 0)
    }

    /// `MEASURED` or `prior`.
    pub fn tag(&self) -> &'static str {
        if self.measured { "MEASURED" } else { "prior" }
    }
}

fn assumptions(deployment: &Deployment, started: &StartedFleet, workload: &Workload) -> Vec<String> {
    let replicas = || started.prefill.iter().chain([&started.serving]);
    let (settings, features) = (&started.serving.settings, &deployment.features);
    let mut said = Vec::new();
    let mut say = |holds: bool, sentence: String| said.extend(holds.then_some(sentence));
    let unmeasured = &started.evidence.unmeasured;
    say(
        !unmeasured.is_empty(),
        format!("No measurement covers {}, so the band is wider.", unmeasured.join(" or ")),
    );
    say(
        replicas().any(|replica| replica.settings.nodes > 1),
        format!("Nodes are joined at {} GB/s for each chip.", settings.node_link_gb_s),
    );
    say(
        started.prefill.is_some(),
        format!(
            "KV moves from prefill to decode at {} GB/s for each chip, and a proxy sends each request to both.",
            features.kv_link_gb_s.unwrap_or(settings.node_link_gb_s)
        ),
    );
    say(
        replicas().any(|replica| replica.settings.dp_attention),
        "The ranks of data-parallel attention are simulated as one engine with an even load.".into(),
    );
    say(
        started.prefill.is_none() && started.serving.cost.gather_steps().is_some(),
        "The engine is set to balance its ranks: it holds prompts back until each rank can take one.".into(),
    );
    cache_assumptions(deployment, started, workload).into_iter().for_each(|sentence| say(true, sentence));
    say(
        features.spare > 0,
        format!("The figures are with {} of each group's replicas down.", features.spare),
    );
    said.extend(crate::autoscale::assumptions(deployment, started, workload));
    said
}
