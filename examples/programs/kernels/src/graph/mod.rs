//! A directed graph with a `Vec` of neighbours for each vertex. Parallel edges are kept.
//!
//! A few vertices of a real graph have a great many neighbours, so a thread takes one edge of a
//! batch, or one [`Piece`] of a list. Only resizing takes a whole list. If
//! that runs out of memory, the batches that are already queued end at once.
//!
//! # Safety
//! Every kernel needs `vertices` to cover the ids in its edges, and each `List` to have room.

pub mod insert;
pub mod remove;
pub mod walk;

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use slabheap_device::{RawVec, thread};

use crate::count_up;

/// Those of this program.
pub const KERNELS: &[&str] = &[
    insert::count_insertions.name(),
    insert::grow.name(),
    insert::append.name(),
    remove::doom.name(),
    remove::strike.name(),
    remove::tidy.name(),
    walk::reach_source.name(),
    walk::reach_level.name(),
    walk::list_edges.name(),
    walk::clear.name(),
];

/// An edge between two of the vertices, which are numbered from 0.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Edge {
    /// The vertex that lists it.
    pub from: u32,
    /// The neighbour.
    pub to: u32,
}

/// All zeros is a vertex with no neighbours.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Vertex {
    /// Where its edges lead.
    pub neighbours: RawVec<u32>,
    /// Its edges in the batch under way.
    pub pending: u64,
    /// How many of `neighbours` are [`STRUCK`].
    pub struck: u64,
}

/// Stands in a list for a removed neighbour, until the list is tidied.
pub const STRUCK: u32 = u32::MAX;

/// Some of a vertex's neighbours.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Piece {
    vertex: u32,
    first: u32,
}

impl Piece {
    /// The most neighbours in a piece.
    pub const LEN: usize = 8;

    /// The piece's places in a list of `len`.
    fn places(self, len: usize) -> Range<usize> {
        self.first as usize..len.min(self.first as usize + Self::LEN)
    }
}

/// Items that many threads add at once: a word with their number, and then a word for each.
#[derive(Clone, Copy)]
struct List<T>(*mut u64, PhantomData<T>);

impl<T: Pod> List<T> {
    /// # Safety
    /// `words` is such a list, with room for all that is added. A kernel reads only the items of
    /// earlier ones.
    unsafe fn at(words: *mut u64) -> Self {
        Self(words, PhantomData)
    }

    fn extend(self, items: impl ExactSizeIterator<Item = T>) {
        // SAFETY: the contract of `at`. Counting gives these places to this thread.
        unsafe {
            let places = self.0.add(1 + count_up(self.0, items.len()));
            for (place, item) in items.enumerate() {
                *places.add(place) = bytemuck::must_cast(item);
            }
        }
    }

    fn push(self, item: T) {
        self.extend(core::iter::once(item));
    }

    fn get(self, place: usize) -> T {
        // SAFETY: the contract of `at`.
        bytemuck::must_cast(unsafe { *self.0.add(1 + place) })
    }

    /// The calling thread's share of the items.
    fn share(self) -> impl Iterator<Item = T> {
        // SAFETY: the contract of `at`.
        thread::share(unsafe { *self.0 } as usize).map(move |place| self.get(place))
    }
}

impl List<Piece> {
    /// Adds the pieces of `vertex`, which has `len` neighbours.
    fn cut(self, vertex: u32, len: usize) {
        let firsts = (0..len as u32).step_by(Piece::LEN);
        self.extend(firsts.map(|first| Piece { vertex, first }));
    }
}
