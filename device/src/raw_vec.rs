//! A `Vec` in a form that outlives its kernel.

use core::fmt;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

/// The parts of a `Vec<T>`, as plain data that a later kernel or the host can read. The layout of
/// `Vec` itself is not promised across two compilers.
///
/// All zeros is an empty vector. Nothing is freed until a kernel takes the `Vec` back and drops it.
///
/// ```
/// # #[cfg(feature = "alloc")] mod kernels {
/// use slabheap_device::{RawVec, kernel};
///
/// #[kernel]
/// pub unsafe fn build(out: *mut RawVec<u32>) {
///     unsafe { *out = RawVec::from(vec![1, 2, 3]) };
/// }
///
/// #[kernel]
/// pub unsafe fn discard(numbers: RawVec<u32>) {
///     drop(unsafe { numbers.into_vec() });
/// }
/// # }
/// ```
#[repr(C)]
pub struct RawVec<T> {
    address: u64,
    len: usize,
    capacity: usize,
    element: PhantomData<T>,
}

impl<T> RawVec<T> {
    /// Where the elements are.
    pub fn address(self) -> u64 {
        self.address
    }

    /// How many there are.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The vector again.
    ///
    /// # Safety
    /// It was made on the heap of the calling module, and no copy of `self` has been taken back.
    /// If another module made it, `T` is `repr(C)` and points to no code or statics.
    #[cfg(feature = "alloc")]
    pub unsafe fn into_vec(self) -> alloc::vec::Vec<T> {
        match self.address {
            0 => alloc::vec::Vec::new(),
            // SAFETY: the caller's contract.
            at => unsafe { alloc::vec::Vec::from_raw_parts(at as *mut T, self.len, self.capacity) },
        }
    }
}

#[cfg(feature = "alloc")]
impl<T> From<alloc::vec::Vec<T>> for RawVec<T> {
    fn from(vec: alloc::vec::Vec<T>) -> Self {
        let (elements, len, capacity) = vec.into_raw_parts();
        Self {
            address: elements as u64,
            len,
            capacity,
            element: PhantomData,
        }
    }
}

impl<T> Clone for RawVec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for RawVec<T> {}

// SAFETY: three integers of 64 bits, which only `unsafe` code interprets.
unsafe impl<T> Zeroable for RawVec<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> Pod for RawVec<T> {}

impl<T> fmt::Debug for RawVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} elements at {:#x}", self.len, self.address)
    }
}
