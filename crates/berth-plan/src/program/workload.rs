//! Writes how requests arrive, and which of them go first.

use super::text::Text;
use crate::workload::Workload;

/// Without `trace_file`, the simulator is handed the requests in memory.
pub(super) fn write_arrivals(out: &mut Text, workload: &Workload, trace_file: Option<&str>) {
    out.line("// Each request of the trace sets `new`, its prompt, and `out`, its output.");
    if workload.trace.turns.is_some() {
        out.line("// A turn of one of the trace's sessions is sent only after the answer that it follows, and its pause.");
    }
    out.block("workload", |out| {
        if let Some(file) = trace_file {
            out.line(format!("trace \"{file}\";"));
        }
        match workload.concurrency {
            Some(clients) => out.line(format!("arrive trace closed ({clients});")),
            None => out.line("arrive trace;"),
        }
    });
}

/// The pool options that order an engine's requests.
pub(super) struct Precedence {
    /// For the pool of seats: who is admitted next.
    pub(super) admission: &'static str,
    /// For the pool of KV: who loses its blocks when there are none left.
    pub(super) preemption: &'static str,
    /// The comment that explains `preemption`.
    pub(super) explanation: &'static str,
}

impl Precedence {
    pub(super) fn of(workload: &Workload) -> Self {
        if workload.has_priorities() {
            return Self {
                admission: "queue by (request.class, serial);",
                preemption: "preempt by (-request.class, -serial) requeue tail;",
                explanation: "// Out of KV, the newest request of the least urgent class loses its blocks and waits again.",
            };
        }
        Self {
            admission: "queue fifo;",
            preemption: "preempt lifo;",
            explanation: "// Out of KV, the newest request loses its blocks and goes back to the head of the queue.",
        }
    }
}
