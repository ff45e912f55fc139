//! The interface between device code compiled for the CPU and whatever plays the GPU for it: the
//! CPU back end, or a model checker.

use super::Dim3;
pub use super::slabheap_install as install;
use super::{Order, Update};

/// Where a thread is.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The thread in its block.
    pub thread: Dim3,
    /// The block in the grid.
    pub block: Dim3,
    /// The block's extent.
    pub block_dim: Dim3,
    /// The grid's extent.
    pub grid_dim: Dim3,
    /// The thread in its warp.
    pub lane: u32,
    /// Lanes in a warp.
    pub warp_width: u32,
    /// The warp among those of its multiprocessor.
    pub warp_slot: u32,
    /// The multiprocessor's id.
    pub multiprocessor: u32,
}

/// An atomic access to a word. Its result is the word's old value.
#[repr(C, u8)]
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// A read.
    Load,
    /// A write of this value.
    Store(u64),
    /// A read-modify-write with this operand.
    Update(Update, u64),
    /// A write of the second value if the word holds the first.
    CompareExchange(u64, u64),
}

impl Access {
    /// What this access writes to a word that holds `old`.
    pub fn written(self, old: u64) -> Option<u64> {
        match self {
            Self::Load => None,
            Self::Store(value) => Some(value),
            Self::Update(update, operand) => Some(update.apply(old, operand)),
            Self::CompareExchange(expected, new) => (old == expected).then_some(new),
        }
    }
}

/// One lane's part in a warp operation.
#[repr(C, u8)]
#[derive(Clone, Copy, Debug)]
pub enum Collective {
    /// Only waits.
    Sync,
    /// Gives the mask of the lanes that pass true.
    Ballot(bool),
    /// Gives the mask of the lanes that pass the same key.
    Peers(u64),
    /// Offers a value, and gives that of the named lane.
    Shuffle(u32, u32),
}

/// The calls that stand for a GPU's instructions. Any of them may switch to another thread.
#[repr(C)]
pub struct Machine {
    /// Where the calling thread is.
    pub place: extern "C-unwind" fn() -> Place,
    /// A count that grows with time.
    pub clock: extern "C-unwind" fn() -> u64,
    /// Performs an atomic access to a valid word.
    pub access: unsafe extern "C-unwind" fn(*mut u64, Access, Order) -> u64,
    /// An acquire and release fence.
    pub fence: extern "C-unwind" fn(),
    /// Says that the thread has changed a word by an atomic of its own.
    pub wrote: extern "C-unwind" fn(),
    /// Says that the thread is waiting for another.
    pub pause: extern "C-unwind" fn(),
    /// The mask of the lanes that pass this place in the source together.
    pub active: extern "C-unwind" fn(usize) -> u64,
    /// Performs a warp operation among the lanes of a mask.
    pub collective: extern "C-unwind" fn(u64, Collective) -> u64,
    /// Waits for the block, and gives the sum of the values that its threads pass.
    pub barrier: extern "C-unwind" fn(u64) -> u64,
    /// The block's shared memory for a place in the source, given its size and alignment.
    pub shared: extern "C-unwind" fn(usize, usize, usize) -> *mut u8,
    /// Ends the calling thread.
    pub exit: extern "C-unwind" fn() -> !,
}
