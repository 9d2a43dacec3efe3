//! What servers and benchmark tools send: streamed replies, results and records.
#![no_main]

use berth_files::Input;
use berth_measure::client::Reply;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Input::from_bytes("file", bytes).map(berth_measure::import::parse);
    let _ = Input::from_bytes("file", bytes).map(berth_measure::record::parse);
    let mut reply = Reply::default();
    if bytes.chunks(97).zip(1..).all(|(chunk, at_ms)| reply.read(f64::from(at_ms), chunk).is_ok()) {
        let _ = reply.finish(1e6, 8);
    }
});
