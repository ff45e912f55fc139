//! Following a simulated thread's frame pointers.

use std::ops::Range;
use std::ptr::with_exposed_provenance;

use slabheap_device::sanitizer::Caller;

/// A frame starts with its caller's frame pointer and the return address.
pub(super) const FRAME_RECORD: usize = 2 * size_of::<usize>();

/// The functions of an image that a thread is in, the innermost first.
#[derive(Clone)]
pub(super) struct Frames {
    next: Option<Caller>,
    /// The part of the stack that the next frame must lie in.
    stack: Range<usize>,
    image: Range<usize>,
}

impl Frames {
    /// `stack` must stay mapped, but for a guard page at its start. It may hold anything.
    pub fn new(innermost: Caller, stack: Range<usize>, image: Range<usize>) -> Self {
        Self {
            next: Some(innermost),
            stack: stack.start + page_size::get()..stack.end - FRAME_RECORD,
            image,
        }
    }
}

impl Iterator for Frames {
    type Item = Caller;

    fn next(&mut self) -> Option<Caller> {
        let caller = self.next.take()?;
        if self.stack.contains(&caller.frame) {
            let record = with_exposed_provenance::<[usize; 2]>(caller.frame);
            // SAFETY: it is in the stack.
            let [frame, address] = unsafe { record.read_unaligned() };
            self.stack.start = caller.frame + FRAME_RECORD;
            self.next = self
                .image
                .contains(&address)
                .then_some(Caller { address, frame });
        }
        Some(caller)
    }
}
