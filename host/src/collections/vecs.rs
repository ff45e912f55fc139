//! A `Vec` for each element, and copying them all at once.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;
use slabheap_device::StoredVec;
use slabheap_device::parameter::upkeep::{self, AnyVec, Element};

use super::{BLOCK_SIZE, Owner, arguments, grid_for};
use crate::args::Demand;
use crate::{
    Arg, Args, Buffer, Error, Grid, MemoryUse, Module, OutSpan, Params, Result, SafeArg, Signature,
    Space, Span, VecSpan,
};

/// A `Vec<T>` for each element, on a module's heap, from kernel to kernel. Dropping it frees them.
///
/// Kernels of that module take it as `OutVecs<T>`, to change their own, or as `&[StoredVec<T>]`, to
/// read any. `T` is aligned to 16 bytes at most.
///
/// ```no_run
/// # use slabheap::*;
/// # fn run(module: &Module, stream: &Stream, append: &Kernel<(VecSpan<u32>, u32)>) -> Result<()> {
/// let mut rows = module.vec_buffer_from(&[0, 2, 2], &[1, 2])?;
/// stream.launch(append, Grid::covering(2, 256), (&mut rows, 9))?;
/// let rows = rows.read()?;
/// assert_eq!((&rows[0], &rows[1]), (&[1, 2, 9][..], &[9][..]));
/// # Ok(()) }
/// ```
pub struct VecBuffer<T> {
    owner: Owner<AnyVec>,
    element: PhantomData<fn(T) -> T>,
}

/// Many vectors, one after another. Indexing it gives one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flat<T> {
    /// Where each starts among the values, and then where the last ends.
    pub offsets: Vec<u64>,
    /// The elements of them all.
    pub values: Vec<T>,
}

impl<T> Flat<T> {
    /// Each vector in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.offsets.len().saturating_sub(1)).map(|index| &self[index])
    }
}

impl<T> std::ops::Index<usize> for Flat<T> {
    type Output = [T];

    fn index(&self, index: usize) -> &[T] {
        &self.values[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }
}

impl<T, V: IntoIterator<Item = T>> FromIterator<V> for Flat<T> {
    fn from_iter<I: IntoIterator<Item = V>>(vecs: I) -> Self {
        let (mut offsets, mut values) = (vec![0], Vec::new());
        for vec in vecs {
            values.extend(vec);
            offsets.push(values.len() as u64);
        }
        Self { offsets, values }
    }
}

impl Module {
    /// A buffer of `len` empty vectors. Some kernel of the module must take such a buffer.
    pub fn vec_buffer<T: Pod>(&self, len: usize) -> Result<VecBuffer<T>> {
        let free = self
            .kernel(upkeep::slabheap_vecs_free)
            .map_err(|error| match error {
                Error::NoSuchKernel(_) => {
                    Error::Unsupported("no kernel of the module takes a buffer of `Vec`s")
                }
                error => error,
            })?;
        let (grid, element) = (grid_for(self, len), Element::of::<T>());
        let clear = move |vecs: &mut Buffer<AnyVec>| {
            // SAFETY: they are this module's, and have such elements.
            unsafe { free.launch(&vecs.device().default_stream(), grid, (vecs, element)) }
        };
        Ok(VecBuffer {
            owner: Owner::new(self, len, Box::new(clear))?,
            element: PhantomData,
        })
    }

    /// A buffer whose vector `i` is a copy of `values[offsets[i]..offsets[i + 1]]`. The offsets rise
    /// from 0 to the number of values.
    pub fn vec_buffer_from<T: Pod>(&self, offsets: &[u64], values: &[T]) -> Result<VecBuffer<T>> {
        check_offsets(offsets, values.len())?;
        if self.0.home.is_none() {
            return Err(Error::Unsupported(
                "the module has no heap: load it with `Heap::load`",
            ));
        }
        let (device, mut buffer) = (self.device(), self.vec_buffer(offsets.len() - 1)?);
        let offsets = device.buffer_from(Space::Device, offsets)?;
        let mut flat = device.buffer_from(Space::Device, values)?;
        let mut is_short = device.buffer::<u32>(Space::Device, 1)?;
        let grid = grid_for(self, buffer.len());
        let args = (
            buffer.owner.slots_mut(),
            &offsets,
            Element::of::<T>(),
            &mut is_short,
        );
        // SAFETY: the vectors are new, and the offsets have been checked. A buffer whose vectors have
        // not all been written is dropped.
        unsafe {
            self.run(upkeep::slabheap_vecs_allocate, grid, args)?;
            if is_short.to_vec()? != [0] {
                return Err(Error::HeapFull {
                    bytes: size_of_val(values),
                });
            }
            buffer.copy(&offsets, &mut flat, true)?;
        }
        // Other streams may read them side by side from now on.
        device.default_stream().finish()?;
        Ok(buffer)
    }

