//! A launch's own copy of its parameters, since it may outlast the call that made it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most that a launch aligns a parameter to.
type Unit = MaybeUninit<u128>;

/// A pointer to each parameter, and then the parameters.
pub(super) struct Parameters(Box<[Unit]>);

impl Parameters {
    /// # Safety
    /// `pointers` leads to a pointer to each value, and they have these `sizes`.
    pub unsafe fn copy(pointers: *const *const c_void, sizes: &[usize]) -> Self {
        let units = |bytes: usize| bytes.div_ceil(size_of::<Unit>());
        let mut next = units(sizes.len() * size_of::<*const c_void>());
        let mut copy =
            Box::new_uninit_slice(next + sizes.iter().copied().map(units).sum::<usize>());
        let start: *mut Unit = copy.as_mut_ptr();
        for (index, &size) in sizes.iter().enumerate() {
            // SAFETY: the caller's contract, and there is room for each pointer and value.
            unsafe {
                let value = start.add(next).cast::<u8>();
                value.copy_from(pointers.add(index).read().cast(), size);
                start.cast::<*mut u8>().add(index).write(value);
            }
            next += units(size);
        }
        Self(copy)
    }

    pub fn pointers(&self) -> *const *const c_void {
        self.0.as_ptr().cast()
    }

    pub fn bytes(&self) -> Range<usize> {
        let Range { start, end } = self.0.as_ptr_range();
        start.addr()..end.addr()
    }
}
