//! A word of global memory, named by its address.

use crate::arch::{self, Order, Update};

/// A 64-bit word of global memory that threads share.
#[derive(Clone, Copy, Debug)]
pub struct Word(*mut u64);

macro_rules! updates {
    ($($update:ident: $fetching:ident $($blind:ident)?;)*) => {$(
        #[doc = concat!("Applies [`Update::", stringify!($update), "`] and returns the old value.")]
        #[inline(always)]
        pub fn $fetching(self, operand: u64, order: Order) -> u64 {
            // SAFETY: the contract of `at`.
            unsafe { arch::fetch_update(self.0, Update::$update, operand, order) }
        }
        $(
            #[doc = concat!("[`", stringify!($fetching), "`](Self::", stringify!($fetching), ")")]
            /// without waiting for the result. It can release, but not acquire.
            #[inline(always)]
            pub fn $blind(self, operand: u64, order: Order) {
                // SAFETY: the contract of `at`.
                unsafe { arch::update(self.0, Update::$update, operand, order) }
            }
        )?
    )*};
}

impl Word {
    /// The word at `address`.
    ///
    /// # Safety
    /// While the result is in use, `address` is aligned, lies in global memory, and is accessed
    /// atomically or not at all.
    #[inline(always)]
    pub const unsafe fn at(address: *mut u64) -> Self {
        Self(address)
    }

    /// Where the word is.
    #[inline(always)]
    pub const fn as_ptr(self) -> *mut u64 {
        self.0
    }

    /// Has the address computed here, so that a conditional operation on it needs no branch.
    #[inline(always)]
    pub(crate) fn settled(self) -> Self {
        Self(arch::opaque_pointer(self.0))
    }

    /// Reads the word.
    #[inline(always)]
    pub fn load(self, order: Order) -> u64 {
        // SAFETY: the contract of `at`.
        unsafe { arch::load(self.0, order) }
    }

    /// Writes the word.
    #[inline(always)]
    pub fn store(self, value: u64, order: Order) {
        // SAFETY: the contract of `at`.
        unsafe { arch::store(self.0, value, order) }
    }

    /// Writes `new` if the word holds `expected`, and returns what it held.
    #[inline(always)]
    pub fn compare_exchange(self, expected: u64, new: u64, order: Order) -> u64 {
        // SAFETY: the contract of `at`.
        unsafe { arch::compare_exchange(self.0, expected, new, order) }
    }

    updates! {
        Swap: swap;
        Add: fetch_add add;
        And: fetch_and and;
        Or: fetch_or or;
        Min: fetch_min min;
        Max: fetch_max max;
    }
}
