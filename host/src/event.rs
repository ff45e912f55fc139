//! Events: points in a stream to wait for or to time.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::driver::Handle;
use crate::{Device, Error, Result, Stream};

/// A point in a stream's work.
///
/// ```
/// # use slabheap::{Device, Simulation, Space};
/// # let device = Device::simulated(Simulation::default());
/// let (stream, start, end) = (device.stream()?, device.event()?, device.event()?);
/// let mut buffer = device.buffer::<u32>(Space::Device, 1 << 16)?;
/// stream.record(&start)?;
/// buffer.fill_on(&stream, 7)?;
/// stream.record(&end)?;
/// println!("filled in {:?}", end.elapsed_since(&start)?);
/// # Ok::<(), slabheap::Error>(())
/// ```
#[derive(Debug)]
pub struct Event {
    device: Device,
    handle: Handle,
    recorded: AtomicBool,
}

impl Device {
    /// Creates an event.
    pub fn event(&self) -> Result<Event> {
        let handle = self.driver().create_event()?;
        Ok(Event {
            device: self.clone(),
            handle,
            recorded: false.into(),
        })
    }
}

impl Stream {
    /// Sets `event` to the end of the work queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.check_device(&event.device, "event")?;
        let queue = self.live_queue("an event")?;
        // SAFETY: both handles are alive and of one device.
        unsafe { queue.driver.record_event(queue.handle, event.handle) }?;
        event.recorded.store(true, Release);
        Ok(())
    }

    /// Makes later work wait for `event`, which may be of another device of the same back end.
    pub fn wait(&self, event: &Event) -> Result<()> {
        if event.device.backend() != self.device.backend() {
            return Err(Error::WrongDevice("event"));
        }
        let queue = self.live_queue("an event")?;
        // SAFETY: both handles are alive and of one back end.
        unsafe { queue.driver.wait_for_event(queue.handle, event.handle) }
    }
}

impl Event {
    /// Waits until the device reaches it. An event never recorded counts as reached.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event lives as long as `self`.
        let waited = unsafe { self.device.driver().synchronize_event(self.handle) };
        self.device.explain(waited)?;
        self.device.collect_reports()
    }

    /// Waits for both events, and gives the device's time between them: zero if `start` came later.
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        if start.device != self.device {
            return Err(Error::Unsupported("timing between events of two devices"));
        }
        for event in [self, start] {
            if !event.recorded.load(Acquire) {
                return Err(Error::EventNotRecorded);
            }
            event.synchronize()?;
        }
        // SAFETY: both events are alive, of this device, and reached.
        unsafe { self.device.driver().elapsed(start.handle, self.handle) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _relaxed = self.device.driver().relax_capture();
        // SAFETY: the event is not used again.
        let _ = unsafe { self.device.driver().destroy_event(self.handle) };
    }
}
