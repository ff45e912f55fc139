//! The groups that are mostly others' code. They take longer to compile than all the rest.

pub mod collections;
pub mod crates;
pub mod formats;
pub mod sorts;
pub mod strings;
