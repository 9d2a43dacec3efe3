//! The facts of `data/platforms.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use berth_catalog::{Engine, EngineKind, Silicon};
use berth_plan::launch::RouterProgram;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Platforms {
    pub(crate) etcd_image: String,
    pub(crate) engines: BTreeMap<EngineKind, EngineFacts>,
    pub(crate) router_images: BTreeMap<RouterProgram, String>,
    pub(crate) chip_resources: BTreeMap<String, String>,
    pub(crate) tpu_topologies: BTreeMap<String, String>,
    pub(crate) node_labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EngineFacts {
    images: BTreeMap<String, String>,
    older_image: Option<String>,
    pub(crate) dynamo_image: Option<String>,
    /// The server's path in its images, where its name alone does not find it.
    pub(crate) program: Option<String>,
    /// The value of the label by which llm-d's picker knows whose metrics to read.
    pub(crate) llm_d_name: Option<String>,
    pub(crate) metrics_path: String,
    pub(crate) running: String,
    pub(crate) waiting: String,
    pub(crate) kv_usage: Option<String>,
    pub(crate) health_timeout_s: u32,
}

pub(crate) static PLATFORMS: LazyLock<Platforms> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/platforms.toml")).expect("platforms.toml is valid")
});

impl EngineFacts {
    /// The image of this release for this accelerator, if one is known.
    pub(crate) fn image(&self, engine: Engine, silicon: &Silicon) -> Option<String> {
        let (major, minor) = engine.release();
        if (major, minor) == Engine::from(engine.kind).release() {
            return self.images.get(silicon.maker()).cloned();
        }
        let pattern = self.older_image.as_ref().filter(|_| silicon.maker() == "nvidia")?;
        Some(pattern.replace("{release}", &format!("{major}.{minor}")))
    }
}
