//! The CPU: every operation is a call to the installed [`Machine`].

use core::panic::Location;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

use super::Dim3;
use super::Mask;
use super::machine::{Access, Collective, Machine, Place};
use super::{Operation, Order, Update};

pub const CALLS_THE_HOST: bool = true;

static MACHINE: AtomicPtr<Machine> = AtomicPtr::new(ptr::null_mut());

/// Makes `machine` play the GPU for this copy of the crate. A CPU image exports this function.
#[cfg_attr(slabheap_image, unsafe(no_mangle))]
pub extern "C" fn slabheap_install(machine: &'static Machine) {
    MACHINE.store(ptr::from_ref(machine).cast_mut(), Ordering::Release);
}

fn installed() -> Option<&'static Machine> {
    // SAFETY: only static references are stored.
    unsafe { MACHINE.load(Ordering::Acquire).as_ref() }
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

/// A word that the target can work on atomically.
pub trait AtomicWord: Sized {
    unsafe fn perform(address: *mut Self, what: Operation, with: [Self; 2], order: Order) -> Self;
}

macro_rules! words {
    ($($word:ident $signed:ident $float:ident $cell:ident;)*) => {$(
        impl AtomicWord for $word {
            /// Also outside a kernel, so that a structure of atomics can be tested by itself.
            unsafe fn perform(address: *mut Self, what: Operation, with: [Self; 2], _: Order) -> Self {
                let [operand, expected] = with;
                let signed = |old: Self, by: fn($signed, $signed) -> $signed| {
                    by(old.cast_signed(), operand.cast_signed()).cast_unsigned()
                };
                let float = |old, by: fn($float, $float) -> $float| {
                    by($float::from_bits(old), $float::from_bits(operand)).to_bits()
                };
                let new = |old: Self| match what {
                    Operation::Store | Operation::Swap => operand,
                    Operation::CompareExchange if old == expected => operand,
                    Operation::Load | Operation::CompareExchange => old,
                    Operation::Add => old.wrapping_add(operand),
                    Operation::And => old & operand,
                    Operation::Or => old | operand,
                    Operation::Xor => old ^ operand,
                    Operation::Min => old.min(operand),
                    Operation::Max => old.max(operand),
                    Operation::SignedMin => signed(old, Ord::min),
                    Operation::SignedMax => signed(old, Ord::max),
                    Operation::FloatAdd => float(old, |a, b| a + b),
                    Operation::FloatMin => float(old, $float::min),
                    Operation::FloatMax => float(old, $float::max),
                };
                installed().inspect(|machine| (machine.fence)());
                // SAFETY: the caller passes a valid word.
                let cell = unsafe { $cell::from_ptr(address) };
                let changed = |old| Some(new(old)).filter(|&new| new != old);
                let result = cell.try_update(Ordering::SeqCst, Ordering::SeqCst, changed);
                installed().filter(|_| result.is_ok()).inspect(|machine| (machine.wrote)());
                result.unwrap_or_else(|unchanged| unchanged)
            }
        }
    )*};
}

words! {
    u32 i32 f32 AtomicU32;
    u64 i64 f64 AtomicU64;
}

/// The precompiled `core` names it, but nothing in an image unwinds.
#[cfg(slabheap_image)]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
