//! What in a report says that its statistics should not be taken at face value.

use berth_sim::Report;

use super::tables::member;
use crate::text::{count, harmless, significant};

/// The least growth in live sessions that counts as a backlog.
const BACKLOG_SESSIONS: f64 = 50.0;

/// By how many the live sessions grew while measuring, if they grew as an overloaded system's do: by a tenth
/// of the arrivals or more, and steadily, which makes the growth `2 (end − warmup) / (end + warmup)` times
/// their mean.
fn backlog(report: &Report) -> Option<f64> {
    let span = report.end - report.warmup;
    let arrived = report.arrivals as f64 * span / report.end;
    let growth = arrived - report.ended as f64;
    let if_steady = report.mean_live * 2.0 * span / (report.end + report.warmup);
    (growth >= BACKLOG_SESSIONS.max(0.1 * arrived) && (0.7..1.5).contains(&(growth / if_steady)))
        .then_some(growth)
}

pub fn cautions(report: &Report) -> Vec<String> {
    let mut cautions = Vec::new();
    if report.arrivals == 0 {
        cautions.push("no session arrived; give the workload an `arrive`, or a longer --horizon".to_owned());
    } else if let Some(growth) = backlog(report) {
        let growth = count(growth as u64, "session");
        cautions.push(format!("a backlog of about {growth} built up, so waits depend on the horizon"));
    }
    for stage in report.stages.iter().filter(|stage| stage.idle_with_work) {
        cautions.push(format!("engine `{}` ended idle with work waiting", member(&stage.name, stage.index)));
    }
    for pool in &report.pools {
        let mut caution =
            |text: String| cautions.push(format!("pool `{}` {text}", member(&pool.name, pool.index)));
        if let Some((queue, need)) = &pool.over_cap {
            let (queue, need) = (harmless(queue), significant(*need, 4));
            caution(format!(
                "can never give {need} units, which the next in the queue of `{queue}` waits for"
            ));
        }
        if pool.rejected > 0 {
            caution(format!("rejected {} that asked for more than its cap", count(pool.rejected, "session")));
        }
        if pool.stuck > 0 {
            caution(format!("preempted {} twice without progress in between", count(pool.stuck, "session")));
        }
        if pool.growing_stalled {
            caution("ended deadlocked: every holder waits to grow; give it `preempt lifo`".to_owned());
        }
    }
    cautions
}
