//! What all GPUs do alike.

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
