//! A process with its gaps filled, as a container runs it.

use berth_plan::launch::{Part, Process, Side, Variable, Word};

use crate::pool::Pool;

/// Where a container finds its process's files.
pub(crate) const FILES_FOLDER: &str = "/etc/berth";
/// Holds the weights and the compiled graphs, so that a restart need not fetch or make them again.
pub(crate) const CACHE_FOLDER: &str = "/root/.cache";
pub(crate) const ETCD_PORT: u16 = 2379;

/// What a platform puts into the gaps of a pool's processes.
pub(crate) struct Gaps<'a> {
    pub(crate) pool: &'a Pool,
    /// The `host:port` of each replica of a side.
    pub(crate) addresses: &'a dyn Fn(Side) -> Vec<String>,
}

impl Gaps<'_> {
    /// Both platforms expand references in arguments, and both read `$$` as one `$`.
    pub(crate) fn argv(&self, process: &Process) -> Vec<String> {
        let mut argv = Vec::new();
        for word in &process.argv {
            let text = self.escaped(word);
            match word.0[..] {
                [Part::EachReplica { .. }] => argv.extend(text.split(' ').map(str::to_owned)),
                _ => argv.push(text),
            }
        }
        argv
    }

    /// The variables whose values are known now, which is all but the node's own address.
    pub(crate) fn env(&self, process: &Process) -> Vec<(&'static str, String)> {
        let known = process.env.iter().filter(|(_, value)| !is_node_address(value));
        known.map(|(name, value)| (*name, self.escaped(value))).collect()
    }

    pub(crate) fn escaped(&self, word: &Word) -> String {
        self.fill(word, |text| text.replace('$', "$$"))
    }

    /// For a place where nothing is expanded.
    pub(crate) fn plain(&self, word: &Word) -> String {
        self.fill(word, str::to_owned)
    }

    fn fill(&self, word: &Word, escape: impl Fn(&str) -> String) -> String {
        let pool = self.pool;
        let parts = word.0.iter().map(|part| match part {
            Part::Text(text) => escape(text),
            Part::FilePath(name) => format!("{FILES_FOLDER}/{name}"),
            Part::EachReplica { side, pattern } => {
                let each = (self.addresses)(*side).into_iter().map(|address| pattern.replace("%s", &address));
                each.collect::<Vec<_>>().join(" ")
            }
            Part::Variable(Variable::Model) => escape(pool.checkpoint.as_deref().unwrap_or_default()),
            Part::Variable(Variable::EtcdUrl) => format!("http://{}:{ETCD_PORT}", pool.etcd_name()),
            Part::Variable(Variable::InferencePool) => pool.name.clone(),
            // Only a LeaderWorkerSet has several nodes, and it gives these two to each pod.
            Part::Variable(Variable::HeadAddress) => "$(LWS_LEADER_ADDRESS)".into(),
            Part::Variable(Variable::NodeRank) => "$(LWS_WORKER_INDEX)".into(),
            Part::Variable(Variable::NodeAddress | Variable::DraftModel | Variable::MpiHosts)
            | Part::OnOtherNodes(_) => {
                unreachable!("{part:?} is settled or refused before a process is rendered")
            }
        });
        parts.collect()
    }
}

/// The variables that must hold the container's own address, which is known only once it runs.
pub(crate) fn node_address_variables(process: &Process) -> impl Iterator<Item = &'static str> {
    process.env.iter().filter(|(_, value)| is_node_address(value)).map(|(name, _)| *name)
}

fn is_node_address(word: &Word) -> bool {
    *word == Variable::NodeAddress.into()
}

/// The command of a one-node etcd for Dynamo. Workers register with it again if it restarts, so it keeps nothing.
pub(crate) fn etcd_command(pool: &Pool) -> Vec<String> {
    vec![
        "etcd".into(),
        format!("--listen-client-urls=http://0.0.0.0:{ETCD_PORT}"),
        format!("--advertise-client-urls=http://{}:{ETCD_PORT}", pool.etcd_name()),
    ]
}
