//! The tag, the bands and the slow end, from the runs near a deployment.

use berth_catalog::{Dtype, Model, Silicon};
use berth_physics::{Evidence, Experience, Layout, MeasuredRegime, Profile, Replica, Support};

use crate::{assert_near, replica, tp};

/// Runs of an 8B dense model that are predicted well on an H100, and badly on an MI300X.
fn profile() -> Profile {
    let runs = |silicon, error_pct| MeasuredRegime {
        regime: replica("llama3-8b", silicon, tp(1)).regime(),
        rows: 40,
        error_pct,
    };
    let mut profile = Profile::default();
    let support = Support { rows: 40, error_pct: None };
    profile.support = ["h100-sxm", "mi300x"].map(|key| (key.to_owned(), support)).into();
    profile.experience = Some(Experience {
        step_factor: 1.2,
        new_silicon_factor: 1.3,
        extrapolation_factor: 1.1,
        regimes: vec![runs("h100-sxm", 5.0), runs("mi300x", 20.0)],
    });
    profile
}

fn evidence(model: &str, silicon: &str, layout: Layout) -> Evidence {
    Replica::new(&Model::load(model).unwrap(), Silicon::find(silicon).unwrap(), &layout, &profile())
        .unwrap()
        .evidence
}

#[test]
fn the_band_follows_the_errors_of_the_nearest_runs() {
    let [good, bad] = ["h100-sxm", "mi300x"].map(|silicon| evidence("qwen3-8b", silicon, tp(2)));
    assert_eq!((good.tag(), good.support), ("MEASURED", Support { rows: 40, error_pct: Some(5.0) }));
    assert_eq!(bad.tag(), "MEASURED");
    assert!(good.slowdown() < 1.2 && bad.slowdown() > 1.2);
    assert!(good.bands.tpot.high < bad.bands.tpot.high);
}

#[test]
fn what_is_extrapolated_is_named_and_widens_the_band() {
    let plain = evidence("llama3-8b", "h100-sxm", tp(4));
    let extrapolations = [
        ("mixtral-8x7b", tp(4), "expert models on h100-sxm"),
        ("llama3-70b", tp(4), "dense models of this size on h100-sxm"),
        ("llama3-8b", Layout { weight_dtype: Some(Dtype::Int4), ..tp(4) }, "4-bit weights on h100-sxm"),
        ("llama3-8b", Layout { pp: 2, ..tp(4) }, "pipeline parallelism"),
    ];
    for (model, layout, name) in extrapolations {
        let further = evidence(model, "h100-sxm", layout);
        assert_eq!((further.tag(), &further.unmeasured[..]), ("prior", &[name.to_owned()][..]));
        assert!(further.slowdown() > plain.slowdown() && further.bands.ttft.high > plain.bands.ttft.high);
    }
}

#[test]
fn an_accelerator_without_runs_adds_an_independent_error() {
    let unknown = evidence("llama3-8b", "gaudi3", tp(1));
    assert_eq!((unknown.tag(), unknown.support.rows), ("prior", 0));
    assert_near(unknown.slowdown().ln(), 1.2f64.ln().hypot(1.3f64.ln()), 1e-9);
}

#[test]
fn the_slow_end_follows_the_confidence() {
    let usual = Evidence { step_factor: 1.2, ..evidence("llama3-8b", "h100-sxm", tp(1)) };
    let slowdown = |confidence| Evidence { confidence, ..usual.clone() }.slowdown();
    assert_eq!([slowdown(0.5), slowdown(0.9)], [1.0, 1.2]);
    // Odds of 3 to 1 are the root of 9 to 1.
    assert_near(slowdown(0.75), 1.2f64.sqrt(), 1e-12);
}
