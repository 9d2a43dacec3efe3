//! The calendar of future events.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// Indices are of members, in pool, stage or engine order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    WarmupEnd,
    Arrival,
    /// A turn of a trace's session has had its pause.
    Send {
        request: u32,
    },
    /// A task's prefix has been copied from its pool's offload.
    LoadEnd {
        task: u32,
    },
    LatencyEnd {
        task: u32,
    },
    JobEnd {
        stage: u32,
        slot: u32,
    },
    PsCompletion {
        stage: u32,
    },
    FlowCompletion,
    IterationEnd {
        engine: u32,
    },
    /// A pipeline's first stage is free for the next iteration.
    EngineFree {
        engine: u32,
    },
    /// Of a lease that `task` took, which may have passed to its `session` since.
    LeaseExpiry {
        task: u32,
        session: u32,
    },
    Scaler {
        scaler: u32,
    },
    QueueTick {
        pool: u32,
    },
    LeaseTick {
        pool: u32,
    },
}

/// Names an event. None is ever withdrawn: whoever awaits one keeps its ticket and ignores any other.
pub(crate) type Ticket = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry {
    /// The bits of a time, which order as the time does since it is not negative.
    time: u64,
    ticket: Ticket,
    event: Event,
}

impl Ord for Entry {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |entry: &Self| u128::from(entry.time) << 64 | u128::from(entry.ticket);
        key(other).cmp(&key(self))
    }
}

impl PartialOrd for Entry {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Events leave by time, and equal times in order of creation. Ticks come after all other events of
/// their time, in pool order, a pool's queue tick before its lease tick.
#[derive(Default)]
pub(crate) struct Calendar {
    /// The earliest event, if it is not in the heap. Taking one event and adding the next, which is
    /// what most events do, then costs one sift and not two.
    first: Option<Entry>,
    heap: BinaryHeap<Entry>,
    created: u64,
}

const FIRST_TICK: Ticket = 1 << 63;

impl Calendar {
    #[inline(always)]
    pub(crate) fn add(&mut self, time: f64, event: Event) -> Ticket {
        self.created += 1;
        let ticket = match event {
            Event::QueueTick { pool } => FIRST_TICK + 2 * u64::from(pool),
            Event::LeaseTick { pool } => FIRST_TICK + 2 * u64::from(pool) + 1,
            _ => self.created,
        };
        let mut entry = Entry { time: time.abs().to_bits(), ticket, event };
        // The heap's order is reversed: the greater entry is the earlier one.
        match &mut self.first {
            Some(first) => {
                self.heap.push(if entry > *first { std::mem::replace(first, entry) } else { entry })
            }
            None => {
                if let Some(mut top) = self.heap.peek_mut().filter(|top| **top > entry) {
                    std::mem::swap(&mut *top, &mut entry);
                }
                self.first = Some(entry);
            }
        }
        ticket
    }

    /// Infinite when the calendar is empty.
    #[inline]
    pub(crate) fn next_time(&self) -> f64 {
        self.first.as_ref().or(self.heap.peek()).map_or(f64::INFINITY, |entry| f64::from_bits(entry.time))
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<(Ticket, Event)> {
        self.first.take().or_else(|| self.heap.pop()).map(|entry| (entry.ticket, entry.event))
    }

    pub(crate) fn pending(&self) -> usize {
        self.heap.len() + usize::from(self.first.is_some())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.heap.len() * size_of::<Entry>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_times_leave_in_order_of_creation_and_ticks_last() {
        let mut calendar = Calendar::default();
        calendar.add(1.0, Event::LeaseTick { pool: 0 });
        calendar.add(1.0, Event::QueueTick { pool: 1 });
        calendar.add(1.0, Event::QueueTick { pool: 0 });
        calendar.add(1.0, Event::FlowCompletion);
        calendar.add(1.0, Event::Arrival);
        calendar.add(0.5, Event::WarmupEnd);
        let order: Vec<_> = std::iter::from_fn(|| calendar.take()).map(|(_, event)| event).collect();
        assert_eq!(
            order,
            [
                Event::WarmupEnd,
                Event::FlowCompletion,
                Event::Arrival,
                Event::QueueTick { pool: 0 },
                Event::LeaseTick { pool: 0 },
                Event::QueueTick { pool: 1 },
            ]
        );
    }
}
