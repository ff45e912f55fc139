//! The stacks of simulated threads.
//!
//! ```text
//! | guard page | reserve | the size that was asked for |   <- grows this way
//! ```
//!
//! A thread that was ended inside the allocator would leave the heap half changed. So one that
//! enters it from the reserve is ended on entry, and only other code can reach the guard page.

use std::cell::RefCell;

use corosensei::stack::{DefaultStack, Stack};

use super::Fault;

/// Far more than the allocator's frames take, with the simulator's own below them.
const RESERVE: usize = 64 << 10;
/// Each stack is two mappings, and a process may have only some tens of thousands.
const MAX_SPARE: usize = 2048;

thread_local! {
    /// Only of the default size: a larger one may have much memory committed.
    static SPARE: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// The bytes of stack that a thread may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StackSize(usize);

impl StackSize {
    pub const DEFAULT: Self = Self(256 << 10);

    /// Never less than the default, since frames are larger here than on a GPU. `None` past 1 GiB.
    pub fn at_least(bytes: usize) -> Option<Self> {
        (bytes <= 1 << 30).then_some(Self(bytes.max(Self::DEFAULT.0)))
    }

    pub fn bytes(self) -> usize {
        self.0
    }

    pub(super) fn take(self) -> Result<DefaultStack, Fault> {
        let spare = SPARE.with_borrow_mut(|spare| spare.pop_if(|_| self == Self::DEFAULT));
        spare.map_or_else(
            || DefaultStack::new(self.0 + RESERVE).map_err(Fault::Stack),
            Ok,
        )
    }

    pub(super) fn give_back(self, stack: DefaultStack) {
        SPARE.with_borrow_mut(|spare| {
            if self == Self::DEFAULT && spare.len() < MAX_SPARE {
                spare.push(stack);
            }
        });
    }
}

/// Where a stack's guard page, its reserve and the whole of it end.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub guard_end: usize,
    pub reserve_end: usize,
    pub top: usize,
}

impl Limits {
    pub fn of(stack: &DefaultStack) -> Self {
        let guard_end = stack.limit().get() + page_size::get();
        Self {
            guard_end,
            reserve_end: guard_end + RESERVE,
            top: stack.base().get(),
        }
    }
}
