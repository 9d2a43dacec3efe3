//! Runs a few questions at a time, each on a thread of its own, and stops those whose client has left.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::limits::{MAX_QUESTIONS_AT_WORK, MAX_QUESTIONS_WAITING, MAX_WORKING_TIME};
use crate::refusal::{Outcome, Refusal};

pub(crate) struct Workers {
    /// One for each question that waits or is worked on.
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// A question's place in the queue.
pub(crate) struct Place {
    place: OwnedSemaphorePermit,
    turns: Arc<Semaphore>,
}

/// The server drops a request's future when its connection closes, and with it this value.
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Workers {
    pub(crate) fn new() -> Self {
        Self {
            places: Arc::new(Semaphore::new(MAX_QUESTIONS_AT_WORK + MAX_QUESTIONS_WAITING)),
            turns: Arc::new(Semaphore::new(MAX_QUESTIONS_AT_WORK)),
        }
    }

    pub(crate) fn queue(&self) -> Outcome<Place> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("{MAX_QUESTIONS_WAITING} questions are waiting already; ask again shortly");
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, message)
        })?;
        Ok(Place { place, turns: self.turns.clone() })
    }
}

impl Place {
    /// Waits for a turn and does the work, which is given a function that says when to stop.
    pub(crate) async fn work<T: Send + 'static>(
        self,
        work: impl FnOnce(berth_plan::Interrupt) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let Self { place, turns } = self;
        let turn = turns.acquire_owned().await.expect("the queue is never closed");
        let cancelled = Arc::new(AtomicBool::new(false));
        let _cancel_on_drop = CancelOnDrop(cancelled.clone());
        let worker = tokio::task::spawn_blocking(move || {
            // The thread holds these, so that a cancelled question counts until it has really stopped.
            let _held = (place, turn);
            let deadline = Instant::now() + MAX_WORKING_TIME;
            work(&|| cancelled.load(Ordering::Relaxed) || Instant::now() > deadline)
        });
        worker.await.unwrap_or_else(|_| {
            let message = "berth failed on this question, which is a bug; its terminal has the details";
            Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, message))
        })
    }
}
