//! Which series belong to which replica.

use std::collections::{BTreeMap, BTreeSet};

use berth_files::{Error, Result};

use super::adapter::Adapter;
use super::series::Series;
use super::text::Labels;
use crate::trace::{MAX_REPLICAS, Signal};

/// Labels that tell one scheduler from another. `name` is SGLang's old label for the model.
const IDENTITY: [&str; 9] =
    ["instance", "namespace", "pod", "worker_addr", "model_name", "name", "engine_type", "engine", "dp_rank"];

/// A replica's series by metric, each with the number of replicas that it covers.
pub(super) struct ReplicaSeries<'a> {
    pub(super) labels: Labels,
    pub(super) series: BTreeMap<&'a str, Vec<(&'a Series, usize)>>,
}

fn identity(series: &Series) -> Labels {
    let labels = series.labels.iter().filter(|(name, _)| IDENTITY.contains(&name.as_str()));
    labels
        .map(|(name, value)| (if name == "name" { "model_name" } else { name }.into(), value.clone()))
        .collect()
}

/// Two identities agree if no label that both have differs.
fn agree(one: &Labels, other: &Labels) -> bool {
    one.iter().all(|(name, value)| other.get(name).is_none_or(|theirs| theirs == value))
}

/// A replica is whatever exports its own count of running or waiting requests. A series with fewer labels,
/// such as SGLang's per-server counters, covers every replica that it agrees with.
pub(super) fn group<'a>(all: &'a [Series], engine: Option<&Adapter>) -> Result<Vec<ReplicaSeries<'a>>> {
    let own: Vec<_> =
        all.iter().filter(|it| it.adapter.zip(engine).is_some_and(|(a, b)| a.name == b.name)).collect();
    let gauges: Vec<_> = [Signal::Running, Signal::Waiting]
        .iter()
        .filter_map(|signal| engine?.signals.get(signal))
        .flatten()
        .map(|recipe| &recipe.metric)
        .collect();
    let mut found: BTreeSet<_> =
        own.iter().filter(|it| gauges.contains(&&it.metric)).map(|it| identity(it)).collect();
    let mut by_identity: BTreeMap<Labels, Vec<&Series>> = BTreeMap::new();
    for &series in &own {
        by_identity.entry(identity(series)).or_default().push(series);
    }
    for labels in by_identity.keys().rev() {
        if found.len() > MAX_REPLICAS {
            return Err(
                Error::new(format!("more than {MAX_REPLICAS} replicas")).remedy("diagnose fewer at a time")
            );
        }
        if !found.iter().any(|replica| agree(replica, labels)) {
            found.insert(labels.clone());
        }
    }
    if found.is_empty() {
        found.insert(Labels::new());
    }
    for series in all.iter().filter(|series| series.adapter.is_none() && !own.is_empty()) {
        by_identity.entry(identity(series)).or_default().push(series);
    }
    let mut replicas: Vec<_> =
        found.into_iter().map(|labels| ReplicaSeries { labels, series: BTreeMap::new() }).collect();
    for (labels, series) in by_identity {
        let mut covered: Vec<_> =
            replicas.iter_mut().filter(|replica| agree(&replica.labels, &labels)).collect();
        let replicas_covered = covered.len();
        for replica in &mut covered {
            for &series in &series {
                replica.series.entry(&series.metric).or_default().push((series, replicas_covered));
            }
        }
    }
    attach_gpus(all, &mut replicas);
    Ok(replicas)
}

fn host(labels: &Labels) -> Option<&str> {
    let instance = labels.get("instance")?;
    Some(instance.rsplit_once(':').map_or(instance, |(host, _)| host))
}

/// A GPU belongs to the replicas of its pod, else of its host, else to all if one exporter is all there is.
fn attach_gpus<'a>(all: &'a [Series], replicas: &mut [ReplicaSeries<'a>]) {
    let gpus: Vec<_> = all.iter().filter(|series| series.adapter.is_some_and(|it| it.gpu)).collect();
    let exporters: BTreeSet<_> = gpus.iter().map(|series| series.labels.get("instance")).collect();
    let hosts: BTreeSet<_> =
        replicas.iter().map(|replica| host(&replica.labels).map(str::to_owned)).collect();
    for replica in replicas {
        let (pod, node) = (replica.labels.get("pod"), host(&replica.labels));
        // Prometheus renames the exporter's own `pod` label when the target has one.
        let same_pod = |gpu: &Labels| pod.is_some() && gpu.get("exported_pod").or(gpu.get("pod")) == pod;
        let same_host = |gpu: &Labels| node.is_some() && host(gpu) == node;
        let only_one = |_: &Labels| exporters.len() == 1 && hosts.len() == 1;
        let tests: [&dyn Fn(&Labels) -> bool; 3] = [&same_pod, &same_host, &only_one];
        let Some(test) = tests.iter().find(|test| gpus.iter().any(|gpu| test(&gpu.labels))) else { continue };
        for gpu in gpus.iter().filter(|gpu| test(&gpu.labels)) {
            replica.series.entry(&gpu.metric).or_default().push((gpu, 1));
        }
    }
}
