//! A kernel's two views of the host's `VecBuffer`.

use core::fmt;
use core::ops::Deref;

use super::{Disjoint, OutSpan};
use crate::RawVec;

/// A buffer of `Vec`s, in which each thread changes its own. A launch passes `&mut vec_buffer`.
///
/// A `for` loop gives each of the thread's indices with a [`Taken`](super::Taken) vector. It needs
/// the `alloc` feature.
///
/// ```
/// # #[cfg(feature = "alloc")] mod kernels {
/// use slabheap_device::prelude::*;
///
/// #[kernel]
/// pub fn find_divisors(numbers: &[u32], out: OutVecs<u32>) {
///     for (i, mut divisors) in out {
///         divisors.extend((1..=numbers[i]).filter(|d| numbers[i] % d == 0));
///     }
/// }
/// # }
/// ```
pub type OutVecs<'a, T> = Disjoint<'a, VecSpan<T>>;

/// One of a buffer's `Vec`s, as a slice that any thread can read. A launch passes `&vec_buffer` for
/// a parameter of `&[StoredVec<T>]`.
#[repr(transparent)]
pub struct StoredVec<T>(RawVec<T>);

impl<T> Deref for StoredVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: one comes only from a launch, during which nothing changes the buffer.
        unsafe { self.0.as_slice() }
    }
}

impl<T: fmt::Debug> fmt::Debug for StoredVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// What a launch passes for [`OutVecs`]: vectors of the kernel's module.
#[repr(transparent)]
#[derive(Debug)]
pub struct VecSpan<T>(pub OutSpan<RawVec<T>>);

#[cfg(feature = "alloc")]
mod owning {
    use alloc::vec::Vec;

    use super::super::taken::Stored;
    use super::super::{Parts, Taken};
    use super::{RawVec, VecSpan};

    impl<T> Stored for Vec<T> {
        type Form = RawVec<T>;

        #[inline(always)]
        fn into_form(self) -> RawVec<T> {
            self.into()
        }

        #[inline(always)]
        unsafe fn from_form(form: RawVec<T>) -> Self {
            // SAFETY: the caller's contract.
            unsafe { form.into_vec() }
        }
    }

    // SAFETY: each vector owns its block.
    unsafe impl<T: 'static> Parts for VecSpan<T> {
        type Part<'a> = Taken<'a, Vec<T>>;

        #[inline(always)]
        fn start(&mut self) -> &mut *mut impl Sized {
            &mut self.0.start
        }

        #[inline(always)]
        fn count(self) -> usize {
            self.0.len
        }

        #[inline(always)]
        unsafe fn part<'a>(self, index: usize) -> Self::Part<'a> {
            // SAFETY: the caller's contract.
            unsafe { Taken::from(self.0.part(index)) }
        }
    }
}
