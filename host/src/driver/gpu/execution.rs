//! Devices, streams, events, graphs and kernels on a GPU.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::time::Duration;

use super::api::table::{
    CAPTURE_MODE_THREAD_LOCAL, FUNCTION_MAX_THREADS_PER_BLOCK, FUNCTION_SHARED_BYTES,
    LIMIT_STACK_SIZE, NOT_FOUND, NOT_READY, STREAM_NON_BLOCKING, cuda, hip,
};
use super::api::{Api, Vendor, call};
use super::{
    CAPTURE, Gpu, RelaxedCapture, STREAMS, call_in_context, device_at, succeeded, suspects,
    text_before_nul,
};
use crate::driver::{Execution, Handle, Work};
use crate::{Capabilities, Error, Grid, Image, Properties, Result};

impl Gpu {
    /// An attribute of the device at `index`, by its number on either vendor.
    fn attribute(&self, index: usize, on_cuda: c_int, on_hip: c_int) -> Result<u32> {
        let attribute = match self.api.vendor {
            Vendor::Cuda(_) => on_cuda,
            Vendor::Hip(_) => on_hip,
        };
        let (device, mut value) = (device_at(self.api, index)?, 0);
        // SAFETY: the output is a local.
        unsafe { call!(self.api, device_attribute(&mut value, attribute, device)) }?;
        Ok(value as u32)
    }
}

impl Execution for Gpu {
    fn properties(&self, index: usize) -> Result<Properties> {
        let device = device_at(self.api, index)?;
        let attribute = |on_cuda, on_hip| self.attribute(index, on_cuda, on_hip);
        let (mut name, mut total_memory) = ([0u8; 256], 0);
        // SAFETY: the outputs are locals, and the name's length goes with it.
        unsafe {
            call!(
                self.api,
                device_name(name.as_mut_ptr().cast(), name.len() as c_int, device)
            )?;
            call!(self.api, device_total_memory(&mut total_memory, device))?;
        }
        Ok(Properties {
            name: text_before_nul(&name),
            multiprocessors: attribute(cuda::MULTIPROCESSOR_COUNT, hip::MULTIPROCESSOR_COUNT)?,
            warp_width: attribute(cuda::WARP_SIZE, hip::WARP_SIZE)?,
            total_memory,
            capabilities: Capabilities {
                managed_memory: attribute(cuda::MANAGED_MEMORY, hip::MANAGED_MEMORY)? != 0,
                concurrent_managed_access: attribute(
                    cuda::CONCURRENT_MANAGED_ACCESS,
                    hip::CONCURRENT_MANAGED_ACCESS,
                )? != 0,
                pageable_access: attribute(
                    cuda::PAGEABLE_MEMORY_ACCESS,
                    hip::PAGEABLE_MEMORY_ACCESS,
                )? != 0,
                host_page_tables: attribute(
                    cuda::USES_HOST_PAGE_TABLES,
                    hip::USES_HOST_PAGE_TABLES,
                )? != 0,
                direct_host_access: attribute(cuda::DIRECT_HOST_ACCESS, hip::DIRECT_HOST_ACCESS)?
                    != 0,
                memory_pools: attribute(cuda::MEMORY_POOLS_SUPPORTED, hip::MEMORY_POOLS_SUPPORTED)?
                    != 0,
            },
        })
    }

    fn vendor_context(&self) -> Option<(&'static Api, Handle)> {
        Some((self.api, self.context))
    }

    fn synchronize(&self) -> Result<()> {
        let _no_capture = CAPTURE.read();
        // SAFETY: it takes no arguments.
        unsafe { call_in_context!(self, context_synchronize()) }
    }

    fn is_idle(&self) -> Result<bool> {
        // Asking about a stream would spoil its capture.
        let _no_capture = CAPTURE.read();
        for &(context, stream) in STREAMS.lock().iter() {
            // SAFETY: a stream leaves the list before it is destroyed.
            if context == self.context && !unsafe { self.stream_is_idle(stream) }? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn set_vendor_heap_size(&self, bytes: usize) -> Result<()> {
        if let Vendor::Hip(_) = self.api.vendor {
            return Err(Error::Unsupported(
                "only CUDA's own in-kernel malloc can be called",
            ));
        }
        // SAFETY: the driver checks the size.
        unsafe { call_in_context!(self, context_set_limit(cuda::LIMIT_MALLOC_HEAP_SIZE, bytes)) }
    }

    fn stack_size(&self) -> Result<usize> {
        let mut limit = 0;
        // SAFETY: the output is a local.
        unsafe { call_in_context!(self, context_limit(&mut limit, LIMIT_STACK_SIZE)) }?;
        match &self.api.vendor {
            Vendor::Cuda(_) => Ok(limit),
            Vendor::Hip(calls) => self.stack_within(calls, limit),
        }
    }

    fn set_stack_size(&self, bytes: usize) -> Result<()> {
        // SAFETY: the driver checks the size.
        unsafe { call_in_context!(self, context_set_limit(LIMIT_STACK_SIZE, bytes)) }
    }

    fn relax_capture(&self) -> RelaxedCapture {
        RelaxedCapture::enter(self.api)
    }

    fn create_stream(&self) -> Result<Handle> {
        let mut stream = Handle::default();
        // SAFETY: the output is a local.
        unsafe { call_in_context!(self, stream_create(&mut stream, STREAM_NON_BLOCKING)) }?;
        STREAMS.lock().push((self.context, stream));
        Ok(stream)
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, stream_synchronize(stream)) }
    }

