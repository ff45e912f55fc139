//! Kernels that fill memory and verify it. Any grid covers the whole range.

use slabheap_device::kernel;
use slabheap_device::write::{self, Mismatches, Pattern};

/// Writes `pattern`, a value or a positional pattern, to `len` words.
#[kernel]
pub unsafe fn write_fill(words: *mut u32, len: u64, pattern: Pattern) {
    // SAFETY: the launch passes `len` words.
    unsafe { write::fill(words, len, pattern) }
}

/// Counts the words that differ from `pattern`, and notes the first.
#[kernel]
pub unsafe fn write_verify(words: *const u32, len: u64, pattern: Pattern, out: *mut Mismatches) {
    // SAFETY: the launch passes `len` words and a valid `out`.
    unsafe { write::verify(words, len, pattern, out) }
}
