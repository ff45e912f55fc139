//! The kernels by which the host reads, fills and frees a buffer of `Vec`s, whatever their element.
//!
//! The builder leaves them out of a GPU image in which no kernel takes such a buffer.

use core::alloc::Layout;

use crate::atomic::{Atomic, Order};
use crate::layout::GRANULE;
use crate::{Out, RawVec, block, kernel, thread};

/// A vector whose length and capacity count [`Element`]s.
pub type AnyVec = RawVec<u8>;

/// The most that the elements may be aligned to. More would cost every `malloc` of the module a
/// test of its alignment.
pub const MAX_ALIGN: usize = GRANULE;

/// The layout of the vectors' elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Element {
    size: usize,
    align: usize,
}

impl Element {
    /// That of `T`.
    pub const fn of<T>() -> Self {
        const {
            assert!(size_of::<T>() > 0, "a vector's elements must have a size");
            assert!(
                align_of::<T>() <= MAX_ALIGN,
                "a vector's elements may be aligned to 16 bytes at most"
            );
        }
        Self {
            size: size_of::<T>(),
            align: align_of::<T>(),
        }
    }

    /// # Safety
    /// So many fit the address space.
    #[inline(always)]
    unsafe fn array(self, len: usize) -> Layout {
        // SAFETY: the caller's contract, and the alignment is a type's.
        unsafe { Layout::from_size_align_unchecked(len * self.size, self.align.min(MAX_ALIGN)) }
    }
}

/// The vectors that a block of the grid measures, as many at a time as it has threads. The thread
/// gets the index and the length of one in each round, and a length of 0 past the end.
#[inline(always)]
fn lengths_in_rounds(vecs: &[AnyVec], rounds: usize) -> impl Iterator<Item = (usize, u64)> {
    let threads = thread::block_size() as usize;
    let first =
        thread::block_index() as usize * rounds * threads + thread::index_in_block() as usize;
    let indices = (0..rounds).map(move |round| first + round * threads);
    indices.map(|index| (index, vecs.get(index).map_or(0, |vec| vec.len() as u64)))
}

/// Leaves in `sums` how many elements each block's vectors have.
///
/// # Safety
/// `sums` has an element for each block.
#[kernel]
pub unsafe fn slabheap_vecs_measure(vecs: &[AnyVec], rounds: usize, sums: *mut u64) {
    let own = lengths_in_rounds(vecs, rounds).map(|(_, len)| len).sum();
    let sum = block::reduce(own, u64::wrapping_add);
    if thread::index_in_block() == 0 {
        // SAFETY: the caller's contract.
        unsafe { *sums.add(thread::block_index() as usize) = sum };
    }
}

/// Writes where each vector starts among all the elements, and after them where the last ends.
///
/// # Safety
/// The grid and the `rounds` are those that made the `sums`. `offsets` has room for them all.
#[kernel]
pub unsafe fn slabheap_vecs_place(vecs: &[AnyVec], rounds: usize, sums: &[u64], offsets: *mut u64) {
    let earlier = sums.iter().take(thread::block_index() as usize);
    let (mut own, mut turn) = (0, thread::index_in_block() as usize);
    while let Some(sum) = earlier.clone().nth(turn) {
        (own, turn) = (own + sum, turn + thread::block_size() as usize);
    }
    let mut start = block::reduce(own, u64::wrapping_add);
    for (index, len) in lengths_in_rounds(vecs, rounds) {
        let scan = block::scan(len, 0, u64::wrapping_add);
        if index <= vecs.len() {
            // SAFETY: the caller's contract.
            unsafe { *offsets.add(index) = start + scan.exclusive };
        }
        start += scan.total;
    }
}

/// Copies the vectors' elements to `values`, or from there if it `fills` them. Threads share out the
/// values and not the vectors, so that a long one takes no longer than many short ones.
///
/// # Safety
/// The `offsets` are those of the vectors, and `values` has room for all their elements and is
/// aligned to a granule. Nothing else uses the side that is written.
#[kernel]
pub unsafe fn slabheap_vecs_copy(
    vecs: &[AnyVec],
    offsets: &[u64],
    element: Element,
    values: *mut u8,
    fills: bool,
) {
    // The largest pieces that every vector is a whole number of.
    let shift = (element.size | GRANULE).trailing_zeros();
    let start = |offset: u64| offset as usize * (element.size >> shift);
    for piece in thread::share(offsets.last().map_or(0, |&end| start(end))) {
        let index = offsets.partition_point(|&offset| start(offset) <= piece) - 1;
        // SAFETY: the caller's contract. The piece is before the last offset, and blocks are aligned
        // to a granule.
        unsafe {
            let within = piece - start(*offsets.get_unchecked(index));
            let stored = vecs.get_unchecked(index).as_ptr().add(within << shift);
            let flat = values.add(piece << shift);
            let (from, to) = if fills {
                (flat, stored)
            } else {
                (stored, flat)
            };
            match shift {
                0 => copy::<u8>(from, to),
                1 => copy::<u16>(from, to),
                2 => copy::<u32>(from, to),
                3 => copy::<u64>(from, to),
                _ => copy::<u128>(from, to),
            }
        }
    }
}

/// # Safety
/// Both are aligned places of a `T`.
#[inline(always)]
unsafe fn copy<T>(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's contract.
    unsafe { to.cast::<T>().write(from.cast::<T>().read()) }
}

/// Gives each vector the length that the `offsets` say, with no elements written. If the heap is
/// full, one stays empty and `is_short` is set.
///
/// # Safety
/// The vectors are empty. There is one offset more than vectors, and they rise to the length of a
/// slice of such elements.
#[kernel]
pub unsafe fn slabheap_vecs_allocate(
    vecs: Out<AnyVec>,
    offsets: &[u64],
    element: Element,
    is_short: &Atomic<u32>,
) {
    for (index, vec) in vecs {
        // SAFETY: the caller's contract.
        let len =
            unsafe { offsets.get_unchecked(index + 1) - offsets.get_unchecked(index) } as usize;
        if len != 0 {
            // SAFETY: as above, and the size is not 0.
            match unsafe { global::alloc(element.array(len)) } {
                block if block.is_null() => is_short.store(1, Order::Relaxed),
                block => *vec = AnyVec::from_raw_parts(block, len, len),
            }
        }
    }
}

/// Frees each vector, and leaves it empty.
///
/// # Safety
/// They are this module's, and have such elements.
#[kernel]
pub unsafe fn slabheap_vecs_free(vecs: Out<AnyVec>, element: Element) {
    for (_, vec) in vecs {
        let vec = core::mem::take(vec);
        if vec.capacity() != 0 {
            // SAFETY: the caller's contract.
            unsafe { global::dealloc(vec.as_ptr(), element.array(vec.capacity())) };
        }
    }
}

#[cfg(feature = "alloc")]
use alloc::alloc as global;

/// With no global allocator, every vector is empty.
#[cfg(not(feature = "alloc"))]
mod global {
    pub unsafe fn alloc(_: super::Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    pub unsafe fn dealloc(_: *mut u8, _: super::Layout) {}
}
