//! A chip together with the constants that predict it, and the flat rating by which users describe one.

use berth_catalog::{Engine, Link, Silicon, SiliconClass, in_range};
use berth_physics::{Constant, Profile};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A chip that is described without its links is taken to be one of eight on PCIe 5.
const ASSUMED_CHIPS_PER_NODE: u32 = 8;
const ASSUMED_LINK_GB_S: f64 = 64.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accelerator {
    pub silicon: Silicon,
    #[serde(default, skip_serializing_if = "is_built_in")]
    pub profile: Profile,
}

fn is_built_in(profile: &Profile) -> bool {
    profile == Profile::built_in()
}

/// The figures of an accelerator that users read and change.
#[derive(Clone, Debug, PartialEq)]
pub struct Rating {
    pub name: String,
    pub class: SiliconClass,
    pub peak_tflops: f64,
    pub hbm_bw_tbs: f64,
    pub mem_gb: f64,
    /// Infinite for a chip without a price.
    pub base_price_hr: f64,
    /// The shares of peak arithmetic and bandwidth that kernels reach.
    pub mfu: f64,
    pub bw_eff: f64,
    /// Time before the first token, beyond the built-in front end's.
    pub prefill_overhead_ms: f64,
    pub fp8_tflops: Option<f64>,
    pub fp4_tflops: Option<f64>,
}

impl From<Silicon> for Accelerator {
    fn from(silicon: Silicon) -> Self {
        Self { silicon, profile: Profile::default() }
    }
}

fn built_in_front_end_ms(silicon: &Silicon) -> f64 {
    Profile::built_in().constants(silicon, Engine::default())[Constant::FrontEndMs]
}

impl Accelerator {
    pub fn rating(&self) -> Rating {
        let silicon = &self.silicon;
        let constants = self.profile.constants(silicon, Engine::default());
        Rating {
            name: silicon.key.clone(),
            class: silicon.class,
            peak_tflops: silicon.bf16_tflops,
            hbm_bw_tbs: silicon.bandwidth_gb_s / 1e3,
            mem_gb: silicon.memory_gb,
            base_price_hr: silicon.price_hr.unwrap_or(f64::INFINITY),
            mfu: constants[Constant::ComputeEfficiency],
            bw_eff: constants[Constant::BandwidthEfficiency],
            prefill_overhead_ms: (constants[Constant::FrontEndMs] - built_in_front_end_ms(silicon)).max(0.0),
            fp8_tflops: silicon.fp8_tflops,
            fp4_tflops: silicon.fp4_tflops,
        }
    }

    /// The accelerator with this rating. What a rating does not say comes from `origin`, the
    /// accelerator that it was taken from, whose measurements count only while the chip is unchanged.
    pub fn rated(rating: &Rating, origin: Option<Self>) -> Result<Self> {
        let origin = origin.unwrap_or_else(|| undescribed(rating.class).into());
        let before = origin.rating();
        let Self { silicon: old, mut profile } = origin;
        let same_bandwidth = rating.hbm_bw_tbs == before.hbm_bw_tbs;
        let chip = Silicon {
            class: rating.class,
            bf16_tflops: rating.peak_tflops,
            fp8_tflops: rating.fp8_tflops,
            fp4_tflops: rating.fp4_tflops,
            memory_gb: rating.mem_gb,
            memory_mib: old.memory_mib.map(|mib| mib * (rating.mem_gb / old.memory_gb)),
            bandwidth_gb_s: if same_bandwidth { old.bandwidth_gb_s } else { rating.hbm_bw_tbs * 1e3 },
            ..old.clone()
        };
        let changed = chip != old;
        let price_hr = Some(rating.base_price_hr).filter(|price| *price != f64::INFINITY);
        let silicon = Silicon { key: rating.name.clone(), price_hr, ..chip };
        silicon.check()?;

        let key = &silicon.key;
        if changed || *key != old.key {
            let constants = profile.calibration(&old.key).map(|own| own.constants.clone());
            profile.support.remove(key);
            profile.calibrations.clear();
            profile.calibration_mut(key).constants = constants.unwrap_or_default();
        }
        let mut accelerator = Self { silicon, profile };
        let implied = accelerator.rating();
        let overhead_ms = in_range("prefill_overhead_ms", rating.prefill_overhead_ms, 0.0, 1e6)?;
        let stated = [
            (Constant::ComputeEfficiency, in_range("mfu", rating.mfu, 1e-3, 1.0)?, implied.mfu, 0.0),
            (
                Constant::BandwidthEfficiency,
                in_range("bw_eff", rating.bw_eff, 1e-3, 1.0)?,
                implied.bw_eff,
                0.0,
            ),
            (
                Constant::FrontEndMs,
                overhead_ms,
                implied.prefill_overhead_ms,
                built_in_front_end_ms(&accelerator.silicon),
            ),
        ];
        for (constant, value, implied, base) in stated {
            if value != implied {
                accelerator.profile.set(&rating.name, constant, base + value).map_err(Error::invalid)?;
            }
        }
        Ok(accelerator)
    }
}

fn undescribed(class: SiliconClass) -> Silicon {
    let blank = Silicon { class, family: class.family().to_owned(), chips_per_node: 1, ..Silicon::default() };
    match class {
        SiliconClass::Cpu => blank,
        _ => Silicon {
            link: Link::Pcie,
            link_gb_s: ASSUMED_LINK_GB_S,
            chips_per_node: ASSUMED_CHIPS_PER_NODE,
            ..blank
        },
    }
}
