//! The CPU: every operation is a call to the installed [`Machine`].

use core::panic::Location;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering};

use super::Dim3;
use super::Mask;
pub use super::cpu_atomics::*;
use super::machine::{Collective, Machine, Place};

pub const CALLS_THE_HOST: bool = true;

static MACHINE: AtomicPtr<Machine> = AtomicPtr::new(ptr::null_mut());

/// Makes `machine` play the GPU for this copy of the crate. A CPU image exports this function.
#[cfg_attr(slabheap_image, unsafe(no_mangle))]
pub extern "C" fn slabheap_install(machine: &'static Machine) {
    MACHINE.store(ptr::from_ref(machine).cast_mut(), Ordering::Release);
}

pub(super) fn installed() -> Option<&'static Machine> {
    cfg_select! {
        // The sanitizer would take an atomic for the kernel's own.
        slabheap_sanitizer => Some(super::sanitizer::machine()),
        // SAFETY: only static references are stored.
        _ => unsafe { MACHINE.load(Ordering::Acquire).as_ref() },
    }
}

pub(super) fn machine() -> &'static Machine {
    installed().expect("device code was called outside a kernel")
}

fn place() -> Place {
    (machine().place)()
}

/// The thread's position in its block.
pub fn thread_idx() -> Dim3 {
    place().thread
}

/// The block's position in the grid.
pub fn block_idx() -> Dim3 {
    place().block
}

/// The extent of a block.
pub fn block_dim() -> Dim3 {
    place().block_dim
}

/// The extent of the grid, in blocks.
pub fn grid_dim() -> Dim3 {
    place().grid_dim
}

/// The id of the thread's multiprocessor. Ids may be sparse, and a thread's may change.
pub fn multiprocessor() -> u32 {
    place().multiprocessor
}

/// The multiprocessor's cycle count; on the CPU back end, a count of scheduling steps.
pub fn clock() -> u64 {
    (machine().clock)()
}

pub fn warp_width() -> u32 {
    place().warp_width
}

pub fn lane() -> u32 {
    place().lane
}

pub fn warp_slot() -> u32 {
    place().warp_slot
}

#[track_caller]
pub fn active() -> Mask {
    (machine().active)(ptr::from_ref(Location::caller()).addr())
}

pub fn sync_warp(lanes: Mask) {
    (machine().collective)(lanes, Collective::Sync);
}

pub fn ballot(lanes: Mask, vote: bool) -> Mask {
    (machine().collective)(lanes, Collective::Ballot(vote))
}

pub fn peers64(lanes: Mask, key: u64) -> Mask {
    (machine().collective)(lanes, Collective::Peers(key))
}

pub fn shuffle(lanes: Mask, value: u32, lane: u32) -> u32 {
    (machine().collective)(lanes, Collective::Shuffle(value, lane)) as u32
}

pub fn in_global<T>(pointer: NonNull<T>) -> NonNull<T> {
    pointer
}

pub fn sync_threads() {
    (machine().barrier)(0);
}

pub fn block_broadcast(sends: bool, value: u64) -> u64 {
    (machine().barrier)(if sends { value } else { 0 })
}

pub fn spin() {
    (machine().pause)();
}

pub fn sleep() {
    spin();
}

/// The precompiled `core` names it, but nothing in an image unwinds.
#[cfg(slabheap_image)]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
