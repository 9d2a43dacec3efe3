//! The fleets that are shown beside the pick, or in its place. They are sized on a preview of long traffic.

use std::collections::BTreeSet;

use super::branch_and_bound::Bracket;
use super::candidate::Candidate;
use super::judge::Rigour;
use super::ladder::{Cost, Ladder, ReplicaCount};
use super::sizing::{FleetSearch, Sizing, most_promising};
use crate::deployment::Deployment;
use crate::error::Result;

/// Accelerators shown besides the pick's, and how many of those that pass may be without measurements.
const OTHER_ACCELERATORS: usize = 5;
const MOST_PRIORS: usize = 2;
/// How many accelerators are sized in the hope of finding those, and how many layouts of each.
const MOST_ACCELERATORS_SIZED: usize = 7;
const LAYOUTS_OF_AN_ACCELERATOR: usize = 3;
/// A layout that needs more than this many times what is expected of it is not worth showing.
const MOST_OVER_EXPECTED: f64 = 2.5;
/// Cheaper fleets on other accelerators that came closest to passing.
const NEAR_MISSES: usize = 2;
/// The layouts among which the cheapest marginal fleet is sought.
const MARGINAL_LAYOUTS: usize = 4;
/// With no more accelerators than this to choose from, the alternatives are other layouts of them.
const FEW_ACCELERATORS: usize = 2;
/// A layout that is too slow even when idle is shown with this many times the replicas that its load needs.
const LIGHT_LOAD: u32 = 4;

fn silicon(fleet: &Deployment) -> &str {
    &fleet.serving.silicon.key
}

fn price_hr(fleet: &Deployment) -> f64 {
    fleet.price_hr().unwrap_or(f64::INFINITY)
}

/// Whether two fleets look the same in a table, where batch limits and routers do not show.
fn look_alike(one: &Deployment, other: &Deployment) -> bool {
    let shape = |fleet: &Deployment| {
        let layout = fleet.serving.layout;
        (
            fleet.serving.replicas,
            berth_physics::Layout { max_num_batched_tokens: None, max_num_seqs: None, ..layout },
        )
    };
    silicon(one) == silicon(other) && shape(one) == shape(other)
}

/// Whether two layouts differ at most in how they cut the experts, which seldom changes the price.
fn is_twin(one: &Bracket<ReplicaCount>, other: &Bracket<ReplicaCount>) -> bool {
    let shape = |bracket: &Bracket<ReplicaCount>| {
        let settings = &bracket.ladder.family.started.serving.settings;
        (settings.tp, settings.pp, settings.dp_attention, bracket.ladder.family.template().features.routing)
    };
    shape(one) == shape(other)
        && one.ladder.family.template().serving.layout.ep != other.ladder.family.template().serving.layout.ep
}

/// Whether data-parallel attention pays depends on the traffic more than on the accelerator, so the pick settles it.
fn attends_like(bracket: &Bracket<ReplicaCount>, pick: &Candidate) -> bool {
    bracket.ladder.family.template().serving.layout.dp_attention
        == pick.deployment.serving.layout.dp_attention
}

/// A pipeline takes ten times as long to simulate and seldom wins, so it is sized only for want of another layout.
fn is_pipeline(bracket: &Bracket<ReplicaCount>) -> bool {
    bracket.ladder.family.started.serving.settings.pp > 1
}

