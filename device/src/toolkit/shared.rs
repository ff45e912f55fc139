//! Memory that the threads of a block share.

use core::any::TypeId;
use core::hash::{Hash, Hasher};

/// A `*mut T` to `N` uninitialised elements that the threads of the block share.
///
/// Each place in the source that uses the macro has an array of its own, and in a generic function
/// one for each type and length. NVIDIA GPUs allow a kernel 48 KiB of them in all. A
/// [`Shared`](crate::Shared) parameter needs no `unsafe`, and gets its length at the launch.
///
/// ```
/// use slabheap_device::{kernel, shared_array, thread};
///
/// /// Reverses 64 numbers, in one block of 64 threads.
/// #[kernel]
/// pub unsafe fn reverse(numbers: *mut u32) {
///     let staged = shared_array![u32; 64];
///     let i = thread::index_in_block() as usize;
///     unsafe { *staged.add(i) = *numbers.add(i) };
///     thread::sync_threads();
///     unsafe { *numbers.add(i) = *staged.add(63 - i) };
/// }
/// ```
#[macro_export]
macro_rules! shared_array {
    ($element:ty; $len:expr) => {{
        enum Site {}
        $crate::shared_at::<Site, [$element; $len]>().cast::<$element>()
    }};
}

#[doc(hidden)]
#[inline(always)]
pub fn shared_at<Site: 'static, T: 'static>() -> *mut T {
    const { assert!(size_of::<T>() != 0, "a shared array cannot be empty") };
    let mut site = Fingerprint(0);
    TypeId::of::<(Site, T)>().hash(&mut site);
    crate::arch::shared(site.0, size_of::<T>(), align_of::<T>()).cast()
}

/// Keeps the hash that a [`TypeId`] already is, in a way that the optimiser folds to a constant.
struct Fingerprint(u64);

impl Hasher for Fingerprint {
    #[inline(always)]
    fn write_u64(&mut self, hash: u64) {
        self.0 = self.0.rotate_left(8) ^ hash;
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
