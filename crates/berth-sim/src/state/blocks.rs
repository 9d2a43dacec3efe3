//! The prefix cache of a pool with `publish`, as inference engines keep it.
//!
//! Sequences share a tree of nodes. A block enters it as soon as it is computed, and is held once however many
//! holds use it. Blocks that nobody uses are *idle*: they count as free, and the one that has been idle longest
//! is evicted first. A sequence is released from its last block to its first, so its tail goes before its head,
//! and no node outlives its parent.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cache::{Key, Segment};
use super::footprint::{Footprint, Shape};
use crate::limits::EPSILON;

pub(crate) type NodeId = u32;

/// Rises with every release, so it gives the order of eviction. No two things have the same.
type Stamp = u64;

/// A node's parent, the position at which it leaves that, and its segment.
type Address = (Option<NodeId>, u64, Key);

/// The cached tokens of one segment of a chain, from `start` up to `end`.
struct Node {
    address: Address,
    start: f64,
    end: f64,
    /// How far each hold that uses it goes, in ascending order.
    pins: SmallVec<[f64; 2]>,
    /// How far each release went, the oldest first. A later one goes less far, or it would hide the earlier.
    releases: SmallVec<[(f64, Stamp); 2]>,
    /// The positions at which a window or state is saved, in ascending order.
    checkpoints: Vec<(f64, Stamp)>,
}

impl Node {
    fn pinned_end(&self) -> f64 {
        self.pins.last().copied().unwrap_or(self.start)
    }

    /// The stamp of its last tokens, if they are idle.
    fn idle_since(&self) -> Option<Stamp> {
        self.releases.first().filter(|_| self.end > self.pinned_end()).map(|&(_, stamp)| stamp)
    }
}

/// How far a chain can be followed.
#[derive(Clone, Copy, Default)]
pub(crate) struct PrefixMatch {
    /// The whole blocks that are cached.
    pub(crate) matched: f64,
    /// How much of that a hold can start from: with a window or state, only up to a checkpoint.
    pub(crate) resumable: f64,
    /// How much of it other holds are using.
    pub(crate) pinned: f64,
}

pub(crate) struct Blocks {
    shape: Shape,
    nodes: Vec<Node>,
    vacant: Vec<NodeId>,
    by_address: FxHashMap<Address, NodeId>,
    /// The nodes whose last tokens are idle, by the stamp of those.
    idle_nodes: BTreeMap<Stamp, NodeId>,
    /// Each checkpoint's node and position, by its stamp.
    checkpoints: BTreeMap<Stamp, (NodeId, f64)>,
    stamps: Stamp,
    idle_tokens: f64,
    /// The tokens of the checkpoints' windows.
    windowed_tokens: f64,
}

