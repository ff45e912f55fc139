//! A device's two pools, and its count of bytes in each space.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::pinned_pool::PinnedPool;
use crate::driver::{Driver, Handle};
use crate::{Capabilities, Device, Result, Space};

/// One of a device's pools. Each keeps the memory that it has taken until it is trimmed, or a
/// request turns out not to fit in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// The pool behind [`Space::PooledPinned`].
    Pinned,
    /// The pool behind [`Space::PooledDevice`]. It is not the driver's default pool, whose settings
    /// belong to the application. On a device without pools, it allocates each buffer plainly.
    Device,
}

/// The bytes of a [`Pool`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoolUsage {
    /// The capacity of the buffers that it has handed out.
    pub used: usize,
    /// What it holds from the driver, in use or not.
    pub reserved: usize,
}

/// The bytes of capacity that a device's buffers have in one [`Space`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// At this moment.
    pub bytes: usize,
    /// The most so far.
    pub peak: usize,
}

#[derive(Default)]
pub(super) struct Counter {
    bytes: AtomicUsize,
    peak: AtomicUsize,
}

impl Counter {
    #[inline]
    pub fn add(&self, bytes: usize) {
        let now = self.bytes.fetch_add(bytes, Relaxed) + bytes;
        if now > self.peak.load(Relaxed) {
            self.peak.fetch_max(now, Relaxed);
        }
    }

    #[inline]
    pub fn subtract(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }
}

pub(crate) struct Allocators {
    driver: Arc<dyn Driver>,
    counters: [Counter; Space::ALL.len()],
    pub(super) pinned_pool: PinnedPool,
    /// Created on first use; `None` if the device cannot have one.
    device_pool: OnceLock<Option<Handle>>,
}

impl Allocators {
    pub fn new(driver: &Arc<dyn Driver>, capabilities: Capabilities) -> Self {
        Self {
            driver: driver.clone(),
            counters: Default::default(),
            pinned_pool: PinnedPool::new(driver.clone()),
            device_pool: if capabilities.memory_pools {
                OnceLock::new()
            } else {
                None.into()
            },
        }
    }

    #[inline]
    pub(super) fn counter(&self, space: Space) -> &Counter {
        &self.counters[space as usize]
    }

    #[inline]
    pub fn device_pool(&self) -> Option<Handle> {
        *self
            .device_pool
            .get_or_init(|| self.driver.create_pool().ok())
    }
}

impl Drop for Allocators {
    fn drop(&mut self) {
        if let Some(&Some(pool)) = self.device_pool.get() {
            let _relaxed = self.driver.relax_capture();
            // SAFETY: each allocation holds the device, so none is left.
            let _ = unsafe { self.driver.destroy_pool(pool) };
        }
    }
}

impl Device {
    /// The bytes in `space` of the buffers made through this device and its clones.
    pub fn usage(&self, space: Space) -> Usage {
        let counter = self.allocators().counter(space);
        let bytes = counter.bytes.load(Relaxed);
        Usage {
            bytes,
            peak: counter.peak.load(Relaxed).max(bytes),
        }
    }

    /// The used and reserved bytes of `pool`.
    pub fn pool_usage(&self, pool: Pool) -> Result<PoolUsage> {
        Ok(match pool {
            Pool::Pinned => PoolUsage {
                used: self.usage(Space::PooledPinned).bytes,
                reserved: self.allocators().pinned_pool.reserved(),
            },
            Pool::Device => {
                let used = self.usage(Space::PooledDevice).bytes;
                let reserved = match self.allocators().device_pool() {
                    // SAFETY: the pool lives as long as the device.
                    Some(pool) => unsafe { self.driver().pool_reserved(pool) }?,
                    None => used,
                };
                PoolUsage { used, reserved }
            }
        })
    }

    /// Gives the unused memory of `pool` back to the driver. This may wait for the device.
    ///
    /// ```
    /// # use slabheap::{Device, Pool, Simulation, Space};
    /// # let device = Device::simulated(Simulation::default());
    /// drop(device.buffer::<u8>(Space::PooledDevice, 1 << 20)?);
    /// assert!(device.pool_usage(Pool::Device)?.reserved >= 1 << 20);
    /// device.trim(Pool::Device)?;
    /// assert_eq!(device.pool_usage(Pool::Device)?.reserved, 0);
    /// # Ok::<(), slabheap::Error>(())
    /// ```
    pub fn trim(&self, pool: Pool) -> Result<()> {
        match pool {
            Pool::Pinned => self.allocators().pinned_pool.trim(),
            Pool::Device => self.allocators().device_pool().map_or(Ok(()), |pool| {
                // The driver releases only what the host has seen freed.
                self.finish()?;
                // SAFETY: the pool lives as long as the device.
                unsafe { self.driver().trim_pool(pool) }
            }),
        }
    }
}
