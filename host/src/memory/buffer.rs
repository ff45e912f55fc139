//! Creating buffers and changing their length.

use bytemuck::Pod;

use super::Allocation;
use super::elements::Owned;
use crate::driver::ALIGNMENT;
use crate::{Device, Elements, Placement, Result, Space, Stream};

/// Owned elements in one [`Space`], with a length and a capacity. [`Elements`] has most methods.
///
/// Dropping a buffer waits for the queued work that uses it. Pooled device memory is instead freed
/// in stream order after that work, and the host goes on.
///
/// ```
/// use slabheap::{Device, Simulation, Space};
///
/// let device = Device::simulated(Simulation::default());
/// let stream = device.stream()?;
/// let input = device.buffer_from(Space::PooledPinned, &[1.0f32, 2.0, 3.0])?;
/// let mut output = device.buffer::<f32>(Space::Device, 4)?;
/// output.slice_mut(1..)?.copy_from_on(&stream, &input)?;
/// drop(input);
/// assert_eq!(output.to_vec()?, [0.0, 1.0, 2.0, 3.0]);
/// # Ok::<(), slabheap::Error>(())
/// ```
///
/// The elements are plain data, for which any bytes are valid:
///
/// ```compile_fail,E0277
/// # fn create(device: &slabheap::Device) {
/// device.buffer::<bool>(slabheap::Space::Device, 1);
/// # }
/// ```
///
/// A buffer cannot be freed twice, or used once it is freed:
///
/// ```compile_fail,E0382
/// # fn free(buffer: slabheap::Buffer<u8>) {
/// drop(buffer);
/// drop(buffer);
/// # }
/// ```
pub type Buffer<T> = Elements<T, Owned>;

impl Device {
    /// A buffer of `len` zeros.
    pub fn buffer<T: Pod>(&self, placement: impl Into<Placement>, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.buffer_with_capacity(placement, len)?;
        buffer.resize(len, T::zeroed())?;
        Ok(buffer)
    }

    /// A buffer with a copy of `values`.
    pub fn buffer_from<T: Pod>(
        &self,
        placement: impl Into<Placement>,
        values: &[T],
    ) -> Result<Buffer<T>> {
        // SAFETY: it is written before it is returned.
        let mut buffer = unsafe { self.buffer_uninit(placement, values.len()) }?;
        buffer.write_unreported(values)?;
        Ok(buffer)
    }

    /// An empty buffer with room for `capacity` elements. Its memory is not touched.
    pub fn buffer_with_capacity<T: Pod>(
        &self,
        placement: impl Into<Placement>,
        capacity: usize,
    ) -> Result<Buffer<T>> {
        Buffer::allocate(self.default_stream(), placement.into(), capacity)
    }

    /// A buffer of `len` elements whose memory is not touched.
    ///
    /// # Safety
    /// No element may be read before it is written.
    pub unsafe fn buffer_uninit<T: Pod>(
        &self,
        placement: impl Into<Placement>,
        len: usize,
    ) -> Result<Buffer<T>> {
        let mut buffer = self.buffer_with_capacity(placement, len)?;
        buffer.len = len;
        Ok(buffer)
    }
}

impl Stream {
    /// A buffer of `len` zeros in [`Space::PooledDevice`]. It is allocated, zeroed and one day freed
    /// in this stream's order, and the host waits for none of that.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.buffer_with_capacity(len)?;
        buffer.len = len;
        buffer.fill_on(self, T::zeroed())?;
        Ok(buffer)
    }

    /// Like [`buffer`](Self::buffer), but empty, with room for `capacity` elements.
    pub fn buffer_with_capacity<T: Pod>(&self, capacity: usize) -> Result<Buffer<T>> {
        let home = Stream::over(&self.device, self.live_queue("an allocation")?.clone());
        Buffer::allocate(home, Space::PooledDevice.into(), capacity)
    }
}

impl<T: Pod> Buffer<T> {
    fn allocate(home: Stream, placement: Placement, capacity: usize) -> Result<Self> {
        const {
            assert!(size_of::<T>() > 0, "a buffer's elements must have a size");
            assert!(
                align_of::<T>() <= ALIGNMENT,
                "a buffer's elements may be aligned to 256 bytes at most"
            );
        }
        Ok(Self::new(
            Owned(Allocation::new(home, placement, capacity, size_of::<T>())?),
            0,
            0,
        ))
    }

    /// How many elements fit without moving.
    pub fn capacity(&self) -> usize {
        self.holder.0.bytes / size_of::<T>()
    }

    /// Sets the length, keeping the contents and filling new elements with `value`.
    ///
    /// Past its capacity, the buffer moves to an allocation of exactly `len`; graphs that captured
    /// it keep the old one. After an error it is as it was.
    pub fn resize(&mut self, len: usize, value: T) -> Result<()> {
        let old_len = self.len;
        if len > self.capacity() {
            let Allocation {
                home, placement, ..
            } = &*self.holder.0;
            let mut moved = Self::allocate(
                Stream::over(&home.device, home.queue.clone()),
                *placement,
                len,
            )?;
            moved.len = old_len;
            moved.copy_from_unreported(self)?;
            moved.resize(len, value)?;
            *self = moved;
            return Ok(());
        }
        self.len = len;
        if len > old_len {
            let filled = self
                .slice_mut(old_len..)
                .and_then(|mut new| new.fill_unreported(value));
            filled.inspect_err(|_| self.len = old_len)?;
        }
        Ok(())
    }

    /// Sets the length and touches no memory.
    ///
    /// # Safety
    /// `len` is at most the capacity, and no new element is read before it is written.
    pub unsafe fn set_len(&mut self, len: usize) {
        debug_assert!(len <= self.capacity());
        self.len = len;
    }
}
