//! A pool's prefix cache: a tree of spans that holds read, pin, and write on when they are released.

mod tree;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::task::TaskId;
use crate::limits::EPSILON;
use tree::{Link, Tree};
pub(crate) use tree::{Span, SpanId, Stamp};

/// Two segments are the same when their keys come from the same expression and have the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) source: u32,
    pub(crate) value: u64,
}

impl Key {
    pub(crate) const SERIAL: u32 = 0;
    pub(crate) const TRACE: u32 = 1;
    pub(crate) const FIRST_EXPRESSION: u32 = 2;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub(crate) key: Key,
    pub(crate) length: f64,
}

impl Segment {
    /// The whole of a plain chain: all that one session has computed.
    pub(crate) fn private(serial: u64) -> Self {
        Self { key: Key { source: Key::SERIAL, value: serial }, length: f64::INFINITY }
    }
}

/// The segments of a sequence; `None` is the plain chain.
pub(crate) type Chain = Option<Rc<[Segment]>>;

/// A session, which is live while its task still has this serial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Owner {
    pub(crate) task: TaskId,
    pub(crate) serial: u64,
}

/// How far a chain can be followed from the root.
#[derive(Default)]
pub(crate) struct Match {
    pub(crate) length: f64,
    /// The last may reach past `length`.
    path: SmallVec<[SpanId; 6]>,
    /// The segment in which it stops, that segment's start, and where the next span would hang.
    stop: Option<(usize, f64, Link)>,
    /// The span there, which the session itself has pinned and so cannot see.
    invisible: Option<SpanId>,
}

#[derive(Default)]
pub(crate) struct Cache {
    tree: Tree,
    /// Tokens of the unpinned spans.
    total: f64,
    /// By the release number of a dead entry of another pool, the dead span in which its pieces gather.
    gathered: FxHashMap<u64, SpanId>,
}

impl Cache {
    #[inline]
    pub(crate) fn total(&self) -> f64 {
        self.total
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.tree.len() == 0
    }

    /// Spans, with their entries in the tree's two indexes.
    pub(crate) fn bytes(&self, attributes: usize) -> usize {
        let stamped = self.oldest().is_some_and(|id| self.tree[id].stamp.attributes.is_some());
        self.tree.len() * (2 * size_of::<Span>() + usize::from(stamped) * attributes * size_of::<f64>())
    }

    pub(crate) fn span(&self, id: SpanId) -> &Span {
        &self.tree[id]
    }

