//! Buffers in six spaces, the pools behind two of them, and what a driver knows of an address.

mod address;
mod alias;
mod allocation;
mod allocators;
mod buffer;
mod elements;
mod exclusive;
mod foreign;
mod managed;
mod ordering;
mod pinned_pool;
mod reservation;
mod space;
mod transfer;
mod untracked;

pub use address::{AddressInfo, Owner};
pub(crate) use allocation::Allocation;
pub(crate) use allocation::Growing;
pub(crate) use allocators::Allocators;
pub use allocators::{Pool, PoolUsage, Usage};
pub use buffer::Buffer;
pub use elements::{Borrowed, BorrowedMut, Elements, Holder, HolderMut, Owned, Slice, SliceMut};
pub(crate) use exclusive::{Exclusive, through_gates};
pub use managed::{Advice, Location, ManagedRange, RangeAttributes};
pub(crate) use ordering::Access;
pub use ordering::MemoryUse;
pub(crate) use reservation::Reservation;
pub use space::{Coherence, Placement, Space};
pub(crate) use untracked::Untracked;
