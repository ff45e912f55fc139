//! Streams that another library created, and kernels that it launches.

use crate::queue::Queue;
use crate::raw::Handle;
use crate::{Arg, Device, Heap, Result, Stream};

impl Device {
    /// Another library's stream, as one of ours. It is never destroyed here. `owner` is dropped
    /// instead, once the stream is gone and so are the buffers that were last used on it.
    ///
    /// # Safety
    /// `stream` belongs to this device's primary context, and lives until `owner` is dropped. It is
    /// not the per-thread default stream, which means another stream on each thread.
    pub unsafe fn stream_from_raw(
        &self,
        stream: Handle,
        owner: impl Send + Sync + 'static,
    ) -> Stream {
        let queue = Queue::over(self.driver(), stream, Some(Box::new(owner)));
        Stream::over(self, queue)
    }
}

impl Heap {
    /// Gives the heap's [handle](Self::handle) to `launch`, which queues kernels on `stream` by
    /// other means than ours. The heap then waits for them as it does for our own launches.
    ///
    /// ```
    /// # use slabheap::{Device, Simulation};
    /// # let device = Device::simulated(Simulation::default());
    /// # let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
    /// # let their_launch = |_, _| ();
    /// heap.lend(&stream, |handle| their_launch(stream.as_raw(), handle))?;
    /// println!("{} blocks", heap.stats()?.live_blocks); // after their kernel
    /// # Ok::<(), slabheap::Error>(())
    /// ```
    pub fn lend<R>(
        &self,
        stream: &Stream,
        launch: impl FnOnce(slabheap_device::Heap) -> R,
    ) -> Result<R> {
        let queue = stream.live_queue("another library's launch")?;
        let used = Arg::<slabheap_device::Heap>::memory(&self).expect("a heap has memory");
        stream.check_device(used.allocation.device(), "heap")?;
        used.lend(|| {
            used.order_before(queue)?;
            let outcome = launch(self.handle());
            used.note(queue, queue.issue_ticket());
            Ok(outcome)
        })
    }
}