impl Blocks {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            shape,
            nodes: Vec::new(),
            vacant: Vec::new(),
            by_address: FxHashMap::default(),
            idle_nodes: BTreeMap::new(),
            stamps: 0,
            idle_tokens: 0.0,
            checkpoints: BTreeMap::new(),
            windowed_tokens: 0.0,
        }
    }

    /// The units of the pool that eviction could free.
    #[inline]
    pub(crate) fn idle_units(&self) -> f64 {
        self.shape.weigh(Footprint {
            tokens: self.idle_tokens,
            windowed: self.windowed_tokens,
            holds: self.checkpoints.len() as f64,
        })
    }

    #[inline]
    pub(crate) fn has_idle(&self) -> bool {
        !self.idle_nodes.is_empty() || !self.checkpoints.is_empty()
    }

    /// Nodes and checkpoints, with their entries in the two indexes.
    pub(crate) fn bytes(&self) -> usize {
        2 * (self.by_address.len() * size_of::<Node>()
            + self.checkpoints.len() * 2 * size_of::<(f64, Stamp)>())
    }

    /// The nodes along a chain, each with the position up to which the chain follows it.
    fn path<'s>(&'s self, chain: &'s [Segment]) -> impl Iterator<Item = (NodeId, f64)> {
        let (mut parent, mut start, mut is_whole) = (None, 0.0f64, true);
        chain.iter().map_while(move |segment| {
            let id = *is_whole.then(|| self.by_address.get(&(parent, start.to_bits(), segment.key)))??;
            let cached_end = self.nodes[id as usize].end;
            (parent, start) = (Some(id), start + segment.length);
            is_whole = cached_end >= start;
            Some((id, cached_end.min(start)))
        })
    }

    /// What a hold that reads at most `limit` tokens would find.
    pub(crate) fn find(&self, chain: &[Segment], limit: f64) -> PrefixMatch {
        let (mut matched, mut checkpoint, mut pinned) = (0.0, 0.0, 0.0);
        for (id, end) in self.path(chain) {
            let node = &self.nodes[id as usize];
            matched = end;
            if !node.pins.is_empty() {
                pinned = node.pinned_end().min(end);
            }
            let reachable = node.checkpoints.partition_point(|&(position, _)| position <= end.min(limit));
            checkpoint = node.checkpoints[..reachable].last().map_or(checkpoint, |&(position, _)| position);
        }
        let matched = self.shape.down(matched.min(limit));
        PrefixMatch {
            matched,
            resumable: if self.shape.needs_checkpoints() { checkpoint } else { matched },
            pinned,
        }
    }

    /// Changes a node, and keeps the idle tokens and the order of eviction true.
    fn update(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id as usize];
        let (idle_before, stamp_before) = (node.end - node.pinned_end(), node.idle_since());
        change(node);
        self.idle_tokens += node.end - node.pinned_end() - idle_before;
        if node.idle_since() != stamp_before {
            if let Some(stamp) = stamp_before {
                self.idle_nodes.remove(&stamp);
            }
            self.idle_nodes.extend(node.idle_since().map(|stamp| (stamp, id)));
        }
    }

    fn node_at(&mut self, address: Address) -> NodeId {
        *self.by_address.entry(address).or_insert_with(|| {
            let (start, pins, releases) = (f64::from_bits(address.1), SmallVec::new(), SmallVec::new());
            let node = Node { address, start, end: start, pins, releases, checkpoints: Vec::new() };
            let id = self.vacant.pop().unwrap_or(self.nodes.len() as NodeId);
            match self.nodes.get_mut(id as usize) {
                Some(vacant) => *vacant = node,
                None => self.nodes.push(node),
            }
            id
        })
    }

    /// Extends a hold's use of a chain from its first `from` tokens to its first `to`, and caches those that were
    /// not. `path` lists the nodes that it uses. Gives how many of the added tokens no other hold was using.
    pub(crate) fn pin(&mut self, chain: &[Segment], path: &mut Vec<NodeId>, from: f64, to: f64) -> f64 {
        let (mut start, mut newly_pinned) = (0.0f64, 0.0);
        for (index, segment) in chain.iter().enumerate() {
            if start >= to {
                break;
            }
            let end = start + segment.length;
            if index == path.len() {
                path.push(self.node_at((path.last().copied(), start.to_bits(), segment.key)));
            }
            if end > from {
                self.update(path[index], |node| {
                    let (before, pin) = (node.pinned_end(), end.min(to));
                    if start < from {
                        node.pins.remove(node.pins.partition_point(|&other| other < from));
                    }
                    node.pins.insert(node.pins.partition_point(|&other| other <= pin), pin);
                    node.end = node.end.max(pin);
                    newly_pinned += node.pinned_end() - before;
                });
            }
            start = end;
        }
        newly_pinned
    }

    /// Ends a hold's use of its first `tokens`, and gives how many of them are idle now.
    pub(crate) fn release(&mut self, path: &[NodeId], tokens: f64) -> f64 {
        let (mut end, idle_before) = (tokens, self.idle_tokens);
        for &id in path.iter().rev() {
            self.stamps += 1;
            let stamp = self.stamps;
            self.update(id, |node| {
                node.pins.remove(node.pins.partition_point(|&other| other <= end) - 1);
                node.releases.truncate(node.releases.partition_point(|&(other, _)| other > end));
                node.releases.push((end, stamp));
            });
            end = self.nodes[id as usize].start;
        }
        self.idle_tokens - idle_before
    }

    /// Saves the window or state at a position that `path` has pinned, or marks it as just used.
    pub(crate) fn save_checkpoint(&mut self, path: &[NodeId], position: f64) {
        let Some(&id) = path.iter().rfind(|&&id| self.nodes[id as usize].start < position) else { return };
        self.stamps += 1;
        let checkpoints = &mut self.nodes[id as usize].checkpoints;
        match checkpoints.binary_search_by(|(other, _)| other.total_cmp(&position)) {
            Ok(place) => {
                self.checkpoints.remove(&std::mem::replace(&mut checkpoints[place].1, self.stamps));
            }
            Err(place) => {
                checkpoints.insert(place, (position, self.stamps));
                self.windowed_tokens += position.min(self.shape.window);
            }
        }
        self.checkpoints.insert(self.stamps, (id, position));
    }

    /// Caches the first `tokens` of a chain and these checkpoints, as just used, without holding them.
    pub(crate) fn store(&mut self, chain: &[Segment], tokens: f64, checkpoints: &[f64]) {
        let mut path = Vec::new();
        self.pin(chain, &mut path, 0.0, tokens);
        let tokens =
            path.last().map_or(0.0, |_| tokens.min(chain.iter().map(|segment| segment.length).sum()));
        for &position in checkpoints.iter().filter(|&&position| position <= tokens) {
            self.save_checkpoint(&path, position);
        }
        self.release(&path, tokens);
    }

    /// Evicts the least that brings the idle units down to `most`, or all that is idle. Gives the units evicted.
    pub(crate) fn evict_down_to(&mut self, most: f64) -> f64 {
        let before = self.idle_units();
        while self.idle_units() > most + EPSILON && self.has_idle() {
            let oldest_checkpoint =
                self.checkpoints.first_key_value().map_or(Stamp::MAX, |(&stamp, _)| stamp);
            match self.idle_nodes.first_key_value().filter(|&(&stamp, _)| stamp < oldest_checkpoint) {
                Some((_, &id)) => {
                    let node = &self.nodes[id as usize];
                    let wanted = ((self.idle_units() - most - EPSILON) / self.shape.cached_weight()).ceil();
                    let older_from =
                        node.releases.get(1).map_or(node.start, |&(end, _)| end).max(node.pinned_end());
                    self.cut(id, older_from.max(node.end - wanted));
                }
                None => self.drop_checkpoint(oldest_checkpoint),
            }
        }
        before - self.idle_units()
    }

    /// Drops a node's tokens after `end`, with their checkpoints.
    fn cut(&mut self, id: NodeId, end: f64) {
        while let Some(&(_, stamp)) =
            self.nodes[id as usize].checkpoints.last().filter(|(position, _)| *position > end)
        {
            self.drop_checkpoint(stamp);
        }
        self.update(id, |node| {
            node.end = end;
            if node.releases.get(1).is_some_and(|&(next_end, _)| next_end >= end) {
                node.releases.remove(0);
            }
            node.releases[0].0 = end;
        });
        let node = &self.nodes[id as usize];
        if node.end <= node.start {
            self.by_address.remove(&node.address);
            self.vacant.push(id);
        }
    }

    /// Drops the checkpoints that were used longest ago, until no more than `most` are left.
    pub(crate) fn limit_checkpoints(&mut self, most: f64) {
        while self.checkpoints.len() as f64 > most
            && let Some((&oldest, _)) = self.checkpoints.first_key_value()
        {
            self.drop_checkpoint(oldest);
        }
    }

    fn drop_checkpoint(&mut self, stamp: Stamp) {
        let Some((id, position)) = self.checkpoints.remove(&stamp) else { return };
        let of_node = &mut self.nodes[id as usize].checkpoints;
        of_node.remove(of_node.partition_point(|&(other, _)| other < position));
        self.windowed_tokens -= position.min(self.shape.window);
    }
}

/// A second copy of what a pool publishes, in slower memory, and the link over which it is read back.
pub(crate) struct Offload {
    pub(crate) blocks: Blocks,
    /// Loads take turns on the link, in the order in which they were asked for.
    pub(crate) link_free_at: f64,
}
