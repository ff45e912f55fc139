//! Streams, and the one path by which work gets onto them.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::driver::{Driver, Handle};
use crate::graph::Recording;
use crate::memory::through_gates;
use crate::queue::Queue;
use crate::report::Reporter;
use crate::{Device, Error, MemoryUse, Result};

/// Work that a device does in order, while the host and other streams go on.
///
/// Streams wait for each other where they share a buffer and one of them takes it by `&mut`, and
/// where they are told to by [`wait`](Self::wait).
pub struct Stream {
    pub(crate) device: Device,
    pub(crate) queue: Arc<Queue>,
    /// Where the work goes instead, while a graph is captured.
    pub(crate) recording: Option<Mutex<Recording>>,
}

impl Device {
    /// Creates a stream.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::over(self, Queue::new(self.driver())?))
    }

    /// The stream that comes with this device and its clones. It is an ordinary stream, with none
    /// of the implicit waits of the driver's null stream.
    pub fn default_stream(&self) -> Stream {
        Stream::over(self, self.default_queue().clone())
    }
}

impl Stream {
    #[inline]
    pub(crate) fn over(device: &Device, queue: Arc<Queue>) -> Self {
        Self {
            device: device.clone(),
            queue,
            recording: None,
        }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for all its work. Like every wait for the device, this passes on what kernels have
    /// printed and returns the oldest of their failures.
    pub fn synchronize(&self) -> Result<()> {
        self.finish()?;
        self.device.collect_reports()
    }

    /// Waits for all its work, and collects no reports.
    #[inline]
    pub(crate) fn finish(&self) -> Result<()> {
        (self.device).explain(self.live_queue("a synchronisation")?.synchronize())
    }

    /// Whether all its work is done. If it is, this counts as a synchronisation.
    pub fn is_idle(&self) -> Result<bool> {
        let is_idle = self.device.explain(self.live_queue("a query")?.is_idle())?;
        if is_idle {
            self.device.collect_reports()?;
        }
        Ok(is_idle)
    }

    /// The queue, for an `operation` that cannot be part of a graph.
    #[inline]
    pub(crate) fn live_queue(&self, operation: &'static str) -> Result<&Arc<Queue>> {
        match self.recording {
            None => Ok(&self.queue),
            Some(_) => Err(Error::NotCapturable(operation)),
        }
    }

    #[inline]
    pub(crate) fn check_device(&self, device: &Device, object: &'static str) -> Result<()> {
        if *device == self.device {
            Ok(())
        } else {
            Err(Error::WrongDevice(object))
        }
    }

    /// [`submit`](Self::submit) for work that runs the kernels of `reporters`.
    #[inline]
    pub(crate) fn submit_kernels<'a>(
        &self,
        reporters: &[Reporter],
        uses: impl Iterator<Item = MemoryUse<'a>> + Clone,
        work: impl Fn(&dyn Driver, Handle) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some(recording) = &self.recording {
            self.submit(uses, work)?;
            recording.lock().add_reporters(reporters);
            return Ok(());
        }
        self.watch(reporters, || {
            through_gates(uses.clone(), || self.submit(uses, work))
        })
    }

    /// Queues `work` after all earlier work that conflicts with its `uses`, or captures it.
    #[inline]
    pub(crate) fn submit<'a>(
        &self,
        uses: impl Iterator<Item = MemoryUse<'a>> + Clone,
        work: impl Fn(&dyn Driver, Handle) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if uses
            .clone()
            .any(|used| used.allocation.device().backend() != self.device.backend())
        {
            return Err(Error::WrongDevice("buffer"));
        }
        if let Some(recording) = &self.recording {
            recording.lock().add(uses, Box::new(work));
            return Ok(());
        }
        let ordered = uses
            .clone()
            .try_for_each(|used| used.order_before(&self.queue));
        self.device.explain(ordered)?;
        let queued = work(&*self.queue.driver, self.queue.handle);
        // Work that failed may have been queued in part.
        let ticket = self.queue.issue_ticket();
        uses.for_each(|used| used.note(&self.queue, ticket));
        self.device.explain(queued)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream on {:?}", self.device)
    }
}
