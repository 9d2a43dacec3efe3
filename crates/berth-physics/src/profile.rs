//! Fitted constants with their error bands: the built-in ones, or a file that `--profile` names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use berth_catalog::{Dtype, Engine, EngineKind, Silicon};
use berth_files::{Error, Result, did_you_mean, excerpt, parse_json};
use serde::{Deserialize, Serialize};

use crate::{
    Bands, Constant, Constants, DEFAULT_CONFIDENCE, Evidence, Experience, Mechanism, Parameter, Regime,
    Support, regime,
};

const FORMAT: &str = "berth-profile";
const VERSION: u32 = 2;
/// A profile of version 1 has no [`Experience`]. It takes every mechanism to add an error of this factor.
const VERSION_1_EXTRAPOLATION_FACTOR: f64 = 1.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    format: String,
    version: u32,
    /// By [`Parameter::key`]; a parameter that is absent has its starting value.
    pub values: BTreeMap<String, f64>,
    /// Bands for a measured regime of average error, and for an accelerator without measurements.
    pub measured: Bands,
    pub prior: Bands,
    /// By accelerator.
    pub support: BTreeMap<String, Support>,
    /// Absent in version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experience: Option<Experience>,
    /// At most one for each accelerator.
    pub calibrations: Vec<Calibration>,
}

/// Constants of one accelerator that replace the profile's general ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    pub silicon: String,
    pub constants: BTreeMap<Constant, f64>,
    /// No rows where the constants were stated or came from mock records.
    pub support: Support,
    /// What was measured. Only these get `bands`; other deployments keep the general ones.
    pub setups: Vec<Setup>,
    pub bands: Option<Bands>,
}

/// A deployment on a calibrated accelerator. A model goes by many names, so its size stands for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub total_params: u64,
    pub weight_dtype: Dtype,
    pub engine: EngineKind,
    pub chips: u32,
}

static BUILT_IN: LazyLock<Profile> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../data/fitted.json")).expect("fitted.json is valid")
});

