//! How to start a fleet, as data: the arguments, environment and files of each of its processes.
//!
//! Each engine has a file that writes its command. Engines' defaults move between releases, so a command states
//! what was simulated. Shell lines and the manifests of `berth deploy` are renderings of the same [`Launch`].

mod draft;
mod dynamo;
mod family;
mod limits;
mod llama_cpp;
mod notes;
mod process;
mod router;
mod server;
mod sglang;
mod shell;
mod steps;
mod trtllm;
mod vllm;

use berth_physics::{Replica, Settings};

pub(crate) use limits::{check_engine_accepts, fit_batch_limit};
pub use process::{Part, Process, Side, Variable, Word};
pub use router::{PodSelectors, ROUTER_PORT, Router, RouterProgram};
pub use server::SERVER_PORT;
pub use steps::LaunchStep;

use crate::deployment::{Deployment, Group, MAX_REPLICAS};
use crate::error::{Result, within};
use draft::Draft;
use family::ModelFamily;
use server::{Role, Server};

/// The processes of a fleet.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// The replicas that decode; they prefill too unless there is a `prefill` group.
    pub serving: GroupLaunch,
    pub prefill: Option<GroupLaunch>,
    /// None if the fleet is always one replica.
    pub router: Option<Router>,
    /// What whoever starts the fleet should know, in sentences.
    pub notes: Vec<String>,
}

/// The process of a group of identical replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupLaunch {
    /// Runs on every node of every replica, unless it starts the other nodes itself with `mpirun`.
    pub process: Process,
    pub replicas: u32,
    pub settings: Settings,
    /// Of the whole model, in the simulated type.
    pub weights_bytes: f64,
    /// The CPU memory that each replica takes for its prefix cache.
    pub offload_bytes: Option<f64>,
}

impl Deployment {
    /// The processes that start this deployment, without any traffic to size it for. That suits the
    /// deployment of a plan, whose context is settled.
    pub fn launch(&self) -> Result<Launch> {
        self.features.check()?;
        let sized = |group: &Group| {
            within("the number of replicas", group.replicas, 1..=MAX_REPLICAS)?;
            self.replica(group, 1)
        };
        let prefill = self.prefill.as_ref().map(sized).transpose()?;
        Ok(Launch::new(self, &sized(&self.serving)?, prefill.as_ref()))
    }
}

impl Launch {
    /// `serving` and `prefill` are the deployment's groups, sized.
    pub(crate) fn new(deployment: &Deployment, serving: &Replica, prefill: Option<&Replica>) -> Self {
        let (family, draft) = (ModelFamily::of(&deployment.model), Draft::of(deployment));
        let router = Router::of(deployment);
        let prefill = deployment.prefill.as_ref().zip(prefill);
        let serving_role = if prefill.is_some() { Role::Decode } else { Role::Both };
        let mut sides: Vec<(&Group, &Replica, Role)> = vec![(&deployment.serving, serving, serving_role)];
        sides.extend(prefill.map(|(group, replica)| (group, replica, Role::Prefill)));

        let (mut servers, mut groups) = (Vec::new(), Vec::new());
        for (group, replica, role) in sides {
            let (draft, router) = (draft.as_ref(), router.as_ref());
            let server = Server { deployment, layout: &group.layout, replica, role, family, draft, router };
            groups.push(GroupLaunch {
                process: server.process(),
                replicas: group.replicas,
                settings: replica.settings,
                weights_bytes: replica.model.weights().bytes(),
                offload_bytes: server.offload_bytes(),
            });
            servers.push(server);
        }
        let notes = notes::notes(&servers, router.as_ref());
        let serving = groups.remove(0);
        Self { serving, prefill: groups.pop(), router, notes }
    }
}

/// A path or id as an argument. One that starts with a dash would be taken for a flag.
fn path_argument(path: &str) -> Word {
    if path.starts_with('-') { Word::text(format!("./{path}")) } else { Word::text(path) }
}
