//! What buffers and their slices have in common.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{fmt, slice};

use bytemuck::Pod;

use super::{Access, Allocation};
use crate::{Device, Error, MemoryUse, Result, Space};

/// A run of initialised `T`s in some [`Space`]: a [`Buffer`](crate::Buffer), a [`Slice`] or a
/// [`SliceMut`].
///
/// Methods that end in `_on` queue their work on a stream and return. The others first wait for the
/// queued work that uses any part of the buffer, and are complete when they return,
/// also if that is with a kernel's failure.
pub struct Elements<T, H> {
    pub(super) holder: H,
    /// In elements, from the start of the allocation.
    start: usize,
    pub(super) len: usize,
    element: PhantomData<T>,
}

/// Part of a buffer, to read.
///
/// ```compile_fail,E0599
/// # fn write(buffer: &slabheap::Buffer<u8>) -> slabheap::Result<()> {
/// buffer.slice(..4)?.fill(0)
/// # }
/// ```
pub type Slice<'a, T> = Elements<T, Borrowed<'a>>;

/// Part of a buffer, to read and write. It excludes all other use, so a copy never overlaps:
///
/// ```compile_fail,E0502
/// # fn shift(buffer: &mut slabheap::Buffer<u8>) -> slabheap::Result<()> {
/// buffer.slice_mut(..4)?.copy_from(&buffer.slice(2..6)?)
/// # }
/// ```
pub type SliceMut<'a, T> = Elements<T, BorrowedMut<'a>>;

/// How a [`Buffer`](crate::Buffer) holds its memory.
pub struct Owned(pub(super) Arc<Allocation>);
/// How a [`Slice`] holds its memory.
pub struct Borrowed<'a>(&'a Arc<Allocation>);
/// How a [`SliceMut`] holds its memory.
pub struct BorrowedMut<'a>(&'a Arc<Allocation>);

/// A way for [`Elements`] to hold memory.
pub trait Holder {
    #[doc(hidden)]
    fn allocation(&self) -> &Arc<Allocation>;
}

/// A [`Holder`] that may write.
pub trait HolderMut: Holder {}

impl HolderMut for Owned {}
impl HolderMut for BorrowedMut<'_> {}

macro_rules! holders {
    ($($holder:ty),*) => {$(
        impl Holder for $holder {
            #[inline]
            fn allocation(&self) -> &Arc<Allocation> {
                &self.0
            }
        }
    )*};
}
holders!(Owned, Borrowed<'_>, BorrowedMut<'_>);

impl<T: Pod, H: Holder> Elements<T, H> {
    pub(super) fn new(holder: H, start: usize, len: usize) -> Self {
        Self {
            holder,
            start,
            len,
            element: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of the elements in bytes.
    pub fn size_in_bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// Where they live.
    pub fn space(&self) -> Space {
        self.holder.allocation().placement.space
    }

    /// The device that they were allocated through.
    pub fn device(&self) -> &Device {
        self.holder.allocation().device()
    }

    /// The address of the first. A buffer that this crate allocated starts at a multiple of 256, or
    /// at 0 if it has no capacity.
    pub fn address(&self) -> u64 {
        self.holder.allocation().address + (self.start * size_of::<T>()) as u64
    }

    /// The address as a pointer. What is done through it is neither waited for nor kept in order.
    pub fn as_ptr(&self) -> *const T {
        ptr::with_exposed_provenance(self.address() as usize)
    }

    /// For an [`Arg`](crate::Arg) whose launches may run side by side on several streams.
    pub fn shared_use(&self) -> MemoryUse<'_> {
        MemoryUse {
            allocation: self.holder.allocation(),
            access: Access::Shared,
        }
    }

    /// The elements in `range`.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_, T>> {
        // No buffer is as long as `usize::MAX`, so a bound that saturates is refused below.
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            return Err(Error::OutOfBounds {
                range: start..end,
                len: self.len,
            });
        }
        Ok(Elements::new(
            Borrowed(self.holder.allocation()),
            self.start + start,
            end - start,
        ))
    }

    /// The elements in place, for host and managed memory. Managed memory needs a device with
    /// concurrent managed access.
    ///
    /// No work can be queued to write them while they are borrowed:
    ///
    /// ```compile_fail,E0502
    /// # fn race(buffer: &mut slabheap::Buffer<u8>, stream: &slabheap::Stream) -> slabheap::Result<u8> {
    /// let bytes = buffer.as_slice()?;
    /// buffer.fill_on(stream, 1)?;
    /// Ok(bytes[0])
    /// # }
    /// ```
    pub fn as_slice(&self) -> Result<&[T]> {
        let start = self.wait_for_host()?;
        self.device().collect_reports()?;
        // SAFETY: initialised and idle, and nothing can be queued to write it while `self` is borrowed.
        Ok(unsafe { slice::from_raw_parts(start, self.len) })
    }

    /// Waits until the host may touch the elements, and returns a pointer that is never null.
    pub(super) fn wait_for_host(&self) -> Result<*mut T> {
        let space = self.space();
        let managed =
            space == Space::Managed && self.device().capabilities().concurrent_managed_access;
        if !space.is_host() && !managed {
            return Err(Error::Unreachable {
                space,
                from: "the host",
            });
        }
        self.holder.allocation().wait()?;
        Ok(NonNull::new(self.as_ptr().cast_mut())
            .unwrap_or(NonNull::dangling())
            .as_ptr())
    }
}

impl<T: Pod, H: HolderMut> Elements<T, H> {
    /// The elements in `range`, to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        let Elements {
            holder, start, len, ..
        } = self.slice(range)?;
        Ok(Elements::new(BorrowedMut(holder.0), start, len))
    }

    /// Like [`as_slice`](Self::as_slice), to write.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        let start = self.wait_for_host()?;
        self.device().collect_reports()?;
        // SAFETY: initialised and idle, and nothing can be queued on it while `self` is borrowed.
        Ok(unsafe { slice::from_raw_parts_mut(start, self.len) })
    }
}

impl<T: Pod, H: Holder> fmt::Debug for Elements<T, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        write!(
            f,
            "[{element}; {}] in {} memory at {:#x}",
            self.len,
            self.space(),
            self.address()
        )
    }
}
