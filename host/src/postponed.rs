//! Drops that must wait until another library has stopped capturing a stream.
//!
//! A stream cannot be waited for during its capture, so nothing that it was last using can be freed.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// Not a device's own, since what is here holds its device.
static POSTPONED: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
/// Whether there are any, to be read without the lock.
static IS_ANY: AtomicBool = AtomicBool::new(false);

/// Drops `value` at the next synchronisation. Its `drop` may postpone it again.
#[cold]
pub(crate) fn postpone(value: impl Send + 'static) {
    let mut postponed = POSTPONED.lock();
    postponed.push(Box::new(value));
    IS_ANY.store(true, Relaxed);
}

#[inline]
pub(crate) fn drop_postponed() {
    if IS_ANY.load(Relaxed) {
        let mut postponed = POSTPONED.lock();
        IS_ANY.store(false, Relaxed);
        let values = mem::take(&mut *postponed);
        drop((postponed, values));
    }
}
