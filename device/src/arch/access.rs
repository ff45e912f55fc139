//! The kinds of atomic access that every target provides.

/// What an operation orders, as in `core::sync::atomic::Ordering`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Nothing but the word itself.
    Relaxed,
    /// Later accesses stay after the read.
    Acquire,
    /// Earlier accesses stay before the write. On a GPU this costs a fence.
    Release,
    /// Both.
    AcqRel,
}

impl Order {
    /// Whether the operation's read acquires.
    #[inline(always)]
    pub const fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcqRel)
    }

    /// Whether the operation's write releases.
    #[inline(always)]
    pub const fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcqRel)
    }
}

/// How a read-modify-write operation combines the word with its operand.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Replaces it.
    Swap,
    /// Adds, wrapping.
    Add,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Unsigned minimum.
    Min,
    /// Unsigned maximum.
    Max,
}

impl Update {
    /// The word's new value.
    pub fn apply(self, word: u64, operand: u64) -> u64 {
        match self {
            Self::Swap => operand,
            Self::Add => word.wrapping_add(operand),
            Self::And => word & operand,
            Self::Or => word | operand,
            Self::Min => word.min(operand),
            Self::Max => word.max(operand),
        }
    }
}
