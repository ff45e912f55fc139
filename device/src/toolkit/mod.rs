//! What kernels call, beside the allocators: threads, warps, atomics and shared memory.

pub mod atomic;
pub mod collective;
pub mod cuda_std;
pub mod math;
pub mod shared;
pub mod thread;
pub mod vendor;
pub mod warp;
pub mod write;