impl<'a> Sizing<'a> {
    /// What came closest for less than the pick, and what the next accelerators would cost.
    pub(super) fn alternatives(
        &self,
        pick: Option<&Candidate>,
        search: &FleetSearch<'a>,
    ) -> Result<Vec<Candidate>> {
        let mut not_passing = Vec::from_iter(self.cheapest_marginal(pick, search)?);
        let mut passing = Vec::new();
        if let Some(pick) = pick {
            let cheaper = closest_misses(search).into_iter().filter(|miss| price_hr(miss) < pick.price_hr());
            let (own, others): (Vec<_>, Vec<_>) =
                cheaper.partition(|miss| silicon(miss) == silicon(&pick.deployment));
            let fewer =
                Some(pick.deployment.with_replicas(pick.deployment.serving.replicas - 1)).filter(|fewer| {
                    fewer.serving.replicas > fewer.features.spare && price_hr(fewer) < pick.price_hr()
                });
            not_passing.extend(
                own.into_iter().next().or(fewer).into_iter().chain(others.into_iter().take(NEAR_MISSES)),
            );
            passing = self.next_that_pass(pick, search)?;
        }
        let chosen = not_passing.iter().chain(&passing).chain(pick.map(|pick| &pick.deployment));
        let mut shown: BTreeSet<String> = chosen.map(|fleet| silicon(fleet).to_owned()).collect();
        let wanted = (OTHER_ACCELERATORS + 1).saturating_sub(shown.len());
        let rest = closest_misses(search).into_iter().chain(self.lightly_loaded(search));
        not_passing.extend(rest.filter(|fleet| shown.insert(silicon(fleet).to_owned())).take(wanted));

        let (mut fleets, passing_count) = (passing.clone(), passing.len());
        for fleet in not_passing {
            let can_start = fleet.start(&self.testbed.whole.workload).is_ok();
            if can_start && !fleets.iter().any(|other| look_alike(other, &fleet)) {
                fleets.push(fleet);
            }
        }
        let traffic = self.testbed.shown_for_alternatives();
        let measured = traffic.measure_all(&fleets, self.runner)?;
        (fleets.into_iter().zip(measured).enumerate())
            .map(|(index, (fleet, measured))| self.candidate(fleet, measured, index < passing_count, traffic))
            .collect()
    }

    /// The cheapest fleet that meets the targets as predicted, if it costs less than the pick.
    fn cheapest_marginal(
        &self,
        pick: Option<&Candidate>,
        search: &FleetSearch<'a>,
    ) -> Result<Option<Deployment>> {
        let ladders = search
            .brackets
            .iter()
            .map(|bracket| self.ladder(bracket.ladder.family.clone(), Rigour::AsPredicted));
        let mut as_predicted = self.search_on(&self.testbed.preview, ladders.collect()).quick();
        as_predicted.overhead = search.overhead;
        for (bracket, strict) in as_predicted.brackets.iter_mut().zip(&search.brackets) {
            bracket.hint = strict.hint;
        }
        // The pick's own layout is among them, as one replica fewer is the likeliest saving.
        let ceiling = pick.map_or(Cost::UNLIMITED, |pick| Cost::below(pick.price_hr()));
        let may_be_cheaper = |&index: &usize| {
            let bracket = &as_predicted.brackets[index];
            bracket.ladder.cost(bracket.least) < ceiling
                && !is_pipeline(bracket)
                && pick.is_none_or(|pick| attends_like(bracket, pick))
        };
        let promising =
            most_promising(&as_predicted).into_iter().filter(may_be_cheaper).take(MARGINAL_LAYOUTS);
        let kept: BTreeSet<usize> = promising.chain(most_promising(search).first().copied()).collect();
        as_predicted.keep_only(&kept);
        let found = as_predicted.cheapest(ceiling)?;
        Ok(found.map(|found| {
            as_predicted.brackets[found.bracket].ladder.fleet(found.rung, found.judgement.limits)
        }))
    }

