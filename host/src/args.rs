//! Turning host values into a kernel's parameters.

use std::ffi::c_void;

use bytemuck::Pod;
use slabheap_device::Span;

use crate::{Elements, Holder, HolderMut, MemoryUse, Module, SafeArg, SafeArgs};

/// A value that can be passed for a kernel parameter of type `P`.
///
/// Plain values and raw pointers pass as themselves. A buffer or slice passes as `*const T`, `&T`
/// or `&[T]` by `&`. By `&mut` it passes as `*mut T`, `Out<T>` or atomics. A launch refuses an empty one, or null, for a `&T`.
///
/// A type that wraps a buffer implements this to pass a handle:
///
/// ```
/// use slabheap::{Arg, Buffer, MemoryUse};
///
/// struct Table(Buffer<u32>);
///
/// impl Arg<[u64; 2]> for &Table {
///     fn param(&self) -> [u64; 2] {
///         [self.0.address(), self.0.len() as u64]
///     }
///
///     fn memory(&self) -> Option<MemoryUse<'_>> {
///         Some(self.0.shared_use())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel parameter of type `{P}`"
)]
pub trait Arg<P> {
    /// What the kernel receives.
    fn param(&self) -> P;

    /// The memory behind it, to be kept alive and in order for the launch.
    fn memory(&self) -> Option<MemoryUse<'_>> {
        None
    }

    /// Whether it is a buffer or slice without elements.
    fn is_empty_buffer(&self) -> bool {
        false
    }

    /// What it needs of the launch.
    #[doc(hidden)]
    fn demand(&self) -> Demand<'_> {
        Demand::Nothing
    }
}

/// What an argument needs of its launch.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Demand<'a> {
    Nothing,
    /// So many bytes for each block.
    SharedMemory(usize),
    /// That the kernel is of this module.
    Module(&'a Module),
    /// It cannot be passed, for this reason.
    Refusal(&'static str),
}

impl<P: Copy> Arg<P> for P {
    fn param(&self) -> P {
        *self
    }
}

impl<T: Pod, H: Holder> Arg<*const T> for &Elements<T, H> {
    fn param(&self) -> *const T {
        self.as_ptr()
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.shared_use())
    }

    fn is_empty_buffer(&self) -> bool {
        self.is_empty()
    }
}

impl<T: Pod, H: Holder> Arg<Span<T>> for &Elements<T, H> {
    fn param(&self) -> Span<T> {
        Span {
            start: self.as_ptr(),
            len: self.len(),
        }
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.shared_use())
    }
}

impl<T: Pod, H: HolderMut> Arg<*mut T> for &mut Elements<T, H> {
    fn param(&self) -> *mut T {
        self.as_ptr().cast_mut()
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.shared_use().exclusive())
    }
}

/// A kernel's parameter types: a tuple of up to twelve.
pub trait Params: Copy + 'static {
    /// A pointer to each parameter, which is how drivers take them.
    fn pointers(&self) -> impl AsRef<[*const c_void]>;
}

/// A tuple with an [`Arg`] for each of the parameters `P`.
#[diagnostic::on_unimplemented(
    message = "the arguments `{Self}` do not fit the kernel's parameters `{P}`"
)]
pub trait Args<P> {
    /// What the kernel receives.
    fn params(&self) -> P;

    /// The memory behind the arguments.
    fn memory(&self) -> impl Iterator<Item = MemoryUse<'_>> + Clone;

    /// A bit for each argument that [is an empty buffer](Arg::is_empty_buffer).
    fn empty_buffers(&self) -> u16 {
        0
    }

    /// What each argument needs of the launch.
    #[doc(hidden)]
    fn demands(&self) -> impl Iterator<Item = Demand<'_>> {
        std::iter::empty()
    }
}

/// Implements the traits for a tuple, and for each shorter one.
macro_rules! tuples {
    ([$(($index:tt $P:ident $A:ident))*] $($next:tt $($rest:tt)*)?) => {
        impl<$($P: Copy + 'static),*> Params for ($($P,)*) {
            fn pointers(&self) -> impl AsRef<[*const c_void]> {
                [$((&raw const self.$index).cast::<c_void>()),*]
            }
        }

        impl<$($P, $A: Arg<$P>),*> Args<($($P,)*)> for ($($A,)*) {
            #[allow(clippy::unused_unit, reason = "the empty tuple")]
            fn params(&self) -> ($($P,)*) {
                ($(self.$index.param(),)*)
            }

            fn memory(&self) -> impl Iterator<Item = MemoryUse<'_>> + Clone {
                let uses: [Option<MemoryUse<'_>>; _] = [$(self.$index.memory()),*];
                uses.into_iter().flatten()
            }

            fn empty_buffers(&self) -> u16 {
                0 $(| u16::from(self.$index.is_empty_buffer()) << $index)*
            }

            fn demands(&self) -> impl Iterator<Item = Demand<'_>> {
                [$(self.$index.demand()),*].into_iter()
            }
        }

        // SAFETY: as for each argument. Rust's borrows keep them from conflicting.
        unsafe impl<$($P, $A: SafeArg<$P>),*> SafeArgs<($($P,)*)> for ($($A,)*) {}

        tuples!(@grow [$(($index $P $A))*] $($next $($rest)*)?);
    };
    (@grow [$($done:tt)*] $next:tt $($rest:tt)*) => { tuples!([$($done)* $next] $($rest)*); };
    (@grow [$($done:tt)*]) => {};
}

tuples!([] (0 P0 A0) (1 P1 A1) (2 P2 A2) (3 P3 A3) (4 P4 A4) (5 P5 A5) (6 P6 A6) (7 P7 A7) (8 P8 A8) (9 P9 A9) (10 P10 A10) (11 P11 A11));
