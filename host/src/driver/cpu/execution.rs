//! Devices, streams, events, graphs and kernels on the CPU.

use std::ffi::c_void;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Cpu, Stream, TOTAL_MEMORY};
use crate::driver::gpu::api::Api;
use crate::driver::{Execution, Handle, Work};
use crate::simulator::{self, Entry, Program, StackSize};
use crate::{Error, Grid, Image, Properties, Result};

const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// What every GPU has.
const SHARED_BYTES_PER_BLOCK: u32 = 64 << 10;
const NO_GRAPH_OBJECTS: Error = Error::Unsupported("the CPU back end replays graphs step by step");

/// When it was last recorded.
type Event = Mutex<Instant>;

struct Module {
    program: Program,
    /// Owns what the kernels' handles point to.
    kernels: Mutex<Vec<Arc<Entry>>>,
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
        let streams = self.streams.lock().clone();
        streams
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|stream| stream.finish());
        Ok(())
    }

    fn is_idle(&self) -> Result<bool> {
        let streams = self.streams.lock().clone();
        let mut alive = streams.iter().filter_map(Weak::upgrade);
        Ok(alive.all(|stream| stream.is_idle()))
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
        let stream = Arc::new(Stream::default());
        let mut streams = self.streams.lock();
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(&stream));
        Ok(Handle::new(stream))
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { stream.get::<Stream>() }.finish();
        Ok(())
    }

    unsafe fn stream_is_idle(&self, stream: Handle) -> Result<bool> {
        // SAFETY: the caller's contract.
        Ok(unsafe { stream.get::<Stream>() }.is_idle())
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { stream.release::<Stream>() }.finish();
        Ok(())
    }

    fn create_event(&self) -> Result<Handle> {
        Ok(Handle::new(Arc::new(Event::new(Instant::now()))))
    }

    /// Finishes the stream's work, so that an event has always been reached.
    unsafe fn record_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        let (stream, event) = unsafe { (stream.get::<Stream>(), event.get::<Event>()) };
        stream.run(|| *event.lock() = Instant::now());
        Ok(())
    }

    unsafe fn wait_for_event(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn synchronize_event(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        // SAFETY: the caller's contract.
        let [start, end] = [start, end].map(|event| *unsafe { event.get::<Event>() }.lock());
        Ok(end.saturating_duration_since(start))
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
        let program = Program::load(image.cpu)?;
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
        // SAFETY: the caller's contract.
        unsafe {
            let (entry, stack_size) = (*kernel.get::<Entry>(), *self.stack_size.lock());
            let run = || {
                simulator::run(
                    entry,
                    params,
                    grid.blocks,
                    grid.threads,
                    &self.simulation,
                    stack_size,
                )
            };
            Ok(stream.get::<Stream>().run(run)?)
        }
    }

    unsafe fn unload_module(&self, module: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { module.release::<Module>() };
        Ok(())
    }
}
