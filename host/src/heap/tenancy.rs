//! What a reset of a heap would leave dangling.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::{Error, Result};

/// Shared by a heap and its modules.
#[derive(Default)]
pub(super) struct Tenancy {
    leases: AtomicUsize,
    resets: AtomicUsize,
}

/// Held by a buffer that owns blocks of the heap, from before it has any.
pub(crate) struct Lease(Arc<Tenancy>);

impl Tenancy {
    #[inline]
    pub fn resets(&self) -> usize {
        self.resets.load(SeqCst)
    }

    /// Refuses a reset, or counts it. The caller has the heap's memory to itself.
    pub fn note_reset(&self) -> Result<()> {
        match self.leases.load(SeqCst) {
            0 => self.resets.fetch_add(1, SeqCst),
            leases => return Err(Error::HeapInUse(leases)),
        };
        Ok(())
    }
}

impl Lease {
    pub(super) fn of(tenancy: &Arc<Tenancy>) -> Self {
        tenancy.leases.fetch_add(1, SeqCst);
        Self(tenancy.clone())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, SeqCst);
    }
}
