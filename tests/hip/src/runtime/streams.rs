//! Streams, events and graphs.

use std::ffi::{c_int, c_uint};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use super::Error::{InvalidHandle, InvalidValue, NotReady};
use super::capture::Capture;
use super::{Answer, CURRENT_DEVICE, Handle, Runtime, put, require};

pub type Work = Arc<dyn Fn(&mut Runtime) + Send + Sync>;

#[derive(Default)]
pub struct Stream {
    pub device: c_int,
    /// How many more queries are told that work remains.
    busy: u32,
    /// The streams whose events it has waited for.
    awaited: Vec<Handle>,
    pub capture: Option<Capture>,
}

/// When an event was last recorded, and on which stream.
pub type Event = Option<(Instant, Handle)>;

impl Stream {
    fn on_current_device() -> Self {
        Self {
            device: CURRENT_DEVICE.get(),
            ..Self::default()
        }
    }
}

impl Runtime {
    /// The null stream is that of the current device.
    pub fn stream(&mut self, stream: Handle) -> Answer<&mut Stream> {
        if stream == 0 {
            let null = self
                .streams
                .entry(Handle::MAX - CURRENT_DEVICE.get() as Handle);
            return Ok(null.or_insert_with(Stream::on_current_device));
        }
        self.streams.get_mut(&stream).ok_or(InvalidHandle)
    }

    pub fn queue(
        &mut self,
        stream: Handle,
        work: impl Fn(&mut Runtime) + Send + Sync + 'static,
    ) -> Answer {
        let stream = self.stream(stream)?;
        if let Some(capture) = &mut stream.capture {
            capture.steps.push(Arc::new(work));
        } else {
            stream.busy = 100;
            work(self);
        }
        Ok(())
    }

    fn wait_for_all(&mut self) -> Answer {
        self.streams.values_mut().for_each(|stream| stream.busy = 0);
        self.after_waiting()
    }

    fn recorded(&self, event: Handle) -> Answer<Instant> {
        self.events
            .get(&event)
            .copied()
            .flatten()
            .map(|(time, _)| time)
            .ok_or(InvalidHandle)
    }
}

calls! {
    runtime;
    fn hipDeviceSynchronize() {
        runtime.check_no_capture()?;
        runtime.wait_for_all()?
    }

    fn hipStreamCreateWithFlags(stream: *mut Handle, flags: c_uint) {
        require(flags <= 1, InvalidValue)?;
        put(stream, runtime.new_handle())?;
        runtime.streams.insert(*stream, Stream::on_current_device())
    }
    fn hipStreamSynchronize(stream: Handle) {
        runtime.check_not_captured(stream).and(runtime.check_capture_mode())?;
        for finished in mem::take(&mut runtime.stream(stream)?.awaited).into_iter().chain([stream]) {
            _ = runtime.stream(finished).map(|stream| stream.busy = 0);
        }
        runtime.after_waiting()?
    }
    fn hipStreamQuery(stream: Handle) {
        runtime.check_not_captured(stream).and(runtime.check_capture_mode())?;
        let stream = runtime.stream(stream)?;
        stream.busy = stream.busy.saturating_sub(1);
        require(stream.busy == 0, NotReady)?
    }
    fn hipStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint) {
        let recorded = *runtime.events.get(&event).ok_or(InvalidHandle)?;
        runtime.stream(stream)?.awaited.extend(recorded.map(|(_, on)| on))
    }
    fn hipStreamDestroy(stream: Handle) { runtime.streams.remove(&stream).ok_or(InvalidHandle)? }

    fn hipEventCreateWithFlags(event: *mut Handle, flags: c_uint) {
        put(event, runtime.new_handle())?;
        runtime.events.insert(*event, None)
    }
    fn hipEventRecord(event: Handle, stream: Handle) {
        runtime.stream(stream)?;
        *runtime.events.get_mut(&event).ok_or(InvalidHandle)? = Some((Instant::now(), stream))
    }
    fn hipEventSynchronize(event: Handle) {
        require(runtime.events.contains_key(&event), InvalidHandle)?;
        runtime.wait_for_all()?
    }
    fn hipEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) {
        put(milliseconds, (runtime.recorded(end)? - runtime.recorded(start)?).as_secs_f32() * 1e3)?
    }
    fn hipEventDestroy(event: Handle) { runtime.events.remove(&event).ok_or(InvalidHandle)? }

    fn hipGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64) {
        let steps = runtime.graphs.get(&graph).ok_or(InvalidValue)?.clone();
        put(executable, runtime.new_handle())?;
        runtime.graphs.insert(*executable, steps)
    }
    fn hipGraphLaunch(executable: Handle, stream: Handle) {
        let steps = runtime.graphs.get(&executable).ok_or(InvalidValue)?.clone();
        runtime.queue(stream, move |runtime| steps.iter().for_each(|step| step(runtime)))?
    }
    fn hipGraphDestroy(graph: Handle) { runtime.graphs.remove(&graph).ok_or(InvalidValue)? }
    fn hipGraphExecDestroy(executable: Handle) { runtime.graphs.remove(&executable).ok_or(InvalidValue)? }
}
