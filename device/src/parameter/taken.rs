//! A collection that a thread has out of its buffer.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

use bytemuck::Zeroable;

/// A value that a buffer holds in a form of its own, in which zeros are an empty one.
pub trait Stored {
    type Form: Zeroable;

    fn into_form(self) -> Self::Form;

    /// # Safety
    /// `form` is zeros or came from [`into_form`](Self::into_form) in this module, and is used once.
    unsafe fn from_form(form: Self::Form) -> Self;
}

/// A thread's own `Vec` or `Box` in a buffer. It goes back there when this is dropped.
///
/// The buffer has an empty one meanwhile. So a thread that fails, or is ended, leaks the value and
/// never leaves a broken one.
pub struct Taken<'a, T: Stored> {
    value: ManuallyDrop<T>,
    home: *mut T::Form,
    borrow: PhantomData<&'a mut T>,
}

impl<T: Stored> Taken<'_, T> {
    /// # Safety
    /// `home` holds a value of this module's, and nothing else uses it while the result lives.
    #[inline(always)]
    #[cfg_attr(not(feature = "alloc"), expect(dead_code))]
    pub(super) unsafe fn from(home: *mut T::Form) -> Self {
        // SAFETY: the caller's contract.
        let value = unsafe {
            let form = home.read();
            // Volatile, since the optimiser does not know that another lane's panic can end this one.
            home.write_volatile(Zeroable::zeroed());
            T::from_form(form)
        };
        Self {
            value: ManuallyDrop::new(value),
            home,
            borrow: PhantomData,
        }
    }
}

impl<T: Stored> Drop for Taken<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the value is not used again, and its home is still this thread's.
        unsafe { (self.home).write(ManuallyDrop::take(&mut self.value).into_form()) };
    }
}

impl<T: Stored> Deref for Taken<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Stored> DerefMut for Taken<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
