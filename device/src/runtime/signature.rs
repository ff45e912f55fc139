//! What the host knows of a kernel.

use core::marker::PhantomData;

use crate::descriptor::Parameter;

/// A kernel's name and the tuple of its parameter types. [`kernel`](crate::kernel) makes one.
pub struct Signature<Args> {
    name: &'static str,
    references: u16,
    interface: Option<&'static Interface>,
    parameters: PhantomData<fn(Args)>,
}

/// A kernel as the program's own copy of its crate was compiled.
#[doc(hidden)]
#[derive(Debug)]
pub struct Interface {
    /// The crate's features, sorted, with commas between them.
    pub features: &'static str,
    pub parameters: &'static [Parameter],
}

impl<Args> Signature<Args> {
    /// The signature of the kernel called `name`.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            references: 0,
            interface: None,
            parameters: PhantomData,
        }
    }

    #[doc(hidden)]
    pub const fn described(self, references: u16, interface: &'static Interface) -> Self {
        Self {
            references,
            interface: Some(interface),
            ..self
        }
    }

    /// `None` for a signature that was written by hand.
    #[doc(hidden)]
    pub const fn interface(self) -> Option<&'static Interface> {
        self.interface
    }

    /// A bit for each parameter that the kernel takes as `&T`, and that must so point to a value.
    #[doc(hidden)]
    pub const fn references(self) -> u16 {
        self.references
    }

    /// The kernel's name in its module.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

impl<Args> Clone for Signature<Args> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Args> Copy for Signature<Args> {}

/// What a launch passes for a parameter of type `&[T]`. On the host, `&buffer` becomes one.
#[repr(C)]
#[derive(Debug)]
pub struct Span<T> {
    /// The first element, which may be null if there are none.
    pub start: *const T,
    /// How many elements there are.
    pub len: usize,
}

impl<T> Span<T> {
    /// The elements.
    ///
    /// # Safety
    /// They are initialised, and nothing writes them during `'a`.
    #[inline(always)]
    pub unsafe fn as_slice<'a>(self) -> &'a [T] {
        match self.len {
            0 => &[],
            // SAFETY: the caller's contract.
            len => unsafe { core::slice::from_raw_parts(self.start, len) },
        }
    }
}

impl<T> Clone for Span<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Span<T> {}
