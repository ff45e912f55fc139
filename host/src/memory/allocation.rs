//! One allocation: obtained from its space, and given back once no work uses it.

use std::alloc::{self, Layout};
use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::ordering::{Access, LastUse, Pending};
use super::pinned_pool::Piece;
use crate::driver::{ALIGNMENT, Handle, Kind};
use crate::postponed::postpone;
use crate::queue::Queue;
use crate::{Coherence, Device, Error, Placement, Result, Space, Stream};

/// Uninitialised bytes, shared between a buffer and the graphs that captured it.
pub struct Allocation {
    pub(super) address: u64,
    pub(super) bytes: usize,
    pub(super) placement: Placement,
    source: Source,
    pub(super) pending: Mutex<Pending>,
    pub(super) last_use: LastUse,
    /// Set once it holds an allocator's state. See [`exclusive`](super::exclusive).
    pub(super) gate: OnceLock<RwLock<()>>,
    /// Where its blocking transfers run, and where pooled device memory is allocated and freed.
    pub(super) home: Stream,
}

/// The owner of addresses that get their memory as kernels need it. It counts that memory itself.
pub(crate) trait Growing: Send + Sync {
    /// Hears that a kernel which uses the `allocation` is about to be queued.
    fn before_launch(&self, allocation: &Allocation);
}

/// Who gets the memory back.
enum Source {
    Nobody,
    /// Another library, when this is dropped.
    Foreign(ManuallyDrop<Box<dyn Send + Sync>>),
    Growing(ManuallyDrop<Arc<dyn Growing>>),
    Host(Layout),
    Driver(Kind),
    PinnedPool(Piece),
    DevicePool(Handle),
}

impl Source {
    /// How many of an allocation's `bytes` it adds to its space's usage.
    #[inline]
    fn counted(&self, bytes: usize) -> usize {
        match self {
            Self::Growing(_) => 0,
            _ => bytes,
        }
    }
}

impl Allocation {
    /// Allocates `count` elements of `size` bytes.
    pub(super) fn new(
        home: Stream,
        placement: Placement,
        count: usize,
        size: usize,
    ) -> Result<Arc<Self>> {
        let space = placement.space;
        let wanted = count as u128 * size as u128;
        let out_of_memory = || Error::OutOfMemory {
            space,
            bytes: wanted,
        };
        let layout = count
            .checked_mul(size)
            .and_then(|bytes| Layout::from_size_align(bytes, ALIGNMENT).ok());
        let layout = layout.ok_or_else(out_of_memory)?;
        let (address, source) = obtain(&home, placement, layout)?.ok_or_else(out_of_memory)?;
        Ok(Self::over(home, placement, address, layout.size(), source))
    }

    /// Memory that stays allocated until `owner` is dropped.
    pub(super) fn foreign(
        home: Stream,
        placement: Placement,
        address: u64,
        bytes: usize,
        owner: Box<dyn Send + Sync>,
    ) -> Arc<Self> {
        let source = Source::Foreign(ManuallyDrop::new(owner));
        Self::over(home, placement, address, bytes, source)
    }

    /// Device addresses that stay reserved until `owner` is dropped.
    pub(super) fn growing(
        home: Stream,
        address: u64,
        bytes: usize,
        owner: Arc<dyn Growing>,
    ) -> Arc<Self> {
        let source = Source::Growing(ManuallyDrop::new(owner));
        Self::over(home, Space::Device.into(), address, bytes, source)
    }

    #[inline]
    fn over(
        home: Stream,
        placement: Placement,
        address: u64,
        bytes: usize,
        source: Source,
    ) -> Arc<Self> {
        let mut pending = Pending::default();
        if let Source::DevicePool(_) = source {
            // The memory exists only from this point of the stream on.
            pending.note(&home.queue, home.queue.issue_ticket(), Access::Exclusive);
        }
        (home.device.allocators().counter(placement.space)).add(source.counted(bytes));
        Arc::new(Self {
            address,
            bytes,
            placement,
            source,
            pending: Mutex::new(pending),
            last_use: LastUse::default(),
            gate: OnceLock::new(),
            home,
        })
    }

    #[inline]
    pub(crate) fn device(&self) -> &Device {
        &self.home.device
    }

