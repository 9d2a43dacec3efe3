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
    ReadFactor "read_factor",
    ComputeFactor "compute_factor",
    IntakeUs "intake_us",
    FlopPicojoules "flop_picojoules",
    ComputeOverlap "compute_overlap",
    WeightOnlySpeed "weight_only_speed",
    ExpertImbalance "expert_imbalance",
    LatentDecodeSpeed "latent_decode_speed",
    MixedKvShare "mixed_kv_share",
    SparseLayerUs "sparse_layer_us",
    NetworkDispatchUs "network_dispatch_us",
    ExpertLaunchUs "expert_launch_us",
    LatentLaunchUs "latent_launch_us",
    SparseLaunchUs "sparse_launch_us",
    GraphLaunchShare "graph_launch_share",
    HostFloorUs "host_floor_us",
    DraftUs "draft_us",
    DraftSequenceUs "draft_sequence_us",
    HandoverMs "handover_ms",
    GatherSteps "gather_steps",
    SlowFrontEndMs "slow_front_end_ms",
    Fp8AttentionGain "fp8_attention_gain",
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
            WeightOnlySpeed => (1e-5, 1.0),
            LowPrecisionGain | Fp8AttentionGain | ComputeOverlap | GraphLaunchShare => (0.0, 1.0),
            ReadFactor | ComputeFactor | KvReadSpeed | LatentDecodeSpeed | VendorKernelFactor => (1e-4, 1e4),
            GraphTokens => (1.0, 1e7),
            _ => (0.0, 1e7),
        }
    }
}

/// A value for every [`Constant`], as they apply to one accelerator and engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constants([f64; Constant::COUNT]);

impl Constants {
    /// Takes each constant from the last parameter that applies and has a value; `value` is given its
    /// index in [`Parameter::all`].
    pub fn resolve(silicon: &Silicon, engine: Engine, value: impl Fn(usize) -> Option<f64>) -> Self {
        let mut constants = Self([0.0; Constant::COUNT]);
        for (index, parameter) in Parameter::all().iter().enumerate() {
            if parameter.applies_to(silicon, engine)
                && let Some(value) = value(index)
            {
                constants[parameter.constant] = value;
            }
        }
        constants.limit_by_power(silicon);
        // The efficiencies that leave here are the chip's own, so a calibration can replace them outright.
        for (efficiency, factor) in [
            (Constant::BandwidthEfficiency, Constant::ReadFactor),
            (Constant::ComputeEfficiency, Constant::ComputeFactor),
        ] {
            constants[efficiency] = (constants[efficiency] * constants[factor]).min(1.0);
        }
        constants
    }

    /// A chip lowers its clocks when arithmetic would draw more than its power limit. The time of an
    /// operation is a smooth maximum of what the clocks and what the limit allow.
    fn limit_by_power(&mut self, silicon: &Silicon) {
        /// A chip whose limit is not published is taken to have a card's usual one, or more if it
        /// would otherwise do more for each watt than recent data-centre parts.
        const USUAL_WATTS: f64 = 300.0;
        const USUAL_TFLOPS_PER_WATT: f64 = 1.4;
        let watts = silicon.tdp_w.unwrap_or(USUAL_WATTS.max(silicon.bf16_tflops / USUAL_TFLOPS_PER_WATT));
        let tflops_per_watt = silicon.bf16_tflops / watts;
        let share_of_limit = self[Constant::FlopPicojoules] * tflops_per_watt;
        let efficiency = self[Constant::ComputeEfficiency];
        self[Constant::ComputeEfficiency] = efficiency / (efficiency * share_of_limit).hypot(1.0);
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
    /// How firmly a fit holds it at its start, relative to most parameters.
    pub stiffness: f64,
    /// The first version of the profile format that has it.
    pub(crate) since: u32,
    /// What earlier profiles imply, which turns its term off. Without that they skip it.
    pub(crate) before: Option<f64>,
    meaning: String,
    scope: Option<Scope>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scope {
    families: Vec<String>,
    keys: Vec<String>,
    /// Accelerators that are left out although their family is in.
    but_keys: Vec<String>,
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
        (self.families.contains(&silicon.family) && !self.but_keys.contains(&silicon.key))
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
    #[serde(default)]
    since: u32,
    before: Option<f64>,
    /// The entry also stands for one with this range for each accelerator of the catalog.
    each_silicon: Option<Range>,
}

#[derive(Clone, Copy, Deserialize)]
struct Range {
    start: f64,
    min: f64,
    max: f64,
    #[serde(default = "one")]
    stiffness: f64,
}

fn one() -> f64 {
    1.0
}

static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/constants.toml")).expect("constants.toml is valid")
});

static PARAMETERS: LazyLock<Vec<Parameter>> =
    LazyLock::new(|| FILE.parameter.iter().flat_map(Entry::parameters).collect());

impl Entry {
    fn parameters(&self) -> Vec<Parameter> {
        let name = self.constant.name();
        let parameter = |scope: Option<(&String, Scope)>, range: Range| Parameter {
            key: scope.as_ref().map_or(name.to_owned(), |(scope, _)| format!("{name}.{scope}")),
            constant: self.constant,
            start: range.start,
            min: range.min,
            max: range.max,
            stiffness: range.stiffness,
            since: self.since,
            before: self.before,
            meaning: self.meaning.clone(),
            scope: scope.map(|(_, scope)| scope),
        };
        let own = parameter(self.scope.as_ref().map(|scope| (scope, FILE.scopes[scope].clone())), self.range);
        let of_chip = |Silicon { key, .. }: &Silicon| {
            let scope = Scope { keys: vec![key.clone()], ..Scope::default() };
            Some(parameter(Some((key, scope)), self.each_silicon?))
        };
        std::iter::once(own).chain(Silicon::catalog().iter().filter_map(of_chip)).collect()
    }
}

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