    unsafe fn stream_is_idle(&self, stream: Handle) -> Result<bool> {
        // SAFETY: the caller's contract.
        succeeded(
            unsafe { call_in_context!(self, stream_query(stream)) },
            NOT_READY,
        )
    }

    unsafe fn stream_is_capturing(&self, stream: Handle) -> bool {
        // SAFETY: the caller's contract.
        unsafe { self.is_capturing(stream) }
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        STREAMS.lock().retain(|&(_, other)| other != stream);
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, stream_destroy(stream)) }
    }

    fn create_event(&self) -> Result<Handle> {
        let mut event = Handle::default();
        // SAFETY: the output is a local.
        unsafe { call_in_context!(self, event_create(&mut event, 0)) }?;
        Ok(event)
    }

    unsafe fn record_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, event_record(event, stream)) }
    }

    unsafe fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, stream_wait_event(stream, event, 0)) }
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, event_synchronize(event)) }
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the caller's contract; the output is a local.
        unsafe { call_in_context!(self, event_elapsed(&mut milliseconds, start, end)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, event_destroy(event)) }
    }

    fn create_graph(&self, steps: &[Box<Work>]) -> Result<Option<Handle>> {
        let stream = self.create_stream()?;
        let (mut graph, mut executable) = (Handle::default(), Handle::default());
        let _capture = CAPTURE.write();
        // SAFETY: the stream and the graph are ours alone, and each is destroyed once.
        self.in_context(|api| unsafe {
            let queued = call!(api, stream_begin_capture(stream, CAPTURE_MODE_THREAD_LOCAL))
                .and_then(|()| steps.iter().try_for_each(|step| step(self, stream)));
            let ended = call!(api, stream_end_capture(stream, &mut graph));
            let built = queued
                .and(ended)
                .and_then(|()| call!(api, graph_instantiate(&mut executable, graph, 0)));
            if !graph.0.is_null() {
                let _ = call!(api, graph_destroy(graph));
            }
            let _ = self.destroy_stream(stream);
            built
        })?;
        Ok(Some(executable))
    }

    unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, graph_launch(graph, stream)) }
    }

    unsafe fn destroy_graph(&self, graph: Handle) -> Result<()> {
        // SAFETY: the caller's contract. The driver lets launches in flight finish.
        unsafe { call_in_context!(self, graph_exec_destroy(graph)) }
    }

    fn load_module(&self, image: &Image) -> Result<Handle> {
        match &self.api.vendor {
            Vendor::Cuda(_) => self.load_ptx(image),
            Vendor::Hip(calls) => self.load_code_object(calls, image),
        }
    }

    unsafe fn find_variable(&self, module: Handle, name: &str) -> Result<u64> {
        let (symbol, mut address, mut size) = ([name, "\0"].concat(), 0, 0);
        let symbol = symbol.as_ptr().cast();
        // SAFETY: the caller's contract; the name ends in NUL, and the outputs are locals.
        unsafe { call_in_context!(self, module_global(&mut address, &mut size, module, symbol)) }?;
        Ok(address)
    }

    unsafe fn find_kernel(&self, module: Handle, name: &'static str) -> Result<(Handle, u32)> {
        let symbol = CString::new(name).map_err(|_| Error::NoSuchKernel(name))?;
        let (mut kernel, mut max_threads) = (Handle::default(), 0);
        // SAFETY: the caller's contract; the outputs are locals.
        self.in_context(|api| unsafe {
            if !succeeded(
                call!(api, module_function(&mut kernel, module, symbol.as_ptr())),
                NOT_FOUND,
            )? {
                return Err(Error::NoSuchKernel(name));
            }
            call!(
                api,
                function_attribute(&mut max_threads, FUNCTION_MAX_THREADS_PER_BLOCK, kernel)
            )
        })?;
        suspects::note_found(kernel, name);
        Ok((kernel, max_threads as u32))
    }

    unsafe fn allow_shared_memory(&self, kernel: Handle) -> Result<u32> {
        let of_block =
            self.attribute(self.index, cuda::MOST_SHARED_BYTES, hip::MOST_SHARED_BYTES)?;
        let mut own = 0;
        // SAFETY: the caller's contract; the output is a local.
        unsafe {
            call_in_context!(
                self,
                function_attribute(&mut own, FUNCTION_SHARED_BYTES, kernel)
            )
        }?;
        let left = of_block.saturating_sub(own as u32);
        // Without this CUDA gives a block at most 48 KiB.
        if let Vendor::Cuda(calls) = &self.api.vendor {
            let attribute = cuda::FUNCTION_MOST_DYNAMIC_SHARED_BYTES;
            // SAFETY: the caller's contract.
            unsafe {
                call_in_context!(
                    self,
                    calls.set_function_attribute(kernel, attribute, left as c_int)
                )
            }?;
        }
        Ok(left)
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        kernel: Handle,
        grid: Grid,
        shared_bytes: u32,
        params: *const *const c_void,
    ) -> Result<()> {
        let Grid {
            blocks: b,
            threads: t,
        } = grid;
        suspects::note_launch(kernel);
        // SAFETY: the caller's contract. The driver copies the parameters before it returns.
        unsafe {
            call_in_context!(
                self,
                launch(
                    kernel,
                    b.x,
                    b.y,
                    b.z,
                    t.x,
                    t.y,
                    t.z,
                    shared_bytes,
                    stream,
                    params,
                    ptr::null_mut()
                )
            )
        }
    }

    unsafe fn unload_module(&self, module: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, module_unload(module)) }
    }
}
