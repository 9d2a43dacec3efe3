//! Logs, transcripts, spans and load curves, and the replies of Prometheus.
#![no_main]

use berth_files::Input;
use berth_traffic::Traffic;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A curve of a few bytes can stand for millions of requests, and drawing them all would be slow.
    let few = Traffic { requests: Some(500), ..Traffic::default() };
    let at_a_rate = Traffic { rate: Some(2.0), ..few.clone() };
    let one_model = Traffic { only_model: Some("qwen3-32b".into()), ..few.clone() };
    for traffic in [few, at_a_rate, one_model] {
        let loaded =
            Input::from_bytes("log", bytes).and_then(|input| traffic.load_from(input, Some(200_000)));
        if let Ok(loaded) = loaded {
            assert!(loaded.trace.requests.is_sorted_by_key(|request| request.arrival_s));
            let _ = (loaded.describe(), loaded.write_csv(&mut std::io::sink()));
        }
    }
    let _ = str::from_utf8(bytes).map(berth_prometheus::Matrix::parse);
});
