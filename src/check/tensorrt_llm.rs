//! TensorRT-LLM's test of what kind of pointer each of its buffers has.

use anyhow::{Result, bail};
use slabheap::{AddressInfo, Device, Space};

use super::Case;

pub const CASES: &[Case] = cases![memory_types];

fn memory_types(device: &Device) -> Result<()> {
    use Space::{Pageable, Pinned, PooledDevice, PooledPinned};
    for space in [Pageable, Pinned, PooledPinned, PooledDevice, Space::Device] {
        let floats = device.buffer::<f32>(space, 1024)?;
        match (space, device.address_info(floats.address())?) {
            (Pageable, AddressInfo::Unregistered)
            | (Pinned | PooledPinned, AddressInfo::Pinned(_))
            | (PooledDevice | Space::Device, AddressInfo::Device(_)) => {}
            (Pinned | PooledPinned, found) => {
                bail!("{space} memory is {found:x?}; Confidential Computing can change this answer")
            }
            (_, found) => bail!("{space} memory is {found:x?}"),
        }
    }
    Ok(())
}
