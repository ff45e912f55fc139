//! Each thread builds a linked list, and a later kernel frees it node by node.

use core::ptr::null_mut;

use slabheap_device::{Heap, kernel};

use super::allocator::{Allocator, Collection, Floor, Slabheap, Vendor};
use super::entry;
use crate::audit::{GRANULE, Tally, is_aligned};

/// The nodes in each thread's list.
pub const NODES: u32 = 16;

/// The bytes that are asked for a node.
pub const NODE_SIZE: u32 = size_of::<Node>() as u32;

/// The bytes that the floor sets aside for a node.
pub const NODE_STRIDE: usize = size_of::<Node>().next_multiple_of(GRANULE as usize);

#[repr(C)]
struct Node {
    next: *mut Node,
    owner: u64,
    step: u64,
}

/// Differs between rounds, so that a node left from an earlier one does not pass.
#[inline(always)]
fn owner(thread: u32, round: u32) -> u64 {
    u64::from(round) << 32 | u64::from(thread)
}

/// # Safety
/// `heads` holds `len` words and `tally` is valid. For the floor, `spare` has [`NODE_STRIDE`] bytes
/// for each node.
#[inline(always)]
unsafe fn build<A: Allocator>(
    heap: Heap,
    (heads, len): (*mut u64, u32),
    round: u32,
    spare: *mut u8,
    tally: *mut Tally,
) {
    let Some(thread) = entry(len, 0) else {
        return;
    };
    let mut next = null_mut();
    for step in 0..u64::from(NODES) {
        let index = step * u64::from(len) + u64::from(thread);
        let node = A::boxed::<Node>(heap, spare.wrapping_add(index as usize * NODE_STRIDE));
        if node.is_null() {
            // SAFETY: the caller's contract.
            unsafe { super::count(&raw mut (*tally).nulls) };
        } else {
            let owner = owner(thread, round);
            // SAFETY: just allocated.
            unsafe { node.write(Node { next, owner, step }) };
            next = node;
        }
    }
    // SAFETY: the index is below `len`, and this thread's alone.
    unsafe { *heads.add(thread as usize) = next as u64 };
}

/// # Safety
/// `heads` holds `len` intact lists from `A`.
#[inline(always)]
unsafe fn free<A: Allocator>(heap: Heap, heads: *const u64, len: u32) {
    let Some(thread) = entry(len, 0) else {
        return;
    };
    // SAFETY: the caller's contract, and no other thread has this list.
    unsafe {
        let mut node = *heads.add(thread as usize) as *mut Node;
        while !node.is_null() {
            let next = (*node).next;
            A::unbox(heap, node);
            node = next;
        }
    }
}

/// Walks each list, and counts its nodes, the misaligned ones, and the lists that were overwritten.
#[kernel]
pub unsafe fn list_verify(heads: *const u64, len: u32, round: u32, out: *mut Tally) {
    let visit = |thread, head, tally: &mut Tally| {
        let (mut node, mut later_step) = (head as *const Node, u64::from(NODES));
        while !node.is_null() {
            tally.misaligned += u64::from(!is_aligned(node as u64));
            // SAFETY: the head is live, as is what an intact node links to.
            let found = unsafe { node.read() };
            // Steps only fall, which also ends a walk around a cycle.
            if found.owner != owner(thread, round) || found.step >= later_step {
                tally.overlaps += 1;
                return;
            }
            tally.blocks += 1;
            (node, later_step) = (found.next, found.step);
        }
    };
    // SAFETY: the launch passes `len` heads and a tally.
    unsafe { crate::audit::survey(heads, len, out, visit) }
}

macro_rules! list_kernels {
    ($allocator:ty: $build:ident $(($($a:tt)*))?, $free:ident $(($($b:tt)*))?) => {
        /// Each thread builds a list of [`NODES`] nodes and stores its head. Counts the nulls.
        #[kernel($($($a)*)?)]
        pub unsafe fn $build(
            heap: Heap,
            heads: *mut u64,
            len: u32,
            round: u32,
            spare: *mut u8,
            tally: *mut Tally,
        ) {
            // SAFETY: the launch passes `len` heads, a tally, and the floor's memory.
            unsafe { build::<$allocator>(heap, (heads, len), round, spare, tally) }
        }

        /// Each thread frees the nodes of one list.
        #[kernel($($($b)*)?)]
        pub unsafe fn $free(heap: Heap, heads: *const u64, len: u32) {
            // SAFETY: the launch passes `len` intact lists.
            unsafe { free::<$allocator>(heap, heads, len) }
        }
    };
}

list_kernels!(Slabheap: bench_list_build(max_registers = 40), bench_list_free(max_registers = 32));
list_kernels!(Collection: box_list_build(max_registers = 40), box_list_free(max_registers = 32));
list_kernels!(Vendor: vendor_list_build, vendor_list_free);
list_kernels!(Floor: floor_list_build, floor_list_free);
