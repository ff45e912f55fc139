//! Which queued work uses an allocation, and who must wait for it.
//!
//! The rule is Rust's own, carried into time: an exclusive use follows all earlier uses, and a
//! shared use follows the last exclusive one.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Allocation;
use crate::Result;
use crate::queue::{Queue, Ticket};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// A buffer's memory, as one piece of queued work uses it. See [`Arg`](crate::Arg).
#[derive(Clone, Copy)]
pub struct MemoryUse<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) access: Access,
}

struct Use {
    queue: Arc<Queue>,
    ticket: Ticket,
}

/// The uses of one allocation that may not have finished.
#[derive(Default)]
pub(super) struct Pending {
    exclusive: Option<Use>,
    /// The latest shared use on each queue since then. These queues already follow `exclusive`.
    shared: Vec<Use>,
}

impl MemoryUse<'_> {
    #[inline]
    pub(crate) fn exclusive(self) -> Self {
        Self {
            access: Access::Exclusive,
            ..self
        }
    }

    /// Puts conflicting work on other queues before whatever is queued next on `queue`.
    #[inline]
    pub(crate) fn order_before(self, queue: &Arc<Queue>) -> Result<()> {
        if self.allocation.last_use.covers(queue, self.access) {
            return Ok(());
        }
        self.allocation
            .pending
            .lock()
            .order_before(queue, self.access)
    }

    /// Remembers that work number `ticket` on `queue` makes this use.
    #[inline]
    pub(crate) fn note(self, queue: &Arc<Queue>, ticket: Ticket) {
        let mut pending = self.allocation.pending.lock();
        pending.note(queue, ticket, self.access);
        self.allocation.last_use.set(queue, self.access);
    }
}

/// The queue and access of the use that [`Pending`] noted last, readable without its lock. That
/// keeps the queue alive, so its address stands for no other.
#[derive(Default)]
pub(super) struct LastUse(AtomicUsize);

impl LastUse {
    #[inline]
    fn key(queue: &Arc<Queue>, access: Access) -> usize {
        Arc::as_ptr(queue).addr() | access as usize
    }

    #[inline]
    fn set(&self, queue: &Arc<Queue>, access: Access) {
        self.0.store(Self::key(queue, access), Release);
    }

    /// Whether `queue` already follows all that such an access must.
    #[inline]
    fn covers(&self, queue: &Arc<Queue>, access: Access) -> bool {
        let last = self.0.load(Acquire);
        last == Self::key(queue, access) || last == Self::key(queue, Access::Exclusive)
    }
}

impl Use {
    #[inline]
    fn is_on(&self, queue: &Arc<Queue>) -> bool {
        Arc::ptr_eq(&self.queue, queue)
    }

    #[inline]
    fn is_known_done(&self) -> bool {
        self.queue.is_known_done(self.ticket)
    }
}

impl Pending {
    /// The queues that the host must wait for before it touches the memory.
    #[inline]
    pub fn busy_queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.exclusive
            .iter()
            .chain(&self.shared)
            .filter(|earlier| !earlier.is_known_done())
            .map(|earlier| &earlier.queue)
    }

    #[inline]
    pub fn order_before(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let shared = match access {
            Access::Exclusive => &self.shared[..],
            Access::Shared if self.shared.iter().any(|earlier| earlier.is_on(queue)) => {
                return Ok(());
            }
            Access::Shared => &[],
        };
        (self.exclusive.iter().chain(shared))
            .filter(|earlier| !earlier.is_on(queue) && !earlier.is_known_done())
            .try_for_each(|earlier| queue.follow(&earlier.queue))
    }

    #[inline]
    pub fn note(&mut self, queue: &Arc<Queue>, ticket: Ticket, access: Access) {
        let earlier = match access {
            Access::Shared => self.shared.iter_mut().find(|earlier| earlier.is_on(queue)),
            Access::Exclusive => {
                self.shared.clear();
                self.exclusive
                    .as_mut()
                    .filter(|earlier| earlier.is_on(queue))
            }
        };
        if let Some(earlier) = earlier {
            // Two threads that share a stream may arrive here out of order.
            earlier.ticket = earlier.ticket.max(ticket);
            return;
        }
        let new = Use {
            queue: queue.clone(),
            ticket,
        };
        match access {
            Access::Exclusive => self.exclusive = Some(new),
            Access::Shared => {
                // Before the list grows, forget idle queues, or streams that are gone would pile up.
                if self.shared.len() == self.shared.capacity() {
                    self.shared
                        .retain(|earlier| !earlier.queue.is_done(earlier.ticket));
                }
                self.shared.push(new);
            }
        }
    }
}
