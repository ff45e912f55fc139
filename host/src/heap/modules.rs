//! A heap as the home of modules' collections.

use std::sync::Arc;

use bytemuck::Pod;
use slabheap_device::RawVec;

use super::{Heap, Lease};
use crate::checked::Checks;
use crate::module::Home;
use crate::{Image, MemoryUse, Module, Result};

impl Heap {
    /// Loads `image` with this heap as its global allocator.
    ///
    /// Any number of modules can share a heap, and one image can be loaded on several. Each launch
    /// from the module counts as a use of the heap, and the module keeps the heap's memory
    /// allocated. Otherwise this is [`Device::load`](crate::Device::load).
    ///
    /// ```no_run
    /// # fn run(device: &slabheap::Device, kernels: &slabheap::Image) -> slabheap::Result<()> {
    /// let heap = device.growing_heap()?;
    /// let module = heap.load(kernels)?;
    /// // Launch kernels that use `Vec` here.
    /// assert_eq!(heap.stats()?.live_blocks, 0);
    /// # Ok(()) }
    /// ```
    pub fn load(&self, image: &Image) -> Result<Module> {
        self.load_with(image, None)
    }

    pub(crate) fn load_with(&self, image: &Image, checks: Option<Arc<Checks>>) -> Result<Module> {
        let heap = Self {
            // SAFETY: a module only queues uses of its heap and copies from it.
            memory: unsafe { self.memory.alias() },
            grower: self.grower.clone(),
            range: self.range.clone(),
            tenancy: self.tenancy.clone(),
            ..*self
        };
        let home = Home {
            heap,
            checks,
            resets: self.tenancy.resets(),
        };
        Module::load(self.memory.device(), image, Some(home))
    }

    /// Copies out a `Vec` that a kernel built on this heap. The original stays allocated.
    ///
    /// # Safety
    /// `vec` came from a kernel's `Vec`, which has not been changed or dropped since.
    pub unsafe fn read_vec<T: Pod>(&self, vec: RawVec<T>) -> Result<Vec<T>> {
        if vec.is_empty() || size_of::<T>() == 0 {
            return Ok(bytemuck::zeroed_vec(vec.len()));
        }
        // SAFETY: the caller's contract.
        unsafe { self.read(vec.address(), vec.len()) }
    }
}

impl Home {
    /// Whether a reset may have left the module's statics dangling.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.heap.tenancy.resets() != self.resets
    }

    /// Keeps the heap from being reset.
    pub fn lease(&self) -> Lease {
        Lease::of(&self.heap.tenancy)
    }

    /// What each launch from the module uses: it shares the heap, but has a ledger to itself.
    pub fn uses(&self) -> impl Iterator<Item = MemoryUse<'_>> + Clone {
        let ledger = self.checks.iter().map(|checks| checks.ledger.shared_use());
        std::iter::once(self.heap.memory.shared_use()).chain(ledger.map(MemoryUse::exclusive))
    }
}
