//! A heap that takes memory as its kernels need it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slabheap_device::layout::{
    Capacity, Grant, MAX_HEAP, Placement, SEGMENT_PAGES, Verdict, control,
};

use super::Heap;
use super::grower::Grower;
use super::segments::Segments;
use super::snapshot::ensure;
use crate::memory::{Exclusive, Reservation};
use crate::{Backend, Buffer, Device, Error, Result};

const SEGMENT: u64 = Placement::SEGMENT;
/// One segment, and its metadata.
const LEAST_LIMIT: u64 = 2 * SEGMENT;

/// How a back end's heaps grow.
struct Pace {
    /// The bytes of data to start with.
    initial: u64,
    /// It grows once under `1 >> reserve_shift` of it is free, by `1 >> step_shift` of its size.
    reserve_shift: u32,
    step_shift: u32,
    /// How many polls of the host a kernel waits for.
    patience: u64,
}

impl Pace {
    fn of(device: &Device) -> Self {
        match device.backend() {
            // What it has at a launch must last until the next.
            Backend::Hip => Self {
                initial: (device.total_memory() as u64 / 8).min(1 << 30),
                reserve_shift: 1,
                step_shift: 0,
                patience: 0,
            },
            // Together these keep a large heap within 1.25 times what it holds. The wait is some
            // seconds, since the driver may be busy for another thread.
            Backend::Cuda | Backend::Cpu => Self {
                initial: SEGMENT,
                reserve_shift: 5,
                step_shift: 3,
                patience: 1 << 20,
            },
        }
    }
}

impl Device {
    /// A heap that needs no size. It starts small, and takes device memory as kernels ask for it,
    /// until the device has no more. Blocks never move.
    ///
    /// On HIP it grows only between launches: see [`Heap::reserve`].
    ///
    /// ```
    /// # let device = slabheap::Device::simulated(Default::default());
    /// let heap = device.growing_heap()?;
    /// // Launch kernels here, and free their blocks.
    /// heap.trim()?;
    /// assert!(heap.stats()?.mapped_bytes <= 32 << 20);
    /// # Ok::<(), slabheap::Error>(())
    /// ```
    pub fn growing_heap(&self) -> Result<Heap> {
        self.growing_heap_up_to(self.total_memory().min(MAX_HEAP as usize))
    }

    /// A [growing heap](Self::growing_heap) that never takes more than `limit` bytes, metadata
    /// included: from 8 MiB to 512 GiB.
    pub fn growing_heap_up_to(&self, limit: usize) -> Result<Heap> {
        if !(LEAST_LIMIT..=MAX_HEAP).contains(&(limit as u64)) {
            return Err(Error::HeapSize {
                size: limit,
                min: LEAST_LIMIT,
                max: MAX_HEAP,
            });
        }
        let pace = Pace::of(self);
        let place = |count| Placement::growing(count, self.multiprocessors(), pace.reserve_shift);
        let size = |placement: &Placement| placement.data + placement.layout.data_size();
        let counts = Vec::from_iter(1..=(limit as u64 / SEGMENT) as u32);
        let placement =
            place(counts.partition_point(|&it| size(&place(it)) <= limit as u64) as u32);

        let mut reservation = Reservation::new(self, size(&placement), SEGMENT)?;
        let permanent = placement.bytes_of_words(0..placement.layout.permanent_words());
        if !reservation.map([permanent.clone()])? {
            return Err(Error::device_full(permanent.end));
        }
        let (address, len) = (reservation.address, size(&placement) as usize);
        let mut segments = Segments {
            reservation,
            placement,
            least: (pace.initial / SEGMENT).max(1) as u32,
            step_shift: pace.step_shift,
            grant: Grant(0),
            failure: None,
        };
        if !segments.grow(1, segments.least)? {
            return Err(Error::device_full(SEGMENT));
        }
        let grower = Arc::new(Grower::new(self, segments)?);
        let heap = Heap {
            // SAFETY: the grower keeps the addresses, and a heap touches only what it has mapped.
            memory: unsafe { Buffer::growing(self, address, len, grower.clone()) },
            range: 0..len,
            placement,
            grower: Some(grower),
            tenancy: Arc::default(),
        };
        heap.memory.add_gate();
        // SAFETY: the memory is owned here.
        unsafe { heap.initialise(&heap.memory.exclusive()?) }?;
        Ok(heap)
    }
}

impl Heap {
    /// Grows the heap now, until it has pages for `bytes` in all, free or not. Use it where a heap
    /// cannot grow under a kernel, as on HIP. Gives [`Error::OutOfMemory`] if the device, the limit
    /// or a fixed heap's size leaves too little.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        if bytes as u64 > self.placement.layout.data_size() {
            return Err(Error::device_full(bytes as u64));
        }
        let Some(grower) = &self.grower else {
            return Ok(());
        };
        self.memory.exclusively(|held| {
            let (mut segments, wanted) = (grower.segments(), (bytes as u64).div_ceil(SEGMENT));
            loop {
                self.adopt_grant(held, &mut segments)?;
                match (wanted as u32).saturating_sub(segments.count()) {
                    0 => return Ok(()),
                    missing if segments.grow(1, missing)? => {}
                    _ => return Err(Error::device_full(bytes as u64)),
                }
            }
        })
    }

    /// Does for the last grant what kernels have left undone, so that the heap has every page that
    /// is mapped.
    pub(super) fn adopt_grant(&self, held: &Exclusive, segments: &mut Segments) -> Result<()> {
        let (layout, grant) = (&self.placement.layout, segments.grant);
        let read = |words| held.read::<u64>(self.bytes_of(0..words));
        let capacity = Capacity(read(control::CAPACITY + 1)?[control::CAPACITY as usize]);
        if capacity.pages() == grant.capacity() {
            return Ok(());
        }
        let missing = grant.capacity().wrapping_sub(capacity.pages());
        ensure!(
            missing <= grant.left() as u32 * SEGMENT_PAGES,
            "its capacity is off"
        );
        // Kernels adopt a grant's segments from its end.
        let first = grant.first() * SEGMENT_PAGES;
        let pages = first..first + missing;
        let mut words = read(layout.initial_words())?;
        layout.stock(&mut words, pages.clone());
        self.forget_requests(&mut words, segments);
        // SAFETY: no host slice is ever borrowed from a heap's own memory.
        unsafe {
            held.fill(
                layout
                    .words_of(pages)
                    .map(|words| (self.bytes_of(words), 0)),
            )?;
            held.write(self.bytes_of(0..0).start, &words)
        }
    }

    /// Writes into `words`, and tells the link, that the heap has all its `segments` and has asked
    /// for no more.
    pub(super) fn forget_requests(&self, words: &mut [u64], segments: &mut Segments) {
        segments.grant = Grant::new(0, 0, segments.count());
        words[control::GRANT as usize] = segments.grant.0;
        words[control::PATIENCE as usize] = Pace::of(self.memory.device()).patience;
        words[control::VERDICT as usize] &= !Verdict::CURRENT;
        for word in [control::REQUEST, control::UNANSWERED, control::REFUSED] {
            words[word as usize] = 0;
        }
        if let Some(link) = self.grower.as_ref().map(|grower| grower.link()) {
            link.request.store(0, Relaxed);
            link.grant.store(segments.grant.0, Relaxed);
        }
    }
}
