//! Keeping kernels off a heap or an arena while the host works on it.
//!
//! Kernels write to such memory through shared uses, and modules and graphs launch them without a
//! borrow of it. So the memory has a gate, which is shared while a launch is queued and held alone
//! for a step of the host's.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use parking_lot::{RwLock, RwLockWriteGuard};

use super::{Access, Allocation};
use crate::driver::Unit;
use crate::queue::{PATIENCE, Queue};
use crate::{Buffer, MemoryUse, Result};

thread_local! {
    /// The allocations whose gates this thread shares while it runs the user's code.
    static LENT: RefCell<Vec<*const Allocation>> = const { RefCell::new(Vec::new()) };
}

/// Memory that no kernel uses while this lives. Its transfers are behind no other work, and collect
/// no reports, so that no kernel's failure can cut a step short.
pub(crate) struct Exclusive<'a> {
    memory: &'a Buffer<u8>,
    _gate: Option<RwLockWriteGuard<'a, ()>>,
}

/// Calls `launch`, which queues kernels that make these `uses`, inside the gates of their memory.
#[inline]
pub(crate) fn through_gates<'a, R>(
    uses: impl Iterator<Item = MemoryUse<'a>> + Clone,
    launch: impl FnOnce() -> R,
) -> R {
    // Apart from the recursion, which cannot be inlined.
    match uses
        .clone()
        .any(|used| used.allocation.gate.get().is_some())
    {
        true => enter_gates(uses, launch),
        false => launch(),
    }
}

fn enter_gates<'a, R>(
    mut uses: impl Iterator<Item = MemoryUse<'a>> + Clone,
    launch: impl FnOnce() -> R,
) -> R {
    let Some((used, gate)) = uses.find_map(|used| Some((used, used.allocation.gate.get()?))) else {
        return launch();
    };
    let comes_again = (uses.clone()).any(|later| Arc::ptr_eq(later.allocation, used.allocation));
    if !comes_again {
        used.allocation.before_launch();
    }
    let _held = match used.access {
        _ if comes_again || is_lent(used.allocation) => (None, None),
        Access::Shared => (Some(gate.read()), None),
        // Or two threads' launches could each miss the other.
        Access::Exclusive => (None, Some(gate.write())),
    };
    enter_gates(uses, launch)
}

#[inline]
fn is_lent(allocation: &Arc<Allocation>) -> bool {
    let lent = LENT.try_with(|lent| lent.borrow().contains(&Arc::as_ptr(allocation)));
    lent.unwrap_or(false)
}

impl MemoryUse<'_> {
    /// [`through_gates`] for the user's code, which may itself launch on the memory or inspect it.
    pub(crate) fn lend<R>(self, launch: impl FnOnce() -> R) -> R {
        struct Loan;
        impl Drop for Loan {
            fn drop(&mut self) {
                LENT.with_borrow_mut(Vec::pop);
            }
        }
        through_gates([self].into_iter(), || {
            LENT.with_borrow_mut(|lent| lent.push(Arc::as_ptr(self.allocation)));
            let _loan = Loan;
            launch()
        })
    }
}

impl<T: Pod> Buffer<T> {
    /// Marks the memory as state that kernels update with atomics of device scope.
    pub(crate) fn add_gate(&self) {
        self.gate();
    }

    fn gate(&self) -> &RwLock<()> {
        self.holder.0.gate.get_or_init(RwLock::default)
    }
}

impl Buffer<u8> {
    /// Waits for all work on the memory and on its own stream, and keeps further kernels off it.
    pub(crate) fn exclusive(&self) -> Result<Exclusive<'_>> {
        let allocation = &self.holder.0;
        // Long waits are made with the gate open, since a kernel may run until another is launched.
        // Doubling the time for which it is shut keeps a stream of launches from starving the step.
        let mut patience = PATIENCE;
        loop {
            allocation.wait_for_other_streams(&allocation.home)?;
            allocation.home.finish()?;
            if let Some(exclusive) = self.exclusive_within(patience) {
                return Ok(exclusive);
            }
            // Or the launches that were held up might not get in before the gate shuts again.
            thread::sleep(PATIENCE / 10);
            patience *= 2;
        }
    }

    /// Like [`exclusive`](Self::exclusive), but `None` if the memory stays in use for this long.
    pub(crate) fn exclusive_within(&self, patience: Duration) -> Option<Exclusive<'_>> {
        let (allocation, deadline) = (&self.holder.0, Instant::now() + patience);
        let gate = match is_lent(allocation) {
            true => None,
            false => Some(self.gate().try_write_until(deadline)?),
        };
        let busy = allocation.busy_queues();
        (busy.iter().all(|queue| queue.drains_by(deadline))).then_some(Exclusive {
            memory: self,
            _gate: gate,
        })
    }

    /// Runs `step` with the memory to itself. That counts as a synchronisation, so a kernel's
    /// failure is returned in place of the result, but only once the step is complete.
    pub(crate) fn exclusively<R>(&self, step: impl FnOnce(&Exclusive) -> Result<R>) -> Result<R> {
        let result = step(&self.exclusive()?);
        self.device().collect_reports().and(result)
    }
}

impl Exclusive<'_> {
    /// Copies out these bytes, which are a whole number of values.
    pub fn read<T: Pod>(&self, bytes: Range<usize>) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(bytes.len() / size_of::<T>());
        let (from, len) = (self.address(bytes)?, size_of_val(&values[..]));
        // SAFETY: both sides have `len` bytes, which nothing else writes.
        let copied = unsafe { self.queue().copy(values.as_mut_ptr() as u64, from, len) };
        self.memory.device().explain(copied.map(|()| values))
    }

    /// Copies `values` in, from byte `start` on.
    ///
    /// # Safety
    /// No host slice is borrowed from the memory.
    pub unsafe fn write<T: Pod>(&self, start: usize, values: &[T]) -> Result<()> {
        let len = size_of_val(values);
        let to = self.address(start..start + len)?;
        // SAFETY: the caller's contract, and both sides have `len` bytes.
        let copied = unsafe { self.queue().copy(to, values.as_ptr() as u64, len) };
        self.memory.device().explain(copied)
    }

    /// Sets each range of bytes to the value beside it.
    ///
    /// # Safety
    /// As for [`write`](Self::write).
    pub unsafe fn fill(&self, fills: impl IntoIterator<Item = (Range<usize>, u8)>) -> Result<()> {
        let queue = self.queue();
        let mut fills = fills.into_iter().filter(|(bytes, _)| !bytes.is_empty());
        let queued = fills.try_for_each(|(bytes, byte)| {
            let (len, to) = (bytes.len(), self.address(bytes)?);
            // SAFETY: the caller's contract, and the fill is waited for below.
            unsafe { queue.driver.fill(queue.handle, to, Unit::Byte(byte), len) }
        });
        (self.memory.device()).explain(queue.synchronize().and(queued))
    }

    fn address(&self, bytes: Range<usize>) -> Result<u64> {
        Ok(self.memory.slice(bytes)?.address())
    }

    fn queue(&self) -> &Queue {
        self.memory.device().side_queue()
    }
}
