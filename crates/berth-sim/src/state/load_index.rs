//! Finds the least loaded member of a family without looking at every member.

use std::cell::RefCell;
use std::rc::Rc;

/// The members whose load may have changed since an index last read it. Their pools keep it.
pub(crate) struct Changes {
    members: Vec<usize>,
    is_listed: Vec<bool>,
}

impl Changes {
    #[inline]
    pub(crate) fn add(&mut self, member: usize) {
        if self.is_listed.get(member) == Some(&false) {
            self.is_listed[member] = true;
            self.members.push(member);
        }
    }
}

/// A tournament tree: the members are its leaves, and every other node has the least of its two children.
/// Entries are (load, member), so of equal loads the first member wins, as in a scan.
pub(crate) struct LoadIndex {
    tree: Vec<(u32, u32)>,
    pub(crate) changes: Rc<RefCell<Changes>>,
}

const NOBODY: (u32, u32) = (u32::MAX, u32::MAX);

impl LoadIndex {
    pub(crate) fn new(members: usize) -> Self {
        let changes = Changes { members: (0..members).collect(), is_listed: vec![true; members] };
        Self { tree: vec![NOBODY; 2 * members], changes: Rc::new(RefCell::new(changes)) }
    }

    /// The least loaded of the first `count` members.
    pub(crate) fn least(&mut self, count: usize, load_of: impl Fn(usize) -> usize) -> usize {
        let (first_leaf, changes) = (self.tree.len() / 2, &mut *self.changes.borrow_mut());
        for member in changes.members.drain(..) {
            changes.is_listed[member] = false;
            let mut node = first_leaf + member;
            self.tree[node] = (load_of(member) as u32, member as u32);
            while node > 1 {
                node /= 2;
                self.tree[node] = self.tree[2 * node].min(self.tree[2 * node + 1]);
            }
        }
        let (mut left, mut right, mut least) = (first_leaf, first_leaf + count, NOBODY);
        while left < right {
            if left % 2 == 1 {
                least = least.min(self.tree[left]);
            }
            if right % 2 == 1 {
                least = least.min(self.tree[right - 1]);
            }
            (left, right) = (left.div_ceil(2), right / 2);
        }
        least.1 as usize
    }
}
