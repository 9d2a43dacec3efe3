use berth_fit::{Case, Figures, FitOptions, Load, fit, predict};
use berth_physics::Profile;

use crate::{assert_near, case, measured};

const TWO_FOLDS: FitOptions = FitOptions { folds: 2, seed: 0 };

/// Six deployments, as measured where bandwidth is used worse than the built-in profile has it.
fn table() -> Vec<Case> {
    let mut truth = Profile::default();
    truth.values.insert("bandwidth_efficiency".into(), 0.6);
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
    assert_near(fitted.profile.values["bandwidth_efficiency"], 0.6, 0.05);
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
    let profile = fit(&cases, &TWO_FOLDS, Some(&simulator)).unwrap().profile;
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
