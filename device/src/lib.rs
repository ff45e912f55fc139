//! What runs inside a kernel: a slab [`Heap`], an [`Arena`], and the thread, warp and atomic
//! operations that they are built on. One source compiles to PTX, to AMDGCN and to an image for
//! the CPU back end.
//!
//! ```
//! use slabheap_device::{Heap, kernel, thread};
//!
//! /// Gives each thread a block of 64 bytes.
//! ///
//! /// # Safety
//! /// `blocks` has room for one pointer per thread.
//! #[kernel]
//! pub unsafe fn allocate(heap: Heap, blocks: *mut *mut u8) {
//!     unsafe { *blocks.add(thread::index() as usize) = heap.malloc(64) };
//! }
//! ```
//!
//! | Feature | Effect |
//! |---|---|
//! | `alloc` | Makes [`Global`] the global allocator of kernels, for `Vec`, `Box` and the rest |
//! | `vendor-alloc` | Makes CUDA's own `malloc` the global allocator instead, to compare a program on both |
//! | `checked` | Compiles in the [checks](checked) that a checked heap needs |
//! | `no-panic-messages` | Reports only where a panic was, which spares kernels the formatting code |
#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(asm_experimental_arch, link_llvm_intrinsics, stdarch_nvptx)
)]
#![cfg_attr(
    target_arch = "amdgpu",
    feature(core_intrinsics, gpu_intrinsics, link_llvm_intrinsics, stdarch_amdgpu)
)]
#![allow(internal_features)]

#[cfg(feature = "alloc")]
extern crate alloc;

mod arch;
mod arena;
pub mod atomic;
mod bits;
mod bulk;
pub mod checked;
pub mod cuda_std;
#[doc(hidden)]
pub mod descriptor;
mod global;
mod heap;
pub mod layout;
pub mod machine;
mod raw_vec;
pub mod runtime;
mod shared;
mod signature;
pub mod thread;
pub mod vendor;
mod warp;
pub mod write;

pub use arena::Arena;
#[doc(hidden)]
pub use bits::below;
pub use global::Global;
pub use heap::Heap;
pub use raw_vec::RawVec;
#[doc(hidden)]
pub use shared::shared_at;
#[doc(hidden)]
pub use signature::Interface;
pub use signature::{Signature, Span};
#[doc(hidden)]
pub use slabheap_macros::enabled_features;
pub use slabheap_macros::{kernel, kernel_test};
pub use thread::Dim3;
pub use warp::{Lanes, Warp};

/// The allocator's fast division, for the test of its whole range.
#[doc(hidden)]
#[inline(always)]
pub fn divide_small(dividend: u32, divisor: u32) -> u32 {
    arch::divide_small(dividend, divisor)
}
