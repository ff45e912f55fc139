//! Atomics on the CPU.

use core::sync::atomic::{self, AtomicU32, AtomicU64, Ordering};

use super::machine::Access;
use super::target::{installed, machine};
use super::{Operation, Order, Update, sanitizer};

/// A word that the target can work on atomically.
pub trait AtomicWord: Sized {
    unsafe fn perform(address: *mut Self, what: Operation, with: [Self; 2], order: Order) -> Self;
}

macro_rules! words {
    ($($word:ident $signed:ident $float:ident $cell:ident;)*) => {$(
        impl AtomicWord for $word {
            /// Also outside a kernel, so that a structure of atomics can be tested by itself.
            unsafe fn perform(address: *mut Self, what: Operation, with: [Self; 2], order: Order) -> Self {
                let [operand, expected] = with;
                let signed = |old: Self, by: fn($signed, $signed) -> $signed| {
                    by(old.cast_signed(), operand.cast_signed()).cast_unsigned()
                };
                let float = |old, by: fn($float, $float) -> $float| {
                    by($float::from_bits(old), $float::from_bits(operand)).to_bits()
                };
                let new = |old: Self| match what {
                    Operation::Store | Operation::Swap => Some(operand),
                    Operation::CompareExchange => (old == expected).then_some(operand),
                    Operation::Load => None,
                    Operation::Add => Some(old.wrapping_add(operand)),
                    Operation::And => Some(old & operand),
                    Operation::Or => Some(old | operand),
                    Operation::Xor => Some(old ^ operand),
                    Operation::Min => Some(old.min(operand)),
                    Operation::Max => Some(old.max(operand)),
                    Operation::SignedMin => Some(signed(old, Ord::min)),
                    Operation::SignedMax => Some(signed(old, Ord::max)),
                    Operation::FloatAdd => Some(float(old, |a, b| a + b)),
                    Operation::FloatMin => Some(float(old, $float::min)),
                    Operation::FloatMax => Some(float(old, $float::max)),
                };
                // A sanitizer hears of `core`'s atomics by itself.
                let machine = installed().filter(|_| !sanitizer::IS_ON);
                machine.inspect(|machine| (machine.fence)());
                // SAFETY: the caller passes a valid word.
                let cell = unsafe { $cell::from_ptr(address) };
                let (read, write, both) = orderings(order);
                let old = match what {
                    Operation::Store if sanitizer::IS_ON => return (cell.store(operand, write), 0).1,
                    Operation::Add => cell.fetch_add(operand, both),
                    _ => cell.try_update(both, read, new).unwrap_or_else(|old| old),
                };
                if new(old).is_some_and(|new| new != old) {
                    machine.inspect(|machine| (machine.wrote)());
                }
                old
            }
        }
    )*};
}

words! {
    u32 i32 f32 AtomicU32;
    u64 i64 f64 AtomicU64;
}

/// For a read, for a write, and for an update.
fn orderings(order: Order) -> (Ordering, Ordering, Ordering) {
    use Ordering::{AcqRel, Acquire, Relaxed, Release};
    match order {
        Order::Relaxed => (Relaxed, Relaxed, Relaxed),
        Order::Acquire => (Acquire, Relaxed, Acquire),
        Order::Release => (Relaxed, Release, Release),
        Order::AcqRel => (Acquire, Release, AcqRel),
    }
}

/// # Safety
/// `address` is a valid word.
unsafe fn access(address: *mut u64, access: Access, order: Order) -> u64 {
    let (what, with) = match access {
        // SAFETY: the caller's contract.
        _ if !sanitizer::IS_ON => return unsafe { (machine().access)(address, access, order) },
        Access::Load => (Operation::Load, [0; 2]),
        Access::Store(value) => (Operation::Store, [value; 2]),
        Access::CompareExchange(expected, new) => (Operation::CompareExchange, [new, expected]),
        Access::Update(update, operand) => (update.into(), [operand; 2]),
    };
    // SAFETY: the caller's contract.
    unsafe { u64::perform(address, what, with, order) }
}

impl From<Update> for Operation {
    fn from(update: Update) -> Self {
        match update {
            Update::Swap => Self::Swap,
            Update::Add => Self::Add,
            Update::And => Self::And,
            Update::Or => Self::Or,
            Update::Min => Self::Min,
            Update::Max => Self::Max,
        }
    }
}

pub unsafe fn load(address: *mut u64, order: Order) -> u64 {
    // SAFETY: the caller passes a valid word.
    unsafe { access(address, Access::Load, order) }
}

pub unsafe fn store(address: *mut u64, value: u64, order: Order) {
    // SAFETY: as for `load`.
    unsafe { access(address, Access::Store(value), order) };
}

pub unsafe fn fetch_update(address: *mut u64, update: Update, operand: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    unsafe { access(address, Access::Update(update, operand), order) }
}

pub unsafe fn compare_exchange(address: *mut u64, expected: u64, new: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    unsafe { access(address, Access::CompareExchange(expected, new), order) }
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
    match sanitizer::IS_ON {
        true => atomic::fence(Ordering::AcqRel),
        false => (machine().fence)(),
    }
}
