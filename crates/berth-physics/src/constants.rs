//! The constants of the cost model: their names, their bounds, and where each value applies.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::LazyLock;

use berth_catalog::{Engine, EngineKind, Silicon, SiliconClass};
use serde::{Deserialize, Serialize};

macro_rules! constants {
    ($($variant:ident $name:literal,)*) => {
        /// A quantity that the cost model needs; `data/constants.toml` gives each one's meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Constant {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Constant {
            const COUNT: usize = [$($name),*].len();

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

constants! {
    BandwidthEfficiency "bandwidth_efficiency",
    KvReadSpeed "kv_read_speed",
    FourBitReadSpeed "four_bit_read_speed",
    ComputeEfficiency "compute_efficiency",
    LowPrecisionGain "low_precision_gain",
    AttentionSpeed "attention_speed",
    ExpertSpeed "expert_speed",
    ExpertHalfWidth "expert_half_width",
    RoutingSpread "routing_spread",
    ActivationPasses "activation_passes",
    RoutedPasses "routed_passes",
    LayerUs "layer_us",
    ExpertLayerUs "expert_layer_us",
    LatentLayerUs "latent_layer_us",
    QuantizeUs "quantize_us",
    VendorKernelFactor "vendor_kernel_factor",
    CollectiveUs "collective_us",
    LinkEfficiency "link_efficiency",
    PcieEfficiency "pcie_efficiency",
    PcieCollectiveUs "pcie_collective_us",
    NetworkUs "network_us",
    LaunchUs "launch_us",
    GraphTokens "graph_tokens",
    HostStepUs "host_step_us",
    SequenceUs "sequence_us",
    FrontEndMs "front_end_ms",
    TokenizeUs "tokenize_us",
}

impl Constant {
    pub fn meaning(self) -> &'static str {
        let first = Parameter::all().iter().find(|parameter| parameter.constant == self);
        &first.expect("every constant has an entry").meaning
    }

    /// The values that make physical sense on any machine. A share of a datasheet figure is at most
    /// 1, which keeps every step above the roofline.
    pub fn limits(self) -> (f64, f64) {
        use Constant::*;
        match self {
            BandwidthEfficiency | FourBitReadSpeed | ComputeEfficiency | AttentionSpeed | ExpertSpeed
            | RoutingSpread | LinkEfficiency | PcieEfficiency => (1e-5, 1.0),
            LowPrecisionGain => (0.0, 1.0),
            KvReadSpeed | VendorKernelFactor => (1e-4, 1e4),
            GraphTokens => (1.0, 1e7),
            _ => (0.0, 1e7),
        }
    }
}

/// A value for every [`Constant`], as they apply to one accelerator and engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constants([f64; Constant::COUNT]);

impl Constants {
    /// Takes each constant from the last parameter that applies; `value` is given its index in
    /// [`Parameter::all`].
    pub fn resolve(silicon: &Silicon, engine: Engine, value: impl Fn(usize) -> f64) -> Self {
        let mut constants = Self([0.0; Constant::COUNT]);
        for (index, parameter) in Parameter::all().iter().enumerate() {
            if parameter.applies_to(silicon, engine) {
                constants[parameter.constant] = value(index);
            }
        }
        constants
    }
}

impl Index<Constant> for Constants {
    type Output = f64;

    fn index(&self, constant: Constant) -> &f64 {
        &self.0[constant as usize]
    }
}

impl IndexMut<Constant> for Constants {
    fn index_mut(&mut self, constant: Constant) -> &mut f64 {
        &mut self.0[constant as usize]
    }
}

/// One number of a profile: a constant, everywhere or for some accelerators or engines.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// The constant's name, then the scope's after a dot.
    pub key: String,
    pub constant: Constant,
    pub start: f64,
    pub min: f64,
    pub max: f64,
    meaning: String,
    scope: Option<Scope>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scope {
    families: Vec<String>,
    keys: Vec<String>,
    any_but_gpus: bool,
    engines: Vec<EngineKind>,
    /// Releases before these.
    below: BTreeMap<EngineKind, (u32, u32)>,
}

impl Scope {
    fn has_engine(&self, engine: Engine) -> bool {
        let release = engine.version.zip(self.below.get(&engine.kind));
        self.engines.contains(&engine.kind) || release.is_some_and(|(version, &limit)| version < limit)
    }

    fn has_silicon(&self, silicon: &Silicon) -> bool {
        self.families.contains(&silicon.family)
            || self.keys.contains(&silicon.key)
            || (self.any_but_gpus && silicon.class != SiliconClass::Gpu)
    }
}

#[derive(Deserialize)]
struct File {
    scopes: BTreeMap<String, Scope>,
    parameter: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    constant: Constant,
    scope: Option<String>,
    #[serde(default)]
    meaning: String,
    range: Range,
}

#[derive(Deserialize)]
struct Range {
    start: f64,
    min: f64,
    max: f64,
}

static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/constants.toml")).expect("constants.toml is valid")
});

static PARAMETERS: LazyLock<Vec<Parameter>> = LazyLock::new(|| {
    let parameter = |entry: &Entry| Parameter {
        key: match &entry.scope {
            Some(scope) => format!("{}.{scope}", entry.constant.name()),
            None => entry.constant.name().to_owned(),
        },
        constant: entry.constant,
        start: entry.range.start,
        min: entry.range.min,
        max: entry.range.max,
        meaning: entry.meaning.clone(),
        scope: entry.scope.as_ref().map(|name| FILE.scopes[name].clone()),
    };
    FILE.parameter.iter().map(parameter).collect()
});

impl Parameter {
    pub fn all() -> &'static [Self] {
        &PARAMETERS
    }

    /// False for a value that is set from physics.
    pub fn is_fitted(&self) -> bool {
        self.min < self.max
    }

    pub fn applies_to(&self, silicon: &Silicon, engine: Engine) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.has_silicon(silicon) || scope.has_engine(engine))
    }
}

/// Whether the engine plans the next step while this one runs.
pub(crate) fn plans_ahead(engine: Engine) -> bool {
    let waits = ["early_engines", "synchronous_engines"].map(|scope| FILE.scopes[scope].has_engine(engine));
    engine.kind != EngineKind::LlamaCpp && !waits.contains(&true)
}
