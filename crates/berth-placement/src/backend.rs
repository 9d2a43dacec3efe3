//! Where chips are rented: the protocol, and a seeded market that follows it.

use std::collections::BTreeMap;

use berth_catalog::{Silicon, in_range};
use berth_files::{did_you_mean, excerpt};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

use crate::{Accelerator, Error, Result};

/// Accelerators by the key that a backend knows them by.
pub type Fleet = BTreeMap<String, Accelerator>;

pub trait Backend {
    fn fleet(&self) -> Result<Fleet>;
    /// US$ per chip-hour now; infinite for a chip that is not on offer.
    fn price_hr(&self, silicon: &str) -> Result<f64>;
    /// Takes chips, and gives the allocation's id.
    fn bind(&mut self, silicon: &str, n_devices: u64) -> Result<String>;
    fn release(&mut self, allocation_id: &str) -> Result<()>;
}

/// A tick brings a price back to within this factor of its list price.
const MAX_DRIFT_FACTOR: f64 = 3.0;
const MAX_TICKS: f64 = 1e6;

#[derive(Clone, Copy, Debug)]
pub struct SimOptions {
    pub seed: u64,
    /// Chips of each accelerator.
    pub capacity: u64,
    /// The standard deviation of a tick's change in the logarithm of a price.
    pub drift: f64,
}

impl Default for SimOptions {
    fn default() -> Self {
        Self { seed: 0, capacity: 64, drift: 0.06 }
    }
}

/// A market whose prices take a random walk about their list prices.
pub struct SimBackend {
    fleet: Fleet,
    options: SimOptions,
    random: ChaCha8Rng,
    multipliers: BTreeMap<String, f64>,
    allocations: BTreeMap<String, (String, u64)>,
    bound: u64,
}

impl SimBackend {
    /// Offers `fleet`, or else the catalog.
    pub fn new(options: SimOptions, fleet: Option<Fleet>) -> Result<Self> {
        in_range("drift", options.drift, 0.0, 10.0)?;
        let catalog = || Silicon::catalog().iter().map(|s| (s.key.clone(), s.clone().into())).collect();
        let fleet: Fleet = fleet.unwrap_or_else(catalog);
        Ok(Self {
            multipliers: fleet.keys().map(|key| (key.clone(), 1.0)).collect(),
            fleet,
            options,
            random: ChaCha8Rng::seed_from_u64(options.seed),
            allocations: BTreeMap::new(),
            bound: 0,
        })
    }

    pub fn tick(&mut self, ticks: u64) -> Result<()> {
        in_range("n", ticks as f64, 0.0, MAX_TICKS)?;
        for _ in 0..ticks {
            for multiplier in self.multipliers.values_mut() {
                let step: f64 = StandardNormal.sample(&mut self.random);
                let moved = *multiplier * (self.options.drift * step).exp();
                *multiplier = moved.clamp(1.0 / MAX_DRIFT_FACTOR, MAX_DRIFT_FACTOR);
            }
        }
        Ok(())
    }

    /// Sets a price to `multiplier` times the list price.
    pub fn shock(&mut self, silicon: &str, multiplier: f64) -> Result<()> {
        self.offered(silicon)?;
        self.multipliers.insert(silicon.to_owned(), in_range("multiplier", multiplier, 1e-3, 1e3)?);
        Ok(())
    }

    fn offered(&self, silicon: &str) -> Result<&Accelerator> {
        let hint = || did_you_mean(silicon, self.fleet.keys());
        self.fleet
            .get(silicon)
            .ok_or_else(|| Error::Unknown(format!("unknown silicon {}{}", excerpt(silicon), hint())))
    }
}

impl Backend for SimBackend {
    fn fleet(&self) -> Result<Fleet> {
        Ok(self.fleet.clone())
    }

    fn price_hr(&self, silicon: &str) -> Result<f64> {
        Ok(self.offered(silicon)?.silicon.price_hr.unwrap_or(f64::INFINITY) * self.multipliers[silicon])
    }

    fn bind(&mut self, silicon: &str, n_devices: u64) -> Result<String> {
        self.offered(silicon)?;
        if n_devices == 0 {
            return Err(Error::invalid("`n_devices` must be above zero"));
        }
        let taken: u64 = self.allocations.values().filter(|(key, _)| key == silicon).map(|(_, n)| n).sum();
        let free = self.options.capacity - taken;
        if n_devices > free {
            return Err(Error::Unavailable(format!(
                "insufficient capacity: {silicon} has {free} chips free, not {n_devices}"
            )));
        }
        self.bound += 1;
        let id = format!("alloc-{}", self.bound);
        self.allocations.insert(id.clone(), (silicon.to_owned(), n_devices));
        Ok(id)
    }

    fn release(&mut self, allocation_id: &str) -> Result<()> {
        let unknown = || Error::Unknown(format!("no allocation {} is bound", excerpt(allocation_id)));
        self.allocations.remove(allocation_id).map(|_| ()).ok_or_else(unknown)
    }
}
