//! What a CPU image tells the simulator's sanitizer. In any other build, all of this is nothing.
//!
//! LLVM's thread sanitizer puts a call before each access, and in place of each atomic. The image
//! passes those on through its [`Hooks`].

#[cfg(slabheap_sanitizer)]
mod calls;

#[cfg(slabheap_sanitizer)]
pub(super) use calls::machine;

use super::machine::Machine;

/// Whether this is an image that reports its accesses.
pub const IS_ON: bool = cfg!(slabheap_sanitizer);

/// Such an image exports an [`Install`] under this name.
pub const INSTALL_SYMBOL: &str = "slabheap_install_hooks";

/// Takes the hooks, and writes where the image starts and ends.
pub type Install = extern "C" fn(&'static Hooks, &mut [usize; 2]);

/// Where this crate's source is, so that a report can name the user's line instead.
pub const SOURCE_DIR: &str = env!("CARGO_MANIFEST_DIR");

/// An access that is not atomic.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Plain {
    Read,
    Write,
    VolatileRead,
}

/// One of `core`'s atomic operations.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Change {
    Load,
    Store,
    Swap,
    CompareExchange,
    Add,
    Sub,
    And,
    Or,
    Xor,
    Nand,
}

/// An atomic access. Its orderings are numbered as C's are.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct AtomicAccess {
    pub address: usize,
    pub size: usize,
    pub change: Change,
    pub operand: u64,
    pub expected: u64,
    pub order: u32,
    pub failure_order: u32,
}

/// What the allocator says of itself.
#[repr(C, u8)]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "addresses and bytes")]
pub enum Note {
    /// The accesses that follow are neither checked, nor do they order anything.
    Unwatched,
    /// That is over.
    Watched,
    /// The thread has a new block, with so many bytes of `guard` on each side.
    Allocated {
        start: usize,
        size: usize,
        guard: usize,
    },
    /// A block has been resized where it lies.
    Resized { start: usize, size: usize },
    /// The thread is about to free a block.
    Freeing { start: usize },
}

/// A place in a function, and that function's frame pointer.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Caller {
    pub address: usize,
    pub frame: usize,
}

/// The host's side.
#[repr(C)]
pub struct Hooks {
    /// Takes the place of the one that other images are given.
    pub machine: &'static Machine,
    /// The thread is about to access so many bytes at an address.
    pub plain: extern "C-unwind" fn(Caller, usize, usize, Plain),
    /// Performs an atomic access, and returns the old value.
    pub atomic: unsafe extern "C-unwind" fn(Caller, &AtomicAccess) -> u64,
    /// A fence with this ordering.
    pub fence: extern "C-unwind" fn(u32),
    /// The allocator has something to say.
    pub note: extern "C-unwind" fn(Caller, Note),
}

/// Passes on what `make` gives. A note that is made while [`Unwatched`] is ignored, so that only the
/// outermost allocator describes a block.
#[inline(always)]
pub(crate) fn note(make: impl FnOnce() -> Note) {
    cfg_select! {
        slabheap_sanitizer => calls::note(make()),
        _ => drop(make),
    }
}

/// While this lives, the thread is in the allocator or the runtime. Their atomics would otherwise
/// order every two threads that allocate, and so hide the races of those.
pub(crate) struct Unwatched(());

impl Unwatched {
    #[inline(always)]
    pub fn begin() -> Self {
        note(|| Note::Unwatched);
        Self(())
    }
}

impl Drop for Unwatched {
    #[inline(always)]
    fn drop(&mut self) {
        note(|| Note::Watched);
    }
}
