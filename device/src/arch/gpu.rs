//! What all GPUs do alike.

use core::ptr::NonNull;

use super::{Operation, Order};

/// A kernel cannot call the host, which must poll it.
pub const CALLS_THE_HOST: bool = false;

/// Reads a word of host memory.
#[inline(always)]
pub unsafe fn load_host(address: *mut u64) -> u64 {
    // SAFETY: the caller passes a valid word. A volatile access goes past every cache.
    unsafe { address.read_volatile() }
}

/// Writes a word of host memory.
#[inline(always)]
pub unsafe fn store_host(address: *mut u64, value: u64) {
    // SAFETY: as for `load_host`.
    unsafe { address.write_volatile(value) }
}

/// Does nothing: a GPU needs no stand-in.
pub fn slabheap_install(_: &'static super::machine::Machine) {}

// SAFETY: the signatures are those of the builder, which replaces each call.
unsafe extern "C" {
    /// The block's array for this `site`. All three arguments are constants.
    #[link_name = "slabheap_shared"]
    pub safe fn shared(site: u64, size: usize, align: usize) -> *mut u8;
    safe fn slabheap_global(pointer: NonNull<u8>) -> NonNull<u8>;
    fn slabheap_atomic32(selector: u32, address: *mut u32, operand: u32, expected: u32) -> u32;
    fn slabheap_atomic64(selector: u32, address: *mut u64, operand: u64, expected: u64) -> u64;
}

/// Tells the back end that `pointer` leads to global memory, if it is followed at all.
#[inline(always)]
pub fn in_global<T>(pointer: NonNull<T>) -> NonNull<T> {
    slabheap_global(pointer.cast()).cast()
}

/// The bytes at `offset` in the shared memory that the launch gave the block, aligned to 16.
#[inline(always)]
pub fn launch_shared(offset: usize, _size: usize) -> *mut u8 {
    #[repr(align(16))]
    struct Aligned;
    let start = core::intrinsics::gpu::gpu_launch_sized_workgroup_mem::<Aligned>();
    start.cast::<u8>().wrapping_add(offset)
}

/// A word that the target can work on atomically.
pub trait AtomicWord: Sized {
    unsafe fn perform(address: *mut Self, what: Operation, with: [Self; 2], order: Order) -> Self;
}

macro_rules! words {
    ($($word:ident $function:ident)*) => {$(
        impl AtomicWord for $word {
            #[inline(always)]
            unsafe fn perform(address: *mut Self, what: Operation, with: [Self; 2], order: Order) -> Self {
                // SAFETY: the caller passes a valid word.
                unsafe { $function(what.selector(order), address, with[0], with[1]) }
            }
        }
    )*};
}

words!(u32 slabheap_atomic32 u64 slabheap_atomic64);
