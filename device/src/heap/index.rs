//! Concurrent use of an [`Index`].

use super::Heap;
use crate::arch::opaque;
use crate::atomic::Order::{AcqRel, Relaxed};
use crate::bits::Maybe;
use crate::layout::Index;

impl Heap {
    /// How many members `index` has. Decisions rest on this; the tree only helps to find them.
    #[inline(always)]
    pub(super) fn count(&self, index: Index) -> i32 {
        self.word(index.count).load(Relaxed) as i32
    }

    /// Walks down to a member, asking `choose` for one set bit of each node and telling it whether
    /// the node is the last. The answer is a hint: it may be stale, or none during an update.
    #[inline(always)]
    pub(super) fn pick(&self, index: Index, mut choose: impl FnMut(u64, bool) -> u32) -> Maybe {
        let mut node = 0;
        while node < index.first_item {
            let bits = self.word(index.node(node)).load(Relaxed);
            if bits == 0 {
                return Maybe::NONE;
            }
            let first_child = node * 64 + 1;
            node = first_child + choose(bits, first_child >= index.first_item);
        }
        Maybe::some(node - index.first_item)
    }

    /// Counts the member that the caller has just made or ended. [`Self::mend`] must follow.
    #[inline(always)]
    pub(super) fn recount(&self, index: Index, joined: bool) {
        self.word(index.count)
            .add(if joined { 1 } else { u64::MAX }, Relaxed);
    }

    /// Brings the tree up to date for `item`, starting from the guess that it is `present`.
    ///
    /// Updates of one bit can land out of order. So each is followed by a look at what the bit
    /// stands for, and the update that lands last has seen every change and puts the bit right.
    #[inline(always)]
    pub(super) fn mend(
        &self,
        index: Index,
        item: u32,
        mut present: bool,
        is_member: impl Fn() -> bool,
    ) {
        let mut node = index.first_item + item;
        let mut parent_flipped = false;
        loop {
            let (parent, bit) = Index::parent(opaque(node));
            let word = self.word(index.node(parent));
            parent_flipped |= if present {
                word.fetch_or(bit, AcqRel) == 0
            } else {
                word.fetch_and(!bit, AcqRel) == bit
            };
            let truth = if opaque(node) >= index.first_item {
                is_member()
            } else {
                self.word(index.node(opaque(node))).load(Relaxed) != 0
            };
            if truth != present {
                present = truth;
            } else if parent_flipped && node > 64 {
                (node, parent_flipped) = (Index::parent(opaque(node)).0, false);
            } else {
                return;
            }
        }
    }
}
