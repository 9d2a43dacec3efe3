use berth_catalog::Silicon;
use berth_placement::{
    Backend, Error, PlacementClient, PlacementPolicy, SimBackend, SimOptions, Workload, min_cost, min_tpot,
};

use crate::workload;

/// Two of the same chip at the same price, so that cost follows price alone.
fn twins(capacity: u64) -> PlacementClient<SimBackend> {
    let fleet = ["a", "b"].map(|key| (key.to_owned(), Silicon::find("l40s").unwrap().clone().into()));
    let options = SimOptions { capacity, ..SimOptions::default() };
    PlacementClient { backend: SimBackend::new(options, Some(fleet.into())).unwrap() }
}

#[test]
fn the_premium_is_the_share_over_the_cheapest() {
    let mut client = twins(8);
    client.backend.shock("a", 1.5).unwrap();
    let estimates = client.estimate(&workload("llama3-8b")).unwrap();
    assert_eq!((&*estimates[0].silicon, estimates[0].placement_premium), ("b", 0.0));
    assert!((estimates[1].placement_premium - 0.5).abs() < 1e-12);
}

#[test]
fn a_placement_moves_only_for_more_than_the_least_improvement() {
    let (mut client, llama) = (twins(1), workload("llama3-8b"));
    let policy = PlacementPolicy { min_improvement: 0.2, ..PlacementPolicy::new(min_cost) };
    let first = client.place(&llama, &policy).unwrap();
    let mut migrate_at = |multiplier| {
        client.backend.shock("b", multiplier).unwrap();
        client.migrate(&llama, &policy, "a", &first.allocation_id).unwrap()
    };
    assert_eq!(migrate_at(0.85).allocation_id, first.allocation_id);
    assert_eq!(migrate_at(0.75).estimate.silicon, "b");
    assert!(client.backend.bind("a", 1).is_ok() && client.backend.bind("b", 1).is_err());
}

#[test]
fn a_placement_that_breaks_a_constraint_moves_whatever_the_gain() {
    let (mut client, llama) = (twins(1), workload("llama3-8b"));
    let mut policy = PlacementPolicy { min_improvement: 1.0, ..PlacementPolicy::new(min_tpot) };
    policy.constraints.push(Box::new(|estimate| Ok(estimate.price_hr < 1.0)));
    let first = client.place(&llama, &policy).unwrap();
    client.backend.shock("a", 2.0).unwrap();
    assert_eq!(client.migrate(&llama, &policy, "a", &first.allocation_id).unwrap().estimate.silicon, "b");
}

#[test]
fn a_move_that_fails_leaves_the_old_chips_bound_and_takes_no_others() {
    let (mut client, llama, policy) = (twins(1), workload("llama3-8b"), PlacementPolicy::new(min_cost));
    let first = client.place(&llama, &policy).unwrap();
    client.backend.shock("b", 0.5).unwrap();
    assert!(matches!(client.migrate(&llama, &policy, "a", "stale"), Err(Error::Unknown(_))));
    client.backend.bind("b", 1).unwrap();
    assert!(matches!(client.migrate(&llama, &policy, "a", &first.allocation_id), Err(Error::Unavailable(_))));
    client.backend.release(&first.allocation_id).unwrap();
}

#[test]
fn every_replicas_chips_are_bound() {
    let busy = Workload { arrival_rps: Some(100.0), ..workload("llama3-8b") };
    assert!(matches!(twins(2).place(&busy, &PlacementPolicy::new(min_cost)), Err(Error::Unavailable(_))));
}

#[test]
fn prices_follow_the_seed_and_stay_near_the_list_price() {
    let price = |seed| {
        let mut backend = SimBackend::new(SimOptions { seed, ..SimOptions::default() }, None).unwrap();
        backend.tick(500).unwrap();
        backend.price_hr("a10g").unwrap()
    };
    assert!(price(1) == price(1) && price(1) != price(2));
    assert!((0..8).map(price).all(|price| (1.0 / 3.0..=3.0).contains(&price)));
}
