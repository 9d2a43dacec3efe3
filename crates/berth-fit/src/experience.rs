//! From the errors of left-out rows to a profile's bands and its [`Experience`].
//!
//! Errors with a deployment left out say which regimes are predicted well. Errors with a whole source
//! left out, each divided by what the other sources' regimes would have led one to expect, say how
//! wide a band must be for somebody who is new to the fit.

use std::collections::BTreeMap;

use berth_physics::{DEFAULT_CONFIDENCE, Experience, MeasuredRegime, Profile, Regime, Setup, Support};

use crate::Score;
use crate::score::{Ratios, bands, quantile, rounded};

/// Fewer left-out rows than this say too little, and the built-in figure stays.
const LEAST_ROWS: usize = 20;
/// The share of the errors by which two spreads are compared.
const SPREAD_SHARE: f64 = 0.8;
/// Extrapolating adds at least this error, even where the few rows that test it happen to be right.
const LEAST_EXTRAPOLATION_FACTOR: f64 = 1.05;
/// No factor is larger; a profile's check refuses more.
const MOST_FACTOR: f64 = 10.0;

/// One row, and how it was predicted by fits that had not seen it.
pub(crate) struct Outcome {
    pub regime: Regime,
    pub setup: Setup,
    /// The source that it was left out with, or the fold if there is only one source.
    pub part: usize,
    pub without_deployment: Ratios,
    pub without_part: Ratios,
    /// As `Row::sensitivity`.
    pub sensitivity: f64,
}

/// An outcome's errors over those that the other parts led one to expect.
struct Surprise {
    part: usize,
    ratios: Ratios,
    /// The logarithm of real over predicted step time.
    step_error: f64,
    new_silicon: bool,
    extrapolations: usize,
}

pub(crate) struct Outcomes {
    outcomes: Vec<Outcome>,
    surprises: Vec<Surprise>,
}

impl Outcomes {
    pub(crate) fn new(outcomes: Vec<Outcome>) -> Self {
        let mut all = Self { outcomes, surprises: Vec::new() };
        let mut known_without = BTreeMap::new();
        let mut surprises = Vec::new();
        for outcome in &all.outcomes {
            let known = known_without
                .entry(outcome.part)
                .or_insert_with(|| all.with_regimes(Profile::default(), Some(outcome.part)));
            surprises.extend(Surprise::of(outcome, known));
        }
        all.surprises = surprises;
        all
    }

    /// `profile` with the evidence of every part but `left_out`.
    pub(crate) fn attest(&self, profile: Profile, left_out: Option<usize>) -> Profile {
        let mut profile = self.with_regimes(profile, left_out);
        let kept = || self.surprises.iter().filter(|surprise| Some(surprise.part) != left_out);
        let near: Vec<_> = kept().filter(|it| !it.new_silicon && it.extrapolations == 0).collect();
        let further: Vec<_> = kept().filter(|it| !it.new_silicon && it.extrapolations > 0).collect();
        let new_silicon: Vec<_> = kept().filter(|it| it.new_silicon).collect();

        let ratios: Vec<Ratios> = near.iter().map(|surprise| surprise.ratios).collect();
        profile.measured = bands(&ratios, LEAST_ROWS, profile.measured);
        let experience = profile.experience.as_mut().expect("the regimes were just set");
        let factor = |log: f64| rounded(log.exp().clamp(1.0, MOST_FACTOR));
        if let Some(usual) = spread(&near) {
            let slow = quantile(near.iter().map(|surprise| surprise.step_error), DEFAULT_CONFIDENCE);
            experience.step_factor = slow.map_or(experience.step_factor, factor);
            let added = |surprises: &[&Surprise], causes: f64| {
                let variance = (spread(surprises)?.powi(2) - usual.powi(2)).max(0.0) / causes;
                Some(factor(variance.sqrt()).max(LEAST_EXTRAPOLATION_FACTOR))
            };
            let causes =
                further.iter().map(|it| it.extrapolations as f64).sum::<f64>() / further.len() as f64;
            experience.extrapolation_factor =
                added(&further, causes).unwrap_or(experience.extrapolation_factor);
            let unknown_chip = added(&new_silicon, 1.0).unwrap_or(experience.new_silicon_factor);
            experience.new_silicon_factor = unknown_chip.max(experience.extrapolation_factor);
        }
        profile.prior = profile.measured.widened(experience.new_silicon_factor);
        profile
    }

