//! Where memory lives.

use std::fmt;

/// Where a buffer's memory lives, and who allocates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Ordinary host memory. Most devices cannot reach it, and copies are staged by the driver.
    Pageable,
    /// Page-locked host memory, which kernels can reach. Slow to allocate.
    Pinned,
    /// Page-locked host memory from the device's [pinned pool](crate::Pool::Pinned).
    PooledPinned,
    /// The device's own memory.
    Device,
    /// Device memory from the [device pool](crate::Pool::Device), allocated and freed in stream order.
    PooledDevice,
    /// Memory that migrates between the host and the devices as they touch it.
    Managed,
}

impl Space {
    /// All six.
    pub const ALL: [Self; 6] = [
        Self::Pageable,
        Self::Pinned,
        Self::PooledPinned,
        Self::Device,
        Self::PooledDevice,
        Self::Managed,
    ];

    /// This space with a chosen coherence. Only pinned, device and managed memory can be fine-grained.
    pub fn with(self, coherence: Coherence) -> Placement {
        Placement {
            space: self,
            coherence,
        }
    }

    /// Whether the memory always lies on the host.
    #[inline]
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pageable | Self::Pinned | Self::PooledPinned)
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pageable => "pageable",
            Self::Pinned => "pinned",
            Self::PooledPinned => "pooled pinned",
            Self::Device => "device",
            Self::PooledDevice => "pooled device",
            Self::Managed => "managed",
        })
    }
}

/// When the host and other devices see a kernel's writes. CUDA makes no such distinction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Coherence {
    /// At synchronisation. This is the faster kind, and the one with hardware atomics.
    #[default]
    Coarse,
    /// While the kernel runs.
    Fine,
}

/// A [`Space`] and a [`Coherence`]. A space alone converts to its coarse-grained placement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub(crate) space: Space,
    pub(crate) coherence: Coherence,
}

impl From<Space> for Placement {
    #[inline]
    fn from(space: Space) -> Self {
        Self {
            space,
            coherence: Coherence::Coarse,
        }
    }
}
