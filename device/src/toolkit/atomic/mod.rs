//! Atomics and fences at device scope.
//!
//! `core`'s work too, but have system scope, which makes every ordering but `Relaxed` slower.

mod scalar;
mod word;

pub use self::scalar::{Atomic, AtomicCell, Scalar};
pub use self::word::Word;
use crate::arch;
pub use crate::arch::{Order, Update};

/// An acquire and release fence.
#[inline(always)]
pub fn fence() {
    arch::fence();
}
