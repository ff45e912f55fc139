//! Outputs of plain data.

use core::ops::{Index, IndexMut};
use core::slice;

use super::{Disjoint, Parts};

/// A buffer in which each thread reads and writes its own elements. A launch passes `&mut buffer`.
///
/// A `for` loop gives each of the thread's indices with a `&mut T`. Indexing works too, and panics
/// at another thread's element. [`Disjoint`] has the other methods.
///
/// ```
/// use slabheap_device::prelude::*;
///
/// #[kernel]
/// pub fn divide(numbers: &[u32], mut tens: Out<u32>, mut ones: Out<u32>) {
///     for i in thread::share(numbers.len()) {
///         (tens[i], ones[i]) = (numbers[i] / 10, numbers[i] % 10);
///     }
/// }
/// ```
pub type Out<'a, T> = Disjoint<'a, OutSpan<T>>;

/// A buffer in which each thread has its own chunks, as `&mut [T]`. A launch passes
/// `buffer.chunks_mut(width)`, and the last chunk may be shorter.
///
/// ```
/// use slabheap_device::prelude::*;
///
/// #[kernel]
/// pub fn sort_rows(matrix: OutChunks<u32>) {
///     for (_, row) in matrix {
///         row.sort_unstable();
///     }
/// }
/// ```
pub type OutChunks<'a, T> = Disjoint<'a, ChunkSpan<T>>;

/// What a launch passes for an [`Out`]: initialised elements that nothing else uses meanwhile.
#[repr(C)]
#[derive(Debug)]
pub struct OutSpan<T> {
    /// The first element, which may be null if there are none.
    pub start: *mut T,
    /// How many elements there are.
    pub len: usize,
}

/// What a launch passes for [`OutChunks`].
#[repr(C)]
#[derive(Debug)]
pub struct ChunkSpan<T> {
    /// The elements of all the chunks.
    pub elements: OutSpan<T>,
    /// The elements in each but the last.
    pub width: usize,
    /// The number of elements over that, rounded up. It spares each thread the division.
    pub count: usize,
}

// SAFETY: elements do not overlap.
unsafe impl<T: 'static> Parts for OutSpan<T> {
    type Part<'a> = &'a mut T;

    #[inline(always)]
    fn start(&mut self) -> &mut *mut impl Sized {
        &mut self.start
    }

    #[inline(always)]
    fn count(self) -> usize {
        self.len
    }

    #[inline(always)]
    unsafe fn part<'a>(self, index: usize) -> &'a mut T {
        // SAFETY: the caller's contract.
        unsafe { &mut *self.start.add(index) }
    }
}

// SAFETY: each chunk ends where the next starts.
unsafe impl<T: 'static> Parts for ChunkSpan<T> {
    type Part<'a> = &'a mut [T];

    #[inline(always)]
    fn start(&mut self) -> &mut *mut impl Sized {
        &mut self.elements.start
    }

    #[inline(always)]
    fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    unsafe fn part<'a>(self, index: usize) -> &'a mut [T] {
        let (OutSpan { start, len }, first) = (self.elements, index * self.width);
        // SAFETY: the caller's contract.
        unsafe { slice::from_raw_parts_mut(start.add(first), self.width.min(len - first)) }
    }
}

impl<T: 'static> Out<'_, T> {
    #[inline(always)]
    #[track_caller]
    fn own_element(&self, index: usize) -> *mut T {
        // It formats nothing, which would cost every kernel that indexes an output registers.
        let Some(span) = self.parts_with(index) else {
            panic!("the index is past the output's end, or is another thread's")
        };
        span.start.wrapping_add(index)
    }
}

impl<T: 'static> Index<usize> for Out<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        // SAFETY: the element is this thread's, and `self` is borrowed for as long.
        unsafe { &*self.own_element(index) }
    }
}

impl<T: 'static> IndexMut<usize> for Out<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        // SAFETY: as above, and mutably.
        unsafe { &mut *self.own_element(index) }
    }
}
