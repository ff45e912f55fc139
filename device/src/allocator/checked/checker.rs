//! Allocating and freeing with marks.

use core::alloc::Layout;

use bytemuck::Zeroable;

use super::{FREED, FRESH, Finding, GUARD, GUARD_BYTES, Header, Ledger, MisuseKind, Origin};
use crate::atomic::Order::{AcqRel, Relaxed};
use crate::atomic::Word;
use crate::layout::GRANULE;
use crate::runtime::{Stamp, fail};
use crate::sanitizer::{self, Note, Unwatched};
use crate::{Global, arch, global, thread};

/// The checks on the heap of the calling module.
#[derive(Clone, Copy)]
pub(crate) struct Checker(*mut Ledger);

impl Checker {
    /// `None` if the heap is not checked, and at compile time if the image has no checks.
    #[inline(always)]
    pub fn of_module() -> Option<Self> {
        let ledger = arch::binding().ledger;
        (Stamp::OWN.is_checked != 0 && ledger != 0).then_some(Self(ledger as *mut Ledger))
    }

    #[inline(always)]
    pub fn alloc(self, layout: Layout) -> *mut u8 {
        let block = self.take_and_mark(layout);
        sanitizer::note(|| Note::Allocated {
            start: block.addr(),
            size: layout.size(),
            guard: GUARD_BYTES,
        });
        block
    }

    #[inline(never)]
    fn take_and_mark(self, layout: Layout) -> *mut u8 {
        let _unwatched = Unwatched::begin();
        let (offset, size) = (offset_for(layout), layout.size());
        let (extent, align) = (Header::extent(offset, size), layout.align().max(GRANULE));
        // SAFETY: a module with a ledger has a heap.
        let malloc = || unsafe { global::malloc(extent, align) };
        let mut start = malloc();
        if start.is_null() {
            (0..Self::PLACES).for_each(|place| self.quarantine(place, 0));
            start = malloc();
        }
        if start.is_null() {
            return start;
        }
        // SAFETY: the block is aligned and has `extent` bytes. The host wrote the kernel's number
        // before the launch.
        unsafe {
            start.cast::<Header>().write(Header {
                state: Header::LIVE,
                offset,
                origin: Origin {
                    size: size as u64,
                    kernel: (*self.0).kernel,
                    block: thread::block_index(),
                    thread: thread::index_in_block().into(),
                },
            });
            let block = start.add(offset);
            fill(block.sub(GUARD_BYTES), GUARD_BYTES, GUARD);
            fill(block, size.next_multiple_of(8), FRESH);
            block.add(size).write_bytes(GUARD, extent - offset - size);
            block
        }
    }

    /// Ends the thread if `block` is not a live and intact block with this layout.
    ///
    /// # Safety
    /// If it is one, the caller owns it.
    #[inline(never)]
    pub unsafe fn dealloc(self, block: *mut u8, layout: Layout) {
        sanitizer::note(|| Note::Freeing {
            start: block.addr(),
        });
        let _unwatched = Unwatched::begin();
        let offset = offset_for(layout);
        let start = block.wrapping_sub(offset);
        // SAFETY: the caller's contract.
        let words = unsafe { words_at(start) };
        let Some(header) = Header::of(words) else {
            report(Finding {
                kind: MisuseKind::BadFree as u64,
                address: block as u64,
                origin: Origin::zeroed(),
            })
        };
        let misuse = |kind| report(header.finding(kind, start as u64));
        if (header.offset, header.origin.size) != (offset, layout.size() as u64) {
            misuse(MisuseKind::BadFree);
        }
        // SAFETY: the state is the header's first word.
        let state = unsafe { Word::at(start.cast()) };
        if let Some(kind) = header.damage(words).filter(|_| header.is_live())
            // Otherwise the other party to a double free is filling it.
            && state.load(Relaxed) == Header::LIVE
        {
            misuse(kind);
        }
        if state.swap(Header::QUARANTINED, AcqRel) != Header::LIVE {
            misuse(MisuseKind::DoubleFree);
        }
        // SAFETY: the block is ours, and the ledger lives while kernels run.
        let frees = unsafe {
            fill(block, Header::extent(offset, layout.size()) - offset, FREED);
            Word::at(&raw mut (*self.0).frees).fetch_add(1, Relaxed)
        };
        self.quarantine(frees as usize % Self::PLACES, start as u64);
    }

    const PLACES: usize = (size_of::<Ledger>() - core::mem::offset_of!(Ledger, quarantine)) / 8;

    /// Puts `arrival` at `place`, and gives the block that waited there back to the heap.
    #[inline(never)]
    fn quarantine(self, place: usize, arrival: u64) {
        // SAFETY: the ledger lives while kernels run, and has this place.
        let place = unsafe { Word::at((&raw mut (*self.0).quarantine).cast::<u64>().add(place)) };
        if arrival == 0 && place.load(Relaxed) == 0 {
            return;
        }
        let start = place.swap(arrival, AcqRel) as *mut u8;
        if start.is_null() {
            return;
        }
        // SAFETY: the swap made the block ours.
        unsafe {
            let words = words_at(start);
            if let Some(header) = Header::of(words)
                && let Some(kind) = header.damage(words)
            {
                report(header.finding(kind, start as u64));
            }
            Word::at(start.cast()).store(Header::RELEASED, Relaxed);
            global::free(start);
        }
    }
}

/// From a header to what was asked for.
fn offset_for(layout: Layout) -> usize {
    (size_of::<Header>() + GUARD_BYTES).next_multiple_of(layout.align().max(GRANULE))
}

/// The heap's block at `start`; empty if there is none.
///
/// # Safety
/// Nothing writes the block while the result is used.
unsafe fn words_at<'a>(start: *const u8) -> &'a [u64] {
    match Global::heap().usable_size(start) {
        0 => &[],
        // SAFETY: a live block has this size, and the caller's contract.
        size => unsafe { core::slice::from_raw_parts(start.cast(), size / 8) },
    }
}

/// # Safety
/// `len` bytes at `start` are writable, whole words.
unsafe fn fill(start: *mut u8, len: usize, byte: u8) {
    for word in 0..len / 8 {
        // SAFETY: the caller's contract. Volatile, or it would become a `memset` of single bytes.
        unsafe { (start.cast::<u64>().add(word)).write_volatile(u64::from_ne_bytes([byte; 8])) };
    }
}

#[cold]
fn report(finding: Finding) -> ! {
    fail(|record| record.finding = finding)
}
