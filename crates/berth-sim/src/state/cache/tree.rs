//! The tree of spans: its links, its slots, and the order in which its leaves are evicted.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Key, Owner};

pub(crate) type SpanId = u32;

#[derive(Clone, Default)]
pub(crate) struct Stamp {
    pub(crate) time: f64,
    /// Rises with time, so it alone gives the order of `lru`.
    pub(crate) release: u64,
    /// Kept only in a pool whose keys or spill may read them.
    pub(crate) attributes: Option<Rc<[f64]>>,
}

/// Where a span hangs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// As the first span of a segment, under a span or the root.
    Segment(Option<SpanId>, Key),
    /// As the continuation of a span.
    After(SpanId),
    /// Nowhere: no chain reaches it.
    Loose,
}

/// A stretch of one segment of a chain.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) start: f64,
    pub(crate) length: f64,
    pub(crate) stamp: Stamp,
    /// The session that first wrote it.
    pub(crate) owner: Owner,
    pub(crate) private: bool,
    pub(crate) dead: bool,
    /// Breaks complete ties, and orders the evaluation of keys.
    pub(crate) slot: u32,
    pub(super) pins: u32,
    pub(super) link: Link,
    pub(super) next: Option<SpanId>,
    /// With `next` among them.
    pub(super) children: SmallVec<[SpanId; 4]>,
    /// Its place among its parent's children.
    place: u32,
}

impl Span {
    pub(super) fn end(&self) -> f64 {
        self.start + self.length
    }

    pub(super) fn is_evictable(&self) -> bool {
        self.pins == 0 && self.children.is_empty()
    }

    fn parent(&self) -> Option<SpanId> {
        match self.link {
            Link::Segment(parent, _) => parent,
            Link::After(parent) => Some(parent),
            Link::Loose => None,
        }
    }
}

/// A span's pins, children and stamp change only through [`Tree::update`], which keeps `leaves` true.
#[derive(Default)]
pub(super) struct Tree {
    spans: Vec<Span>,
    vacant: Vec<SpanId>,
    /// The most recently vacated last.
    vacant_slots: Vec<u32>,
    segments: FxHashMap<(Option<SpanId>, Key), SpanId>,
    /// The evictable spans by release number and slot.
    leaves: BTreeSet<(u64, u32, SpanId)>,
}

impl Index<SpanId> for Tree {
    type Output = Span;
    fn index(&self, id: SpanId) -> &Span {
        &self.spans[id as usize]
    }
}

impl IndexMut<SpanId> for Tree {
    fn index_mut(&mut self, id: SpanId) -> &mut Span {
        &mut self.spans[id as usize]
    }
}

impl Tree {
    pub(super) fn len(&self) -> usize {
        self.spans.len() - self.vacant.len()
    }

    pub(super) fn segment(&self, under: Option<SpanId>, key: Key) -> Option<SpanId> {
        self.segments.get(&(under, key)).copied()
    }

    /// Least recently released first.
    pub(super) fn leaves(&self) -> impl Iterator<Item = SpanId> {
        self.leaves.iter().map(|&(_, _, id)| id)
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<SpanId> {
        self.leaves.first().map(|&(_, _, id)| id)
    }

    fn leaf_key(&self, id: SpanId) -> Option<(u64, u32, SpanId)> {
        let span = &self[id];
        span.is_evictable().then_some((span.stamp.release, span.slot, id))
    }

    pub(super) fn update(&mut self, id: SpanId, change: impl FnOnce(&mut Span)) {
        let before = self.leaf_key(id);
        change(&mut self[id]);
        let after = self.leaf_key(id);
        if before != after {
            if let Some(key) = before {
                self.leaves.remove(&key);
            }
            self.leaves.extend(after);
        }
    }

    /// Adds a loose leaf in the most recently vacated slot.
    pub(super) fn add(
        &mut self,
        start: f64,
        length: f64,
        stamp: Stamp,
        owner: Owner,
        private: bool,
    ) -> SpanId {
        let slot = self.vacant_slots.pop().unwrap_or(self.spans.len() as u32);
        let (link, children) = (Link::Loose, SmallVec::new());
        let span = Span {
            start,
            length,
            stamp,
            owner,
            private,
            dead: false,
            slot,
            pins: 0,
            link,
            next: None,
            children,
            place: 0,
        };
        let id = self.vacant.pop().unwrap_or(self.spans.len() as SpanId);
        match self.spans.get_mut(id as usize) {
            Some(vacant) => *vacant = span,
            None => self.spans.push(span),
        }
        self.leaves.extend(self.leaf_key(id));
        id
    }

    /// Hangs a loose span.
    pub(super) fn attach(&mut self, id: SpanId, link: Link) {
        self[id].link = link;
        match link {
            Link::Segment(under, key) => {
                self.segments.insert((under, key), id);
            }
            Link::After(parent) => self[parent].next = Some(id),
            Link::Loose => {}
        }
        if let Some(parent) = self[id].parent() {
            self[id].place = self[parent].children.len() as u32;
            self.update(parent, |parent| parent.children.push(id));
        }
    }

    /// Cuts a span loose, with all below it.
    pub(super) fn detach(&mut self, id: SpanId) {
        if let Some(parent) = self[id].parent() {
            let place = self[id].place;
            self.update(parent, |parent| {
                parent.children.swap_remove(place as usize);
            });
            if let Some(&moved) = self[parent].children.get(place as usize) {
                self[moved].place = place;
            }
        }
        match std::mem::replace(&mut self[id].link, Link::Loose) {
            Link::Segment(under, key) => {
                self.segments.remove(&(under, key));
            }
            Link::After(parent) => self[parent].next = None,
            Link::Loose => {}
        }
    }

    /// Removes an evictable span.
    pub(super) fn remove(&mut self, id: SpanId) {
        self.detach(id);
        if let Some(key) = self.leaf_key(id) {
            self.leaves.remove(&key);
        }
        self[id].stamp.attributes = None;
        self.vacant_slots.push(self[id].slot);
        self.vacant.push(id);
    }

    /// Splits a span at a position inside it and gives the head. The tail keeps the id, so that its
    /// children need no relinking, and the head keeps the slot.
    pub(super) fn split(&mut self, tail: SpanId, at: f64) -> SpanId {
        let Span { start, owner, private, link, slot, .. } = self[tail];
        let head = self.add(start, at - start, self[tail].stamp.clone(), owner, private);
        let new_slot = self[head].slot;
        self.update(head, |head| head.slot = slot);
        self.update(tail, |tail| {
            (tail.start, tail.length, tail.slot) = (at, tail.length - (at - start), new_slot)
        });
        self.detach(tail);
        self.attach(head, link);
        self.attach(tail, Link::After(head));
        head
    }

    /// A span and all below it, parents first.
    pub(super) fn subtree(&self, top: SpanId) -> Vec<SpanId> {
        let mut spans = vec![top];
        let mut visited = 0;
        while let Some(&id) = spans.get(visited) {
            spans.extend_from_slice(&self[id].children);
            visited += 1;
        }
        spans
    }
}
