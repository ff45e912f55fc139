//! Reducing and scanning the values of a warp or a block.

pub mod block;
pub mod warp;

/// What a scan gives each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scan<T> {
    /// The values of the threads before this one, combined. The first thread gets the identity.
    pub exclusive: T,
    /// That, combined with its own.
    pub inclusive: T,
    /// The values of all the threads, combined.
    pub total: T,
}
