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
    /// One with these parts. It can be read as a slice wherever the elements lie, but only a
    /// `Vec`'s parts make a `Vec`.
    pub fn from_raw_parts(elements: *mut T, len: usize, capacity: usize) -> Self {
        Self {
            address: elements as u64,
            len,
            capacity,
            element: PhantomData,
        }
    }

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

    /// How many there is room for.
    pub fn capacity(self) -> usize {
        self.capacity
    }

    /// Changes the length alone, as when threads fill the spare room side by side.
    pub fn set_len(&mut self, len: usize) {
        self.len = len;
    }

    /// The first element, in a kernel. It is never null.
    pub fn as_ptr(self) -> *mut T {
        match self.address {
            0 => core::ptr::dangling_mut(),
            address => address as *mut T,
        }
    }

    /// The elements, in a kernel.
    ///
    /// # Safety
    /// They are initialised, and nothing changes or frees them meanwhile.
    pub unsafe fn as_slice(&self) -> &[T] {
        // SAFETY: the caller's contract.
        unsafe { core::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    /// The elements, for a kernel to change.
    ///
    /// # Safety
    /// They are initialised, and nothing else uses them meanwhile.
    pub unsafe fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: the caller's contract.
        unsafe { core::slice::from_raw_parts_mut(self.as_ptr(), self.len) }
    }

    /// Lends the vector to `change`, and keeps what it has become.
    ///
    /// # Safety
    /// As for [`into_vec`](Self::into_vec).
    #[cfg(feature = "alloc")]
    pub unsafe fn edit<R>(&mut self, change: impl FnOnce(&mut alloc::vec::Vec<T>) -> R) -> R {
        // Taken, so that a panic cannot leave the address of a block that has moved.
        // SAFETY: the caller's contract.
        let mut vec = unsafe { core::mem::take(self).into_vec() };
        let result = change(&mut vec);
        *self = vec.into();
        result
    }

    /// The vector again.
    ///
    /// # Safety
    /// It was made on the heap of the calling module, its elements are initialised, and no copy of
    /// `self` has been taken back. If another module made it, `T` is `repr(C)` and points to no
    /// code or statics.
    #[cfg(feature = "alloc")]
    pub unsafe fn into_vec(self) -> alloc::vec::Vec<T> {
        // SAFETY: the caller's contract.
        unsafe { alloc::vec::Vec::from_raw_parts(self.as_ptr(), self.len, self.capacity) }
    }
}

#[cfg(feature = "alloc")]
impl<T> From<alloc::vec::Vec<T>> for RawVec<T> {
    fn from(vec: alloc::vec::Vec<T>) -> Self {
        let (elements, len, capacity) = vec.into_raw_parts();
        Self::from_raw_parts(elements, len, capacity)
    }
}

impl<T> Default for RawVec<T> {
    fn default() -> Self {
        Self::zeroed()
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
