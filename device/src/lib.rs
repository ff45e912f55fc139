//! What runs inside a kernel: a slab [`Heap`], an [`Arena`], and the thread, warp and atomic
//! operations that they are built on. One source compiles to PTX, to AMDGCN and to an image for
//! the CPU back end.
//!
//! ```
//! use slabheap_device::prelude::*;
//!
//! #[kernel]
//! pub fn square_all(numbers: &[f32], squares: Out<f32>) {
//!     for (i, square) in squares {
//!         *square = numbers[i] * numbers[i];
//!     }
//! }
//! ```
//!
//! | Feature | Effect |
//! |---|---|
//! | `alloc` | Makes [`Global`] the global allocator of kernels, for `Vec`, `Box` and the rest |
//! | `vendor-alloc` | Makes CUDA's own `malloc` the global allocator instead, to compare a program on both |
//! | `checked` | Compiles in the checks that a checked heap needs |
//! | `no-panic-messages` | Reports only where a panic was, which spares kernels the formatting code |
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch, stdarch_nvptx))]
#![cfg_attr(target_arch = "amdgpu", feature(stdarch_amdgpu))]
#![cfg_attr(
    any(target_arch = "nvptx64", target_arch = "amdgpu"),
    feature(
        core_intrinsics,
        gpu_intrinsics,
        gpu_launch_sized_workgroup_mem,
        link_llvm_intrinsics
    )
)]
#![cfg_attr(slabheap_sanitizer, feature(link_llvm_intrinsics, sanitize))]
#![allow(internal_features)]

#[cfg(feature = "alloc")]
extern crate alloc;
// For `#[kernel]`.
extern crate self as slabheap_device;

// The layers, from the targets up. The runtime is what a module and its host agree on.
mod allocator;
mod arch;
pub mod parameter;
#[doc(hidden)]
pub mod runtime;
mod toolkit;

pub use allocator::arena::Arena;
pub use allocator::global::Global;
pub use allocator::heap::Heap;
pub use allocator::raw_vec::RawVec;
use allocator::{bits, bulk, global};
// For slabheap's other crates, and its macros.
#[doc(hidden)]
pub use allocator::{bits::below, checked, layout};
pub use arch::Dim3;
#[doc(hidden)]
pub use arch::{Operation, machine, sanitizer};
pub use parameter::{OnceBox, Out, OutBoxes, OutChunks, OutVecs, Shared, StoredVec};
pub use runtime::signature::{Instance, Signature, Span};
#[doc(hidden)]
pub use runtime::{descriptor, signature::Interface};
#[doc(hidden)]
pub use slabheap_macros::enabled_features;
pub use slabheap_macros::{kernel, kernel_test};
pub use toolkit::collective::{Scan, block, warp};
#[doc(hidden)]
pub use toolkit::shared::shared_at;
pub use toolkit::warp::{Lanes, Warp};
pub use toolkit::{atomic, cuda_std, math, thread, vendor, write};

/// What most kernels import.
pub mod prelude {
    #[cfg(feature = "alloc")]
    pub use alloc::{boxed::Box, format, string::String, vec, vec::Vec};

    pub use crate::atomic::{Atomic, Order};
    pub use crate::math::{Approximate, Float};
    pub use crate::{OnceBox, Out, OutBoxes, OutChunks, OutVecs, Shared, StoredVec};
    pub use crate::{block, kernel, kernel_test, thread, warp};
}

/// The allocator's fast division, for the test of its whole range.
#[doc(hidden)]
#[inline(always)]
pub fn divide_small(dividend: u32, divisor: u32) -> u32 {
    arch::divide_small(dividend, divisor)
}
