//! Ending a thread that has failed, and the threads that would wait for it.
//!
//! A trap would poison the context, which is shared with the application. So a thread that fails
//! leaves a record, raises a flag and exits.

use core::fmt::{self, Write};

use super::{Doorbell, Mailbox, Record, Text, put};
use crate::arch::{self, Mask};
use crate::atomic::{Order, Word};
use crate::sanitizer::Unwatched;
use crate::{Dim3, Warp, thread};

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        put(&mut self.bytes, &mut self.len, text);
        Ok(())
    }
}

/// Null if no host of ours has loaded the module.
#[inline(always)]
fn mailbox() -> *mut Mailbox {
    arch::binding().mailbox as *mut Mailbox
}

/// # Safety
/// The module has a mailbox, and so a doorbell.
#[inline(always)]
unsafe fn ring() {
    // SAFETY: the caller's contract.
    unsafe { (&raw mut (*(arch::binding().doorbell as *mut Doorbell)).failed).write_volatile(1) };
}

/// The count of failed threads, if the module has a mailbox.
#[inline(always)]
fn failures() -> Option<Word> {
    let mailbox = mailbox();
    // SAFETY: the host keeps the mailbox while kernels run, and they only count atomically.
    (!mailbox.is_null()).then(|| unsafe { Word::at(&raw mut (*mailbox).failures) })
}

/// Ends the calling thread, which must not be inside the heap. The first to fail gets to `describe`
/// what happened.
#[inline(always)]
pub(crate) fn fail(describe: impl FnOnce(&mut Record)) -> ! {
    let _unwatched = Unwatched::begin();
    let Some(failures) = failures() else {
        arch::trap()
    };
    // SAFETY: each lane reaches the one operation below, or ends.
    let warp = unsafe { Warp::active() };
    if failures.fetch_add(1, Order::Release) == 0 {
        // SAFETY: the module has a mailbox, and the record is the first thread's.
        let record = unsafe {
            ring();
            &mut (*mailbox()).first
        };
        record.block = thread::block_index();
        record.thread = thread::index_in_block().into();
        describe(record);
    }
    // On AMD, a lane that exited sooner would take the one that is writing with it.
    warp.sync();
    arch::exit()
}

/// Tells the host of `count` frees of no live block, of which the first named `address`.
#[inline(always)]
pub(crate) fn report_bad_free(address: u64, count: u32) {
    let mailbox = mailbox();
    // SAFETY: as in `failures`, and the record is the first thread's.
    unsafe {
        if !mailbox.is_null()
            && Word::at(&raw mut (*mailbox).bad_frees).fetch_add(count.into(), Order::Relaxed) == 0
        {
            let first = &raw mut (*mailbox).first_bad_free;
            (*first).address = address;
            (*first).block = flatten_here(thread::block_idx(), thread::grid_dim());
            (*first).thread = flatten_here(thread::thread_idx(), thread::block_dim());
            ring();
        }
    }
}

/// LLVM would compute the flat index before a loop that frees, and so make that loop spill.
#[inline(always)]
fn flatten_here(position: Dim3, extent: Dim3) -> u64 {
    let hide = |Dim3 { x, y, z }| Dim3::from((arch::opaque(x), arch::opaque(y), arch::opaque(z)));
    hide(position).flat_in(hide(extent))
}

/// Ends the calling thread if any thread of the module has failed.
#[inline(always)]
pub(crate) fn end_if_failed() {
    if failures().is_some_and(|failures| failures.load(Order::Relaxed) != 0) {
        // SAFETY: as in `failures`.
        unsafe { Word::at(&raw mut (*mailbox()).ended) }.add(1, Order::Relaxed);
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

/// The builder's checks call this, as the CPU back end does, by the name of
/// [`OVERFLOW_SYMBOL`](crate::descriptor::OVERFLOW_SYMBOL). It formats nothing, so it needs no stack.
#[cfg(slabheap_image)]
#[unsafe(no_mangle)]
extern "C" fn slabheap_stack_overflow(limit: u32) -> ! {
    fail(|record| record.overflowed_stack = limit.into())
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
