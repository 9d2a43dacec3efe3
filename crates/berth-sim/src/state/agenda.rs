//! What an event has touched, so that settling visits nothing else.

use std::collections::VecDeque;

use super::task::TaskId;

#[derive(Default)]
pub(crate) struct Agenda {
    /// First in, first out. The number tells a task from a later one in the same slot.
    pub(crate) ready: VecDeque<(TaskId, u32)>,
    /// Pools whose growers or queue a sweep might serve.
    pub(crate) pools: Marks,
    /// Engines that may be idle with work.
    pub(crate) engines: Marks,
    /// Processor-sharing stages whose jobs changed.
    pub(crate) replans: Marks,
    pub(crate) flows_changed: bool,
}

impl Agenda {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.ready.is_empty()
            && self.pools.0.is_empty()
            && self.engines.0.is_empty()
            && self.replans.0.is_empty()
            && !self.flows_changed
    }
}

/// A set of indices, nearly always of one or none, that may change while it is visited in order.
#[derive(Default)]
pub(crate) struct Marks(Vec<usize>);

impl Marks {
    #[inline]
    pub(crate) fn add(&mut self, index: usize) {
        if self.0.last().is_none_or(|&last| last < index) {
            self.0.push(index);
        } else if let Err(place) = self.0.binary_search(&index) {
            self.0.insert(place, index);
        }
    }

    /// Removes the least index that is at least `from`.
    #[inline]
    pub(crate) fn take_from(&mut self, from: usize) -> Option<usize> {
        if *self.0.last()? < from {
            return None;
        }
        if self.0.len() == 1 {
            return self.0.pop();
        }
        Some(self.0.remove(self.0.partition_point(|&index| index < from)))
    }
}
