//! Price lists: SkyPilot's `vms.csv`, or a plain table of accelerators and prices.

use std::collections::{BTreeMap, BTreeSet};

use berth_files::{Column, Input, Row, Table, did_you_mean, excerpt, same_name};

use super::{Instance, PriceOptions, Prices, check_price_hr};
use crate::{Result, Silicon};

const SKYPILOT_NAME: &str = "AcceleratorName";
const NAME: &[&str] = &["silicon", SKYPILOT_NAME, "accelerator", "gpu", "gpu_type", "key"];
const PRICE: &[&str] = &["price_hr", "Price", "usd_hr", "usd_per_hour", "price_per_hour", "price_usd", "usd"];
const SPOT_PRICE: &[&str] = &["spot_price_hr", "SpotPrice", "spot"];
const CHIPS: &[&str] =
    &["chips", "AcceleratorCount", "gpus", "count", "gpu_count", "num_gpus", "n_gpus", "accelerators"];
const INSTANCE: &[&str] = &["instance", "InstanceType"];
const REGION: &[&str] = &["region"];

/// What Google's catalog lists where it has no price.
const PLACEHOLDER_PRICE_HR: f64 = 700.0;
/// The largest TPU slice has fewer.
const MAX_INSTANCE_CHIPS: f64 = 16384.0;
/// A name that several catalog chips answer to, a part of an instance's name in lower case, and the chip that
/// the two mean together. The first row that fits holds.
///
/// RunPod, whose instances are named like `1x_H100_SECURE`, adds `-SXM` to the names of its SXM cards. Azure
/// has SXM cards only in its ND series.
const AMBIGUOUS: [(&str, &str, &str); 16] = [
    ("H100", "pcie", "h100-pcie"),
    ("H100", "nvl", "h100-nvl"),
    ("H100", "sxm", "h100-sxm"),
    ("H100", "x_h100_secure", "h100-pcie"),
    ("H100", "x_h100_community", "h100-pcie"),
    ("H100", "standard_nc", "h100-nvl"),
    ("H100", "standard_nd", "h100-sxm"),
    ("A100", "80gb_pcie", "a100-80g-pcie"),
    ("A100", "80gb-pcie", "a100-80g-pcie"),
    ("A100", "80g", "a100-80g"),
    ("A100-80GB", "pcie", "a100-80g-pcie"),
    ("A100-80GB", "sxm", "a100-80g"),
    ("A100-80GB", "x_a100-80gb_secure", "a100-80g-pcie"),
    ("A100-80GB", "x_a100-80gb_community", "a100-80g-pcie"),
    ("A100-80GB", "standard_nc", "a100-80g-pcie"),
    ("A100-80GB", "standard_nd", "a100-80g"),
];

struct List<'a> {
    options: &'a PriceOptions<'a>,
    /// A cloud's whole catalog, which rightly has rows for other machines and gaps in its prices.
    skypilot: bool,
    name: Column,
    price: Option<Column>,
    spot_price: Option<Column>,
    chips: Option<Column>,
    instance: Option<Column>,
    region: Option<Column>,
    notes: BTreeSet<String>,
}

impl Prices {
    /// Adds a price list's offers, and gives what the user should know about how it was read.
    pub fn read(&mut self, input: Input, options: &PriceOptions) -> Result<Vec<String>> {
        let file = input.name().to_owned();
        let mut table = input.table(&[NAME, PRICE, SPOT_PRICE, CHIPS, INSTANCE, REGION].concat())?;
        let mut list = List::of(&table, options)?;
        let mut cheapest: BTreeMap<(String, u32), Instance> = BTreeMap::new();
        while let Some(row) = table.next_row()? {
            let Some((key, offer)) = list.offer(&row)? else { continue };
            let kept = cheapest.entry((key, offer.chips)).or_insert_with(|| offer.clone());
            if offer.price_hr < kept.price_hr {
                *kept = offer;
            }
        }
        if cheapest.is_empty() {
            let place =
                options.region.map_or(String::new(), |region| format!(" in region {}", excerpt(region)));
            let cause = format!("no price for any known accelerator{place}");
            return Err(berth_files::Error::new(cause).in_file(file).into());
        }
        if options.spot && cheapest.values().any(|offer| !offer.spot) {
            list.notes.insert("where there is no lower spot price, the on-demand price is used".into());
        }
        self.closed = true;
        for ((key, _), offer) in cheapest {
            if list.chips.is_some() {
                self.instances.entry(key).or_default().push(offer);
            } else {
                self.per_chip.insert(key, offer.price_hr);
            }
        }
        Ok(list.notes.into_iter().map(|note| format!("{file}: {note}")).collect())
    }
}

