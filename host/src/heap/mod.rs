//! Creating a slab heap, and looking inside it.

mod check;
mod grower;
mod growing;
#[cfg(feature = "map")]
mod map;
mod modules;
mod segments;
mod snapshot;
mod stats;
#[cfg(feature = "table")]
mod table;
mod tenancy;
mod trim;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use slabheap_device::layout::{MAX_HEAP, MIN_HEAP, Placement};
pub(crate) use snapshot::Snapshot;
pub use stats::{Block, ClassStats, Obstacle, Stats};

use self::grower::Grower;
pub(crate) use self::tenancy::Lease;
use self::tenancy::Tenancy;
use crate::memory::Exclusive;
use crate::queue::PATIENCE;
use crate::{Arg, Buffer, Device, Error, MemoryUse, Result, Space};

/// A slab heap. Pass `&heap` to a kernel that takes a [`slabheap_device::Heap`].
///
/// Kernels on any number of streams may use it at once. Its methods, and dropping it, first wait
/// for those that are queued. Each method is one step: another thread's launch comes before or after.
///
/// ```
/// use slabheap::{Device, Simulation};
///
/// let heap = Device::simulated(Simulation::default()).heap(16 << 20)?;
/// // Launch kernels here.
/// heap.check()?;
/// assert_eq!(heap.stats()?.live_blocks, 0);
/// # Ok::<(), slabheap::Error>(())
/// ```
pub struct Heap {
    /// Dropped before the memory, which lets go of it once no kernel runs.
    grower: Option<Arc<Grower>>,
    memory: Buffer<u8>,
    /// The heap's part of `memory`.
    range: Range<usize>,
    placement: Placement,
    tenancy: Arc<Tenancy>,
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.grower.is_some() { "up to " } else { "" };
        write!(
            f,
            "heap of {kind}{} bytes at {:#x} on {:?}",
            self.size(),
            self.base(),
            self.memory.device()
        )
    }
}

impl Device {
    /// A heap of `size` bytes of device memory, metadata included: from 64 KiB to 512 GiB.
    pub fn heap(&self, size: usize) -> Result<Heap> {
        place(self, 0, size)?;
        // SAFETY: the heap initialises its metadata, and reads its blocks only in `Heap::read`.
        Heap::over(unsafe { self.buffer_uninit(Space::Device, size) }?)
    }
}

fn place(device: &Device, address: u64, size: usize) -> Result<Placement> {
    let refusal = Error::HeapSize {
        size,
        min: MIN_HEAP,
        max: MAX_HEAP,
    };
    Placement::new(address, size as u64, device.multiprocessors()).ok_or(refusal)
}

impl Heap {
    /// A heap in all of `memory`, which is device or managed memory.
    pub fn over(memory: Buffer<u8>) -> Result<Self> {
        let all = 0..memory.len();
        Self::within(memory, all)
    }

    /// A heap in `range` of `memory`, at any alignment. The rest of the memory is not touched.
    pub fn within(memory: Buffer<u8>, range: Range<usize>) -> Result<Self> {
        memory.dedicate_to_allocator()?;
        let placement = place(
            memory.device(),
            memory.slice(range.clone())?.address(),
            range.len(),
        )?;
        let heap = Self {
            grower: None,
            memory,
            range,
            placement,
            tenancy: Arc::default(),
        };
        // SAFETY: the memory is owned here.
        unsafe { heap.initialise(&heap.memory.exclusive()?) }?;
        Ok(heap)
    }

    /// The memory that the heap lies in, metadata included.
    ///
    /// # Safety
    /// Of a heap that this crate has allocated, only bytes that a kernel has written may be read.
    pub unsafe fn memory(&self) -> &Buffer<u8> {
        &self.memory
    }

    /// The address of the heap's first byte.
    pub fn base(&self) -> u64 {
        self.memory.address() + self.range.start as u64
    }

    /// The heap's size in bytes, metadata included. For a growing heap, the most that it can reach.
    pub fn size(&self) -> usize {
        self.range.len()
    }

    /// What a kernel receives. A launch that is given this in place of `&heap` is not waited for.
    pub fn handle(&self) -> slabheap_device::Heap {
        // SAFETY: the placement is for this address, the link lives as long as the memory, and a
        // launch's contract covers the rest.
        unsafe {
            let heap =
                slabheap_device::Heap::from_raw_parts(self.base() as *mut u8, self.placement);
            let link = self.grower.as_ref().map(|grower| grower.link());
            link.map_or(heap, |link| {
                heap.growing(std::ptr::from_ref(link).cast_mut())
            })
        }
    }

