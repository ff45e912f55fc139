//! Memory for the crate's own use, which no statistic counts and no launch tracks.

use std::sync::Arc;

use crate::driver::{Driver, Kind};
use crate::{Coherence, Device, Error, Result, Space};

/// Its owner drops it only once the kernels that use it are done.
pub(crate) struct Untracked {
    driver: Arc<dyn Driver>,
    kind: Kind,
    pub address: u64,
}

impl Untracked {
    pub fn new(device: &Device, kind: Kind, coherence: Coherence, bytes: usize) -> Result<Self> {
        let driver = device.driver().clone();
        let address = driver.allocate(kind, coherence, bytes)?;
        let address = address.ok_or(Error::OutOfMemory {
            space: match kind {
                Kind::Pinned => Space::Pinned,
                Kind::Device => Space::Device,
                Kind::Managed => Space::Managed,
            },
            bytes: bytes as u128,
        })?;
        Ok(Self {
            driver,
            kind,
            address,
        })
    }
}

impl Drop for Untracked {
    fn drop(&mut self) {
        let _relaxed = self.driver.relax_capture();
        // SAFETY: the owner has waited for its kernels.
        let _ = unsafe { self.driver.free(self.kind, self.address) };
    }
}