impl<'a> List<'a> {
    fn of(table: &Table, options: &'a PriceOptions) -> Result<Self> {
        let spot_price = table.column(SPOT_PRICE).filter(|_| options.spot);
        let skypilot = table.column(&[SKYPILOT_NAME]).is_some();
        Ok(Self {
            options,
            skypilot,
            name: table.require(NAME)?,
            price: if spot_price.is_some() { table.column(PRICE) } else { Some(table.require(PRICE)?) },
            spot_price,
            chips: if skypilot { Some(table.require(&CHIPS[1..])?) } else { table.column(CHIPS) },
            instance: table.column(INSTANCE),
            region: table.column(REGION),
            notes: BTreeSet::new(),
        })
    }

    /// A row's silicon key and instance, unless it is for something else or has no price.
    fn offer(&mut self, row: &Row) -> Result<Option<(String, Instance)>> {
        let text = |column: Option<Column>| column.map(|column| row.text(column)).unwrap_or_default();
        let (name, instance, region) = (&*row.text(self.name), &*text(self.instance), &*text(self.region));
        if self.region.is_some() && self.options.region.is_some_and(|wanted| !same_name(wanted, region)) {
            return Ok(None);
        }
        let Some((key, slice_chips)) = self.identify(name, instance) else {
            let hint = || did_you_mean(name, self.options.known().map(|silicon| &silicon.key));
            let unknown = || row.error(format!("unknown silicon {}{}", excerpt(name), hint())).into();
            return if self.skypilot { Ok(None) } else { Err(unknown()) };
        };
        let chips = self.chips.map_or(Ok(1.0), |column| row.number(column))? * slice_chips;
        if self.skypilot && chips > 0.0 && chips < 1.0 {
            return Ok(None);
        }
        if chips.fract() != 0.0 || !(1.0..=MAX_INSTANCE_CHIPS).contains(&chips) {
            let cause = format!(
                "an instance has a whole number of chips from 1 to {MAX_INSTANCE_CHIPS}, not {chips}"
            );
            return Err(row.error(cause).into());
        }
        let (price_hr, spot) = match (self.price_hr(row, self.price)?, self.price_hr(row, self.spot_price)?) {
            (on_demand, Some(spot)) if on_demand.is_none_or(|on_demand| spot < on_demand) => (spot, true),
            (Some(on_demand), _) => (on_demand, false),
            _ if self.skypilot => return Ok(None),
            _ => return Err(row.error(format!("{} has no price", excerpt(name))).into()),
        };
        if self.skypilot && instance.is_empty() && !name.to_ascii_lowercase().starts_with("tpu") {
            self.notes.insert("some prices are for accelerators alone, without their host".into());
        }
        let name = if instance.is_empty() { name } else { instance }.to_owned();
        Ok(Some((key, Instance { name, region: region.to_owned(), chips: chips as u32, price_hr, spot })))
    }

    fn price_hr(&self, row: &Row, column: Option<Column>) -> Result<Option<f64>> {
        let unknown = |price: f64| self.skypilot && (price == 0.0 || price == PLACEHOLDER_PRICE_HR);
        let price = row.optional_number(column)?.filter(|price| !unknown(*price));
        Ok(price.map(check_price_hr).transpose().map_err(|error| row.error(error))?)
    }

    /// The silicon's key, and how many chips one unit of the row's count is.
    fn identify(&mut self, name: &str, instance: &str) -> Option<(String, f64)> {
        let called = |name: &str| self.options.known().find(|silicon: &&Silicon| silicon.is_called(name));
        if let Some(silicon) = called(name) {
            let rows = || AMBIGUOUS.iter().filter(|(short, ..)| same_name(short, name));
            let instance = instance.to_ascii_lowercase();
            let told = rows().find(|(_, sign, _)| instance.contains(sign)).map(|&(.., key)| key);
            if told.is_none() && rows().next().is_some() {
                self.notes.insert(format!("{} is taken as {}", name.to_ascii_uppercase(), silicon.key));
            }
            return Some((told.unwrap_or(&silicon.key).to_owned(), 1.0));
        }
        // `tpu-v6e-256` ends in the slice's chips, and `A100-80GB-640GB` in the instance's memory.
        let (stem, suffix) = name.rsplit_once('-')?;
        let (silicon, lower) = (called(stem)?, name.to_ascii_lowercase());
        let chips = match suffix.parse() {
            Ok(chips) if lower.starts_with("tpu") => chips,
            _ if lower.matches("gb").count() == 2 => 1.0,
            _ => return None,
        };
        Some((silicon.key.clone(), chips))
    }
}
