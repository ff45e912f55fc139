//! What the runtime needs of the CPU back end.

use super::target::machine;
use crate::thread;

pub fn exit() -> ! {
    (machine().exit)()
}

/// The CPU back end binds every module that it loads, so it has no trap to imitate.
pub use exit as trap;

pub fn sync_threads_count(vote: bool) -> u32 {
    (machine().barrier)(vote.into()) as u32
}

pub fn sync_threads_intact() -> bool {
    sync_threads_count(true) == thread::block_size()
}

pub fn shared(site: u64, size: usize, align: usize) -> *mut u8 {
    (machine().shared)(site as usize, size, align)
}

/// No other site is as small a number as the `offset`.
pub fn launch_shared(offset: usize, size: usize) -> *mut u8 {
    shared(offset as u64, size, align_of::<u128>())
}
