//! A launch as a person carries it out: each process as a shell line, with where to run it and what to set.

use std::collections::BTreeSet;

use berth_catalog::EngineKind;
use serde::Serialize;

use super::process::{Part, Process, Side, Variable};
use super::server::SERVER_PORT;
use super::{GroupLaunch, Launch};

/// One command of a launch.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LaunchStep {
    /// `replica`, `prefill`, `decode` or `router`.
    pub role: &'static str,
    /// Where the command runs, as in `on each of the 2 replicas`.
    pub runs_on: String,
    /// The variables to set first, each as `NAME to its meaning`.
    pub set: Vec<String>,
    pub command: String,
}

impl Launch {
    /// Every command that starts the fleet, in the order to run them.
    pub fn steps(&self) -> Vec<LaunchStep> {
        let mut steps = Vec::new();
        if let Some(prefill) = &self.prefill {
            steps.extend(prefill.steps("prefill"));
        }
        steps.extend(self.serving.steps(if self.prefill.is_some() { "decode" } else { "replica" }));
        if let Some(router) = &self.router {
            let runs_on = "once, as the router in front of the replicas".to_owned();
            steps.push(self.serving.step("router", runs_on, &router.process()));
        }
        steps
    }
}

impl GroupLaunch {
    fn steps(&self, role: &'static str) -> Vec<LaunchStep> {
        let kind = if role == "replica" { "replica".to_owned() } else { format!("{role} replica") };
        let replicas = match self.replicas {
            1 => format!("the {kind}"),
            count => format!("each of the {count} {kind}s"),
        };
        let first =
            || self.step(role, format!("on the first node of {replicas}"), &self.process.on_first_node());
        match self.settings.nodes {
            1 => vec![self.step(role, format!("on {replicas}"), &self.process)],
            // mpirun starts the processes of the other nodes.
            _ if self.process.needs(Variable::MpiHosts) => vec![first()],
            _ => {
                let runs_on = format!("on every other node of {replicas}");
                vec![first(), self.step(role, runs_on, &self.process.on_other_nodes())]
            }
        }
    }

    fn step(&self, role: &'static str, runs_on: String, process: &Process) -> LaunchStep {
        let (mut variables, mut lists) = (BTreeSet::new(), BTreeSet::new());
        for part in process.parts() {
            match part {
                Part::Variable(variable) => _ = variables.insert(*variable),
                Part::EachReplica { side, .. } => _ = lists.insert(*side),
                _ => {}
            }
        }
        let is_split = lists.contains(&Side::Prefill);
        let variables = variables
            .into_iter()
            .map(|variable| format!("{} to {}", variable.name(), self.meaning(variable)));
        let lists = lists.into_iter().map(|side| {
            let whose = match side {
                Side::Prefill => "prefill ",
                Side::Serving if is_split => "decode ",
                Side::Serving => "",
            };
            format!(
                "{} to the {whose}replicas' addresses, as \"a:{SERVER_PORT} b:{SERVER_PORT}\"",
                side.list_name()
            )
        });
        LaunchStep { role, runs_on, set: variables.chain(lists).collect(), command: process.shell_line() }
    }

    fn meaning(&self, variable: Variable) -> String {
        let settings = &self.settings;
        let artefact = if settings.engine.kind == EngineKind::LlamaCpp { "GGUF file" } else { "checkpoint" };
        match variable {
            Variable::Model => format!("a {artefact} of this model in {}", settings.weight_dtype),
            Variable::DraftModel => format!("the draft's {artefact}"),
            Variable::NodeRank if settings.nodes == 2 => "1".into(),
            Variable::NodeRank => format!("this node's number, from 1 to {}", settings.nodes - 1),
            Variable::HeadAddress => "the address of the replica's first node".into(),
            Variable::NodeAddress => "the address at which other replicas reach this node".into(),
            Variable::EtcdUrl => "the URL of an etcd that all of the fleet's processes reach".into(),
            Variable::InferencePool => "the name of the replicas' InferencePool".into(),
            Variable::MpiHosts => {
                let chips = settings.chips() / settings.nodes;
                format!("the replica's {} nodes, as a:{chips},b:{chips}", settings.nodes)
            }
        }
    }
}
