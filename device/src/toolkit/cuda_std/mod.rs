//! The spellings of the `cuda_std` crate, so that a kernel written for it ports by changing its
//! imports.
//!
//! ```
//! use slabheap_device::cuda_std::prelude::*;
//!
//! #[kernel]
//! pub unsafe fn add(a: &[f32], b: &[f32], sum: *mut f32) {
//!     let i = thread::index_1d() as usize;
//!     if i < a.len() {
//!         unsafe { *sum.add(i) = a[i] + b[i] };
//!     }
//! }
//! ```

pub mod thread;
pub mod warp;

pub use crate::math::Float as GpuFloat;
pub use crate::{kernel, print, println, shared_array};

/// What most kernels import. The collections come with the `alloc` feature.
pub mod prelude {
    #[cfg(feature = "alloc")]
    pub use alloc::{
        borrow::ToOwned,
        boxed::Box,
        format,
        string::{String, ToString},
        vec,
        vec::Vec,
    };

    pub use super::{kernel, print, println, thread};
}
