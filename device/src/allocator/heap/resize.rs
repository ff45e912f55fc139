//! Changing the length of a large block where it lies.

use super::counts::Counts;
use super::gate::Gate;
use super::pool::{PagePool, Run};
use super::slab::Slab;
use crate::Warp;
use crate::atomic::Order::Relaxed;

/// Makes the live large block of `old` pages one of `new`, unless the pages after it are taken.
#[inline(always)]
pub fn resize(block: Slab, old: u32, new: u32) -> bool {
    let (memory, first) = (block.memory, block.page);
    let (pool, counts) = (PagePool(memory), Counts(memory));
    if new > memory.layout.pages() - first {
        return false;
    }
    let set_length = || {
        (block.word()).add(u64::from(new).wrapping_sub(old.into()), Relaxed);
        counts.leave_census(old);
        counts.enter_census(new);
    };
    if new < old {
        set_length();
        counts.remove_pages(old - new, true);
        pool.release(Run { first, len: old }.after(new));
    } else if new > old {
        if !Gate(memory).enter(Warp::alone()) {
            return false;
        }
        let wanted = Run { first, len: new }.after(old);
        let len = pool.claim(wanted, false).0.len;
        if len == wanted.len {
            set_length();
            counts.note_peak(counts.add_pages(len, true));
            pool.unlist(wanted, Warp::alone().lanes());
        } else {
            pool.put_back(Run { len, ..wanted });
        }
        Gate(memory).leave(Warp::alone());
        return len == wanted.len;
    }
    true
}