    /// A cheap passing fleet on each of the most promising other accelerators, or with few of those, of each layout.
    fn next_that_pass(&self, pick: &Candidate, search: &FleetSearch<'a>) -> Result<Vec<Deployment>> {
        let by_accelerator = self.job.silicons.len() > FEW_ACCELERATORS;
        let mut groups: Vec<Vec<&Bracket<ReplicaCount>>> = Vec::new();
        let mut brackets: Vec<_> =
            most_promising(search).into_iter().map(|index| &search.brackets[index]).collect();
        if by_accelerator {
            let alike = brackets.iter().filter(|bracket| attends_like(bracket, pick));
            let has_one_alike: BTreeSet<&str> =
                alike.map(|bracket| bracket.ladder.family.silicon()).collect();
            brackets.retain(|bracket| {
                attends_like(bracket, pick) || !has_one_alike.contains(bracket.ladder.family.silicon())
            });
        }
        for bracket in brackets {
            let (family, picked) = (&bracket.ladder.family, &pick.deployment);
            let has_the_layout_of = |fleet: &Deployment| {
                look_alike(&family.template().with_replicas(fleet.serving.replicas), fleet)
            };
            let is_beside = |group: &&mut Vec<&Bracket<ReplicaCount>>| match by_accelerator {
                true => group[0].ladder.family.silicon() == family.silicon(),
                false => has_the_layout_of(group[0].ladder.family.template()),
            };
            if has_the_layout_of(picked) || by_accelerator && family.silicon() == silicon(picked) {
                continue;
            }
            match groups.iter_mut().find(is_beside) {
                Some(group)
                    if group.len() < LAYOUTS_OF_AN_ACCELERATOR
                        && !group.iter().any(|other| is_twin(other, bracket))
                        && !is_pipeline(bracket) =>
                {
                    group.push(bracket)
                }
                Some(_) => {}
                None => groups.push(vec![bracket]),
            }
        }
        groups.sort_by_key(|group| is_pipeline(group[0]));
        let mut priors = 0;
        groups.retain(|group| {
            let is_prior = by_accelerator && !group[0].ladder.family.is_measured();
            priors += usize::from(is_prior);
            !is_prior || priors <= MOST_PRIORS
        });
        let mut passing = Vec::new();
        for group in groups.iter().take(MOST_ACCELERATORS_SIZED) {
            if passing.len() < OTHER_ACCELERATORS {
                passing.extend(self.size_on_preview(group, search.overhead, pick.price_hr())?);
            }
        }
        Ok(passing)
    }

    /// Goes on from what the search for the pick has learnt, which is that nothing under `floor_hr` passes.
    fn size_on_preview(
        &self,
        brackets: &[&Bracket<ReplicaCount<'a>>],
        overhead: f64,
        floor_hr: f64,
    ) -> Result<Option<Deployment>> {
        let ladders = brackets.iter().map(|bracket| bracket.ladder.clone()).collect();
        let mut search = self.search_on(&self.testbed.preview, ladders).quick();
        search.overhead = overhead;
        for (bracket, known) in search.brackets.iter_mut().zip(brackets) {
            (bracket.least, bracket.hint, bracket.passing) = (known.least, known.hint, known.passing);
            bracket.rule_out_below(Cost::below(floor_hr));
        }
        let first = &search.brackets[0];
        let expected = first.guess(overhead);
        let most = ((f64::from(expected) * MOST_OVER_EXPECTED) as u32 + 1).min(*first.ladder.rungs().end());
        let found = search.cheapest(Cost::below(first.ladder.cost(most).objective + 1e-3))?;
        Ok(found.map(|found| search.brackets[found.bracket].ladder.fleet(found.rung, found.judgement.limits)))
    }

    /// Fleets of the layouts that the bounds ruled out, by how near an idle one comes to the targets.
    fn lightly_loaded(&self, search: &FleetSearch) -> Vec<Deployment> {
        let most = self.job.limits.max_replicas;
        let ruled_out =
            search.brackets.iter().map(|bracket| &bracket.ladder).filter(|ladder| ladder.rungs().is_empty());
        let mut ranked: Vec<_> = ruled_out
            .map(|ladder| {
                let overload =
                    if ladder.idle_overrun > 1.0 { 0.0 } else { f64::from(ladder.least) / f64::from(most) };
                let replicas = ladder.replicas_for_prompts().saturating_mul(LIGHT_LOAD).min(most);
                (
                    ladder.idle_overrun.max(overload),
                    ladder.fleet(if overload > 1.0 { most } else { replicas }, ladder.stated_limits()),
                )
            })
            .collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, fleet)| fleet).collect()
    }
}

/// Of each accelerator, the fleet that served the most requests before it missed a target. Most first.
fn closest_misses(search: &FleetSearch) -> Vec<Deployment> {
    let misses = search.brackets.iter().filter_map(|bracket| Some((&bracket.ladder, bracket.highest_miss?)));
    let mut misses: Vec<_> = misses
        .filter(|(_, (_, miss))| !miss.outcome.met_targets() && miss.outcome.peak_running > 0)
        .collect();
    misses.sort_by(|(_, (_, a)), (_, (_, b))| b.outcome.progress.total_cmp(&a.outcome.progress));
    let mut seen = BTreeSet::new();
    misses.retain(|(ladder, _)| seen.insert(ladder.family.silicon()));
    misses.into_iter().map(|(ladder, (rung, miss))| ladder.fleet(rung, miss.limits)).collect()
}
