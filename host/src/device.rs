//! Opening a device and asking about it.

use std::fmt;
use std::sync::Arc;

use crate::driver::Driver;
use crate::driver::cpu::{self, Cpu};
use crate::driver::gpu::Gpu;
use crate::driver::gpu::api::Api;
use crate::memory::Allocators;
use crate::queue::Queue;
use crate::report::Reports;
use crate::{Backend, Capabilities, Error, MemoryInfo, Properties, Result, Simulation};

/// A GPU, or the CPU back end's model of one.
///
/// A GPU is used through its primary context, so memory is shared with other libraries in the
/// process. Any thread may call any method, and finds its current context unchanged afterwards.
/// Clones are cheap and share a default stream, pools and counters; opening a device again gives
/// new ones.
///
/// ```
/// use slabheap::{Device, Simulation};
///
/// let device = match Device::best() {
///     Err(error) if error.is_absent() => Device::simulated(Simulation::default()),
///     gpu => gpu?,
/// };
/// println!("{} has {} bytes free", device.name(), device.memory_info()?.free);
/// # Ok::<(), slabheap::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    backend: Backend,
    index: usize,
    properties: Properties,
    default_queue: Arc<Queue>,
    side_queue: Arc<Queue>,
    allocators: Allocators,
    reports: Arc<Reports>,
    driver: Arc<dyn Driver>,
}

impl Backend {
    /// How many devices this back end has. The CPU back end models two.
    pub fn device_count(self) -> Result<usize> {
        match self {
            Self::Cpu => Ok(cpu::DEVICE_COUNT),
            gpu => Api::get(gpu)?.count_devices(),
        }
    }

    /// The first GPU back end that is there. A broken driver is an error, not a reason to go on.
    pub fn best_gpu() -> Result<Self> {
        let mut reasons = Vec::new();
        for backend in Self::GPUS {
            match backend.device_count() {
                Err(error) if error.is_absent() => reasons.push(error.to_string()),
                present => return present.map(|_| backend),
            }
        }
        Err(Error::NoGpu {
            reasons: reasons.join("; "),
        })
    }

    pub(crate) fn check_index(self, index: usize) -> Result<()> {
        match self.device_count()? {
            count if index < count => Ok(()),
            count => Err(Error::NoSuchDevice {
                backend: self,
                index,
                count,
            }),
        }
    }
}

impl Device {
    /// Opens device number `index` of a back end. A negative index does not compile:
    ///
    /// ```compile_fail,E0600
    /// slabheap::Device::open(slabheap::Backend::Cpu, -1);
    /// ```
    pub fn open(backend: Backend, index: usize) -> Result<Self> {
        backend.check_index(index)?;
        let driver: Arc<dyn Driver> = match backend {
            Backend::Cpu => Arc::new(Cpu::new(
                index,
                Simulation::default(),
                Capabilities::DISCRETE_GPU,
            )),
            gpu => Arc::new(Gpu::open(Api::get(gpu)?, index)?),
        };
        Self::over(driver, backend, index)
    }

    /// Opens the first GPU. This never falls back to the CPU.
    pub fn best() -> Result<Self> {
        Self::open(Backend::best_gpu()?, 0)
    }

    /// Opens device 0 of the CPU back end, with a chosen warp width, scheduling and seed.
    pub fn simulated(simulation: Simulation) -> Self {
        Self::simulated_with(simulation, Capabilities::DISCRETE_GPU)
    }

    /// Like [`simulated`](Self::simulated), for a machine with other memory features.
    pub fn simulated_with(simulation: Simulation, capabilities: Capabilities) -> Self {
        Self::over(
            Arc::new(Cpu::new(0, simulation, capabilities)),
            Backend::Cpu,
            0,
        )
        .expect("the CPU back end can always describe a device and create a stream")
    }

    fn over(driver: Arc<dyn Driver>, backend: Backend, index: usize) -> Result<Self> {
        let properties = driver.properties(index)?;
        Ok(Self(Arc::new(Shared {
            backend,
            index,
            default_queue: Queue::new(&driver)?,
            side_queue: Queue::new(&driver)?,
            allocators: Allocators::new(&driver, properties.capabilities),
            reports: Arc::default(),
            properties,
            driver,
        })))
    }

    /// The back end that drives it.
    pub fn backend(&self) -> Backend {
        self.0.backend
    }

    /// Its number within the back end.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// All its fixed facts.
    pub fn properties(&self) -> &Properties {
        &self.0.properties
    }

    /// The fixed facts of any device of the same back end, without opening it.
    pub fn properties_of(&self, index: usize) -> Result<Properties> {
        self.backend().check_index(index)?;
        self.driver().properties(index)
    }

    /// Its product name.
    pub fn name(&self) -> &str {
        &self.properties().name
    }

    /// Its number of multiprocessors.
    pub fn multiprocessors(&self) -> u32 {
        self.properties().multiprocessors
    }

    /// The lanes in its warps.
    pub fn warp_width(&self) -> u32 {
        self.properties().warp_width
    }

    /// Its bytes of device memory. There is no output to leave null:
    ///
    /// ```compile_fail,E0061
    /// # fn ask(device: &slabheap::Device) {
    /// device.total_memory(std::ptr::null_mut::<usize>());
    /// # }
    /// ```
    pub fn total_memory(&self) -> usize {
        self.properties().total_memory
    }

    /// Its optional memory features.
    pub fn capabilities(&self) -> Capabilities {
        self.properties().capabilities
    }

    /// Its free and total memory at this moment.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        self.driver().memory_info()
    }

    /// Waits for the work on all its streams, and returns the oldest failure of a kernel.
    pub fn synchronize(&self) -> Result<()> {
        self.finish()?;
        self.collect_reports()
    }

    /// Waits for the work on all its streams, and collects no reports.
    pub(crate) fn finish(&self) -> Result<()> {
        self.explain(self.driver().synchronize())
    }

    /// On the CPU back end, the [seed](Simulation::seed) that replays its launches.
    pub fn seed(&self) -> Option<u64> {
        self.driver().seed()
    }

    /// Sizes the heap behind CUDA's own in-kernel `malloc`. The driver refuses once a kernel that
    /// uses it has run.
    pub fn set_vendor_heap_size(&self, bytes: usize) -> Result<()> {
        self.driver().set_vendor_heap_size(bytes)
    }

    #[inline]
    pub(crate) fn driver(&self) -> &Arc<dyn Driver> {
        &self.0.driver
    }

    #[inline]
    pub(crate) fn default_queue(&self) -> &Arc<Queue> {
        &self.0.default_queue
    }

    /// For this crate's own short transfers, which must not queue behind a kernel.
    pub(crate) fn side_queue(&self) -> &Arc<Queue> {
        &self.0.side_queue
    }

    #[inline]
    pub(crate) fn reports(&self) -> &Arc<Reports> {
        &self.0.reports
    }

    #[inline]
    pub(crate) fn allocators(&self) -> &Allocators {
        &self.0.allocators
    }
}

/// Devices are equal if they have the same back end and index.
impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.0.backend, self.0.index) == (other.0.backend, other.0.index)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} device {} ({})",
            self.backend(),
            self.index(),
            self.name()
        )
    }
}
