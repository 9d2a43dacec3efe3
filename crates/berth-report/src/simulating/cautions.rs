//! What in a report says that its statistics should not be taken at face value.

use berth_sim::Report;

use super::tables::member;
use crate::text::{count, harmless, significant};

/// A run's averages describe a backlog, not a steady state, if it ends with at least this many sessions
/// live, more than 1.5 times its mean and a tenth of all that came. A steady backlog ends at twice its mean.
const BACKLOG_SESSIONS: f64 = 50.0;

pub fn cautions(report: &Report) -> Vec<String> {
    let mut cautions = Vec::new();
    let live = report.arrivals.saturating_sub(report.ended) as f64;
    if report.arrivals == 0 {
        cautions.push("no session arrived; give the workload an `arrive`, or a longer --horizon".to_owned());
    } else if report.warmup == 0.0
        && live >= BACKLOG_SESSIONS.max(1.5 * report.mean_live).max(0.1 * report.arrivals as f64)
    {
        cautions.push(format!(
            "{} of {} were still live at the end: the queues are growing, so waits depend on the horizon",
            significant(live, 1),
            count(report.arrivals, "session")
        ));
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
