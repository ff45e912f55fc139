//! Kernel unit tests, and the kernels that the host's tests in `tests/` launch.
#![no_std]

extern crate alloc;

mod collections;
pub mod faults;
pub mod parameters;
mod ported;
pub mod recursion;
pub mod services;
