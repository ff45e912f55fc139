//! The kernels that the command and the tests launch.
#![no_std]

extern crate alloc;

pub mod audit;
pub mod bench;
pub mod handover;
pub mod once;
mod outlined;
pub mod probe;
pub mod random;
pub mod stress;
pub mod write;
