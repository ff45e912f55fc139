//! Buffers over memory that they do not allocate.

use std::sync::Arc;

use bytemuck::Pod;

use super::{Allocation, Growing, Owned};
use crate::{AddressInfo, Buffer, Device, Error, Result, Space};

impl Device {
    /// A buffer over the `len` elements at `address`, in device, managed or pinned memory that
    /// another library allocated. [`Heap::over`](crate::Heap::over) makes a heap of it.
    ///
    /// The buffer never frees the memory. It drops `owner` instead, after the work that uses it.
    ///
    /// ```
    /// # use slabheap::{Device, Heap, Simulation, Space};
    /// # let device = Device::simulated(Simulation::default());
    /// # let theirs = device.buffer::<u8>(Space::Device, 1 << 20)?;
    /// // SAFETY: `theirs` is initialised and idle, and keeps the memory allocated.
    /// let memory = unsafe { device.buffer_from_raw(theirs.address(), theirs.len(), theirs) }?;
    /// let heap = Heap::over(memory)?;
    /// # Ok::<(), slabheap::Error>(())
    /// ```
    ///
    /// # Safety
    /// The memory stays allocated until `owner` is dropped. No element is read before it is
    /// written, and other users of the memory do not race with the buffer's.
    pub unsafe fn buffer_from_raw<T: Pod>(
        &self,
        address: u64,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<T>> {
        const { assert!(size_of::<T>() > 0, "a buffer's elements must have a size") };
        let refusal = |problem| Error::ForeignMemory { address, problem };
        let (space, known) = match self.address_info(address)? {
            AddressInfo::Unregistered => return Err(refusal("the driver does not know it")),
            AddressInfo::Device(known) if known.device != self.index() => {
                return Err(refusal("it belongs to another device"));
            }
            AddressInfo::Device(known) => (Space::Device, known),
            AddressInfo::Managed(known) => (Space::Managed, known),
            AddressInfo::Pinned(_) if !self.driver().is_identity_mapped(address)? => {
                return Err(refusal(
                    "the host and the device have different addresses for it: allocate it pinned \
                     instead of registering it",
                ));
            }
            AddressInfo::Pinned(known) => (Space::Pinned, known),
        };
        if !address.is_multiple_of(align_of::<T>() as u64) {
            return Err(refusal("it is not aligned for the elements"));
        }
        let bytes = len as u128 * size_of::<T>() as u128;
        if u128::from(address) + bytes > known.allocation.end.into() {
            return Err(Error::Outside {
                address,
                bytes,
                bounds: known.allocation,
            });
        }
        let allocation = Allocation::foreign(
            self.default_stream(),
            space.with(self.coherence(address)?.unwrap_or_default()),
            address,
            bytes as usize,
            Box::new(owner),
        );
        Ok(Buffer::new(Owned(allocation), 0, len))
    }
}

impl Buffer<u8> {
    /// A buffer over `len` addresses that `owner` has reserved.
    ///
    /// # Safety
    /// Only bytes that the owner has mapped are ever accessed.
    pub(crate) unsafe fn growing(
        device: &Device,
        address: u64,
        len: usize,
        owner: Arc<dyn Growing>,
    ) -> Self {
        let allocation = Allocation::growing(device.default_stream(), address, len, owner);
        Self::new(Owned(allocation), 0, len)
    }
}
