//! Boxes that threads link together, and a kernel's views of the host's `BoxBuffer`.

use core::fmt;
use core::marker::PhantomData;
use core::ptr::{self, NonNull};

use super::{Disjoint, OutSpan};
use crate::arch;
use crate::atomic::{Atomic, Order};

/// An optional `Box` that any thread may fill, once. Threads build trees and lists of these together.
///
/// A launch passes `&box_buffer` for a parameter of `&[OnceBox<T>]`, which gives a structure its
/// roots. Filling one needs the `alloc` feature.
///
/// ```
/// # #[cfg(feature = "alloc")] mod kernels {
/// use slabheap_device::prelude::*;
///
/// pub struct Node {
///     key: u32,
///     children: [OnceBox<Node>; 2],
/// }
///
/// /// Puts the keys into a binary search tree.
/// #[kernel]
/// pub fn insert(keys: &[u32], roots: &[OnceBox<Node>]) {
///     for key in thread::share(keys.len()).map(|i| keys[i]) {
///         let mut link = &roots[0];
///         loop {
///             let node = link.get_or_init(|| Node { key, children: Default::default() });
///             if node.key == key {
///                 break;
///             }
///             link = &node.children[usize::from(key > node.key)];
///         }
///     }
/// }
/// # }
/// ```
///
/// Threads share what it holds, so that must be `Sync`:
///
/// ```compile_fail,E0277
/// static COUNT: slabheap_device::OnceBox<core::cell::Cell<u32>> = slabheap_device::OnceBox::new();
/// ```
#[repr(transparent)]
pub struct OnceBox<T> {
    value: Atomic<*mut T>,
    owns: PhantomData<T>,
}

// SAFETY: threads share the value, and another than its maker may drop it.
unsafe impl<T: Send + Sync> Sync for OnceBox<T> {}

impl<T> OnceBox<T> {
    /// An empty one.
    #[inline(always)]
    pub const fn new() -> Self {
        Self {
            value: Atomic::new(ptr::null_mut()),
            owns: PhantomData,
        }
    }

    /// The value, if it has been filled. The caller sees all that its maker had written by then.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        let value = NonNull::new(self.value.load(Order::Acquire))?;
        // SAFETY: it is a box, which stays until `self` is borrowed mutably.
        Some(unsafe { arch::in_global(value).as_ref() })
    }

    /// The value, which nobody else can reach meanwhile.
    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        // SAFETY: it is null or a box of its own.
        unsafe { self.value.get_mut().as_mut() }
    }
}

impl<T> Default for OnceBox<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for OnceBox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// A buffer of optional `Box`es, in which each thread changes or drops its own. A launch passes
/// `&mut box_buffer`.
///
/// A `for` loop gives each of the thread's indices with a [`Taken`](super::Taken) `Option<Box<T>>`.
pub type OutBoxes<'a, T> = Disjoint<'a, BoxSpan<T>>;

/// What a launch passes for [`OutBoxes`]: null pointers, or boxes of the kernel's module.
#[repr(transparent)]
#[derive(Debug)]
pub struct BoxSpan<T>(pub OutSpan<*mut T>);

#[cfg(feature = "alloc")]
mod owning {
    use alloc::boxed::Box;
    use core::{mem, ptr};

    use super::super::taken::Stored;
    use super::super::{Parts, Taken};
    use super::{BoxSpan, OnceBox, Order};

    impl<T> OnceBox<T> {
        /// Fills it with `value`, and returns that. If another thread came first, the error has
        /// that thread's value, and gives this one back.
        #[inline(always)]
        pub fn set(&self, value: Box<T>) -> Result<&T, (&T, Box<T>)> {
            let new = Box::into_raw(value);
            let outcome = (self.value).compare_exchange(ptr::null_mut(), new, Order::AcqRel);
            // SAFETY: as in `get`. A box that did not get in is still the caller's.
            unsafe {
                match outcome {
                    Ok(_) => Ok(&*new),
                    Err(first) => Err((&*first, Box::from_raw(new))),
                }
            }
        }

        /// The value, from `make` if there is none. Several threads may each make one. They do not
        /// wait for each other: all get the first, and the others are dropped.
        #[inline(always)]
        pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            (self.get()).unwrap_or_else(|| match self.set(Box::new(make())) {
                Ok(value) | Err((value, _)) => value,
            })
        }

        /// Empties it, and returns what it held.
        #[inline(always)]
        pub fn take(&mut self) -> Option<Box<T>> {
            // SAFETY: it is null or a box, and nothing else has it now.
            unsafe { Stored::from_form(mem::take(self.value.get_mut())) }
        }
    }

    impl<T> Drop for OnceBox<T> {
        #[inline(always)]
        fn drop(&mut self) {
            self.take();
        }
    }

    impl<T> Stored for Option<Box<T>> {
        type Form = *mut T;

        #[inline(always)]
        fn into_form(self) -> *mut T {
            self.map_or(ptr::null_mut(), Box::into_raw)
        }

        #[inline(always)]
        unsafe fn from_form(form: *mut T) -> Self {
            // SAFETY: the caller's contract.
            (!form.is_null()).then(|| unsafe { Box::from_raw(form) })
        }
    }

    // SAFETY: each box owns its value.
    unsafe impl<T: Send + 'static> Parts for BoxSpan<T> {
        type Part<'a> = Taken<'a, Option<Box<T>>>;

        #[inline(always)]
        fn start(&mut self) -> &mut *mut impl Sized {
            &mut self.0.start
        }

        #[inline(always)]
        fn count(self) -> usize {
            self.0.len
        }

        #[inline(always)]
        unsafe fn part<'a>(self, index: usize) -> Self::Part<'a> {
            // SAFETY: the caller's contract.
            unsafe { Taken::from(self.0.part(index)) }
        }
    }
}