    /// # Safety
    /// As for [`Kernel::launch`](crate::Kernel::launch).
    unsafe fn run<P: Params>(
        &self,
        kernel: Signature<P>,
        grid: Grid,
        args: impl Args<P>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { (self.kernel(kernel)?).launch(&self.device().default_stream(), grid, args) }
    }
}

fn check_offsets(offsets: &[u64], values: usize) -> Result<()> {
    let falls = offsets.array_windows().position(|[start, end]| start > end);
    let index = match (offsets.first(), falls, offsets.last()) {
        (Some(0), None, Some(&end)) if end == values as u64 => return Ok(()),
        (Some(0), None, _) => offsets.len() - 1,
        (Some(0), Some(before), _) => before + 1,
        _ => 0,
    };
    Err(Error::BadOffsets { index, values })
}

impl<T: Pod> VecBuffer<T> {
    /// Copies all the vectors to the host, in two transfers. That takes as much device memory again
    /// for a while.
    pub fn read(&self) -> Result<Flat<T>> {
        let (offsets, values) = self.flatten(Space::Device)?;
        Ok(Flat {
            offsets: offsets.to_vec()?,
            values: values.to_vec()?,
        })
    }

    /// Copies all the vectors into new buffers of offsets and values, as in a [`Flat`]. They can be
    /// in any `space` that kernels reach.
    pub fn flatten(&self, space: Space) -> Result<(Buffer<u64>, Buffer<T>)> {
        let (module, vecs) = (self.owner.module(), self.owner.slots());
        let (device, places) = (module.device(), vecs.len() + 1);
        let grid = grid_for(module, places);
        let rounds = places.div_ceil(grid.blocks.x as usize * BLOCK_SIZE as usize);
        // SAFETY: each kernel gets the room that it asks for, and writes all of it. The vectors
        // cannot change while `self` is borrowed.
        unsafe {
            let mut sums = device.buffer_uninit(Space::PooledDevice, grid.blocks.x as usize)?;
            let mut offsets = device.buffer_uninit(space, places)?;
            module.run(
                upkeep::slabheap_vecs_measure,
                grid,
                (vecs, rounds, &mut sums),
            )?;
            module.run(
                upkeep::slabheap_vecs_place,
                grid,
                (vecs, rounds, &sums, &mut offsets),
            )?;
            let len = offsets.slice(vecs.len()..)?.to_vec()?[0];
            let mut values = device.buffer_uninit(space, len as usize)?;
            self.copy(&offsets, &mut values, false)?;
            Ok((offsets, values))
        }
    }

    /// # Safety
    /// As for the kernel.
    unsafe fn copy(
        &self,
        offsets: &Buffer<u64>,
        values: &mut Buffer<T>,
        fills: bool,
    ) -> Result<()> {
        let (module, element) = (self.owner.module(), Element::of::<T>());
        let grid = grid_for(module, values.size_in_bytes().div_ceil(align_of::<T>()));
        let args = (self.owner.slots(), offsets, element, Bytes(values), fills);
        // SAFETY: the caller's contract.
        unsafe { module.run(upkeep::slabheap_vecs_copy, grid, args) }
    }
}

/// A buffer of any element, for a parameter of `*mut u8`.
struct Bytes<'a, T>(&'a mut Buffer<T>);

impl<T: Pod> Arg<*mut u8> for Bytes<'_, T> {
    fn param(&self) -> *mut u8 {
        let OutSpan { start, .. } = self.0.out_span();
        start
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.0.shared_use().exclusive())
    }
}

arguments!(VecBuffer<T: Pod> as StoredVec or VecSpan);
