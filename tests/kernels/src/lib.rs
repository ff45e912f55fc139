//! Kernel unit tests, and the kernels that the host's tests in `tests/` launch.
#![no_std]

extern crate alloc;

mod atomics;
pub mod bugs;
mod collections;
mod collectives;
pub mod faults;
pub mod math;
pub mod parameters;
mod ported;
pub mod recursion;
pub mod safe;
pub mod services;
