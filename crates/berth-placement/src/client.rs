//! Choosing an accelerator by a policy, and moving when another is better by enough.

use berth_catalog::in_range;

use crate::{Backend, Error, Estimate, Result, Workload, estimate, rank};

type Judge<'a, T> = Box<dyn Fn(&Estimate) -> Result<T> + 'a>;

pub struct PlacementPolicy<'a> {
    /// Lower is better.
    pub objective: Judge<'a, f64>,
    pub constraints: Vec<Judge<'a, bool>>,
    /// The share by which a move must lower the objective.
    pub min_improvement: f64,
}

pub fn min_cost(estimate: &Estimate) -> Result<f64> {
    Ok(estimate.cost_per_mtok)
}

pub fn min_tpot(estimate: &Estimate) -> Result<f64> {
    Ok(estimate.tpot_ms)
}

impl<'a> PlacementPolicy<'a> {
    pub fn new(objective: impl Fn(&Estimate) -> Result<f64> + 'a) -> Self {
        Self { objective: Box::new(objective), constraints: Vec::new(), min_improvement: 0.0 }
    }

    pub fn check_min_improvement(share: f64) -> Result<f64> {
        Ok(in_range("min_improvement", share, 0.0, 1.0)?)
    }

    /// The objective of an estimate that is feasible and within the constraints.
    fn score(&self, estimate: &Estimate) -> Result<Option<f64>> {
        if !estimate.feasible {
            return Ok(None);
        }
        for constraint in &self.constraints {
            if !constraint(estimate)? {
                return Ok(None);
            }
        }
        match (self.objective)(estimate)? {
            score if score.is_nan() => {
                Err(Error::Invalid(format!("the objective is NaN on {}", estimate.silicon)))
            }
            score => Ok(Some(score)),
        }
    }
}

/// Chips that are bound to a workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub allocation_id: String,
    pub estimate: Estimate,
}

pub struct PlacementClient<B> {
    pub backend: B,
}

impl<B: Backend> PlacementClient<B> {
    /// One estimate for each accelerator at today's price, ranked.
    pub fn estimate(&self, workload: &Workload) -> Result<Vec<Estimate>> {
        let mut estimates = Vec::new();
        for (silicon, accelerator) in self.backend.fleet()? {
            let price_hr = self.backend.price_hr(&silicon)?;
            estimates.push(Estimate { silicon, ..estimate(workload, &accelerator, price_hr)? });
        }
        rank(&mut estimates);
        Ok(estimates)
    }

    /// Binds the chips of every replica on the accelerator with the lowest objective.
    pub fn place(&mut self, workload: &Workload, policy: &PlacementPolicy) -> Result<Placement> {
        let (_, best) = self.candidates(workload, policy)?.swap_remove(0);
        self.bind(best)
    }

    /// Moves a placement if its accelerator no longer satisfies the policy, or another beats it by more
    /// than `min_improvement`. The new chips are bound before the old are released.
    pub fn migrate(
        &mut self,
        workload: &Workload,
        policy: &PlacementPolicy,
        silicon: &str,
        allocation_id: &str,
    ) -> Result<Placement> {
        let min_improvement = PlacementPolicy::check_min_improvement(policy.min_improvement)?;
        let mut candidates = self.candidates(workload, policy)?;
        let best = candidates[0].0;
        let good_enough = |score: f64| score == best || score - best <= min_improvement * score.abs();
        if let Some(stay) =
            candidates.iter().position(|(score, e)| e.silicon == silicon && good_enough(*score))
        {
            return Ok(Placement {
                allocation_id: allocation_id.to_owned(),
                estimate: candidates.swap_remove(stay).1,
            });
        }
        let moved = self.bind(candidates.swap_remove(0).1)?;
        if let Err(error) = self.backend.release(allocation_id) {
            // The caller never learns the new id, so it must not stay bound.
            self.backend.release(&moved.allocation_id)?;
            return Err(error);
        }
        Ok(moved)
    }

    /// At least one estimate that satisfies the policy, best first and cheapest among equals.
    fn candidates(&self, workload: &Workload, policy: &PlacementPolicy) -> Result<Vec<(f64, Estimate)>> {
        let estimates = self.estimate(workload)?;
        let cause = match estimates.first() {
            None => "the backend's fleet is empty".to_owned(),
            Some(first) if first.feasible => "the constraints rule out every feasible accelerator".to_owned(),
            Some(first) => format!("on {}, for one: {}", first.silicon, first.reason),
        };
        let mut candidates = Vec::new();
        for estimate in estimates {
            candidates.extend(policy.score(&estimate)?.map(|score| (score, estimate)));
        }
        if candidates.is_empty() {
            return Err(Error::Unavailable(format!("no feasible placement satisfies the policy; {cause}")));
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(candidates)
    }

    fn bind(&mut self, estimate: Estimate) -> Result<Placement> {
        let chips = u64::from(estimate.n_devices) * u64::from(estimate.replicas);
        Ok(Placement { allocation_id: self.backend.bind(&estimate.silicon, chips)?, estimate })
    }
}
