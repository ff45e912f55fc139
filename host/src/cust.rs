//! Working beside the `cust` crate, with the feature of that name.
//!
//! Both crates use a device's primary context, so each sees the other's memory and streams.
//!
//! | From cust | To slabheap |
//! |---|---|
//! | `Device`, `Context` | [`Device::from_cust`] |
//! | `Stream` | [`Device::stream_from_cust`] |
//! | `DeviceBuffer` | [`Device::buffer_from_cust`], or as a kernel's argument by `&` or `&mut` |
//! | `launch!` | [`Heap::lend`](crate::Heap::lend) and [`HeapArg`] |
//!
//! A cust buffer that is passed as an argument counts as a raw pointer: it is not kept alive.

use std::sync::Arc;

use ::cust::memory::{DeviceBuffer, DeviceCopy};
use bytemuck::Pod;

use crate::raw::Handle;
use crate::{Arg, Backend, Buffer, Device, Result, Space, Stream};

/// A heap's handle as an argument of cust's `launch!`, for a [`slabheap_device::Heap`] parameter.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct HeapArg(pub slabheap_device::Heap);

// SAFETY: a handle holds only numbers and addresses of device memory.
unsafe impl DeviceCopy for HeapArg {}

impl Device {
    /// Opens the device in the context that cust's `Context::new(device)` uses.
    pub fn from_cust(device: ::cust::device::Device) -> Result<Self> {
        Self::open(Backend::Cuda, device.as_raw() as usize)
    }

    /// A cust stream as one of ours, which keeps it alive.
    ///
    /// # Safety
    /// It was created in this device's `Context`, which cust does not record.
    pub unsafe fn stream_from_cust(&self, stream: &Arc<::cust::stream::Stream>) -> Stream {
        // SAFETY: the caller's contract, and the clone keeps the stream from being destroyed.
        unsafe { self.stream_from_raw(Handle(stream.as_inner().cast()), stream.clone()) }
    }

    /// Takes over a cust buffer, after waiting for the device. cust frees it in the end.
    ///
    /// ```no_run
    /// use cust::memory::DeviceBuffer;
    /// use slabheap::{Device, Heap};
    ///
    /// let _context = cust::quick_init()?;
    /// let device = Device::from_cust(cust::device::Device::get_device(0)?)?;
    /// let heap = Heap::over(device.buffer_from_cust(DeviceBuffer::zeroed(64 << 20)?)?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn buffer_from_cust<T: Pod + DeviceCopy + Send + Sync>(
        &self,
        buffer: DeviceBuffer<T>,
    ) -> Result<Buffer<T>> {
        if buffer.is_empty() {
            return self.buffer(Space::Device, 0);
        }
        // cust's fills and copies may still be running on the null stream, which ours ignore.
        self.finish()?;
        // SAFETY: the buffer is initialised and idle, and it alone owns the memory.
        unsafe { self.buffer_from_raw(buffer.as_device_ptr().as_raw(), buffer.len(), buffer) }
    }
}

impl<T: DeviceCopy> Arg<*const T> for &DeviceBuffer<T> {
    fn param(&self) -> *const T {
        self.as_device_ptr().as_ptr()
    }
}

impl<T: DeviceCopy> Arg<*mut T> for &mut DeviceBuffer<T> {
    fn param(&self) -> *mut T {
        self.as_device_ptr().as_mut_ptr()
    }
}
