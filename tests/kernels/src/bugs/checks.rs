//! What only the checks of a test build find.

use core::hint::black_box;

use slabheap_device::prelude::*;

/// Makes an assertion that a release build leaves out.
#[kernel]
pub fn assert_in_debug(mended: bool) {
    debug_assert!(mended);
}

/// Subtracts more than there is.
#[kernel]
pub fn subtract(mended: bool) {
    black_box(3_u32 - if mended { 2 } else { 4 });
}
