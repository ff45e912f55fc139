//! A driver's stream, and how much of its work is known to be done.
//!
//! Recording an event after each operation would double its cost. So work is only numbered, and an
//! event is recorded when another stream turns out to need it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::Result;
use crate::driver::{Driver, Handle};

pub(crate) struct Queue {
    pub driver: Arc<dyn Driver>,
    pub handle: Handle,
    issued: AtomicU64,
    done: AtomicU64,
    /// What keeps the stream alive, if another library created it.
    owner: Option<Box<dyn Send + Sync>>,
}

/// The number of a piece of work on its queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl Queue {
    pub fn new(driver: &Arc<dyn Driver>) -> Result<Arc<Self>> {
        Ok(Self::over(driver, driver.create_stream()?, None))
    }

    pub fn over(
        driver: &Arc<dyn Driver>,
        handle: Handle,
        owner: Option<Box<dyn Send + Sync>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            driver: driver.clone(),
            handle,
            issued: 0.into(),
            done: 0.into(),
            owner,
        })
    }

    /// Numbers work that the driver has already accepted.
    #[inline]
    pub fn issue_ticket(&self) -> Ticket {
        Ticket(self.issued.fetch_add(1, AcqRel) + 1)
    }

    /// Whether a synchronisation has shown the work to be done.
    #[inline]
    pub fn is_known_done(&self, ticket: Ticket) -> bool {
        ticket.0 <= self.done.load(Acquire)
    }

    /// Whether the driver says that all work is done.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.driver.stream_is_idle(self.handle) }
    }

    pub fn synchronize(&self) -> Result<()> {
        let issued = self.issued.load(Acquire);
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.driver.synchronize_stream(self.handle) }?;
        self.done.fetch_max(issued, AcqRel);
        Ok(())
    }

    /// Makes later work here wait for what is now on `leader`, a queue of the same back end.
    pub fn follow(&self, leader: &Self) -> Result<()> {
        let event = leader.driver.create_event()?;
        // SAFETY: all three handles are alive, and a wait outlasts the event that it was made from.
        unsafe {
            let waited = (leader.driver.record_event(leader.handle, event))
                .and_then(|()| self.driver.wait_for_event(self.handle, event));
            waited.and(leader.driver.destroy_event(event))
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owner.is_none() {
            // SAFETY: the stream is not used again.
            let _ = unsafe { self.driver.destroy_stream(self.handle) };
        }
    }
}
