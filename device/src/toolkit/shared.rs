//! Memory that the threads of a block share.

/// A `*mut T` to `N` uninitialised elements that the threads of the block share.
///
/// Each place in the source that uses the macro has an array of its own. NVIDIA GPUs allow a kernel
/// 48 KiB of them in all.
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
        #[inline(never)]
        fn shared_array() -> *mut [$element; $len] {
            // Writable, so that no two sites get one address.
            static mut SITE: u8 = 0;
            $crate::shared_at(&raw const SITE)
        }
        shared_array().cast::<$element>()
    }};
}

#[doc(hidden)]
#[inline(always)]
pub fn shared_at<T>(site: *const u8) -> *mut T {
    const { assert!(size_of::<T>() != 0, "a shared array cannot be empty") };
    crate::arch::shared(site)
}
