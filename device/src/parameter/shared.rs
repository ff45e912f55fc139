//! Shared memory whose length is given at the launch.

use core::marker::PhantomData;
use core::ops::Deref;
use core::slice;

use bytemuck::Zeroable;

use super::{Parameter, Scope};
use crate::{arch, thread};

/// Each parameter starts on a multiple of this many bytes, and is cleared so many at a time.
#[repr(C, align(16))]
struct Unit([u32; 4]);

/// A slice in the block's shared memory, which starts as zeros. A launch passes `SharedLen(len)`.
///
/// All threads of the block see the same elements, so these are usually
/// [`Atomic`](crate::atomic::Atomic)s. Their relaxed loads and stores are plain instructions, which
/// [`sync_threads`](thread::sync_threads) orders.
///
/// ```
/// use slabheap_device::prelude::*;
///
/// /// Reverses each block's numbers. `staged` has an element for each thread of a block.
/// #[kernel]
/// pub fn reverse(numbers: Out<u32>, staged: Shared<Atomic<u32>>) {
///     let (i, number) = (thread::index_in_block() as usize, numbers.into_own().unwrap());
///     staged[i].store(*number, Order::Relaxed);
///     thread::sync_threads();
///     *number = staged[staged.len() - 1 - i].load(Order::Relaxed);
/// }
/// ```
pub struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    scope: PhantomData<&'a Scope>,
}

/// What a launch passes for [`Shared`] memory. It must also give each block the
/// [`bytes`](Self::bytes) of all such parameters.
#[repr(C)]
#[derive(Debug)]
pub struct SharedSpan<T> {
    len: usize,
    element: PhantomData<T>,
}

impl<T> SharedSpan<T> {
    /// That of so many elements.
    pub const fn new(len: usize) -> Self {
        Self {
            len,
            element: PhantomData,
        }
    }

    /// The shared memory that it takes, or about `usize::MAX` if that is more.
    #[inline(always)]
    pub const fn bytes(self) -> usize {
        let bytes = self.len.saturating_mul(size_of::<T>());
        bytes.saturating_add(size_of::<Unit>() - 1) / size_of::<Unit>() * size_of::<Unit>()
    }
}

impl<T: Zeroable + Sync + 'static> Parameter for Shared<'_, T> {
    type Passed = SharedSpan<T>;
    type Received<'a> = Shared<'a, T>;

    #[inline(always)]
    unsafe fn receive(span: SharedSpan<T>, scope: &Scope) -> Shared<'_, T> {
        const {
            assert!(
                align_of::<T>() <= align_of::<Unit>(),
                "shared elements may be aligned to 16 bytes at most"
            )
        };
        let (offset, bytes) = (scope.shared_bytes.get(), span.bytes());
        scope.shared_bytes.set(offset + bytes);
        let units = arch::launch_shared(offset, bytes).cast::<Unit>();
        let mut unit = thread::index_in_block();
        while unit < (bytes / size_of::<Unit>()) as u32 {
            // SAFETY: the launch gave the block these bytes, and each unit is one thread's.
            unsafe { units.add(unit as usize).write(Unit([0; 4])) };
            unit += thread::block_size();
        }
        arch::sync_threads();
        Shared {
            start: units.cast(),
            len: span.len,
            scope: PhantomData,
        }
    }
}

impl<T> Shared<'_, T> {
    /// The first element, for unsafe code to write plain elements through. The slice must not be
    /// borrowed while any thread does.
    #[inline(always)]
    pub fn as_mut_ptr(&self) -> *mut T {
        self.start
    }

    /// How many elements there are. This does not borrow the slice.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "the slice has it")]
    pub fn len(&self) -> usize {
        self.len
    }
}

impl<T> Deref for Shared<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the elements have been cleared, and safe code only shares them.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}
