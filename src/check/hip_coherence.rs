//! hip-tests' cases on the grain of memory.

use anyhow::{Context, Result};
use slabheap::{Backend, Coherence, Device, Error, Heap, Space};

use super::fixture::{Kernels, ensure_written, need_managed_memory};
use super::{Case, skip};

pub const CASES: &[Case] = cases![
    grain_is_as_chosen,
    writes_show_after_synchronising,
    negative
];

const SPACES: [Space; 3] = [Space::Device, Space::Pinned, Space::Managed];
const GRAINS: [Coherence; 2] = [Coherence::Coarse, Coherence::Fine];

fn grain_is_as_chosen(device: &Device) -> Result<()> {
    if device.backend() == Backend::Cuda {
        return skip("needs an AMD GPU: CUDA has no coherence attribute");
    }
    need_managed_memory(device)?;
    for space in SPACES {
        for grain in GRAINS {
            let buffer = device.buffer::<u8>(space.with(grain), 100)?;
            ensure_eq!(
                device.coherence(buffer.address() + 99)?,
                Some(grain),
                "{space} memory"
            );
        }
    }
    Ok(())
}

fn writes_show_after_synchronising(device: &Device) -> Result<()> {
    need_managed_memory(device)?;
    let kernels = Kernels::load(device)?;
    for space in SPACES {
        for grain in GRAINS {
            let mut words = device.buffer(space.with(grain), 1000)?;
            kernels.write(&device.default_stream(), &mut words, 81)?;
            ensure_written(&words.to_vec()?, 81)
                .with_context(|| format!("{grain:?} {space} memory"))?;
        }
    }
    Ok(())
}

fn negative(device: &Device) -> Result<()> {
    for space in [Space::Pageable, Space::PooledPinned, Space::PooledDevice] {
        ensure_refused!(
            device.buffer::<u8>(space.with(Coherence::Fine), 1),
            Error::Unsupported(_)
        );
    }
    if device.backend() != Backend::Cuda {
        let fine = device.buffer(Space::Device.with(Coherence::Fine), 1 << 20)?;
        ensure_refused!(Heap::over(fine), Error::Unsupported(_));
    }
    ensure_eq!(device.coherence(0)?, None);
    Ok(())
}
