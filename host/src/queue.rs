//! A driver's stream, and how much of its work is known to be done.
//!
//! Recording an event after each operation would double its cost. So work is only numbered, and an
//! event is recorded when another stream turns out to need it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::driver::{Driver, Handle};

/// How long to wait for kernels that the caller did not ask to wait for. One may be persistent.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);

pub(crate) struct Queue {
    pub driver: Arc<dyn Driver>,
    pub handle: Handle,
    issued: AtomicU64,
    done: AtomicU64,
    /// Whether another library may have its handle, and so may capture it.
    is_exposed: AtomicBool,
    /// What keeps the stream alive, if another library created it.
    owner: Option<Box<dyn Send + Sync>>,
}

/// The number of a piece of work on its queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl Ticket {
    /// Stands for work that is known to be done.
    pub const DONE: Self = Self(0);
}

/// Passes the time between two polls, or says that `deadline` has come.
pub(crate) fn pause_before(deadline: Instant) -> bool {
    let has_time = Instant::now() < deadline;
    if has_time {
        thread::sleep(Duration::from_micros(10));
    }
    has_time
}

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
            is_exposed: owner.is_some().into(),
            owner,
        })
    }

    /// The handle, for another library.
    #[inline]
    pub fn expose(&self) -> Handle {
        self.is_exposed.store(true, Relaxed);
        self.handle
    }

    /// Whether another library is capturing it, so that it can be neither waited for nor queried.
    #[inline]
    pub fn is_capturing(&self) -> bool {
        // SAFETY: the stream lives as long as `self`.
        self.is_exposed.load(Relaxed) && unsafe { self.driver.stream_is_capturing(self.handle) }
    }

    /// Numbers work that the driver has already accepted.
    #[inline]
    pub fn issue_ticket(&self) -> Ticket {
        Ticket(self.issued.fetch_add(1, AcqRel) + 1)
    }

    /// The number of the latest work.
    #[inline]
    pub fn last_ticket(&self) -> Ticket {
        Ticket(self.issued.load(Acquire))
    }

    /// Whether a synchronisation has shown the work to be done.
    #[inline]
    pub fn is_known_done(&self, ticket: Ticket) -> bool {
        ticket.0 <= self.done.load(Acquire)
    }

    /// Whether its work may not have ended, as far as the driver knows without asking the device.
    #[inline]
    pub fn may_be_running(&self) -> bool {
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.driver.may_be_running(self.handle) }
    }

    /// Whether the driver says that all work is done.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.driver.stream_is_idle(self.handle) }
    }

    /// Whether the work can be shown to be done without waiting.
    #[inline]
    pub fn is_done(&self, ticket: Ticket) -> bool {
        self.is_known_done(ticket) || (!self.is_capturing() && self.is_idle().unwrap_or(false))
    }

    /// Waits for the work so far until `deadline`, and says whether it is done.
    pub fn drains_by(&self, deadline: Instant) -> bool {
        // The CPU back end runs transfers only when they are waited for.
        if self.driver.vendor_context().is_none() {
            return self.synchronize().is_ok();
        }
        let ticket = self.last_ticket();
        while !self.is_done(ticket) {
            if !pause_before(deadline) {
                return false;
            }
        }
        true
    }

    /// Copies, and waits for the copy.
    ///
    /// # Safety
    /// Both ranges are allocated, and free of conflicting use.
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's contract, and the copy is done before this returns.
        unsafe { self.driver.copy(self.handle, to, from, bytes) }?;
        self.synchronize()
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
            let _relaxed = self.driver.relax_capture();
            // SAFETY: the stream is not used again.
            let _ = unsafe { self.driver.destroy_stream(self.handle) };
        }
    }
}