    /// Frees every block, and forgets its peak, failed requests and bad frees. A growing heap keeps
    /// its memory. If this returns a kernel's failure, the heap has been reset all the same.
    ///
    /// It is refused while a [`VecBuffer`](crate::VecBuffer) or a [`BoxBuffer`](crate::BoxBuffer) is
    /// on the heap. A module's statics may hold blocks too, so load the module again before another
    /// [safe launch](crate::Stream::launch).
    pub fn reset(&mut self) -> Result<()> {
        self.memory.exclusively(|held| {
            self.tenancy.note_reset()?;
            // SAFETY: `self` is borrowed mutably.
            unsafe { self.initialise(held) }
        })
    }

    /// # Safety
    /// No host slice is borrowed from the memory.
    unsafe fn initialise(&self, held: &Exclusive) -> Result<()> {
        let layout = self.placement.layout;
        let mut initial = vec![0; layout.initial_words() as usize];
        layout.initialise(&mut initial);
        let end = layout.initial_words();
        let (ones, zeros) = match &self.grower {
            None => {
                layout.stock_all(&mut initial);
                // Fills and short writes need no copy engine, which stays busy for a millisecond
                // after the driver has freed much memory.
                let ones = layout.initial_ones();
                (ones, Vec::from_iter(std::iter::once(end..layout.words())))
            }
            Some(grower) => {
                let mut segments = grower.segments();
                let runs = segments.runs();
                (runs.iter()).for_each(|run| layout.stock(&mut initial, run.clone()));
                self.forget_requests(&mut initial, &mut segments);
                let own = runs.into_iter().flat_map(|run| layout.words_of(run));
                let permanent = std::iter::once(end..layout.permanent_words());
                (end..end, permanent.chain(own).collect())
            }
        };
        let fills = zeros
            .into_iter()
            .map(|words| (words, 0))
            .chain([(ones.clone(), u8::MAX)]);
        // SAFETY: the caller's contract.
        unsafe {
            held.fill(fills.map(|(words, byte)| (self.bytes_of(words), byte)))?;
            for words in [0..ones.start, ones.end..end] {
                let values = &initial[words.start as usize..words.end as usize];
                held.write(self.bytes_of(words).start, values)?;
            }
        }
        Ok(())
    }

    /// Calls `look` on a heap that no kernel uses meanwhile, unless it has seen a bad free.
    pub(crate) fn inspect<R>(&self, look: impl FnOnce(&Snapshot) -> Result<R>) -> Result<R> {
        self.memory.exclusively(|held| {
            let snapshot = Snapshot::take(self, held)?;
            snapshot.check_frees()?;
            look(&snapshot)
        })
    }

    /// What the heap holds after a request has failed. `None` if other kernels stay at work on it,
    /// or if it has been reset since.
    pub(crate) fn stats_when_exhausted(&self) -> Option<Stats> {
        let held = self.memory.exclusive_within(PATIENCE)?;
        let snapshot = Snapshot::take(self, &held).ok()?;
        let stats = Stats::of(&snapshot, &snapshot.tenants().ok()?);
        (stats.failed_requests > 0).then_some(stats)
    }

    /// What the heap holds. After a kernel's bad free this gives [`Error::BadFree`], until
    /// [`forget_bad_frees`](Self::forget_bad_frees) or a reset.
    pub fn stats(&self) -> Result<Stats> {
        self.inspect(|snapshot| Ok(Stats::of(snapshot, &snapshot.tenants()?)))
    }

    /// Every live block, in order of address. Reports bad frees as [`stats`](Self::stats) does.
    pub fn live_blocks(&self) -> Result<Vec<Block>> {
        self.inspect(|snapshot| snapshot.live_blocks())
    }

    /// Verifies every invariant of the metadata. Reports bad frees as [`stats`](Self::stats) does.
    pub fn check(&self) -> Result<()> {
        self.inspect(|snapshot| snapshot.check())
    }

    /// Clears the record of bad frees. They did the heap no harm, so it can be used on.
    pub fn forget_bad_frees(&mut self) -> Result<()> {
        let record = self.bytes_of(snapshot::BAD_FREES);
        // SAFETY: `self` is borrowed mutably.
        (self.memory).exclusively(|held| unsafe { held.fill([(record, 0)]) })
    }

    /// Copies out `len` values at `address`, which a kernel got from this heap.
    ///
    /// # Safety
    /// A kernel has written them.
    pub unsafe fn read<T: Pod>(&self, address: u64, len: usize) -> Result<Vec<T>> {
        let data = self.base() + self.placement.data;
        self.memory
            .read_at(data..data + self.placement.layout.data_size(), address, len)
    }

    /// Where these metadata words are in the memory.
    fn bytes_of(&self, words: Range<u32>) -> Range<usize> {
        let bytes = self.placement.bytes_of_words(words);
        self.range.start + bytes.start as usize..self.range.start + bytes.end as usize
    }
}

impl Arg<slabheap_device::Heap> for &Heap {
    fn param(&self) -> slabheap_device::Heap {
        self.handle()
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.memory.shared_use())
    }
}
