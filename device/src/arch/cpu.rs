//! The CPU: every operation is a call to the installed [`Machine`].

use core::panic::Location;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use super::Dim3;
use super::Mask;
use super::machine::{Access, Collective, Machine, Place};
use super::{Order, Update};

pub const CALLS_THE_HOST: bool = true;

static MACHINE: AtomicPtr<Machine> = AtomicPtr::new(ptr::null_mut());

/// Makes `machine` play the GPU for this copy of the crate. A CPU image exports this function.
#[cfg_attr(slabheap_image, unsafe(no_mangle))]
pub extern "C" fn slabheap_install(machine: &'static Machine) {
    MACHINE.store(ptr::from_ref(machine).cast_mut(), Ordering::Release);
}

pub(super) fn machine() -> &'static Machine {
    // SAFETY: only static references are stored.
    let machine = unsafe { MACHINE.load(Ordering::Acquire).as_ref() };
    machine.expect("device code was called outside a kernel")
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

pub fn block_broadcast(sends: bool, value: u64) -> u64 {
    (machine().barrier)(if sends { value } else { 0 })
}

pub fn spin() {
    (machine().pause)();
}

pub fn sleep() {
    spin();
}

pub unsafe fn load(address: *mut u64, order: Order) -> u64 {
    // SAFETY: the caller passes a valid word.
    unsafe { (machine().access)(address, Access::Load, order) }
}

pub unsafe fn store(address: *mut u64, value: u64, order: Order) {
    // SAFETY: as for `load`.
    unsafe { (machine().access)(address, Access::Store(value), order) };
}

pub unsafe fn fetch_update(address: *mut u64, update: Update, operand: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    unsafe { (machine().access)(address, Access::Update(update, operand), order) }
}

pub unsafe fn compare_exchange(address: *mut u64, expected: u64, new: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    unsafe { (machine().access)(address, Access::CompareExchange(expected, new), order) }
}

pub unsafe fn load_host(address: *mut u64) -> u64 {
    // SAFETY: as for `load`.
    unsafe { load(address, Order::Relaxed) }
}

pub unsafe fn store_host(address: *mut u64, value: u64) {
    // SAFETY: as for `load`.
    unsafe { store(address, value, Order::Relaxed) }
}

pub fn fence() {
    (machine().fence)();
}

/// The precompiled `core` names it, but nothing in an image unwinds.
#[cfg(slabheap_image)]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
