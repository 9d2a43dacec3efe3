//! Tables and JSON lines, through each of their readers, and the values that flags and cells hold.
#![no_main]

use berth_catalog::{PriceOptions, Prices};
use berth_files::Input;
use berth_plan::{Metric, Target};
use berth_traffic::Traffic;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = || Input::from_bytes("file", bytes);
    // A load curve of a few bytes can stand for millions of requests.
    let traffic = Traffic { requests: Some(5000), ..Traffic::default() };
    let _ = input().map(|input| traffic.load_from(input, Some(8192)).map(|got| got.trace.summary()));
    let _ = input().map(|input| Prices::default().read(input, &PriceOptions::default()));
    // With a slash, a case's model could be any file or a download.
    if !bytes.contains(&b'/') && !bytes.starts_with(&[0x1f, 0x8b]) {
        let _ = input().map(|input| berth_fit::CaseTable::from_input(input, None));
    }
    if let Ok(text) = str::from_utf8(bytes) {
        let _ = berth_sim::parse_trace("file", text);
        for value in text.split([',', '\n']).take(12) {
            let _ = (berth_files::parse_duration_s(value), berth_files::parse_timestamp_ns(value));
            let _ = (berth_files::parse_number(value), Target::parse(Metric::Ttft, value));
        }
    }
});
