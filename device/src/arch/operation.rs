//! The operations behind [`Atomic`](crate::atomic::Atomic), which work on any memory.

use bytemuck::Pod;

/// What is done to a word of 32 or 64 bits. The builder writes each of them for the GPUs.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named as the methods of `Atomic` are")]
pub enum Operation {
    Load,
    Store,
    CompareExchange,
    Swap,
    Add,
    And,
    Or,
    Xor,
    Min,
    Max,
    SignedMin,
    SignedMax,
    FloatAdd,
    FloatMin,
    FloatMax,
}

impl Operation {
    /// One number for it and an `order`.
    #[inline(always)]
    pub const fn selector(self, order: super::Order) -> u32 {
        self as u32 * 4 + order as u32
    }
}

/// `u32` or `u64`.
pub trait Bits: Pod + Eq + super::AtomicWord {}

impl Bits for u32 {}
impl Bits for u64 {}

/// Performs `operation` with its operand and the value that it expects, and returns the old word.
/// A store returns anything.
///
/// # Safety
/// `address` is a valid word, to which no other access is made meanwhile that is not atomic.
#[inline(always)]
pub unsafe fn atomic<B: Bits>(
    address: *mut B,
    operation: Operation,
    operands: [B; 2],
    order: super::Order,
) -> B {
    // SAFETY: the caller's contract.
    unsafe { B::perform(address, operation, operands, order) }
}
