//! What any address is.

use std::ops::Range;

use crate::{Coherence, Device, Result};

/// What the driver knows of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AddressInfo {
    /// Nothing: pageable memory, a stack, null, or no memory at all.
    Unregistered,
    /// Page-locked host memory.
    Pinned(Owner),
    /// A device's memory.
    Device(Owner),
    /// Managed memory, wherever it lies at present.
    Managed(Owner),
}

/// The allocation that an address lies in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The index of the device that it was allocated through.
    pub device: usize,
    /// Its addresses. For a pooled buffer they may be those of the pool's whole chunk.
    pub allocation: Range<u64>,
}

impl AddressInfo {
    /// The allocation, unless the address is unregistered.
    pub fn owner(&self) -> Option<&Owner> {
        match self {
            Self::Unregistered => None,
            Self::Pinned(owner) | Self::Device(owner) | Self::Managed(owner) => Some(owner),
        }
    }
}

impl Device {
    /// Says what `address` is, whichever device of this back end or library allocated it.
    ///
    /// ```
    /// # use slabheap::{AddressInfo, Device, Simulation, Space};
    /// # let device = Device::simulated(Simulation::default());
    /// let buffer = device.buffer::<u8>(Space::Managed, 100)?;
    /// assert!(matches!(device.address_info(buffer.address() + 99)?, AddressInfo::Managed(_)));
    /// assert_eq!(device.address_info(0)?, AddressInfo::Unregistered);
    /// # Ok::<(), slabheap::Error>(())
    /// ```
    pub fn address_info(&self, address: u64) -> Result<AddressInfo> {
        self.driver().address_info(address)
    }

    /// The coherence of the memory at `address`, or `None` where that does not apply: on CUDA, and
    /// to unregistered memory.
    pub fn coherence(&self, address: u64) -> Result<Option<Coherence>> {
        self.driver().coherence(address)
    }
}
