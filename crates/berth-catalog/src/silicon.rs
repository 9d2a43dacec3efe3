//! Accelerators.

use std::sync::LazyLock;

use berth_files::{did_you_mean, excerpt, read_text, same_name};
use serde::{Deserialize, Serialize};

use crate::error::{in_range, invalid};
use crate::{Dtype, Result, check_price_hr, own};

/// One chip, as its datasheet has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Silicon {
    pub key: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub class: SiliconClass,
    /// The generation whose fitted constants apply, such as `hopper`; empty if none does.
    #[serde(default)]
    pub family: String,
    /// Dense 16-bit arithmetic.
    pub bf16_tflops: f64,
    /// Given only where it differs from `bf16_tflops`.
    pub fp16_tflops: Option<f64>,
    /// The chip has no BF16, so engines need `--dtype half`.
    #[serde(default)]
    pub fp16_only: bool,
    pub fp8_tflops: Option<f64>,
    pub int8_tflops: Option<f64>,
    pub fp4_tflops: Option<f64>,
    /// As marketed; size with [`Silicon::memory_bytes`].
    pub memory_gb: f64,
    /// As the driver reports it.
    pub memory_mib: Option<f64>,
    pub bandwidth_gb_s: f64,
    #[serde(default)]
    pub link: Link,
    /// To the other chips of a node: one direction, all links together.
    #[serde(default)]
    pub link_gb_s: f64,
    /// How many chips that link joins.
    #[serde(default = "one")]
    pub chips_per_node: u32,
    pub tdp_w: Option<f64>,
    #[serde(default)]
    pub sources: String,
    /// US$ per chip-hour.
    pub price_hr: Option<f64>,
    pub price_provider: Option<String>,
    pub price_date: Option<String>,
    pub price_source: Option<String>,
    /// Its names in price lists, where they are not the key.
    #[serde(default)]
    pub aliases: Vec<String>,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SiliconClass {
    #[default]
    Gpu,
    Tpu,
    Neuron,
    Cpu,
}

impl SiliconClass {
    /// The family of a chip that names none. GPUs differ too much to share one.
    pub fn family(self) -> &'static str {
        match self {
            Self::Gpu => "",
            Self::Tpu => "tpu",
            Self::Neuron => "neuron",
            Self::Cpu => "cpu",
        }
    }
}

/// How the chips of a node are joined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    /// Any group gets the whole bandwidth.
    Switch,
    /// One link to each other chip.
    Mesh,
    /// Pairs are joined directly; a larger group goes over PCIe.
    Bridge,
    Pcie,
    Torus,
    #[default]
    None,
}

/// One direction of a PCIe 5 x16 slot, which carries what a bridge cannot.
const PCIE5_GB_S: f64 = 64.0;

/// Bounds on TFLOPS, gigabytes and watts, from a small CPU to far beyond a rack.
const MIN_FIGURE: f64 = 1e-3;
const MAX_FIGURE: f64 = 1e6;
const MAX_CHIPS_PER_NODE: f64 = 1024.0;

static CATALOG: LazyLock<Vec<Silicon>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        silicon: Vec<Silicon>,
    }
    toml::from_str::<File>(include_str!("../data/silicon.toml")).expect("silicon.toml is valid").silicon
});