    /// For TTFT, TPOT and throughput, the share of the rows within the band that the profile
    /// without their part gives them.
    pub(crate) fn coverage(&self, without_part: &[Profile]) -> [Option<f64>; 3] {
        let mut counts = [(0u32, 0u32); 3];
        for outcome in &self.outcomes {
            let bands = without_part[outcome.part].evidence_for(&outcome.regime, &outcome.setup).bands;
            for ((band, ratio), (inside, all)) in
                bands.each().into_iter().zip(outcome.without_part.0).zip(&mut counts)
            {
                *inside += u32::from(ratio.is_some_and(|ratio| band.covers(ratio)));
                *all += u32::from(ratio.is_some());
            }
        }
        counts.map(|(inside, all)| (all > 0).then(|| f64::from(inside) / f64::from(all)))
    }

    /// `profile` with the runs of each accelerator and each regime, from every part but `left_out`.
    fn with_regimes(&self, mut profile: Profile, left_out: Option<usize>) -> Profile {
        let mut by_silicon = BTreeMap::<&str, Vec<&Outcome>>::new();
        let mut by_regime = BTreeMap::<String, Vec<&Outcome>>::new();
        for outcome in self.outcomes.iter().filter(|outcome| Some(outcome.part) != left_out) {
            by_silicon.entry(&outcome.regime.silicon).or_default().push(outcome);
            by_regime.entry(format!("{:?}", outcome.regime)).or_default().push(outcome);
        }
        let support = |outcomes: &[&Outcome]| Support {
            rows: outcomes.len() as u32,
            error_pct: Score::of(outcomes.iter().filter_map(|outcome| outcome.without_deployment.of_steps()))
                .map(|score| rounded(score.median_pct)),
        };
        profile.support =
            by_silicon.iter().map(|(&key, outcomes)| (key.to_owned(), support(outcomes))).collect();
        let measured = |outcomes: &Vec<&Outcome>| {
            let Support { rows, error_pct } = support(outcomes);
            Some(MeasuredRegime { regime: outcomes[0].regime.clone(), rows, error_pct: error_pct? })
        };
        let built_in = Profile::built_in().experience.as_ref().expect("the built-in profile is current");
        profile.experience =
            Some(Experience { regimes: by_regime.values().filter_map(measured).collect(), ..*built_in });
        profile
    }
}

impl Surprise {
    /// None for a row with neither TPOT nor throughput.
    fn of(outcome: &Outcome, known: &Profile) -> Option<Self> {
        let evidence = known.evidence_for(&outcome.regime, &outcome.setup);
        let scale = known.experience.as_ref()?.error_scale(&outcome.regime);
        let [ttft, tpot, throughput, ..] = outcome.without_part.0;
        let slowness = tpot.or(throughput.map(f64::recip))?;
        let over = |ratio: Option<f64>, scale: f64| ratio.map(|ratio| ratio.powf(1.0 / scale));
        Some(Self {
            part: outcome.part,
            ratios: Ratios([
                over(ttft, scale.sqrt()),
                over(tpot, scale),
                over(throughput, scale),
                None,
                None,
            ]),
            step_error: slowness.ln() / outcome.sensitivity / scale,
            new_silicon: evidence.support.rows == 0,
            extrapolations: evidence.unmeasured.len(),
        })
    }
}

/// The size of step error that most of these rows stay within.
fn spread(surprises: &[&Surprise]) -> Option<f64> {
    let errors = surprises.iter().map(|surprise| surprise.step_error.abs());
    quantile(errors, SPREAD_SHARE).filter(|_| surprises.len() >= LEAST_ROWS)
}
