//! In place of `trap.rs` on other systems, where reaching a guard page ends the process.

use std::io;

use corosensei::trap::CoroutineTrapHandler;

use super::thread::Stop;

pub(super) fn prepare() -> io::Result<()> {
    Ok(())
}

pub(super) fn guarded<T>(_: CoroutineTrapHandler<Stop>, _: usize, resume: impl FnOnce() -> T) -> T {
    resume()
}
