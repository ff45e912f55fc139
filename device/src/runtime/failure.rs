//! Ending a thread that has failed, and the threads that would wait for it.
//!
//! A trap would poison the context, which is shared with the application. So a thread that fails
//! leaves a record, raises a flag and exits.

use core::fmt::{self, Write};

use super::{Doorbell, Mailbox, Record, Text, put};
use crate::arch::{self, Mask};
use crate::atomic::{Order, Word};
use crate::{Warp, thread};

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        put(&mut self.bytes, &mut self.len, text);
        Ok(())
    }
}

/// The count of failed threads, if the module has a mailbox.
#[inline(always)]
fn failures() -> Option<Word> {
    let mailbox = arch::binding().mailbox as *mut Mailbox;
    // SAFETY: the host keeps the mailbox while kernels run, and they only count atomically.
    (!mailbox.is_null()).then(|| unsafe { Word::at(&raw mut (*mailbox).failures) })
}

/// Ends the calling thread, which must not be inside the heap. The first to fail gets to `describe`
/// what happened.
#[inline(always)]
pub(crate) fn fail(describe: impl FnOnce(&mut Record)) -> ! {
    let Some(failures) = failures() else {
        arch::trap()
    };
    // SAFETY: each lane reaches the one operation below, or ends.
    let warp = unsafe { Warp::active() };
    if failures.fetch_add(1, Order::Release) == 0 {
        let binding = arch::binding();
        // SAFETY: a module with a mailbox has a doorbell, and the record is the first thread's.
        let record = unsafe {
            (&raw mut (*(binding.doorbell as *mut Doorbell)).failed).write_volatile(1);
            &mut (*(binding.mailbox as *mut Mailbox)).first
        };
        record.block = thread::block_index();
        record.thread = thread::index_in_block().into();
        describe(record);
    }
    // On AMD, a lane that exited sooner would take the one that is writing with it.
    warp.sync();
    arch::exit()
}

/// Ends the calling thread if any thread of the module has failed.
#[inline(always)]
pub(crate) fn end_if_failed() {
    if failures().is_some_and(|failures| failures.load(Order::Relaxed) != 0) {
        arch::exit();
    }
}

/// [`end_if_failed`], if one of `lanes` has ended. All the others call.
#[inline(always)]
pub(crate) fn end_if_lanes_failed(lanes: Mask) {
    if arch::ballot(lanes, true) != lanes {
        end_if_failed();
    }
}

#[cfg(slabheap_image)]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    fail(|record| {
        if let Some(location) = info.location() {
            (record.line, record.column) = (location.line(), location.column());
            let _ = record.file.write_str(location.file());
        }
        // If this panics in turn, the host gets the part that was written.
        if cfg!(not(feature = "no-panic-messages")) {
            let _ = write!(record.message, "{}", info.message());
        }
    })
}
