use berth_catalog::{PriceOptions, Prices, Result, Silicon};
use berth_files::Input;

use crate::{assert_near, assert_refused};

const CLOUD: &str = r#"InstanceType,AcceleratorName,AcceleratorCount,GpuInfo,Region,SpotPrice,Price
cpu-4,,,,east,0.01,0.05
h100-1,H100,1.0,"{'Gpus': [{'Name': 'H100', 'Count': 1}]}",east,,4.0
h100-8,H100,8.0,H100,east,10.0,24.0
h100-8,H100,8.0,H100,west,0,26.0
gpu_1x_h100_pcie,H100,1,H100,east,9.0,2.5
a100-8,A100-80GB-640GB,8,A100,east,,12.0
ada,RTX-6000-Ada,1,x,east,,0.7
pro,RTXPRO6000,2,x,east,,3.0
l4-slice,L4,0.25,x,east,,0.1
,tpu-v6e-16,1,x,east,700.0,43.2
"#;

fn read(text: &str, options: PriceOptions) -> Result<Prices> {
    let mut prices = Prices::default();
    prices.read(Input::from_bytes("vms.csv", text.as_bytes()).unwrap(), &options)?;
    Ok(prices)
}

fn chip(key: &str) -> &'static Silicon {
    Silicon::find(key).unwrap()
}

#[test]
fn a_clouds_names_are_matched_and_the_rest_of_the_catalog_is_not_on_offer() {
    let prices = read(CLOUD, PriceOptions::default()).unwrap();
    let offered: Vec<_> =
        Silicon::catalog().iter().filter_map(|s| Some((&*s.key, prices.chip_hr(s)?))).collect();
    assert_eq!(
        offered,
        [
            ("h100-sxm", 3.0),
            ("h100-pcie", 2.5),
            ("a100-80g", 1.5),
            ("rtx-6000-ada", 0.7),
            ("rtx-pro-6000", 1.5),
            ("tpu-v6e", 2.7)
        ]
    );
}

#[test]
fn spot_is_used_only_where_it_is_known_and_lower() {
    let prices = read(CLOUD, PriceOptions { spot: true, ..PriceOptions::default() }).unwrap();
    assert_eq!(
        ["h100-sxm", "h100-pcie", "tpu-v6e"].map(|key| prices.chip_hr(chip(key)).unwrap()),
        [1.25, 2.5, 2.7]
    );
}

#[test]
fn a_region_has_only_its_own_instances() {
    let prices = read(CLOUD, PriceOptions { region: Some("West"), ..PriceOptions::default() }).unwrap();
    assert_eq!(prices.rent(chip("h100-sxm"), 1, 1).unwrap().price_hr, 26.0);
}

#[test]
fn a_fleet_rents_the_cheapest_whole_instances() {
    let prices = read(CLOUD, PriceOptions::default()).unwrap();
    let rent =
        |key, chips, replicas| prices.rent(chip(key), chips, replicas).map(|r| (r.price_hr, r.idle_chips));
    assert_eq!(rent("h100-sxm", 1, 5), Some((20.0, 0)));
    assert_eq!(rent("h100-sxm", 1, 7), Some((24.0, 1)));
    assert_eq!(rent("h100-sxm", 1, 801), Some((2404.0, 0)));
    assert_eq!(rent("h100-sxm", 2, 1), Some((24.0, 6)), "a replica does not span small instances");
    assert_eq!(rent("h100-sxm", 16, 2), Some((96.0, 0)), "but it spans whole nodes");
    assert_eq!(rent("rtx-pro-6000", 4, 1), None);
}

#[test]
fn packing_agrees_with_trying_every_mix() {
    let sizes = [(1, 1.3), (3, 3.1), (8, 8.0)];
    let list: String = sizes.iter().map(|(chips, price)| format!("l4,{chips},{price}\n")).collect();
    let prices = read(&format!("silicon,chips,price_hr\n{list}"), PriceOptions::default()).unwrap();
    for replicas in 1..100_u32 {
        let mixes = (0..14).flat_map(|eights| (0..34).map(move |threes| (eights, threes)));
        let price = |(eights, threes): (u32, u32)| {
            let ones = replicas.saturating_sub(8 * eights + 3 * threes);
            f64::from(ones) * 1.3 + f64::from(threes) * 3.1 + f64::from(eights) * 8.0
        };
        let least = mixes.map(price).fold(f64::INFINITY, f64::min);
        assert_near(prices.rent(chip("l4"), 1, replicas).unwrap().price_hr, least, 1e-12);
    }
}

#[test]
fn an_entry_changes_one_price_and_leaves_the_catalogs_others() {
    let (prices, _) = Prices::load(&["L40S=$0,80", "gaudi3=2"], &PriceOptions::default()).unwrap();
    assert_eq!(["l40s", "gaudi3", "l4"].map(|key| prices.chip_hr(chip(key)).unwrap()), [0.8, 2.0, 0.39]);
    assert_eq!(prices.rent(chip("gaudi3"), 4, 3).unwrap().price_hr, 24.0);
}

#[test]
fn faulty_prices_are_refused_with_the_cause() {
    for (entry, words) in [
        ("l40s=0", "must be between"),
        ("l40s=nan", "l40s"),
        ("l41s=1", "did you mean `l40s`"),
        ("l40s", "l40s=USD"),
    ] {
        assert_refused(Prices::load(&[entry], &PriceOptions::default()), words);
    }
    for (text, words) in [
        ("silicon,price_hr\nl4,1\nl41s,2", "vms.csv:3: unknown silicon `l41s`"),
        ("silicon,price_hr\nl4,-1", "vms.csv:2: `price_hr` must be between"),
        ("silicon,price_hr\nl4,", "has no price"),
        ("silicon,chips,price_hr\nl4,0,1", "whole number of chips"),
        ("silicon,price_hr\n", "no price for any"),
    ] {
        assert_refused(read(text, PriceOptions::default()), words);
    }
}

#[test]
fn the_instances_name_tells_which_card_an_h100_or_an_a100_is() {
    for (instance, name, key) in [
        ("1x_H100_SECURE", "H100", "h100-pcie"),
        ("1x_H100-SXM_SECURE", "H100-SXM", "h100-sxm"),
        ("2x_A100-80GB_COMMUNITY", "A100-80GB", "a100-80g-pcie"),
        ("2x_A100-80GB-SXM_SECURE", "A100-80GB-SXM", "a100-80g"),
        ("Standard_NC40ads_H100_v5", "H100", "h100-nvl"),
        ("Standard_ND96isr_H100_v5", "H100", "h100-sxm"),
        ("Standard_NC24ads_A100_v4", "A100-80GB", "a100-80g-pcie"),
        ("1x_H100_24V_200G", "H100", "h100-sxm"),
        ("p4de.24xlarge", "A100-80GB", "a100-80g"),
    ] {
        let list = format!("InstanceType,AcceleratorName,AcceleratorCount,Price\n{instance},{name},1,2.5\n");
        let prices = read(&list, PriceOptions::default()).unwrap();
        let offered = Silicon::catalog().iter().filter(|silicon| prices.chip_hr(silicon).is_some());
        assert_eq!(offered.map(|silicon| &*silicon.key).collect::<Vec<_>>(), [key], "{instance}");
    }
}