    /// Refuses memory that kernels and fills on `device` would fault on.
    #[inline]
    pub(crate) fn check_reachable_from(&self, device: &Device) -> Result<()> {
        match self.placement.space {
            space @ Space::Pageable if !device.capabilities().pageable_access => {
                Err(Error::Unreachable {
                    space,
                    from: "the device",
                })
            }
            Space::Device | Space::PooledDevice if device != self.device() => {
                Err(Error::WrongDevice("buffer"))
            }
            // A second GPU can address it, but would not see the first one's atomics.
            Space::Managed if self.gate.get().is_some() && device != self.device() => {
                Err(Error::WrongDevice("heap or arena"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn before_launch(&self) {
        if let Source::Growing(owner) = &self.source {
            owner.before_launch(self);
        }
    }

    /// Waits for the work that uses it, unless that would spoil a capture. Says whether it is done.
    pub(crate) fn becomes_idle(&self) -> bool {
        !self.is_in_capture() && self.wait().is_ok()
    }

    /// Whether another library is capturing a stream that uses it.
    pub(crate) fn is_in_capture(&self) -> bool {
        self.busy_queues().iter().any(|queue| queue.is_capturing())
    }

    /// Whether atomics of device scope work on it. They may be lost across the bus.
    pub(crate) fn takes_atomics(&self) -> bool {
        !self.placement.space.is_host() && self.placement.coherence != Coherence::Fine
    }

    /// A copy, since a wait under the lock would stall launches on other threads.
    pub(super) fn busy_queues(&self) -> Vec<Arc<Queue>> {
        self.pending.lock().busy_queues().cloned().collect()
    }

    /// Blocks until no queued work uses it.
    pub(super) fn wait(&self) -> Result<()> {
        self.wait_for(self.busy_queues())
    }

    /// Blocks until only work on `stream` uses it. If the stream waited in place of the host, so
    /// would everything that other threads queue there.
    pub(super) fn wait_for_other_streams(&self, stream: &Stream) -> Result<()> {
        let is_other = |queue: &&Arc<Queue>| !Arc::ptr_eq(queue, &stream.queue);
        let others = (self.pending.lock().busy_queues().filter(is_other).cloned()).collect();
        self.wait_for(others)
    }

    fn wait_for(&self, queues: Vec<Arc<Queue>>) -> Result<()> {
        (self.device()).explain(queues.iter().try_for_each(|queue| queue.synchronize()))
    }

    /// Whether giving it back needs a stream that another library is capturing.
    #[inline]
    fn is_held_by_capture(&mut self) -> bool {
        let (home, is_pooled) = (
            &self.home.queue,
            matches!(self.source, Source::DevicePool(_)),
        );
        let mut others = self.pending.get_mut().busy_queues();
        others.any(|queue| !(is_pooled && Arc::ptr_eq(queue, home)) && queue.is_capturing())
            || (is_pooled && home.is_capturing())
    }

    /// Moves the memory to a new owner.
    #[cold]
    fn take(&mut self) -> Self {
        Self {
            source: mem::replace(&mut self.source, Source::Nobody),
            pending: mem::take(&mut self.pending),
            last_use: LastUse::default(),
            gate: OnceLock::new(),
            home: Stream::over(&self.home.device, self.home.queue.clone()),
            ..*self
        }
    }

    fn give_back(&mut self) -> Result<()> {
        let (queue, pending) = (&self.home.queue, self.pending.get_mut());
        let is_quick = matches!(self.source, Source::PinnedPool(_));
        let calls_driver = !is_quick || pending.busy_queues().next().is_some();
        let _relaxed = calls_driver.then(|| queue.driver.relax_capture());
        match self.source {
            Source::DevicePool(_) => pending.order_before(queue, Access::Exclusive)?,
            _ => pending
                .busy_queues()
                .try_for_each(|queue| queue.synchronize())?,
        }
        // SAFETY: the memory goes back where it came from, after all work that uses it.
        unsafe {
            match self.source {
                Source::Nobody => {}
                Source::Foreign(ref mut owner) => ManuallyDrop::drop(owner),
                Source::Growing(ref mut owner) => ManuallyDrop::drop(owner),
                Source::Host(layout) => alloc::dealloc(
                    ptr::with_exposed_provenance_mut(self.address as usize),
                    layout,
                ),
                Source::Driver(kind) => queue.driver.free(kind, self.address)?,
                Source::PinnedPool(piece) => {
                    self.device().allocators().pinned_pool.give_back(piece)
                }
                Source::DevicePool(pool) => {
                    queue.driver.free_on(queue.handle, pool, self.address)?
                }
            }
        }
        Ok(())
    }
}

/// Gets memory from its space, or `None` if it does not fit.
#[inline]
fn obtain(home: &Stream, placement: Placement, layout: Layout) -> Result<Option<(u64, Source)>> {
    let Placement { space, coherence } = placement;
    let (device, queue, bytes) = (&home.device, &home.queue, layout.size());
    let from = |source| move |address| (address, source);
    let from_driver = |kind| {
        Ok(queue
            .driver
            .allocate(kind, coherence, bytes)?
            .map(from(Source::Driver(kind))))
    };
    match space {
        Space::Pageable | Space::PooledPinned | Space::PooledDevice
            if coherence == Coherence::Fine =>
        {
            Err(Error::Unsupported(
                "only pinned, device and managed memory can be fine-grained",
            ))
        }
        Space::Managed if !device.capabilities().managed_memory => {
            Err(Error::Unsupported("the device has no managed memory"))
        }
        _ if bytes == 0 => Ok(Some((0, Source::Nobody))),
        Space::Pageable => {
            // SAFETY: the size is not 0.
            let address = unsafe { alloc::alloc(layout) }.expose_provenance() as u64;
            Ok((address != 0).then_some((address, Source::Host(layout))))
        }
        Space::Pinned => from_driver(Kind::Pinned),
        Space::Device => from_driver(Kind::Device),
        Space::Managed => from_driver(Kind::Managed),
        Space::PooledPinned => {
            let taken = device.allocators().pinned_pool.take(bytes)?;
            Ok(taken.map(|(address, piece)| (address, Source::PinnedPool(piece))))
        }
        Space::PooledDevice => match device.allocators().device_pool() {
            Some(pool) => {
                // SAFETY: the stream and the pool live as long as `home`.
                let address = unsafe { queue.driver.allocate_on(queue.handle, pool, bytes) }?;
                Ok(address.map(from(Source::DevicePool(pool))))
            }
            None => from_driver(Kind::Device),
        },
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.is_held_by_capture() {
            return postpone(self.take());
        }
        // If the wait fails, work may still use the memory, so it is leaked.
        if self.give_back().is_ok() {
            self.device()
                .allocators()
                .counter(self.placement.space)
                .subtract(self.source.counted(self.bytes));
        }
    }
}
