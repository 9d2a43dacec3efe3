//! The cheapest set of whole instances that holds a fleet: an unbounded covering knapsack.

use super::{Instance, Rental, Rented};

/// Some instances of one type that together hold whole replicas.
struct Bundle<'a> {
    instance: &'a Instance,
    count: u32,
    replicas: u32,
    price_hr: f64,
}

impl<'a> Bundle<'a> {
    /// A replica stays inside one instance, unless it outgrows a node and the instances are whole nodes.
    fn of(instance: &'a Instance, chips_per_node: u32, chips_per_replica: u32) -> Option<Self> {
        let (count, replicas) = if instance.chips >= chips_per_replica {
            (1, instance.chips / chips_per_replica)
        } else if instance.chips >= chips_per_node {
            (chips_per_replica.div_ceil(instance.chips), 1)
        } else {
            return None;
        };
        Some(Self { instance, count, replicas, price_hr: instance.price_hr * f64::from(count) })
    }

    fn price_per_replica(&self) -> f64 {
        self.price_hr / f64::from(self.replicas)
    }
}

pub(super) fn cheapest(
    instances: &[Instance],
    chips_per_node: u32,
    chips_per_replica: u32,
    replicas: u32,
) -> Option<Rental> {
    let bundles: Vec<_> =
        instances.iter().filter_map(|i| Bundle::of(i, chips_per_node, chips_per_replica.max(1))).collect();
    let best = (0..bundles.len())
        .min_by(|&a, &b| bundles[a].price_per_replica().total_cmp(&bundles[b].price_per_replica()))?;

    // Some optimum has fewer other bundles than the best one has replicas, so all but a bounded
    // remainder goes to the best bundle.
    let (size, largest) = (bundles[best].replicas, bundles.iter().map(|b| b.replicas).max()?);
    let mut taken = vec![0; bundles.len()];
    taken[best] = replicas.saturating_sub(size.saturating_mul(largest)) / size;
    let mut left = (replicas - taken[best] * size) as usize;

    // cover[n] is the least price of n replicas, and the last bundle that it takes.
    let before = |n: usize, bundle: &Bundle| n.saturating_sub(bundle.replicas as usize);
    let mut cover = vec![(0.0, best)];
    for n in 1..=left {
        let options = bundles.iter().enumerate().map(|(i, b)| (cover[before(n, b)].0 + b.price_hr, i));
        cover.push(options.min_by(|a, b| a.0.total_cmp(&b.0))?);
    }
    while left > 0 {
        let last = cover[left].1;
        taken[last] += 1;
        left = before(left, &bundles[last]);
    }

    let instances: Vec<_> = bundles
        .iter()
        .zip(taken)
        .filter(|(_, taken)| *taken > 0)
        .map(|(b, taken)| Rented { count: taken.saturating_mul(b.count), instance: b.instance.clone() })
        .collect();
    let chips: u64 = instances.iter().map(|r| u64::from(r.count) * u64::from(r.instance.chips)).sum();
    Some(Rental {
        price_hr: instances.iter().map(|r| f64::from(r.count) * r.instance.price_hr).sum(),
        idle_chips: chips.saturating_sub(u64::from(chips_per_replica) * u64::from(replicas)) as u32,
        owned_chips: 0,
        instances,
    })
}
