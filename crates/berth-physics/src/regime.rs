//! Kinds of deployment, and what the measured runs of similar kinds say about one.

use berth_catalog::{EngineKind, Link, Model, Silicon};
use serde::{Deserialize, Serialize};

use crate::{Bands, Settings, Support};

/// Models within this factor of each other in active parameters count as the same size.
const SIMILAR_SIZE: f64 = 5.0;
/// A run counts this much for a deployment that differs from it in one respect.
const OTHER_CHIP_OF_FAMILY: f64 = 0.3;
const OTHER_FAMILY: f64 = 0.03;
const OTHER_MODEL_KIND: f64 = 0.15;
const OTHER_PRECISION: f64 = 0.5;
const OTHER_FEATURE: f64 = 0.3;
/// The runs of one regime share their errors, so more than this many tell no more.
const MOST_TELLING_ROWS: u32 = 16;
/// The mean error of all runs counts as much as four runs of the very same regime.
const POOLED_WEIGHT: f64 = 2.0;

/// Something that a deployment does, whose cost runs without it cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mechanism {
    PcieCollectives,
    Pipeline,
    NetworkCollectives,
    DpAttention,
    RecurrentLayers,
    SparseAttention,
    LlamaCpp,
    Split,
    Speculation,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::PcieCollectives => "tensor parallelism over PCIe",
            Self::Pipeline => "pipeline parallelism",
            Self::NetworkCollectives => "collectives between nodes",
            Self::DpAttention => "data-parallel attention",
            Self::RecurrentLayers => "recurrent layers",
            Self::SparseAttention => "sparse attention",
            Self::LlamaCpp => "llama.cpp",
            Self::Split => "prefill/decode disaggregation",
            Self::Speculation => "speculative decoding",
        }
    }
}

/// What decides how well a deployment is predicted. It names neither a model nor who measured it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Regime {
    pub silicon: String,
    pub family: String,
    pub experts: bool,
    /// The parameters that one token uses, rounded to a power of two of billions.
    pub active_billions: f64,
    pub weight_bits: u32,
    /// In ascending order.
    pub mechanisms: Vec<Mechanism>,
}

/// The measured runs of one regime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MeasuredRegime {
    pub regime: Regime,
    pub rows: u32,
    /// As [`Support::error_pct`].
    pub error_pct: f64,
}

/// How errors grow with the distance from measured runs, as found by leaving whole sources out of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Experience {
    /// [`crate::Evidence::step_factor`] in a measured regime of average error.
    pub step_factor: f64,
    /// The independent error that an accelerator without runs adds, and that any other extrapolation adds.
    pub new_silicon_factor: f64,
    pub extrapolation_factor: f64,
    pub regimes: Vec<MeasuredRegime>,
}

impl Regime {
    pub(crate) fn of(model: &Model, silicon: &Silicon, settings: &Settings) -> Self {
        let over_pcie = settings.tp > 1 && silicon.link_for(settings.tp).0 == Link::Pcie;
        let mechanisms = [
            (over_pcie, Mechanism::PcieCollectives),
            (settings.pp > 1, Mechanism::Pipeline),
            (settings.nodes > settings.pp, Mechanism::NetworkCollectives),
            (settings.dp_attention, Mechanism::DpAttention),
            (model.recurrent.is_some(), Mechanism::RecurrentLayers),
            (model.attention.sparse.is_some(), Mechanism::SparseAttention),
            (settings.engine.kind == EngineKind::LlamaCpp, Mechanism::LlamaCpp),
        ];
        Self {
            silicon: silicon.key.clone(),
            family: silicon.family.clone(),
            experts: model.experts.is_some(),
            active_billions: (model.active_params().max(1) as f64 / 1e9).log2().round().exp2(),
            weight_bits: settings.weight_dtype.bits().clamp(4, 16),
            mechanisms: mechanisms.into_iter().filter(|(used, _)| *used).map(|(_, what)| what).collect(),
        }
    }

    /// This regime with further mechanisms in use.
    pub fn with(mut self, mechanisms: impl IntoIterator<Item = Mechanism>) -> Self {
        self.mechanisms.extend(mechanisms);
        self.mechanisms.sort_unstable();
        self.mechanisms.dedup();
        self
    }

    /// The larger model's size over the smaller's.
    fn size_ratio(&self, other: &Self) -> f64 {
        let ratio = self.active_billions / other.active_billions;
        ratio.max(1.0 / ratio)
    }

