use berth_placement::queueing::{Slots, concurrent_prefill_ttft_ms, erlang_c, p99_wait_s};

#[test]
fn erlang_c_agrees_with_the_recurrence_for_erlang_b() {
    for (servers, load) in [(1, 0.5), (2, 1.0), (10, 9.0), (5000, 4900.0), (5000, 10.0), (200_000, 199_500.0)]
    {
        let blocked = (1..=servers).fold(1.0, |b, n| load * b / (n as f64 + load * b));
        let expected = blocked / (1.0 - load / servers as f64 * (1.0 - blocked));
        assert!((erlang_c(servers, load).unwrap() - expected).abs() < 1e-11, "{servers} servers");
    }
}

#[test]
fn erlang_c_is_0_when_idle_and_1_in_overload() {
    assert_eq!([erlang_c(2, 0.0), erlang_c(2, 2.0), erlang_c(0, 1.0)].map(Result::unwrap), [0.0, 1.0, 1.0]);
    assert!(erlang_c(2, f64::NAN).is_err() && erlang_c(2, -1.0).is_err());
}

#[test]
fn the_tail_wait_of_one_server_is_that_of_m_m_1() {
    assert!((p99_wait_s(1, 2.0, 1.0).unwrap() - 50.0_f64.ln()).abs() < 1e-12);
    assert_eq!(p99_wait_s(1, 2.0, 3.0).unwrap(), f64::INFINITY);
}

#[test]
fn a_batch_is_prefilled_in_turns() {
    assert_eq!(
        [1, 3].map(|at_once| concurrent_prefill_ttft_ms(100.0, 50.0, 8, at_once).unwrap()),
        [850.0, 350.0]
    );
}

#[test]
fn a_fleet_is_sized_to_85_percent_or_to_its_target() {
    let slots = |arrival_rps| Slots { arrival_rps, residence_s: 2.0, batch: 8, ttft_ms: 100.0 };
    let replicas = |rate, target| slots(rate).size_replicas(target).unwrap().map(|sizing| sizing.replicas);
    assert_eq!(replicas(10.0, None), Ok(3));
    assert_eq!(replicas(10.0, Some(150.0)), Ok(4));
    assert_eq!(replicas(34_001.0, None), Ok(10_001));
    assert!(replicas(10.0, Some(50.0)).unwrap_err().contains("over the SLO"));
    assert!(replicas(1e9, None).unwrap_err().contains("100,000 replicas"));
}