impl Silicon {
    pub fn catalog() -> &'static [Self] {
        &CATALOG
    }

    /// A catalog entry by its key or by its name in a price list, in any case and punctuation.
    pub fn find(key: &str) -> Result<&'static Self> {
        CATALOG.iter().find(|silicon| silicon.is_called(key)).ok_or_else(|| {
            let hint = did_you_mean(key, CATALOG.iter().map(|silicon| &silicon.key));
            invalid!("unknown silicon {} (`berth list` has the keys){hint}", excerpt(key))
        })
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        std::iter::once(&self.key).chain(&self.aliases).any(|own| same_name(own, name))
    }

    /// A catalog entry by its key, or the user's own from a `.toml` file.
    pub fn load(key_or_path: &str) -> Result<Self> {
        if own::is_own_file(key_or_path) {
            Self::from_toml(key_or_path, &read_text(key_or_path)?)
        } else {
            Self::find(key_or_path).cloned()
        }
    }

    /// The text of a user's own accelerator file; `file` names it in messages.
    pub fn from_toml(file: &str, text: &str) -> Result<Self> {
        let mut given = own::fields(file, text)?;
        let mut fields = match given.remove("like") {
            Some(like) => {
                Self::find(like.as_str().unwrap_or_default()).map_err(|e| e.within(file))?.as_base()
            }
            None => toml::Table::new(),
        };
        // A memory size in either unit replaces the inherited one in both.
        if given.contains_key("memory_gb") {
            fields.remove("memory_mib");
        } else if let Some(Ok(mib)) = given.get("memory_mib").map(|mib| mib.clone().try_into::<f64>()) {
            fields.insert("memory_gb".into(), (mib / 1024.0).ceil().into());
        }
        fields.insert("key".into(), own::stem(file).into());
        fields.extend(given);
        for field in ["class", "family", "link"] {
            if let Some(toml::Value::String(word)) = fields.get_mut(field) {
                word.make_ascii_lowercase();
            }
        }
        let mut silicon: Self = own::read(file, text, fields)?;
        if silicon.family.is_empty() {
            silicon.family = silicon.class.family().to_owned();
        }
        silicon.check().map_err(|error| error.within(file))?;
        Ok(silicon)
    }

    /// The fields that a chip described as like this one inherits: neither its names nor its price.
    fn as_base(&self) -> toml::Table {
        let mut fields = toml::Table::try_from(self).expect("a chip is a table");
        fields.retain(|field, _| {
            !matches!(field, "name" | "aliases" | "sources") && !field.starts_with("price")
        });
        fields
    }

    /// Refuses figures that no chip has, which are mostly in the wrong unit.
    pub fn check(&self) -> Result<()> {
        if self.key.trim().is_empty() || self.key.contains(char::is_control) {
            return Err(invalid!("`key` must be one line of text, not {}", excerpt(&self.key)));
        }
        let joined = self.chips_per_node > 1 || self.link != Link::None;
        let figures = [
            ("bf16_tflops", Some(self.bf16_tflops), MIN_FIGURE, MAX_FIGURE),
            ("fp16_tflops", self.fp16_tflops, MIN_FIGURE, MAX_FIGURE),
            ("fp8_tflops", self.fp8_tflops, MIN_FIGURE, MAX_FIGURE),
            ("int8_tflops", self.int8_tflops, MIN_FIGURE, MAX_FIGURE),
            ("fp4_tflops", self.fp4_tflops, MIN_FIGURE, MAX_FIGURE),
            ("memory_gb", Some(self.memory_gb), MIN_FIGURE, MAX_FIGURE),
            ("memory_mib", self.memory_mib, self.memory_gb * 512.0, self.memory_gb * 1100.0),
            ("bandwidth_gb_s", Some(self.bandwidth_gb_s), 0.1, MAX_FIGURE * 100.0),
            ("link_gb_s", Some(self.link_gb_s), if joined { MIN_FIGURE } else { 0.0 }, MAX_FIGURE),
            ("chips_per_node", Some(self.chips_per_node.into()), 1.0, MAX_CHIPS_PER_NODE),
            ("tdp_w", self.tdp_w, MIN_FIGURE, MAX_FIGURE),
        ];
        for (field, value, least, most) in figures {
            value.map(|value| in_range(field, value, least, most)).transpose()?;
        }
        let families = || CATALOG.iter().map(|silicon| &silicon.family);
        if !self.family.is_empty() && !families().any(|family| *family == self.family) {
            return Err(invalid!(
                "unknown family {}{}",
                excerpt(&self.family),
                did_you_mean(&self.family, families())
            ));
        }
        if self.chips_per_node > 1 && self.link == Link::None {
            return Err(invalid!("`chips_per_node` is above 1, so `link` must say how the chips are joined"));
        }
        self.price_hr.map(check_price_hr).transpose().map(|_| ())
    }

    /// Memory by the driver's figure, or else by the marketed one read as decimal gigabytes.
    pub fn memory_bytes(&self) -> f64 {
        self.memory_mib.map_or(self.memory_gb * 1e9, |mib| mib * f64::from(1 << 20))
    }

    /// Who makes it, as far as its family tells. A GPU of an unknown family is taken for NVIDIA's.
    pub fn maker(&self) -> &str {
        match (self.class, self.family.as_str()) {
            (SiliconClass::Gpu, family) if family.starts_with("cdna") => "amd",
            (SiliconClass::Gpu, family) if family != "gaudi" => "nvidia",
            (_, family) => family,
        }
    }

    pub fn bandwidth_bytes_s(&self) -> f64 {
        self.bandwidth_gb_s * 1e9
    }

    /// The chip's own rate for this arithmetic, if it has one.
    pub fn native_tflops(&self, arithmetic: Dtype) -> Option<f64> {
        match arithmetic {
            Dtype::Bf16 => Some(self.bf16_tflops),
            Dtype::Fp16 => self.fp16_tflops.or(Some(self.bf16_tflops)),
            Dtype::Fp8 => self.fp8_tflops,
            Dtype::Int8 => self.int8_tflops,
            Dtype::Nvfp4 | Dtype::Mxfp4 => self.fp4_tflops,
            _ => None,
        }
    }

    /// Peak FLOP/s for this arithmetic. Weights in a format that the chip lacks are widened to 16 bits.
    pub fn peak_flops(&self, arithmetic: Dtype) -> f64 {
        self.native_tflops(arithmetic).unwrap_or(self.bf16_tflops) * 1e12
    }

    /// What joins a group of `chips` in one node, and the bytes per second that each can send over it.
    pub fn link_for(&self, chips: u32) -> (Link, f64) {
        let (link, gb_s) = match self.link {
            Link::Mesh if chips.max(2) < self.chips_per_node => {
                let share = f64::from(chips.max(2) - 1) / f64::from(self.chips_per_node - 1);
                (Link::Mesh, self.link_gb_s * share)
            }
            Link::Bridge if chips > 2 => (Link::Pcie, PCIE5_GB_S),
            link => (link, self.link_gb_s),
        };
        (link, gb_s * 1e9)
    }
}