impl Default for Profile {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Profile {
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::from_json(&berth_files::read_text(path)?).map_err(|error| error.in_file(path.display()))
    }

    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Stamp {
            format: Option<String>,
            version: Option<u32>,
        }
        let stamp: Stamp = parse_json(text)?;
        if stamp.format.as_deref() != Some(FORMAT) {
            return Err(
                Error::new("not a profile").remedy("`berth calibrate` and `berth fit` write one with --out")
            );
        }
        if let Some(version) = stamp.version.filter(|&version| version > VERSION) {
            let cause = format!("the profile is version {version}, and this berth reads up to {VERSION}");
            return Err(Error::new(cause).remedy("upgrade berth"));
        }
        let profile: Self = parse_json(text)?;
        profile.check()?;
        Ok(profile)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a profile is plain data") + "\n"
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        berth_files::write(path, self.to_json().as_bytes())
    }

    /// Refuses unknown constants, values without physical sense and bands that leave out the prediction.
    pub fn check(&self) -> Result<()> {
        for (key, &value) in &self.values {
            let known = Parameter::all();
            let parameter = known.iter().find(|parameter| parameter.key == *key).ok_or_else(|| {
                let hint = did_you_mean(key, known.iter().map(|parameter| parameter.key.as_str()));
                Error::new(format!("unknown constant {}{hint}", excerpt(key)))
            })?;
            check_value(parameter.constant, value)?;
        }
        for (&constant, &value) in self.calibrations.iter().flat_map(|calibration| &calibration.constants) {
            check_value(constant, value)?;
        }
        let calibrated = self.calibrations.iter().filter_map(|calibration| calibration.bands);
        let mut bands = calibrated.chain([self.measured, self.prior]).flat_map(Bands::each);
        if bands.any(|band| !band.is_valid()) {
            return Err(Error::new("a band needs `low` from 0.001 to 1 and `high` from 1 to 1,000"));
        }
        if self.experience.as_ref().is_some_and(|experience| !experience.is_valid()) {
            return Err(Error::new("`experience` needs factors from 1 to 10, and positive sizes and errors"));
        }
        Ok(())
    }

    pub fn value(&self, parameter: &Parameter) -> f64 {
        self.values.get(&parameter.key).copied().unwrap_or(parameter.start)
    }

    pub fn constants(&self, silicon: &Silicon, engine: Engine) -> Constants {
        let mut constants = Constants::resolve(silicon, engine, |index| {
            let parameter = &Parameter::all()[index];
            if self.version < parameter.since { parameter.before } else { Some(self.value(parameter)) }
        });
        for (&constant, &value) in self.calibration(&silicon.key).into_iter().flat_map(|own| &own.constants) {
            constants[constant] = value;
        }
        constants
    }

    pub fn calibration(&self, silicon: &str) -> Option<&Calibration> {
        self.calibrations.iter().find(|calibration| calibration.silicon == silicon)
    }

    /// The accelerator's calibration, made empty if there is none.
    pub fn calibration_mut(&mut self, silicon: &str) -> &mut Calibration {
        let known = self.calibrations.iter().position(|calibration| calibration.silicon == silicon);
        let index = known.unwrap_or_else(|| {
            self.calibrations.push(Calibration { silicon: silicon.to_owned(), ..Calibration::default() });
            self.calibrations.len() - 1
        });
        &mut self.calibrations[index]
    }

    /// States one constant of one accelerator.
    pub fn set(&mut self, silicon: &str, constant: Constant, value: f64) -> Result<()> {
        check_value(constant, value)?;
        self.calibration_mut(silicon).constants.insert(constant, value);
        Ok(())
    }

    /// For any deployment on this accelerator; [`crate::Replica::evidence`] is for a particular one.
    pub fn evidence(&self, silicon: &Silicon) -> Evidence {
        self.evidence_on(&silicon.key, 1.0)
    }

    /// With errors `scale` times those of the average run.
    fn evidence_on(&self, silicon: &str, scale: f64) -> Evidence {
        let own = self.calibration(silicon).map(|own| own.support).filter(|support| support.rows > 0);
        let general = self.support.get(silicon).copied();
        let bands = if general.is_some() || self.experience.is_some() { self.measured } else { self.prior };
        let step_factor = self.experience.as_ref().map_or(bands.tpot.high, |known| known.step_factor);
        let mut evidence = Evidence {
            support: own.or(general).unwrap_or_default(),
            calibrated: own.is_some(),
            bands: regime::scaled(bands, scale),
            unmeasured: Vec::new(),
            step_factor: step_factor.powf(scale),
            confidence: DEFAULT_CONFIDENCE,
        };
        if let Some(experience) = self.experience.as_ref().filter(|_| general.is_none()) {
            evidence.widen(experience.new_silicon_factor);
        }
        evidence
    }

    /// From the runs near `regime`, or from the user's own where they are of this very `setup`.
    pub fn evidence_for(&self, regime: &Regime, setup: &Setup) -> Evidence {
        let experience = self.experience.as_ref();
        let scale = experience.map_or(1.0, |experience| experience.error_scale(regime));
        let mut evidence = self.evidence_on(&regime.silicon, scale);
        let calibration = self.calibration(&regime.silicon).filter(|own| own.setups.contains(setup));
        let own_bands = calibration.and_then(|own| own.bands);
        if let Some(bands) = own_bands {
            (evidence.bands, evidence.step_factor) = (bands, bands.tpot.high);
        } else if let Some(experience) = experience.filter(|_| self.support.contains_key(&regime.silicon)) {
            if let Some(similar) = experience.support(regime).filter(|_| !evidence.calibrated) {
                evidence.support = similar;
            }
            for gap in experience.gaps_on_silicon(regime) {
                evidence.extrapolate(&gap, experience.extrapolation_factor);
            }
        }
        for &mechanism in &regime.mechanisms {
            // A setup is one replica, so its runs cover every mechanism but those of a whole fleet.
            let calibrated =
                own_bands.is_some() && !matches!(mechanism, Mechanism::Split | Mechanism::Speculation);
            if !calibrated && !experience.is_some_and(|experience| experience.covers(mechanism)) {
                evidence.extrapolate(mechanism.name(), self.extrapolation_factor());
            } else if !calibrated && own_bands.is_some() {
                evidence.widen(self.extrapolation_factor());
            }
        }
        evidence
    }

    /// The independent error of something that no run covers.
    pub fn extrapolation_factor(&self) -> f64 {
        self.experience.as_ref().map_or(VERSION_1_EXTRAPOLATION_FACTOR, |known| known.extrapolation_factor)
    }
}

fn check_value(constant: Constant, value: f64) -> Result<()> {
    let (min, max) = constant.limits();
    if (min..=max).contains(&value) {
        return Ok(());
    }
    let value = berth_files::compact(value);
    Err(Error::new(format!("{} is {value}, but must be from {min} to {max}", constant.name())))
}
