//! What a device is and what it can do.

use std::fmt;

/// What runs the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    /// NVIDIA GPUs.
    Cuda,
    /// AMD GPUs, through ROCm 6 or 7.
    Hip,
    /// A simulation of GPUs on the host's processor.
    Cpu,
}

impl Backend {
    /// The GPU back ends, in order of preference.
    pub const GPUS: [Self; 2] = [Self::Cuda, Self::Hip];
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Cpu => "cpu",
        })
    }
}

/// The facts about a device that never change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The product name.
    pub name: String,
    /// The number of multiprocessors.
    pub multiprocessors: u32,
    /// The lanes in a warp.
    pub warp_width: u32,
    /// The bytes of device memory.
    pub total_memory: usize,
    /// The optional memory features.
    pub capabilities: Capabilities,
}

/// The memory features that only some devices and operating systems have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Managed memory can be allocated.
    pub managed_memory: bool,
    /// The host may touch managed memory while kernels run. Placement advice needs it too.
    pub concurrent_managed_access: bool,
    /// Kernels can reach pageable host memory.
    pub pageable_access: bool,
    /// They do so through the host's own page tables.
    pub host_page_tables: bool,
    /// The host reaches managed memory on the device without migrating it.
    pub direct_host_access: bool,
    /// Device memory can be allocated in stream order from a pool.
    pub memory_pools: bool,
}

impl Capabilities {
    /// What a data-centre card has under Linux, and what the CPU back end models by default.
    pub const DISCRETE_GPU: Self = Self {
        managed_memory: true,
        concurrent_managed_access: true,
        pageable_access: false,
        host_page_tables: false,
        direct_host_access: false,
        memory_pools: true,
    };
}

/// A device's memory at one moment, over all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryInfo {
    /// The bytes that nobody has allocated.
    pub free: usize,
    /// All bytes.
    pub total: usize,
}

impl MemoryInfo {
    /// The bytes allocated. Some drivers report more free than total, which counts as none.
    pub fn used(&self) -> usize {
        self.total.saturating_sub(self.free)
    }
}

#[cfg(test)]
mod tests {
    use super::MemoryInfo;

    #[test]
    fn free_above_total_counts_as_nothing_used() {
        assert_eq!(MemoryInfo { free: 3, total: 10 }.used(), 7);
        assert_eq!(
            MemoryInfo {
                free: 11,
                total: 10
            }
            .used(),
            0
        );
    }
}
