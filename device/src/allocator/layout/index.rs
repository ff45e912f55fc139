//! Where the words of a set of numbers lie.

use super::Offset;

/// A set of numbers, as a 64-way tree of bitmaps. Node `n` has the children `64 n + 1` to
/// `64 n + 64`, and the numbers themselves are the nodes from `first_item` on. Every member has
/// its bits set all the way up; a set bit may be stale.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    /// Where node 0 is.
    pub root: Offset,
    /// Words from one node to the next.
    pub stride: u32,
    /// The node that stands for the number 0.
    pub first_item: u32,
}

impl Index {
    /// `first_item` for a tree of `items`, and the nodes that need words.
    pub(super) fn measure(items: u32) -> (u32, u32) {
        let (mut first_item, mut capacity) = (1, 64);
        while capacity < items {
            first_item += capacity;
            capacity *= 64;
        }
        (first_item, Self::parent(first_item + items - 1).0 + 1)
    }

    /// The parent of `node`, and the bit that stands for `node` there.
    #[inline(always)]
    pub const fn parent(node: u32) -> (u32, u64) {
        ((node - 1) / 64, 1 << ((node - 1) % 64))
    }

    /// Where `node` is.
    #[inline(always)]
    pub const fn node(self, node: u32) -> Offset {
        self.root + node * self.stride
    }

    /// The word that has the bits of `item` and its 63 neighbours.
    #[inline(always)]
    pub const fn leaf(self, item: u32) -> Offset {
        self.node(Self::parent(self.first_item + item).0)
    }

    /// The words and bits that are set if `item` is a member, from its leaf up.
    pub fn path(self, item: u32) -> impl Iterator<Item = (Offset, u64)> {
        let up = |&(node, _): &(u32, u64)| (node != 0).then(|| Self::parent(node));
        core::iter::successors(Some(Self::parent(self.first_item + item)), up)
            .map(move |(node, bit)| (self.node(node), bit))
    }
}
