//! Kokkos' test that the memory of its kernels is coarse-grained.

use anyhow::Result;
use slabheap::{Backend, Coherence, Device, Space};

use super::{Case, skip};

pub const CASES: &[Case] = cases![coarse_grain];

fn coarse_grain(device: &Device) -> Result<()> {
    if !device.capabilities().managed_memory {
        return skip("needs managed memory");
    }
    let expected = (device.backend() != Backend::Cuda).then_some(Coherence::Coarse);
    for space in [Space::Device, Space::Pinned, Space::Managed] {
        let ints = device.buffer::<i32>(space, 10)?;
        ensure_eq!(ints.to_vec()?, [0; 10], "{space} memory");
        ensure_eq!(
            device.coherence(ints.address())?,
            expected,
            "{space} memory"
        );
    }
    Ok(())
}
