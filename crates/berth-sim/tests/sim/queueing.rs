//! Mean response times against queueing theory.

use crate::run;

/// Simulates Poisson arrivals at a stage, and holds the mean response within 3% of the formula's.
fn assert_response(stage: &str, rate: f64, work: &str, expected: f64) {
    let items = format!(
        "stage s : {stage}; workload {{ arrive poisson({rate}); }} server {{ run s (cost(s, {work})); }}"
    );
    let mean = run(&items, 1e6 / rate).client[2].mean;
    assert!((mean / expected - 1.0).abs() < 0.03, "{mean} against {expected}");
}

#[test]
fn mm1_matches_its_formula() {
    assert_response("fifo", 0.6, "~exp(1)", 1.0 / (1.0 - 0.6));
}

#[test]
fn mmc_matches_erlang_c() {
    // Three servers at an offered load of 2 make 4 arrivals in 9 wait.
    assert_response("fifo(3)", 2.0, "~exp(1)", 1.0 + (4.0 / 9.0) / (3.0 - 2.0));
}

#[test]
fn mg1_matches_pollaczek_khinchine() {
    for (work, cv2) in [("~det(1)", 0.0), ("~erlang(4, 1)", 0.25), ("~h2(1, 3)", 3.0)] {
        assert_response("fifo", 0.5, work, 1.0 + 0.5 * (1.0 + cv2) / (2.0 * (1.0 - 0.5)));
    }
}

#[test]
fn processor_sharing_is_insensitive_to_the_distribution() {
    for work in ["~det(1)", "~exp(1)", "~h2(1, 3)"] {
        assert_response("ps(1)", 0.5, work, 1.0 / (1.0 - 0.5));
    }
}
