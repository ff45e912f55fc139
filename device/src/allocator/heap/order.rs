//! The heap's acquiring operations, which on NVIDIA GPUs leave the caller's L1 cache alone.
//!
//! An acquire there empties the multiprocessor's L1, which can double the time of a kernel that has
//! work of its own. The heap needs none of that: it reads its metadata from L2, and each access that
//! must follow an acquire depends on that operation's result. `docs/design.md` has the argument.

use crate::arch::ORDERS_BY_DEPENDENCE;
use crate::atomic::{Order, fence};

/// Acquires for the stores and atomics whose address or execution depends on the result.
pub const CONSUME: Order = match ORDERS_BY_DEPENDENCE {
    true => Order::Relaxed,
    false => Order::Acquire,
};

/// [`CONSUME`], and releases.
pub const CONSUME_RELEASE: Order = match ORDERS_BY_DEPENDENCE {
    true => Order::Release,
    false => Order::AcqRel,
};

/// Makes the lane's earlier relaxed updates [`CONSUME`], for a release that follows.
#[inline(always)]
pub fn consume_fence() {
    if !ORDERS_BY_DEPENDENCE {
        fence();
    }
}
