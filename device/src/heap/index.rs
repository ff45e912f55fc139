//! Concurrent use of an [`Index`].
//!
//! Adding is on the path of `free`, so it takes no fence, and removing bears the cost. An adder
//! changes the child by an acquiring update and then sets its bit. A remover clears the bit and
//! then reads the child by a releasing update. Whichever of the two updates of the child is second
//! sees the other, so the bit of a member always ends up set.

use super::Heap;
use super::order::{CONSUME, CONSUME_RELEASE};
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::atomic::Word;
use crate::bits::Maybe;
use crate::layout::Index;

impl Heap {
    /// Walks down from the root, asking `choose` for one set bit of each node and telling it
    /// whether the node is the last. Ends at an item, or at a node that turns out empty.
    #[inline(always)]
    pub(super) fn descend(&self, index: Index, mut choose: impl FnMut(u64, bool) -> u32) -> u32 {
        let mut node = 0;
        while node < index.first_item {
            let bits = self.word(index.root + node).load(Relaxed);
            if bits == 0 {
                break;
            }
            let first_child = node * 64 + 1;
            node = first_child + choose(bits, first_child >= index.first_item);
        }
        node
    }

    /// The item that `node` stands for, if it is one.
    #[inline(always)]
    pub(super) fn item(index: Index, node: u32) -> Maybe {
        if node < index.first_item {
            Maybe::NONE
        } else {
            Maybe::some(node - index.first_item)
        }
    }

    /// Sets the bits above `node`, which the caller has made non-empty by an acquiring update.
    #[inline(always)]
    pub(super) fn insert(&self, index: Index, mut node: u32) {
        while node != 0 {
            let (parent, bit) = Index::parent(node);
            if self.word(index.root + parent).fetch_or(bit, CONSUME) != 0 {
                return;
            }
            node = parent;
        }
    }

    /// Clears the bit of `node` without a second look.
    #[inline(always)]
    pub(super) fn forget(&self, index: Index, node: u32) {
        let (parent, bit) = Index::parent(node);
        self.word(index.root + parent).and(!bit, Relaxed);
    }

    /// Clears the bit of `node` if it is empty. An item is if `is_member` says so of its `word`.
    #[inline(always)]
    pub(super) fn prune(
        &self,
        index: Index,
        node: u32,
        word: impl Fn(u32) -> Word,
        is_member: impl Fn(u64) -> bool,
    ) {
        if node == 0 {
            return;
        }
        self.forget(index, node);
        let is_item = opaque(node) >= index.first_item;
        let child = if is_item {
            word(node - index.first_item)
        } else {
            self.word(index.root + node)
        };
        let now = child.fetch_or(0, CONSUME_RELEASE);
        if if is_item { is_member(now) } else { now != 0 } {
            self.insert(index, opaque(node));
        }
    }
}
