//! What the host knows of a kernel.

use core::marker::PhantomData;

/// A kernel's name and the tuple of its parameter types. [`kernel`](crate::kernel) makes one.
pub struct Signature<Args> {
    name: &'static str,
    parameters: PhantomData<fn(Args)>,
}

impl<Args> Signature<Args> {
    /// The signature of the kernel called `name`.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            parameters: PhantomData,
        }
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
