//! Fitted constants with their error bands: the built-in ones, or a file that `--profile` names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use berth_catalog::{Dtype, Engine, EngineKind, Silicon};
use berth_files::{Error, Result, did_you_mean, excerpt, parse_json};
use serde::{Deserialize, Serialize};

use crate::{Bands, Constant, Constants, Evidence, Parameter, Support};

const FORMAT: &str = "berth-profile";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    format: String,
    version: u32,
    /// By [`Parameter::key`]; a parameter that is absent has its starting value.
    pub values: BTreeMap<String, f64>,
    /// Bands for an accelerator with measurements, and for one without.
    pub measured: Bands,
    pub prior: Bands,
    /// By accelerator.
    pub support: BTreeMap<String, Support>,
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
        if let Some(version @ 2..) = stamp.version {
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
        Ok(())
    }

    pub fn value(&self, parameter: &Parameter) -> f64 {
        self.values.get(&parameter.key).copied().unwrap_or(parameter.start)
    }

    pub fn constants(&self, silicon: &Silicon, engine: Engine) -> Constants {
        let mut constants = Constants::resolve(silicon, engine, |index| self.value(&Parameter::all()[index]));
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
        let own = self.calibration(&silicon.key).map(|own| own.support).filter(|support| support.rows > 0);
        let general = self.support.get(&silicon.key).copied();
        Evidence {
            support: own.or(general).unwrap_or_default(),
            calibrated: own.is_some(),
            bands: if general.is_some() { self.measured } else { self.prior },
            unmeasured: Vec::new(),
        }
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
