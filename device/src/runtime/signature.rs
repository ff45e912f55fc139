//! What the host knows of a kernel.

use core::marker::PhantomData;

use crate::descriptor::Parameter;
use crate::parameter::start_of_buffer;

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
    /// As in the kernel's [`Head`](crate::descriptor::Head).
    pub safe_id: u32,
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

    /// # Safety
    /// Both describe the function that `Args` are the parameters of.
    #[doc(hidden)]
    pub const unsafe fn described(self, references: u16, interface: &'static Interface) -> Self {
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

/// A generic kernel, for one of the types that it lists. [`kernel`](crate::kernel) implements this.
#[diagnostic::on_unimplemented(message = "the kernel `{Self}` does not list `{T}` among its types")]
pub trait Instance<T> {
    /// The tuple of its parameter types.
    type Params;
    /// What `kernel.of::<T>()` gives.
    const SIGNATURE: Signature<Self::Params>;
}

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
    /// [`as_slice`](Self::as_slice), for a kernel's entry.
    ///
    /// # Safety
    /// As for that, and the elements are in global memory.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn receive<'a>(self) -> &'a [T] {
        // SAFETY: the caller's contract.
        unsafe { core::slice::from_raw_parts(start_of_buffer(self.start.cast_mut()), self.len) }
    }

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
