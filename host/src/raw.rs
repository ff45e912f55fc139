//! The driver's own calls and handles, for work that this crate does not wrap.
//!
//! A handle stays ours: it is valid while its owner lives, and must not be destroyed. Work queued
//! through it is not kept in order with the buffers that it uses.

pub use crate::driver::Handle;
pub use crate::driver::gpu::api::table::{
    Calls, CudaCalls, HipCalls, HipDeviceProperties, HipPointerAttributes, PoolProperties,
};
pub use crate::driver::gpu::api::{Api, Call, Status, Vendor};
use crate::{Device, Kernel, Stream};

/// A GPU as its driver knows it.
#[derive(Clone, Copy)]
pub struct Gpu {
    /// The driver's entry points.
    pub api: &'static Api,
    /// The primary context.
    pub context: Handle,
    /// The pool behind [`Pool::Device`](crate::Pool::Device), if the device has pools.
    pub pool: Option<Handle>,
}

impl Device {
    /// The driver's view of this device, or `None` on the CPU back end.
    pub fn as_raw(&self) -> Option<Gpu> {
        let (api, context) = self.driver().vendor_context()?;
        Some(Gpu {
            api,
            context,
            pool: self.allocators().device_pool(),
        })
    }
}

impl Stream {
    /// The driver's stream.
    pub fn as_raw(&self) -> Handle {
        self.queue.expose()
    }
}

impl<P> Kernel<P> {
    /// The driver's function. Keep the kernel until the launches that are made with this are done.
    pub fn as_raw(&self) -> Handle {
        self.handle
    }
}
