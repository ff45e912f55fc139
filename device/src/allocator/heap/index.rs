//! Concurrent use of an [`Index`].
//!
//! Adding is on the path of `free`, so it takes no fence, and removing bears the cost. An adder
//! changes the child by an acquiring update and then sets its bit. A remover clears the bit and
//! then reads the child by a releasing update. Whichever of the two updates of the child is second
//! sees the other, so the bit of a member always ends up set.

use super::memory::Memory;
use super::order::{CONSUME, CONSUME_RELEASE};
use crate::arch::opaque;
use crate::atomic::Order::Relaxed;
use crate::atomic::Word;
use crate::bits::{Maybe, below, nth_set};
use crate::layout::Index;

#[derive(Clone, Copy)]
pub struct Tree<'a>(pub &'a Memory, pub Index);

impl Tree<'_> {
    #[inline(always)]
    fn word(self, node: u32) -> Word {
        self.0.word(self.1.node(node))
    }

    /// The node that stands for `item`.
    #[inline(always)]
    pub fn node_of(self, item: u32) -> u32 {
        self.1.first_item + item
    }

    /// The item that `node` stands for, if it is one.
    #[inline(always)]
    pub fn item_of(self, node: u32) -> Maybe {
        match node.checked_sub(self.1.first_item) {
            Some(item) => Maybe::some(item),
            None => Maybe::NONE,
        }
    }

    /// The bits of `item` and its neighbours. Its own is number `item % 64`.
    #[inline(always)]
    pub fn leaf(self, item: u32) -> u64 {
        self.0.load(self.1.leaf(item))
    }

    /// Walks down from the root, to an item or to a node that turns out empty. The higher that
    /// `random` is, the higher the item.
    #[inline(always)]
    pub fn pick(self, mut random: u32) -> u32 {
        let mut node = 0;
        while node < self.1.first_item {
            let bits = self.word(node).load(Relaxed);
            if bits == 0 {
                break;
            }
            node = node * 64 + 1 + nth_set(bits, below(random, bits.count_ones()));
            random = random.wrapping_mul(bits.count_ones());
        }
        node
    }

    /// Sets the bits above `node`, which the caller has made non-empty by an acquiring update.
    #[inline(always)]
    pub fn insert(self, mut node: u32) {
        while node != 0 {
            let (parent, bit) = Index::parent(node);
            if self.word(parent).fetch_or(bit, CONSUME) != 0 {
                return;
            }
            node = parent;
        }
    }

    /// As [`insert`](Self::insert) without waiting, where nobody can be removing.
    #[inline(always)]
    pub fn insert_blindly(self, mut node: u32) {
        while node != 0 {
            let (parent, bit) = Index::parent(node);
            self.word(parent).or(bit, Relaxed);
            node = parent;
        }
    }

    /// Clears the bit of `node` without a second look.
    #[inline(always)]
    pub fn forget(self, node: u32) {
        let (parent, bit) = Index::parent(node);
        self.word(parent).and(!bit, Relaxed);
    }

    /// As [`forget`](Self::forget), and says whether the bit was set.
    #[inline(always)]
    pub fn take(self, node: u32) -> bool {
        let (parent, bit) = Index::parent(node);
        self.word(parent).fetch_and(!bit, Relaxed) & bit != 0
    }

    /// Clears the bit of `node` if it is empty. An item is unless `is_member` says so of its `word`.
    #[inline(always)]
    pub fn prune(self, node: u32, word: impl Fn(u32) -> Word, is_member: impl Fn(u64) -> bool) {
        if node == 0 {
            return;
        }
        self.forget(node);
        let is_item = opaque(node) >= self.1.first_item;
        let child = if is_item {
            word(node - self.1.first_item)
        } else {
            self.word(node)
        };
        let now = child.fetch_or(0, CONSUME_RELEASE);
        if if is_item { is_member(now) } else { now != 0 } {
            self.insert(opaque(node));
        }
    }
}