    /// The unpinned spans without children, least recently released first.
    pub(crate) fn entries(&self) -> impl Iterator<Item = SpanId> {
        self.tree.leaves()
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<SpanId> {
        self.tree.oldest()
    }

    pub(crate) fn find(&self, chain: &Chain, serial: u64) -> Match {
        let mut found = Match::default();
        let plain = [Segment::private(serial)];
        for (index, segment) in chain.as_deref().unwrap_or(&plain).iter().enumerate() {
            let (start, end) = (found.length, found.length + segment.length);
            let under = found.path.last().copied();
            let (mut link, mut next) =
                (Link::Segment(under, segment.key), self.tree.segment(under, segment.key));
            loop {
                // Only its own session can reach a private span, so only that session can have pinned it.
                let Some(id) = next.filter(|&id| !(self.tree[id].private && self.tree[id].pins > 0)) else {
                    (found.stop, found.invisible) = (Some((index, start, link)), next);
                    return found;
                };
                let span = &self.tree[id];
                found.path.push(id);
                found.length = span.end().min(end);
                if span.end() > end + EPSILON {
                    return found;
                }
                if span.end() >= end - EPSILON {
                    break;
                }
                (link, next) = (Link::After(id), span.next);
            }
        }
        found
    }

    /// The part of the first `read` tokens of a match that others have pinned.
    pub(crate) fn pinned(&self, found: &Match, read: f64) -> f64 {
        let spans = found.path.iter().map(|&id| &self.tree[id]);
        spans
            .take_while(|span| span.pins > 0 && span.start < read)
            .last()
            .map_or(0.0, |span| span.end().min(read))
    }

    /// Pins the first `read` tokens of a match into `pinned`, and gives the length newly pinned. With
    /// `abandon`, a private continuation dies, taking those attributes.
    pub(crate) fn pin(
        &mut self,
        found: &Match,
        read: f64,
        abandon: Option<Option<Rc<[f64]>>>,
        pinned: &mut Vec<SpanId>,
    ) -> f64 {
        let (mut newly, mut rest) = (0.0, None);
        for &whole in &found.path {
            if self.tree[whole].start >= read - EPSILON {
                rest = Some(whole);
                break;
            }
            let splits = self.tree[whole].pins == 0 && self.tree[whole].end() > read + EPSILON;
            let id = if splits { self.tree.split(whole, read) } else { whole };
            if self.tree[id].pins == 0 {
                newly += self.tree[id].length;
            }
            self.tree.update(id, |span| span.pins += 1);
            pinned.push(id);
            if splits {
                rest = Some(whole);
                break;
            }
        }
        self.total -= newly;
        if let (Some(attributes), Some(rest)) = (abandon, rest)
            && self.tree[rest].start <= read + EPSILON
            && self.tree[rest].private
            && self.tree[rest].pins == 0
        {
            self.kill(rest, Some(attributes));
        }
        newly
    }

    fn kill(&mut self, top: SpanId, attributes: Option<Option<Rc<[f64]>>>) {
        self.tree.detach(top);
        for id in self.tree.subtree(top) {
            self.tree[id].dead = true;
            if let Some(attributes) = &attributes {
                self.tree[id].stamp.attributes.clone_from(attributes);
            }
        }
    }

    /// Unpins what a hold read, and gives the length that nobody pins any more. With `forget`, the
    /// private spans among them vanish.
    pub(crate) fn unpin(&mut self, pinned: &[SpanId], mut forget: bool) -> f64 {
        let mut freed = 0.0;
        for &id in pinned.iter().rev() {
            self.tree.update(id, |span| span.pins -= 1);
            let span = &self.tree[id];
            forget &= span.private && span.is_evictable();
            if span.pins > 0 {
                continue;
            }
            freed += span.length;
            self.total += span.length;
            let loose = span.link == Link::Loose;
            if forget || (loose && span.is_evictable()) {
                self.delete(id);
            } else if loose {
                self.kill(id, None);
            }
        }
        freed
    }

    fn delete(&mut self, id: SpanId) {
        let Span { length, dead, .. } = self.tree[id];
        if dead && !self.gathered.is_empty() {
            self.gathered.retain(|_, &mut gathering| gathering != id);
        }
        self.total -= length;
        self.tree.remove(id);
    }

    /// Takes `tokens` off the tail of an evictable span, and says whether it vanished.
    pub(crate) fn trim(&mut self, id: SpanId, tokens: f64) -> bool {
        let vanishes = self.tree[id].length - tokens <= EPSILON;
        if vanishes {
            self.delete(id);
        } else {
            self.tree[id].length -= tokens;
            self.total -= tokens;
        }
        vanishes
    }

    /// Leaves the first `keep` tokens of a chain cached and newly stamped.
    pub(crate) fn keep(&mut self, chain: &Chain, owner: Owner, keep: f64, stamp: &Stamp) {
        let found = self.find(chain, owner.serial);
        for &id in &found.path {
            if self.tree[id].start < keep - EPSILON {
                self.tree.update(id, |span| span.stamp = stamp.clone());
            }
        }
        if let Some(invisible) = found.invisible {
            self.tree.detach(invisible);
        }
        if keep < found.length - EPSILON {
            self.trim_back(&found, keep);
        } else if keep > found.length + EPSILON {
            let plain = [Segment::private(owner.serial)];
            self.write_on(found, chain.as_deref().unwrap_or(&plain), owner, keep, stamp);
        }
    }

    fn trim_back(&mut self, found: &Match, keep: f64) {
        for &id in found.path.iter().rev() {
            let span = &self.tree[id];
            let wholly_matched = span.end() <= found.length + EPSILON;
            if span.end() <= keep + EPSILON || !(wholly_matched && span.private && span.is_evictable()) {
                break;
            }
            self.trim(id, span.end() - keep);
        }
    }

    fn write_on(&mut self, found: Match, chain: &[Segment], owner: Owner, keep: f64, stamp: &Stamp) {
        let mut last = found.path.last().copied();
        let (first, mut segment_start, mut link) = match (found.stop, last) {
            (Some(stop), _) => stop,
            // A segment ended inside the last span, or the whole chain matched.
            (None, Some(id)) => {
                let mut end = 0.0;
                let matched = chain.iter().take_while(|segment| {
                    end += segment.length;
                    end <= found.length + EPSILON
                });
                let next = matched.count();
                if self.tree[id].pins > 0 || self.tree[id].end() <= found.length + EPSILON {
                    return;
                }
                last = Some(self.tree.split(id, found.length));
                if next == chain.len() {
                    return;
                }
                (next, found.length, Link::Segment(last, chain[next].key))
            }
            (None, None) => return,
        };
        let mut position = found.length;
        let mut private = last.is_some_and(|id| self.tree[id].private);
        for (index, segment) in chain.iter().enumerate().skip(first) {
            if position >= keep - EPSILON {
                break;
            }
            if index > first {
                link = Link::Segment(last, segment.key);
            }
            segment_start += segment.length;
            let end = segment_start.min(keep);
            private |= segment.key.source == Key::SERIAL;
            match link {
                Link::After(id) if self.tree[id].is_evictable() => {
                    self.tree[id].length = end - self.tree[id].start
                }
                _ => {
                    let id = self.tree.add(position, end - position, stamp.clone(), owner, private);
                    self.tree.attach(id, link);
                    last = Some(id);
                }
            }
            self.total += end - position;
            position = end;
        }
    }

    /// Takes in a piece that another pool evicted, at the tail of its session's entry.
    pub(crate) fn receive(&mut self, source: &Span, tokens: f64, stamp: Stamp) {
        let (owner, dead) = (source.owner, source.dead);
        let found = if dead { Match::default() } else { self.find(&None, owner.serial) };
        if let Some(invisible) = found.invisible {
            self.tree.detach(invisible);
        }
        self.total += tokens;
        let entry = if dead { self.gathered.get(&source.stamp.release) } else { found.path.last() };
        match entry.copied().filter(|&id| self.tree[id].is_evictable()) {
            Some(id) => self.tree.update(id, |span| {
                span.length += tokens;
                (span.stamp.time, span.stamp.release) = (stamp.time, stamp.release);
            }),
            None => {
                let id = self.tree.add(found.length, tokens, stamp, owner, true);
                self.tree.attach(id, found.stop.map_or(Link::Loose, |(_, _, link)| link));
                if dead {
                    self.tree[id].dead = true;
                    self.gathered.insert(source.stamp.release, id);
                }
            }
        }
    }

    /// Deletes a session's private spans that are neither dead nor pinned, from the leaves up.
    pub(crate) fn drop_session(&mut self, serial: u64, shares_prefixes: bool) {
        loop {
            let is_its = |&id: &SpanId| {
                let span = &self.tree[id];
                span.private && !span.dead && span.owner.serial == serial && span.is_evictable()
            };
            let leaf = if shares_prefixes {
                self.tree.leaves().find(is_its)
            } else {
                let entry = self.tree.segment(None, Segment::private(serial).key);
                std::iter::successors(entry, |&id| self.tree[id].next).last().filter(is_its)
            };
            match leaf {
                Some(id) => self.delete(id),
                None => return,
            }
        }
    }
}
