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

pub fn shared<T>(site: *const u8) -> *mut T {
    (machine().shared)(site.addr(), size_of::<T>(), align_of::<T>()).cast()
}
