//! The same kernels, with CUDA's `malloc` as their global allocator.
#![no_std]

pub use programs_kernels::*;
