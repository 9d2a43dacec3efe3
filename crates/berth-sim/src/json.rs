//! A report as one line of JSON, in serQ 0.1.5's layout.

use std::io;

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Map, Value, json};

use crate::report::{ObserveReport, Report, SERQ_VERSION};

/// Numbers as Rust displays them: the shortest decimal that reads back, with no exponent and no `.0`.
struct PlainNumbers;

impl Formatter for PlainNumbers {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        write!(writer, "{value}")
    }
}

fn observations(list: &[ObserveReport]) -> Map<String, Value> {
    let summary =
        |o: &ObserveReport| json!({"count": o.count, "mean": o.mean, "ci": o.ci, "cv2": o.cv2, "p99": o.p99});
    list.iter().map(|o| (o.name.clone(), summary(o))).collect()
}

impl Report {
    /// NaN and infinities are `null`.
    pub fn json(&self) -> String {
        let gauges = self
            .gauges
            .iter()
            .map(|g| (g.name.clone(), json!({"mean": g.mean, "ci": g.ci, "min": g.min, "max": g.max})));
        let pools = self.pools.iter().map(|pool| {
            let mut row = json!(pool);
            row["over_cap"] =
                json!(pool.over_cap.as_ref().map(|(queue, need)| json!({"queue": queue, "need": need})));
            without(row, "peak_used")
        });
        let report = json!({
            "serq_version": SERQ_VERSION, "horizon": self.horizon, "end": self.end, "warmup": self.warmup,
            "seed": self.seed, "events": self.events, "arrivals": self.arrivals, "ended": self.ended,
            "turns": self.turns, "mean_live": self.mean_live, "observes": observations(&self.observes),
            "client": observations(&self.client), "gauges": gauges.collect::<Map<_, _>>(), "claims": self.claims,
            "stages": self.stages, "pools": pools.collect::<Vec<_>>(),
        });
        let report = if self.claims.is_empty() { without(report, "claims") } else { report };
        let mut text = Vec::new();
        report
            .serialize(&mut serde_json::Serializer::with_formatter(&mut text, PlainNumbers))
            .expect("a JSON value can be written to memory");
        String::from_utf8_lossy(&text).into_owned()
    }
}

fn without(mut object: Value, key: &str) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_remove(key);
    }
    object
}