    /// How much a run of `other` says about this regime, from 0 to 1.
    fn likeness(&self, other: &Self) -> f64 {
        let unless = |same: bool, share: f64| if same { 1.0 } else { share };
        let lacking =
            |a: &Self, b: &Self| a.mechanisms.iter().filter(|it| !b.mechanisms.contains(it)).count();
        let other_chip = if self.family == other.family { OTHER_CHIP_OF_FAMILY } else { OTHER_FAMILY };
        unless(self.silicon == other.silicon, other_chip)
            * unless(self.experts == other.experts, OTHER_MODEL_KIND)
            * unless(self.weight_bits == other.weight_bits, OTHER_PRECISION)
            * OTHER_FEATURE.powi((lacking(self, other) + lacking(other, self)) as i32)
            / self.size_ratio(other).sqrt()
    }
}

impl MeasuredRegime {
    fn weight(&self) -> f64 {
        f64::from(self.rows.min(MOST_TELLING_ROWS)).sqrt()
    }
}

impl Experience {
    fn on_silicon<'a>(&'a self, regime: &'a Regime) -> impl Iterator<Item = &'a MeasuredRegime> {
        self.regimes.iter().filter(|measured| measured.regime.silicon == regime.silicon)
    }

    fn similar<'a>(&'a self, regime: &'a Regime) -> impl Iterator<Item = &'a MeasuredRegime> {
        self.on_silicon(regime).filter(|measured| {
            measured.regime.experts == regime.experts && regime.size_ratio(&measured.regime) <= SIMILAR_SIZE
        })
    }

    /// The runs of models of this kind and size on this accelerator; none if there are no such runs.
    pub(crate) fn support(&self, regime: &Regime) -> Option<Support> {
        let rows: u32 = self.similar(regime).map(|measured| measured.rows).fold(0, u32::saturating_add);
        let errors: f64 = self.similar(regime).map(|it| it.error_pct * f64::from(it.rows)).sum();
        (rows > 0)
            .then(|| Support { rows, error_pct: Some((errors / f64::from(rows) * 10.0).round() / 10.0) })
    }

    /// The errors near this regime, as a multiple of those of all runs.
    pub fn error_scale(&self, regime: &Regime) -> f64 {
        /// A few runs that happened to be predicted well, or badly, move the band no further than this.
        const SCALES: (f64, f64) = (0.7, 2.0);
        let weighted = |weight: &dyn Fn(&MeasuredRegime) -> f64| {
            self.regimes.iter().fold((0.0, 0.0), |(errors, weights), measured| {
                let weight = weight(measured);
                (errors + weight * measured.error_pct, weights + weight)
            })
        };
        let (all_errors, all_weight) = weighted(&MeasuredRegime::weight);
        if all_errors <= 0.0 {
            return 1.0;
        }
        let pooled = all_errors / all_weight;
        let (errors, weight) = weighted(&|measured| measured.weight() * regime.likeness(&measured.regime));
        ((errors / pooled + POOLED_WEIGHT) / (weight + POOLED_WEIGHT)).clamp(SCALES.0, SCALES.1)
    }

    /// What no run on this accelerator covers: the model's kind or size, and its precision. Empty for
    /// an accelerator without any runs, where that goes without saying.
    pub(crate) fn gaps_on_silicon(&self, regime: &Regime) -> Vec<String> {
        let Regime { silicon, experts, weight_bits, .. } = regime;
        let kind = if *experts { "expert" } else { "dense" };
        let mut gaps = Vec::new();
        if self.on_silicon(regime).next().is_none() {
            return gaps;
        }
        if !self.on_silicon(regime).any(|measured| measured.regime.experts == *experts) {
            gaps.push(format!("{kind} models on {silicon}"));
        } else if self.similar(regime).next().is_none() {
            gaps.push(format!("{kind} models of this size on {silicon}"));
        }
        if !self.on_silicon(regime).any(|measured| measured.regime.weight_bits == *weight_bits) {
            gaps.push(format!("{weight_bits}-bit weights on {silicon}"));
        }
        gaps
    }

    pub(crate) fn covers(&self, mechanism: Mechanism) -> bool {
        self.regimes.iter().any(|measured| measured.regime.mechanisms.contains(&mechanism))
    }

    pub(crate) fn is_valid(&self) -> bool {
        let factors = [self.step_factor, self.new_silicon_factor, self.extrapolation_factor];
        factors.iter().all(|factor| (1.0..=10.0).contains(factor))
            && self.regimes.iter().all(|measured| {
                (0.0..=1e9).contains(&measured.error_pct)
                    && (1e-10..=1e10).contains(&measured.regime.active_billions)
            })
    }
}

/// Load decides most of the error of TTFT, so a regime's own errors move its band by only their root.
pub(crate) fn scaled(bands: Bands, scale: f64) -> Bands {
    Bands {
        ttft: bands.ttft.scaled(scale.sqrt()),
        tpot: bands.tpot.scaled(scale),
        throughput: bands.throughput.scaled(scale),
    }
}
