use berth_fit::{Case, Figures, FitOptions, Load, Simulators, fit, predict};
use berth_physics::{Constant, Profile};

use crate::{assert_near, case, measured};

const TWO_FOLDS: FitOptions = FitOptions { folds: 2, seed: 0 };

/// A machine that uses its bandwidth worse than any starting value has it.
fn truth() -> Profile {
    let mut truth = Profile::default();
    truth.values = [("bandwidth_efficiency".into(), 0.6)].into();
    truth
}

/// Six deployments, as measured on that machine.
fn table() -> Vec<Case> {
    let truth = truth();
    let deployments =
        ["llama3-8b", "qwen3-32b", "llama3-1b"].into_iter().flat_map(|model| [(model, 1), (model, 4)]);
    let loads = [(1, 256.0), (8, 4096.0), (64, 1024.0)];
    let run = |(model, tp), (concurrency, prompt)| {
        measured(case(model, "h200-sxm", tp, (prompt, 256.0), Load::Closed { concurrency }), &truth)
    };
    deployments.flat_map(|deployment| loads.map(|load| run(deployment, load))).collect()
}

#[test]
fn a_planted_constant_is_recovered_and_only_measured_chips_count_as_such() {
    let fitted = fit(&table(), &TWO_FOLDS, None).unwrap();
    let efficiency = |profile: &Profile| {
        profile.constants(&table()[0].silicon, Default::default())[Constant::BandwidthEfficiency]
    };
    assert_near(efficiency(&fitted.profile), efficiency(&truth()), 0.1);
    assert!(fitted.report.cross_validated.tpot.unwrap().median_pct < 5.0);
    assert_eq!(fitted.profile.support.keys().collect::<Vec<_>>(), ["h200-sxm"]);
    assert_eq!((fitted.report.rows, fitted.report.groups), (18, 6));
}

#[test]
fn a_groups_own_rows_never_reach_its_left_out_prediction() {
    let (clean, mut spoilt) = (table(), table());
    spoilt[..3].iter_mut().for_each(|case| case.measured.tpot_ms = Some(500.0));
    let [clean, spoilt] = [clean, spoilt].map(|cases| fit(&cases, &TWO_FOLDS, None).unwrap().left_out);
    assert_eq!(clean[..3], spoilt[..3]);
    assert_ne!(clean[3..], spoilt[3..]);
}

#[test]
fn the_fit_follows_the_simulator_where_the_closed_form_differs() {
    let slower = |case: &Case, profile: &Profile| {
        let figures = predict(case, profile).ok()?;
        Some(Figures { tpot_ms: figures.tpot_ms.map(|tpot| tpot * 1.1), ..figures })
    };
    let simulator =
        |cases: &[Case], profile: &Profile| cases.iter().map(|case| slower(case, profile)).collect();
    let cases = table();
    let profile = fit(&cases, &TWO_FOLDS, Some(Simulators { predicted: &simulator, slow_end: &simulator }))
        .unwrap()
        .profile;
    assert_near(
        slower(&cases[0], &profile).unwrap().tpot_ms.unwrap(),
        cases[0].measured.tpot_ms.unwrap(),
        0.03,
    );
}

#[test]
fn one_deployment_cannot_be_cross_validated() {
    let refusal = fit(&table()[..3], &FitOptions::default(), None).err().unwrap().to_string();
    assert!(refusal.contains("berth calibrate"), "{refusal}");
}

#[test]
fn sources_that_disagree_give_a_later_slow_end() {
    let step_factor = |disagreement: f64| {
        let source = |(name, factor): (&str, f64)| {
            let retold = |case: Case| Case {
                source: name.into(),
                measured: Figures {
                    tpot_ms: case.measured.tpot_ms.map(|tpot| tpot * factor),
                    ..Figures::default()
                },
                ..case
            };
            table().into_iter().map(retold).collect::<Vec<_>>()
        };
        let cases = [("slow", disagreement), ("fast", 1.0)].map(source).concat();
        fit(&cases, &TWO_FOLDS, None).unwrap().report.step_factor
    };
    // Left out, the slow source is predicted by the fast one alone.
    let (agreeing, disagreeing) = (step_factor(1.0), step_factor(1.3));
    assert_near(agreeing, 1.0, 0.08);
    assert_near(disagreeing / agreeing, 1.3, 0.08);
}
