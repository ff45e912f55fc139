//! Devices, streams, events, graphs and kernels on the CPU.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::stream::{self, Mark};
use super::{Cpu, Stream, TOTAL_MEMORY};
use crate::driver::gpu::api::Api;
use crate::driver::{Execution, Handle, Work};
use crate::simulator::{Entry, Host, Launch, Program, StackSize};
use crate::{Error, Fault, Grid, Image, Properties, Result};

const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// What every GPU has.
const SHARED_BYTES_PER_BLOCK: u32 = 64 << 10;
const NO_GRAPH_OBJECTS: Error = Error::Unsupported("the CPU back end replays graphs step by step");

/// Where it was last recorded.
type Event = Mutex<Arc<Mark>>;

struct Module {
    program: Arc<Program>,
    /// Owns what the kernels' handles point to.
    kernels: Mutex<Vec<Arc<Entry>>>,
}

/// # Safety
/// `event` is one.
unsafe fn mark_of(event: Handle) -> Arc<Mark> {
    // SAFETY: the caller's contract.
    unsafe { event.get::<Event>() }.lock().clone()
}

impl Execution for Cpu {
    fn properties(&self, _: usize) -> Result<Properties> {
        let warp_width = self.simulation.warp_width.lanes();
        Ok(Properties {
            name: format!("simulated GPU, {warp_width} lanes"),
            multiprocessors: self.simulation.multiprocessors,
            warp_width,
            total_memory: TOTAL_MEMORY,
            capabilities: self.capabilities,
        })
    }

    fn vendor_context(&self) -> Option<(&'static Api, Handle)> {
        None
    }

    fn synchronize(&self) -> Result<()> {
        self.streams
            .alive()
            .iter()
            .for_each(|stream| stream.finish());
        Ok(())
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(self.streams.alive().iter().all(|stream| stream.poll()))
    }

    fn take_fault(&self) -> Option<Fault> {
        self.streams.take_fault()
    }

    fn set_vendor_heap_size(&self, _: usize) -> Result<()> {
        Err(Error::Unsupported("the CPU back end has no vendor heap"))
    }

    fn stack_size(&self) -> Result<usize> {
        Ok(self.stack_size.lock().bytes())
    }

    fn set_stack_size(&self, bytes: usize) -> Result<()> {
        let refusal = Error::Unsupported("a stack on the CPU back end has at most 1 GiB");
        *self.stack_size.lock() = StackSize::at_least(bytes).ok_or(refusal)?;
        Ok(())
    }

    fn seed(&self) -> Option<u64> {
        Some(self.simulation.seed)
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(Handle::new(self.streams.create(self.simulation.seed)))
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { stream.get::<Stream>() }.finish();
        Ok(())
    }

    unsafe fn stream_is_idle(&self, stream: Handle) -> Result<bool> {
        // SAFETY: the caller's contract.
        Ok(unsafe { stream.get::<Stream>() }.poll())
    }

    unsafe fn may_be_running(&self, stream: Handle) -> bool {
        // SAFETY: the caller's contract.
        !unsafe { stream.get::<Stream>() }.is_empty()
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { stream.release::<Stream>() }.finish();
        Ok(())
    }

    fn create_event(&self) -> Result<Handle> {
        Ok(Handle::new(Arc::new(Event::new(Mark::past()))))
    }

    unsafe fn record_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        let (stream, event) = unsafe { (stream.share::<Stream>(), event.get::<Event>()) };
        let mark = stream.mark();
        *event.lock() = mark;
        Ok(())
    }

    unsafe fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        let (stream, mark) = unsafe { (stream.get::<Stream>(), mark_of(event)) };
        stream.timeline.follow(&mark.launches);
        if !mark.is_reached() {
            stream.submit(stream::Work::Await(mark));
        }
        Ok(())
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { mark_of(event) }.finish();
        Ok(())
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        // SAFETY: the caller's contract.
        let [start, end] =
            [start, end].map(|event| unsafe { mark_of(event) }.reached.get().copied());
        Ok(end.zip(start).map_or(Duration::ZERO, |(end, start)| {
            end.saturating_duration_since(start)
        }))
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { event.release::<Event>() };
        Ok(())
    }

    fn create_graph(&self, _: &[Box<Work>]) -> Result<Option<Handle>> {
        Ok(None)
    }

    unsafe fn launch_graph(&self, _: Handle, _: Handle) -> Result<()> {
        Err(NO_GRAPH_OBJECTS)
    }

    unsafe fn destroy_graph(&self, _: Handle) -> Result<()> {
        Err(NO_GRAPH_OBJECTS)
    }

    fn load_module(&self, image: &Image) -> Result<Handle> {
        let program = Program::load(image.cpu, image.is_sanitized)?.into();
        Ok(Handle::new(Arc::new(Module {
            program,
            kernels: Mutex::default(),
        })))
    }

    unsafe fn find_variable(&self, module: Handle, name: &str) -> Result<u64> {
        // SAFETY: the caller's contract.
        Ok(unsafe { module.get::<Module>() }.program.variable(name)?)
    }

    unsafe fn find_kernel(&self, module: Handle, name: &'static str) -> Result<(Handle, u32)> {
        // SAFETY: the caller's contract.
        let module = unsafe { module.get::<Module>() };
        let entry = Arc::new(
            module
                .program
                .entry(name)
                .map_err(|_| Error::NoSuchKernel(name))?,
        );
        let kernel = Handle(Arc::as_ptr(&entry).cast_mut().cast());
        module.kernels.lock().push(entry);
        Ok((kernel, MAX_THREADS_PER_BLOCK))
    }

    unsafe fn allow_shared_memory(&self, _: Handle) -> Result<u32> {
        Ok(SHARED_BYTES_PER_BLOCK)
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        kernel: Handle,
        grid: Grid,
        _: u32,
        params: *const *const c_void,
    ) -> Result<()> {
        let host = Host {
            simulation: self.simulation.clone(),
            stack_size: *self.stack_size.lock(),
            reaches_pageable_memory: self.capabilities.pageable_access,
            sanitizer: self.sanitizer.clone(),
        };
        // SAFETY: the caller's contract.
        unsafe {
            let stream = stream.get::<Stream>();
            let launch = Launch::new(kernel.share(), params, grid, host, &stream.timeline);
            stream.submit(stream::Work::Kernel(Box::new(launch)));
        }
        self.take_fault().map_or(Ok(()), |fault| Err(fault.into()))
    }

    unsafe fn unload_module(&self, module: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { module.release::<Module>() };
        Ok(())
    }
}
