//! Thread ids and barriers, in 32 bits.

pub use crate::atomic::fence as device_fence;
pub use crate::thread::{block_dim, block_idx, grid_dim, index_1d, sync_threads, thread_idx};
use crate::{Dim3, thread};

macro_rules! components {
    ($($whole:ident: $($name:ident.$axis:ident)*;)*) => {$($(
        #[doc = concat!("`", stringify!($whole), "().", stringify!($axis), "`")]
        #[inline(always)]
        pub fn $name() -> u32 {
            $whole().$axis
        }
    )*)*};
}

components! {
    thread_idx: thread_idx_x.x thread_idx_y.y thread_idx_z.z;
    block_idx: block_idx_x.x block_idx_y.y block_idx_z.z;
    block_dim: block_dim_x.x block_dim_y.y block_dim_z.z;
    grid_dim: grid_dim_x.x grid_dim_y.y grid_dim_z.z;
}

/// The low 32 bits of the thread's flat index in the grid.
#[inline(always)]
pub fn index() -> u32 {
    thread::index() as u32
}

/// The thread's position in the grid.
#[inline(always)]
pub fn index_3d() -> Dim3 {
    Dim3 {
        x: index_1d(),
        y: block_idx_y() * block_dim_y() + thread_idx_y(),
        z: block_idx_z() * block_dim_z() + thread_idx_z(),
    }
}

pub use index_3d as index_2d;

/// Whether this is the first thread of the grid.
#[inline(always)]
pub fn first() -> bool {
    thread::index() == 0
}

/// 32 on every GPU: see [`warp`](super::warp).
#[inline(always)]
pub fn warp_size() -> u32 {
    u32::BITS
}

/// [`sync_threads`], giving how many threads passed a `predicate` other than 0.
#[inline(always)]
pub fn sync_threads_count(predicate: u32) -> u32 {
    let count = crate::arch::sync_threads_count(predicate != 0);
    sync_threads();
    count
}

/// [`sync_threads`], giving 1 if no thread passed 0, else 0.
#[inline(always)]
pub fn sync_threads_and(predicate: u32) -> u32 {
    (sync_threads_count((predicate == 0).into()) == 0).into()
}

/// [`sync_threads`], giving 0 if every thread passed 0, else 1.
#[inline(always)]
pub fn sync_threads_or(predicate: u32) -> u32 {
    (sync_threads_count(predicate) != 0).into()
}

/// [`thread::pause`], whose length is fixed.
#[inline(always)]
pub fn nanosleep(_nanoseconds: u32) {
    thread::pause();
}

/// A fence for the threads of the grid, which [`device_fence`] is too.
#[inline(always)]
pub fn grid_fence() {
    device_fence();
}

/// A fence that the host and other GPUs see too.
#[inline(always)]
pub fn system_fence() {
    core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
}
