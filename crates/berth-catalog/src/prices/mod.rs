//! What chips cost to rent: the catalog's prices, or the user's by the chip or by whole instances.

mod list;
mod packing;

use std::collections::BTreeMap;

use berth_files::{Input, did_you_mean, excerpt, parse_number};
use serde::{Deserialize, Serialize};

use crate::error::{in_range, invalid};
use crate::{Result, Silicon};

/// US$ an hour for a chip or an instance: from a hundredth of a cent to far beyond a rack.
const MIN_PRICE_HR: f64 = 1e-4;
const MAX_PRICE_HR: f64 = 1e5;

/// Many times the largest cloud's catalog.
const MAX_LIST_BYTES: u64 = 256 << 20;

/// Refuses a price that is not above zero, or is absurd.
pub fn check_price_hr(price_hr: f64) -> Result<f64> {
    in_range("price_hr", price_hr, MIN_PRICE_HR, MAX_PRICE_HR)
}

/// A price book. The default one has the catalog's prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// US$ per chip-hour by silicon key. These come before `instances`.
    per_chip: BTreeMap<String, f64>,
    /// The cheapest instance of each size in each list, by silicon key.
    instances: BTreeMap<String, Vec<Instance>>,
    /// A price list was read, so a catalog chip that is not in this book is not on offer.
    closed: bool,
    /// Chips that the user has already, and that therefore cost nothing, by silicon key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    owned: BTreeMap<String, u32>,
}

/// How prices are read.
#[derive(Clone, Copy, Debug, Default)]
pub struct PriceOptions<'a> {
    /// Take a list's spot price wherever it is the lower one.
    pub spot: bool,
    pub region: Option<&'a str>,
    /// The user's own accelerators, which prices may name beside the catalog's.
    pub own: &'a [Silicon],
}

impl<'a> PriceOptions<'a> {
    fn known(&self) -> impl Iterator<Item = &'a Silicon> + use<'a> {
        self.own.iter().chain(Silicon::catalog())
    }
}

/// A machine that is rented whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub region: String,
    pub chips: u32,
    /// For the whole instance.
    pub price_hr: f64,
    pub spot: bool,
}

/// What a fleet rents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rental {
    /// For the whole fleet. It never falls as replicas are added.
    pub price_hr: f64,
    /// Empty when the price is by the chip.
    pub instances: Vec<Rented>,
    /// Chips that are paid for and serve nothing.
    pub idle_chips: u32,
    /// Chips of the user's own that the fleet takes.
    #[serde(default)]
    pub owned_chips: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rented {
    pub count: u32,
    #[serde(flatten)]
    pub instance: Instance,
}

impl Prices {
    /// A book from `KEY=USD` entries and paths of price lists, with notes for the user on how they
    /// were read. An entry overrides any list.
    pub fn load(sources: &[impl AsRef<str>], options: &PriceOptions) -> Result<(Self, Vec<String>)> {
        let is_entry = |source: &&str| source.contains('=') && !std::path::Path::new(source).exists();
        let (entries, lists): (Vec<_>, Vec<_>) = sources.iter().map(AsRef::as_ref).partition(is_entry);
        Self::from_sources(&entries, &lists, options, |path| Input::open(path, MAX_LIST_BYTES))
    }

    /// [`Self::load`] for a caller that tells entries from lists, and opens the lists, by itself.
    pub fn from_sources<'a>(
        entries: &[&str],
        lists: &[&str],
        options: &PriceOptions,
        open: impl Fn(&str) -> berth_files::Result<Input<'a>>,
    ) -> Result<(Self, Vec<String>)> {
        if lists.is_empty() && (options.spot || options.region.is_some()) {
            return Err(invalid!(
                "spot and regional prices come from a price list; give one as --prices FILE"
            ));
        }
        let (mut prices, mut notes) = (Self::default(), Vec::new());
        for &path in lists {
            if Silicon::find(path).is_ok() {
                return Err(invalid!("{} has no price; write it as {path}=USD", excerpt(path)));
            }
            notes.extend(prices.read(open(path)?, options)?);
        }
        for (key, usd) in entries.iter().filter_map(|entry| entry.rsplit_once('=')) {
            let silicon = options.known().find(|silicon| silicon.is_called(key)).ok_or_else(|| {
                let hint = did_you_mean(key, options.known().map(|silicon| &silicon.key));
                invalid!("a price for an unknown silicon {}{hint}", excerpt(key))
            })?;
            let price_hr = parse_number(usd).map_err(Into::into).and_then(check_price_hr);
            prices.per_chip.insert(silicon.key.clone(), price_hr.map_err(|e| e.within(&silicon.key))?);
        }
        Ok((prices, notes))
    }

    /// States the price of one chip for an hour.
    pub fn set(&mut self, key: &str, price_hr: f64) -> Result<()> {
        self.per_chip.insert(key.to_owned(), check_price_hr(price_hr)?);
        Ok(())
    }

    /// The lowest price of a chip-hour, or `None` if the chip is not on offer. No fleet pays less.
    pub fn chip_hr(&self, silicon: &Silicon) -> Option<f64> {
        match self.instances_of(silicon) {
            Some(instances) => instances.iter().map(|i| i.price_hr / f64::from(i.chips)).reduce(f64::min),
            None => {
                let withdrawn = self.closed && Silicon::catalog().contains(silicon);
                self.per_chip.get(&silicon.key).copied().or(silicon.price_hr.filter(|_| !withdrawn))
            }
        }
    }

    /// The cheapest way to rent `replicas` groups of `chips_per_replica`. `None` if the chip is not on
    /// offer, or no instance can hold such a group.
    pub fn rent(&self, silicon: &Silicon, chips_per_replica: u32, replicas: u32) -> Option<Rental> {
        self.rent_beside(0, silicon, chips_per_replica, replicas)
    }

    /// [`Self::rent`] where another part of the fleet has `taken` some of the owned chips.
    pub fn rent_beside(
        &self,
        taken: u32,
        silicon: &Silicon,
        chips_per_replica: u32,
        replicas: u32,
    ) -> Option<Rental> {
        let chips = chips_per_replica.saturating_mul(replicas);
        let owned_chips =
            self.owned.get(&silicon.key).map_or(0, |owned| owned.saturating_sub(taken)).min(chips);
        if owned_chips == chips {
            return Some(Rental { price_hr: 0.0, instances: Vec::new(), idle_chips: 0, owned_chips });
        }
        if let Some(instances) = self.instances_of(silicon) {
            // A replica cannot span the user's own machine and a rented instance.
            let owned_replicas = owned_chips / chips_per_replica;
            let rental = packing::cheapest(
                instances,
                silicon.chips_per_node,
                chips_per_replica,
                replicas - owned_replicas,
            )?;
            return Some(Rental { owned_chips: owned_replicas * chips_per_replica, ..rental });
        }
        let price_hr = self.chip_hr(silicon)? * f64::from(chips - owned_chips);
        Some(Rental { price_hr, instances: Vec::new(), idle_chips: 0, owned_chips })
    }

    pub fn owned(&self) -> &BTreeMap<String, u32> {
        &self.owned
    }

    pub fn with_owned(self, owned: BTreeMap<String, u32>) -> Self {
        Self { owned, ..self }
    }

    pub fn with_nothing_owned(self) -> Self {
        self.with_owned(BTreeMap::new())
    }

    fn instances_of(&self, silicon: &Silicon) -> Option<&Vec<Instance>> {
        self.instances.get(&silicon.key).filter(|_| !self.per_chip.contains_key(&silicon.key))
    }
}
