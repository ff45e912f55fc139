//! The roots of structures that kernels link together.

use std::fmt;
use std::marker::PhantomData;

use slabheap_device::OnceBox;

use super::{Owner, arguments, grid_for};
use crate::args::Demand;
use crate::{Arg, BoxSpan, Buffer, MemoryUse, Module, Result, SafeArg, Signature, Span};

/// An optional `Box<T>` for each element, on a module's heap, from kernel to kernel.
///
/// Kernels of that module take it as `&[OnceBox<T>]`, to fill and read together, or as
/// `OutBoxes<T>`, to change their own. The host never sees a `T`, so that may hold anything.
///
/// Only a kernel can drop a `T`, so the buffer is made with one that does. Dropping the buffer
/// launches it. Each thread frees its own roots, so many small structures go faster than one large.
///
/// ```text
/// #[kernel]
/// pub fn fell(trees: OutBoxes<Node>) {
///     for (_, mut tree) in trees {
///         *tree = None;
///     }
/// }
/// ```
pub struct BoxBuffer<T> {
    owner: Owner<u64>,
    value: PhantomData<fn(T) -> T>,
}

/// The slots, as the argument of the kernel that clears them.
struct Roots<'a>(&'a mut Buffer<u64>);

impl<T> Arg<BoxSpan<T>> for Roots<'_> {
    fn param(&self) -> BoxSpan<T> {
        BoxSpan(self.0.out_span())
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.0.shared_use().exclusive())
    }
}

// SAFETY: as for the buffer itself, whose own kernel alone gets this.
unsafe impl<T> SafeArg<BoxSpan<T>> for Roots<'_> {}

impl Module {
    /// A buffer of `len` empty boxes. `clear` is a safe kernel that drops what they hold.
    pub fn box_buffer<T: Send + Sync + 'static>(
        &self,
        len: usize,
        clear: Signature<(BoxSpan<T>,)>,
    ) -> Result<BoxBuffer<T>> {
        let (kernel, mut grid) = (self.kernel(clear)?, grid_for(self, len));
        grid.threads.x = grid.threads.x.min(kernel.max_block_size());
        let clear = move |slots: &mut Buffer<u64>| {
            (slots.device().default_stream()).launch(&kernel, grid, (Roots(slots),))
        };
        let mut owner = Owner::new(self, len, Box::new(clear))?;
        // So that a kernel which cannot be launched is an error now, and not a leak later.
        owner.clear()?;
        Ok(BoxBuffer {
            owner,
            value: PhantomData,
        })
    }
}

arguments!(BoxBuffer<T: Send, Sync> as OnceBox or BoxSpan);
