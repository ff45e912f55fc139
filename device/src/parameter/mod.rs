//! The parameters by which a safe kernel writes, and what a launch passes for each.
//!
//! | The function takes | Its [`Signature`](crate::Signature) has |
//! |---|---|
//! | [`Out<T>`] | [`OutSpan<T>`] |
//! | [`OutChunks<T>`] | [`ChunkSpan<T>`] |
//! | [`OutVecs<T>`] | [`VecSpan<T>`] |
//! | [`OutBoxes<T>`] | [`BoxSpan<T>`] |
//! | [`Shared<T>`] | [`SharedSpan<T>`] |

mod boxes;
mod disjoint;
mod out;
mod shared;
mod taken;
#[doc(hidden)]
pub mod upkeep;
mod vecs;

use core::cell::Cell;
use core::ptr::NonNull;

pub use self::boxes::{BoxSpan, OnceBox, OutBoxes};
pub use self::disjoint::{Disjoint, Iter, Parts};
pub use self::out::{ChunkSpan, Out, OutChunks, OutSpan};
pub use self::shared::{Shared, SharedSpan};
pub use self::taken::Taken;
pub use self::vecs::{OutVecs, StoredVec, VecSpan};
use crate::arch;

/// One thread's run of a kernel. Parameters borrow it, so that none can be kept for a later launch.
#[doc(hidden)]
#[derive(Default)]
pub struct Scope {
    /// How much of the launch's shared memory the parameters so far have taken.
    shared_bytes: Cell<usize>,
}

/// A type that a kernel can take by value.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`, which every thread would own",
    note = "take a `Copy` type, a shared reference, or an output such as `Out<T>` or `OutVecs<T>`"
)]
pub trait Parameter {
    /// What a launch passes for it.
    type Passed: Copy;
    /// The type itself, with any borrow cut down to `'a`.
    type Received<'a>;

    /// # Safety
    /// Each thread of the launch makes this call once, in the order of the parameters, and the launch
    /// has kept the contract of `Passed`.
    unsafe fn receive(passed: Self::Passed, scope: &Scope) -> Self::Received<'_>;
}

impl<T: Copy> Parameter for T {
    type Passed = T;
    type Received<'a> = T;

    #[inline(always)]
    unsafe fn receive(passed: T, _: &Scope) -> T {
        passed
    }
}

/// `derive` would ask the same of `T`.
macro_rules! always_copy {
    ($($span:ident)*) => {$(
        impl<T> Clone for $span<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $span<T> {}
    )*};
}

always_copy!(OutSpan ChunkSpan VecSpan BoxSpan SharedSpan);

/// The start of a launch's buffer, which may be null if that is empty, as the compiler likes it best.
#[inline(always)]
pub(crate) fn start_of_buffer<T>(start: *mut T) -> *mut T {
    arch::in_global(NonNull::new(start).unwrap_or(NonNull::dangling())).as_ptr()
}
