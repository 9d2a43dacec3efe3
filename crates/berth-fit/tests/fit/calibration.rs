use berth_fit::{CalibrateOptions, Calibrated, Case, FittedConstant, Load, Stat, calibrate, predict};
use berth_physics::Constant::{self, *};
use berth_physics::Profile;

use crate::{assert_near, case, measured};

fn machine(silicon: &str, constants: &[(Constant, f64)]) -> Profile {
    let mut truth = Profile::default();
    constants.iter().for_each(|&(constant, value)| truth.set(silicon, constant, value).unwrap());
    truth
}

/// Bursts over batch sizes and prompt lengths, as `berth sound` sends them.
fn grid(model: &str, silicon: &str, truth: &Profile) -> Vec<Case> {
    let cell = |concurrency, prompt| {
        let burst = case(model, silicon, 1, (prompt, 64.0), Load::Burst { concurrency });
        measured(Case { stat: Stat::Tail, ..burst }, truth)
    };
    [1, 4, 16]
        .into_iter()
        .flat_map(|batch| [128.0, 512.0, 2048.0].map(|prompt| cell(batch, prompt)))
        .collect()
}

fn calibrated(cases: &[Case]) -> Calibrated {
    calibrate(cases, Profile::built_in(), &CalibrateOptions::default(), None).unwrap()
}

fn constant(calibrated: &Calibrated, wanted: Constant) -> &FittedConstant {
    calibrated.silicon[0].constants.iter().find(|fitted| fitted.constant == wanted).unwrap()
}

#[test]
fn planted_efficiencies_are_recovered_despite_an_outlier() {
    let truth =
        machine("a10g", &[(BandwidthEfficiency, 0.55), (ComputeEfficiency, 0.45), (FrontEndMs, 60.0)]);
    let mut cases = grid("llama3-8b", "a10g", &truth);
    cases[4].measured.tpot_ms = cases[4].measured.tpot_ms.map(|tpot| 5.0 * tpot);
    let result = calibrated(&cases);
    for (planted, value, share) in
        [(BandwidthEfficiency, 0.55, 0.05), (ComputeEfficiency, 0.45, 0.08), (FrontEndMs, 60.0, 0.3)]
    {
        let fitted = constant(&result, planted);
        assert_near(fitted.value, value, share);
        assert!(
            fitted.interval.is_some_and(|[low, high]| (low..=high).contains(&fitted.value)),
            "{fitted:?}"
        );
    }
    assert!(result.after.ttft.unwrap().median_pct < 3.0 && result.before.ttft.unwrap().median_pct > 25.0);
    assert_eq!(result.profile.evidence(&cases[0].silicon).support.rows, 9);
}

#[test]
fn a_cpu_a_hundred_times_slower_than_its_prior_is_fitted() {
    let truth = machine(
        "cpu-spr",
        &[(BandwidthEfficiency, 0.03), (ComputeEfficiency, 0.004), (SequenceUs, 30_000.0)],
    );
    let result = calibrated(&grid("smollm2-135m", "cpu-spr", &truth));
    let unseen = case("smollm2-135m", "cpu-spr", 1, (300.0, 200.0), Load::Closed { concurrency: 3 });
    let (fitted, real) = (predict(&unseen, &result.profile).unwrap(), predict(&unseen, &truth).unwrap());
    assert_near(fitted.ttft_ms.unwrap(), real.ttft_ms.unwrap(), 0.05);
    assert_near(fitted.tpot_ms.unwrap(), real.tpot_ms.unwrap(), 0.05);
}

#[test]
fn prefill_efficiency_comes_from_lone_requests() {
    let mut cases = grid("llama3-8b", "a10g", &machine("a10g", &[(ComputeEfficiency, 0.45)]));
    for batched in cases.iter_mut().filter(|case| !case.is_lone()) {
        batched.measured.ttft_ms = batched.measured.ttft_ms.map(|ttft| 2.0 * ttft);
    }
    assert_near(constant(&calibrated(&cases), ComputeEfficiency).value, 0.45, 0.08);
}

#[test]
fn decodes_alone_cannot_identify_prefill() {
    let truth = machine("a10g", &[(BandwidthEfficiency, 0.55)]);
    let mut cases: Vec<Case> = grid("llama3-8b", "a10g", &truth).into_iter().filter(Case::is_lone).collect();
    cases.iter_mut().for_each(|case| case.measured.ttft_ms = None);
    let result = calibrated(&cases);
    assert!(constant(&result, BandwidthEfficiency).identifiable);
    for unseen in [ComputeEfficiency, FrontEndMs].map(|unseen| constant(&result, unseen)) {
        assert!(!unseen.identifiable && unseen.interval.is_none());
        assert_near(unseen.value, unseen.prior, 0.02);
    }
}

#[test]
fn no_calibration_goes_under_the_roofline() {
    let mut cases = grid("llama3-8b", "a10g", Profile::built_in());
    cases.iter_mut().for_each(|case| case.measured.tpot_ms = Some(1.0));
    // 15 GB of weights at 600 GB/s.
    assert!(predict(&cases[0], &calibrated(&cases).profile).unwrap().tpot_ms.unwrap() > 25.0);
}

#[test]
fn cases_without_measurements_are_refused() {
    let unmeasured = [case("llama3-8b", "a10g", 1, (9.0, 9.0), Load::Burst { concurrency: 1 })];
    let refusal = |cases, holdout_frac| {
        let options = CalibrateOptions { holdout_frac, seed: 0 };
        calibrate(cases, Profile::built_in(), &options, None).unwrap_err().to_string()
    };
    assert!(refusal(&[], 0.25).contains("no measurements"));
    assert!(refusal(&unmeasured, 0.25).contains("nothing was measured"));
    assert!(refusal(&unmeasured, f64::NAN).contains("held-out share"));
}

#[test]
fn the_repeats_of_a_cell_are_held_out_together() {
    // Each cell is off by a factor of its own, which only its own repeats could teach.
    let mut cells = grid("llama3-8b", "a10g", Profile::built_in());
    cells
        .iter_mut()
        .step_by(2)
        .for_each(|case| case.measured.tpot_ms = case.measured.tpot_ms.map(|ms| 1.3 * ms));
    let repeats = |extra: f64| {
        cells.iter().map(move |case| Case { prompt_tokens: case.prompt_tokens + extra, ..case.clone() })
    };
    let cases: Vec<Case> = [0.0, 1.0, 2.0].into_iter().flat_map(repeats).collect();
    // A quarter of nine cells is two, where a quarter of the 27 rows would be seven.
    assert_eq!(calibrated(&cases).silicon[0].held_out_rows, 6);
}

#[test]
fn one_cell_gives_no_interval_no_held_out_error_and_no_narrower_band() {
    let cell = grid("llama3-8b", "a10g", Profile::built_in()).remove(0);
    let result = calibrated(&vec![cell; 8]);
    assert!(result.silicon[0].constants.iter().all(|fitted| fitted.interval.is_none()));
    assert_eq!((result.silicon[0].held_out_rows, result.after.tpot), (0, None));
    let calibration = result.profile.calibration("a10g").unwrap();
    assert_eq!((calibration.bands, calibration.support.error_pct), (None, None));
}
