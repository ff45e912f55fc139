//! The arguments of a safe launch.

use bytemuck::{NoUninit, Pod};
use slabheap_device::Span;
use slabheap_device::atomic::AtomicCell;
use slabheap_device::parameter::{ChunkSpan, OutSpan, SharedSpan};

use crate::args::Demand;
use crate::{Arena, Arg, Args, Elements, Holder, HolderMut, MemoryUse, SliceMut};

/// An [`Arg`] that [`Stream::launch`](crate::Stream::launch) takes.
///
/// | Parameter | Argument |
/// |---|---|
/// | Plain data: numbers, `bool`, and any other [`NoUninit`] type | The value |
/// | `&[T]`, `&T` | `&buffer` |
/// | `Out<T>`, `&[Atomic<T>]`, `&Atomic<T>` | `&mut buffer` |
/// | `OutChunks<T>` | [`buffer.chunks_mut(width)`](Elements::chunks_mut) |
/// | `&[StoredVec<T>]`, `OutVecs<T>` | A [`VecBuffer`](crate::VecBuffer), by `&` or by `&mut` |
/// | `&[OnceBox<T>]`, `OutBoxes<T>` | A [`BoxBuffer`](crate::BoxBuffer), likewise |
/// | `Shared<T>` | [`SharedLen`] |
/// | `Arena` | `&arena` |
///
/// One buffer cannot be both an input and an output:
///
/// ```compile_fail,E0502
/// # use slabheap::*;
/// fn run(stream: &Stream, copy: &Kernel<(Span<u32>, OutSpan<u32>)>, mut buffer: Buffer<u32>) {
///     stream.launch(copy, Grid::new(1, 1), (&buffer, &mut buffer));
/// }
/// ```
///
/// Nor can it be an output, or atomics, while it is shared:
///
/// ```compile_fail,E0277
/// # use slabheap::*;
/// fn run(stream: &Stream, fill: &Kernel<(OutSpan<u32>,)>, buffer: &Buffer<u32>) {
///     stream.launch(fill, Grid::new(1, 1), (buffer,));
/// }
/// ```
///
/// ```compile_fail,E0277
/// # use slabheap::*;
/// # use slabheap_device::atomic::Atomic;
/// fn run(stream: &Stream, count: &Kernel<(Span<Atomic<u32>>,)>, buffer: &Buffer<u32>) {
///     stream.launch(count, Grid::new(1, 1), (buffer,));
/// }
/// ```
///
/// A value must mean the same on the device, so it holds no address and has a defined layout:
///
/// ```compile_fail,E0277
/// # use slabheap::*;
/// fn run(stream: &Stream, greet: &Kernel<(&'static str,)>) {
///     stream.launch(greet, Grid::new(1, 1), ("in the host's memory",));
/// }
/// ```
///
/// ```compile_fail,E0277
/// # use slabheap::*;
/// fn run(stream: &Stream, scale: &Kernel<((u8, f32),)>) {
///     stream.launch(scale, Grid::new(1, 1), ((1_u8, 2.0_f32),));
/// }
/// ```
///
/// ```compile_fail,E0277
/// # use slabheap::*;
/// fn run(stream: &Stream, sum: &Kernel<(Span<u32>,)>) {
///     stream.launch(sum, Grid::new(1, 1), (Span::<u32> { start: std::ptr::null(), len: 9 },));
/// }
/// ```
///
/// A heap is no safe argument, since a kernel could keep a block of it in a static after the heap is
/// gone. Safe kernels use the heap that their module was [loaded on](crate::Heap::load).
///
/// ```compile_fail,E0277
/// # use slabheap::*;
/// fn run(stream: &Stream, leak: &Kernel<(slabheap_device::Heap,)>, heap: &Heap) {
///     stream.launch(leak, Grid::new(1, 1), (heap,));
/// }
/// ```
///
/// # Safety
/// Its [`param`](Arg::param) is a valid `P` on the device for as long as the kernel runs, and safe
/// code there can keep nothing of it that would dangle afterwards. All the memory that it leads to is
/// in its [`memory`](Arg::memory), and is borrowed mutably if a kernel can write any that the host
/// can read.
#[diagnostic::on_unimplemented(
    message = "a safe launch cannot pass `{Self}` for a parameter of type `{P}`",
    note = "a value must be `bytemuck::NoUninit`, and an output or atomics need `&mut buffer`"
)]
pub unsafe trait SafeArg<P>: Arg<P> {}

