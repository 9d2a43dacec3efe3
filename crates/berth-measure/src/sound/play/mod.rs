//! Plays a trace against a live server, as `replay` plays it in the simulator.

mod played;
mod schedule;
mod texts;

use berth_plan::Workload;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub use played::{Latencies, Played, PlayedTarget};

use super::server::{Interrupted, Server, lateness_warning};
use crate::Error;
use crate::client::prompt::unrepeatable_seed;
use crate::client::{Client, Failure};
use played::Sent;
use schedule::Schedule;
use texts::Texts;

/// The server is taken for dead after this many requests in a row find it gone.
const MAX_FINAL_FAILURES: u32 = 10;

impl Server {
    /// Sends the workload's requests and judges its targets. Calls `on_finish` as each request ends.
    pub fn play(&mut self, workload: &Workload, on_finish: impl FnMut()) -> Result<Played, Error> {
        let trace = &*workload.trace;
        let has_chat_history = self.client.endpoint.chat && trace.turns.is_some();
        let tokens_per_chat_turn = if has_chat_history { self.tokens_per_chat_turn()? } else { 0 };
        let texts =
            Texts::new(trace, workload.shared_prefix_tokens, self.token_counter, tokens_per_chat_turn);
        let mut played = Played { requests: trace.requests.len(), ..Played::default() };

        let client = self.client.clone();
        let mut never_sent = 0;
        match self.run(send_all(client, workload, texts, &mut played, on_finish)) {
            Ok(((), stall_ms)) => {
                played.late_ms = played.late_ms.max(stall_ms);
                never_sent = played.requests - played.sent.len();
                if never_sent > 0 || played.sent.iter().any(|sent| sent.result.is_none()) {
                    played.stopped = Some("the server is gone".into());
                }
            }
            Err(Interrupted) => played.stopped = Some("interrupted".into()),
        }
        played.sum_up(workload, never_sent);
        played.warnings.extend(lateness_warning(played.late_ms));
        Ok(played)
    }
}

/// Notes each request in `played` as it goes, so that nothing is lost if this is interrupted.
async fn send_all(
    client: Client,
    workload: &Workload<'_>,
    mut texts: Texts<'_>,
    played: &mut Played,
    mut on_finish: impl FnMut(),
) {
    let trace = &*workload.trace;
    let mut schedule = Schedule::new(trace, workload.concurrency);
    // A router must not take these sessions for those of an earlier play.
    let play_id = unrepeatable_seed();
    let (mut in_flight, mut final_failures) = (JoinSet::new(), 0);
    let start = Instant::now();
    while final_failures < MAX_FINAL_FAILURES {
        let next_due = schedule.next_due();
        tokio::select! {
            () = sleep_until(start + next_due.unwrap_or_default()), if next_due.is_some() => {
                let departure = schedule.depart().expect("a request is due");
                let (request, place) = (departure.request, played.sent.len());
                let output_tokens = trace.requests[request].output_tokens;
                let mut completion = client.completion(&texts.prompt(request), output_tokens, texts.share_prefixes());
                let session = trace.turns.as_ref().map(|turns| turns[request].session);
                completion.session_id = session.map(|session| format!("{play_id:x}-{session}"));
                played.sent.push(Sent { departure, result: None });
                let (client, due) = (client.clone(), start + departure.due);
                in_flight.spawn(async move { (place, due.elapsed(), client.answer(completion).await) });
            }
            Some(finished) = in_flight.join_next() => {
                let (place, late, result) = finished.expect("a request does not panic");
                let request = played.sent[place].departure.request;
                let mut result = result.map(|answer| answer.timing);
                if let Ok(timing) = &mut result {
                    texts.keep_answer(request, timing);
                }
                final_failures = if result.as_ref().is_err_and(Failure::is_final) { final_failures + 1 } else { 0 };
                played.late_ms = played.late_ms.max(late.as_secs_f64() * 1e3);
                played.sent[place].result = Some(result);
                schedule.finish(request, start.elapsed());
                on_finish();
            }
            else => break,
        }
    }
}
