//! Graphs: work captured once and launched many times.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::driver::{Handle, Work};
use crate::memory::{Access, Allocation};
use crate::report::Reporter;
use crate::{Device, MemoryUse, Result, Stream};

/// Launches, copies and fills that are queued together at the cost of one. It keeps their modules
/// and buffers alive.
///
/// ```
/// # use slabheap::{Device, Simulation, Space};
/// # let device = Device::simulated(Simulation::default());
/// let stream = device.stream()?;
/// let mut buffer = device.buffer::<u32>(Space::Device, 2)?;
/// let graph = stream.capture(|stream| buffer.fill_on(stream, 7))?;
/// assert_eq!(buffer.to_vec()?, [0, 0]);
/// // SAFETY: the graph has no kernels, and nothing else is using the buffer.
/// unsafe { graph.launch(&stream) }?;
/// assert_eq!(buffer.to_vec()?, [7, 7]);
/// # Ok::<(), slabheap::Error>(())
/// ```
pub struct Graph {
    device: Device,
    /// The driver's form of the steps, where it has one. Drivers do not lock it themselves.
    compiled: Option<Arc<Mutex<Handle>>>,
    recording: Arc<Recording>,
}

#[derive(Default)]
pub(crate) struct Recording {
    steps: Vec<Box<Work>>,
    /// Each allocation once, with the strongest access of any step.
    memory: Vec<(Arc<Allocation>, Access)>,
    /// Each once, since every replay goes through them all.
    reporters: Vec<Reporter>,
}

impl Recording {
    pub fn add<'a>(&mut self, uses: impl Iterator<Item = MemoryUse<'a>>, step: Box<Work>) {
        self.steps.push(step);
        for used in uses {
            match self
                .memory
                .iter_mut()
                .find(|(known, _)| Arc::ptr_eq(known, used.allocation))
            {
                Some((_, access)) => *access = used.access.max(*access),
                None => self.memory.push((used.allocation.clone(), used.access)),
            }
        }
    }

    pub fn add_reporters(&mut self, reporters: &[Reporter]) {
        for reporter in reporters {
            if !self.reporters.contains(reporter) {
                self.reporters.push(reporter.clone());
            }
        }
    }
}

impl Stream {
    /// Captures what `work` queues on the stream that it is handed. Nothing of it runs yet.
    ///
    /// That stream refuses events, synchronisation, allocation and prefetches. All else, `self`
    /// included, works as usual in the meantime.
    pub fn capture(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        let mut capturing = Stream::over(&self.device, self.queue.clone());
        capturing.recording = Some(Mutex::default());
        work(&capturing)?;
        let mut recording = capturing.recording.unwrap_or_default().into_inner();
        // All replays take their locks in one order.
        (recording.memory).sort_by_key(|(allocation, _)| Arc::as_ptr(allocation));
        (recording.reporters).sort_by_key(|reporter| Arc::as_ptr(&reporter.monitor));
        let compiled = self.device.driver().create_graph(&recording.steps)?;
        Ok(Graph {
            device: self.device.clone(),
            compiled: compiled.map(|graph| Arc::new(Mutex::new(graph))),
            recording: Arc::new(recording),
        })
    }
}

impl Graph {
    /// Queues the captured work, ordered against other uses of its buffers as each step would be.
    ///
    /// # Safety
    /// Each captured [kernel launch](crate::Kernel::launch) must be sound to make again now. The
    /// graph borrows no buffer, so during this call nothing else may hold one in a way that the
    /// captured borrow would have forbidden: no host slice of it, and no use on another thread.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        stream.check_device(&self.device, "graph")?;
        stream.live_queue("another graph")?;
        let uses = self.recording.memory.iter();
        let uses = uses.map(|(allocation, access)| MemoryUse {
            allocation,
            access: *access,
        });
        let (compiled, recording) = (self.compiled.clone(), self.recording.clone());
        stream.submit_kernels(
            &self.recording.reporters,
            uses,
            move |driver, queue| match &compiled {
                // SAFETY: the stream is live, so this runs at once, while `self` owns the graph.
                Some(graph) => unsafe { driver.launch_graph(queue, *graph.lock()) },
                None => recording
                    .steps
                    .iter()
                    .try_for_each(|step| step(driver, queue)),
            },
        )
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some(graph) = &self.compiled {
            let _relaxed = self.device.driver().relax_capture();
            // SAFETY: the graph is not used again.
            let _ = unsafe { self.device.driver().destroy_graph(*graph.lock()) };
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "graph of {} steps on {:?}",
            self.recording.steps.len(),
            self.device
        )
    }
}