/// A tuple with a [`SafeArg`] for each of the parameters `P`.
///
/// # Safety
/// As for each of them.
#[diagnostic::on_unimplemented(
    message = "the arguments `{Self}` are not safe ones for the kernel's parameters `{P}`"
)]
pub unsafe trait SafeArgs<P>: Args<P> {}

// SAFETY: such a type holds no pointer, and lies alike on both sides.
unsafe impl<P: NoUninit> SafeArg<P> for P {}
// SAFETY: the elements are initialised, and a kernel cannot write them.
unsafe impl<T: Pod, H: Holder> SafeArg<Span<T>> for &Elements<T, H> {}
// SAFETY: as above, and a launch refuses an empty buffer for a reference.
unsafe impl<T: Pod, H: Holder> SafeArg<*const T> for &Elements<T, H> {}
// SAFETY: an arena gives only raw pointers, and its handle cannot leave its thread.
unsafe impl SafeArg<slabheap_device::Arena> for &Arena {}

impl<T: Pod, H: HolderMut> Elements<T, H> {
    pub(crate) fn out_span<U>(&self) -> OutSpan<U> {
        OutSpan {
            start: self.as_ptr().cast_mut().cast(),
            len: self.len(),
        }
    }

    fn demand_of_atomics(&self) -> Demand<'_> {
        match self.shared_use().allocation.takes_atomics() {
            true => Demand::Nothing,
            false => Demand::Refusal(
                "is for atomics, which need device or managed memory that is not fine-grained",
            ),
        }
    }

    /// The argument for a parameter of type `OutChunks<T>`, with `width` elements in each chunk.
    pub fn chunks_mut(&mut self, width: usize) -> ChunksMut<'_, T> {
        let elements = self.slice_mut(..).expect("all of it is within bounds");
        ChunksMut { elements, width }
    }
}

/// Implements both traits for a parameter through which kernels write to a `&mut` buffer.
macro_rules! written {
    ($([$($cell:tt)*] $param:ty: |$this:ident| $value:expr, $demand:expr;)*) => {$(
        impl<T: Pod, H: HolderMut, $($cell)*> Arg<$param> for &mut Elements<T, H> {
            fn param(&self) -> $param {
                let $this = self;
                $value
            }

            fn memory(&self) -> Option<MemoryUse<'_>> {
                Some(self.shared_use().exclusive())
            }

            fn is_empty_buffer(&self) -> bool {
                self.is_empty()
            }

            fn demand(&self) -> Demand<'_> {
                $demand(&**self)
            }
        }

        // SAFETY: the elements are initialised and the launch's alone, and any bits suit them.
        unsafe impl<T: Pod, H: HolderMut, $($cell)*> SafeArg<$param> for &mut Elements<T, H> {}
    )*};
}

written! {
    [] OutSpan<T>: |it| it.out_span(), |_| Demand::Nothing;
    [A: AtomicCell<Value = T>] *const A: |it| it.as_ptr().cast(), Elements::demand_of_atomics;
    [A: AtomicCell<Value = T>] Span<A>:
        |it| Span { start: it.as_ptr().cast(), len: it.len() }, Elements::demand_of_atomics;
}

/// A buffer in chunks. See [`Elements::chunks_mut`].
pub struct ChunksMut<'a, T> {
    elements: SliceMut<'a, T>,
    width: usize,
}

impl<T: Pod> Arg<ChunkSpan<T>> for ChunksMut<'_, T> {
    fn param(&self) -> ChunkSpan<T> {
        ChunkSpan {
            elements: self.elements.out_span(),
            width: self.width,
            count: self.elements.len().div_ceil(self.width.max(1)),
        }
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.elements.shared_use().exclusive())
    }

    fn demand(&self) -> Demand<'_> {
        match self.width {
            0 => Demand::Refusal("has chunks of no elements"),
            _ => Demand::Nothing,
        }
    }
}

// SAFETY: as for an `Out`, and the chunks lie within the elements.
unsafe impl<T: Pod> SafeArg<ChunkSpan<T>> for ChunksMut<'_, T> {}

/// The argument for a parameter of type `Shared<T>`: how many elements each block gets.
///
/// A block can have 64 KiB in all on every back end, and 227 KiB on an H100.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedLen(pub usize);

impl<T> Arg<SharedSpan<T>> for SharedLen {
    fn param(&self) -> SharedSpan<T> {
        SharedSpan::new(self.0)
    }

    fn demand(&self) -> Demand<'_> {
        Demand::SharedMemory(SharedSpan::<T>::new(self.0).bytes())
    }
}

// SAFETY: the launch gives each block that memory.
unsafe impl<T> SafeArg<SharedSpan<T>> for SharedLen {}
