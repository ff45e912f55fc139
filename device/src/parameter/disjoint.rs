//! A buffer that the threads of a launch divide between them.

use core::marker::PhantomData;

use super::{Parameter, Scope, start_of_buffer};
use crate::thread::{self, Share};

/// A buffer's parts, which do not overlap: its elements, its chunks or its collections.
///
/// # Safety
/// Parts of different indices share no memory.
pub unsafe trait Parts: Copy + 'static {
    /// What a thread gets for one of them.
    type Part<'a>;

    /// Where the first is.
    fn start(&mut self) -> &mut *mut impl Sized;

    /// How many there are.
    fn count(self) -> usize;

    /// The part at `index`.
    ///
    /// # Safety
    /// There is one, the buffer outlives `'a`, and nothing else uses that part meanwhile.
    unsafe fn part<'a>(self, index: usize) -> Self::Part<'a>;
}

/// An output of which each thread reaches only its own parts: those at the indices that
/// [`thread::share`] gives it. So in a grid of any size, each part belongs to exactly one thread.
///
/// Kernels name it as [`Out`](crate::Out), [`OutChunks`](crate::OutChunks),
/// [`OutVecs`](crate::OutVecs) or [`OutBoxes`](crate::OutBoxes). A `for` loop over it gives each of
/// the thread's indices with its part.
///
/// It cannot be copied, since a thread could then borrow a part twice:
///
/// ```compile_fail,E0382
/// # use slabheap_device::prelude::*;
/// #[kernel]
/// fn twice(out: Out<u32>) {
///     let (first, second) = (out.into_own(), out.into_own());
/// }
/// ```
///
/// Nor can it outlive its launch:
///
/// ```compile_fail,E0597
/// # use slabheap_device::prelude::*;
/// #[kernel]
/// fn keep(out: Out<'static, u32>) {}
/// ```
///
/// Nor can it go to another thread:
///
/// ```compile_fail,E0277
/// # use slabheap_device::prelude::*;
/// fn pass_on(out: Out<u32>) -> impl Send {
///     out
/// }
/// ```
pub struct Disjoint<'a, P> {
    parts: P,
    scope: PhantomData<&'a Scope>,
}

impl<P: Parts> Parameter for Disjoint<'_, P> {
    type Passed = P;
    type Received<'a> = Disjoint<'a, P>;

    #[inline(always)]
    unsafe fn receive(mut parts: P, _: &Scope) -> Disjoint<'_, P> {
        let start = parts.start();
        *start = start_of_buffer(*start);
        Disjoint {
            parts,
            scope: PhantomData,
        }
    }
}

impl<'a, P: Parts> Disjoint<'a, P> {
    /// How many parts there are, over all threads.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.parts.count()
    }

    /// Whether there are none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The buffer, if it has a part at `index` that is this thread's.
    #[inline(always)]
    pub(super) fn parts_with(&self, index: usize) -> Option<P> {
        let (own, index64) = (thread::index(), index as u64);
        // Most grids have a thread for each part, and need no division.
        let is_own = index64 == own || index64.checked_rem(thread::count()) == Some(own);
        (index < self.len() && is_own).then_some(self.parts)
    }

    /// The part at `index`, unless there is none or it is another thread's.
    #[inline(always)]
    pub fn get_mut(&mut self, index: usize) -> Option<P::Part<'_>> {
        // SAFETY: the part is this thread's, and `self` is borrowed for as long.
        Some(unsafe { self.parts_with(index)?.part(index) })
    }

    /// The part at the thread's own [`index`](thread::index), if there is one. In a grid with fewer
    /// threads than parts, this leaves the thread's further parts alone.
    #[inline(always)]
    pub fn into_own(self) -> Option<P::Part<'a>> {
        self.into_iter().next().map(|(_, part)| part)
    }

    /// Each of the thread's indices, with its part.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> Iter<'_, P> {
        Disjoint { ..*self }.into_iter()
    }
}

/// A thread's indices in a [`Disjoint`] output, each with its part.
pub struct Iter<'a, P> {
    output: Disjoint<'a, P>,
    indices: Share,
}

impl<'a, P: Parts> Iterator for Iter<'a, P> {
    type Item = (usize, P::Part<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.indices.next()?;
        // SAFETY: each index is in the share of one thread, once.
        Some((index, unsafe { self.output.parts.part(index) }))
    }
}

impl<'a, P: Parts> IntoIterator for Disjoint<'a, P> {
    type Item = (usize, P::Part<'a>);
    type IntoIter = Iter<'a, P>;

    #[inline(always)]
    fn into_iter(self) -> Iter<'a, P> {
        Iter {
            indices: thread::share(self.len()),
            output: self,
        }
    }
}

impl<'a, P: Parts> IntoIterator for &'a mut Disjoint<'_, P> {
    type Item = (usize, P::Part<'a>);
    type IntoIter = Iter<'a, P>;

    #[inline(always)]
    fn into_iter(self) -> Iter<'a, P> {
        self.iter_mut()
    }
}
