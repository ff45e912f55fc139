//! hip-tests' cases on a device's total and free memory.

use anyhow::{Result, ensure};
use slabheap::{Device, Error, Space};

use super::fixture::all_devices;
use super::{Case, skip};

pub const CASES: &[Case] = cases![negative, totals, other_device, free_is_within_total];

/// A null output and device -1 do not compile; `usize::MAX` stands for the latter.
fn negative(device: &Device) -> Result<()> {
    let devices = device.backend().device_count()?;
    for index in [devices, usize::MAX] {
        ensure_refused!(device.properties_of(index), Error::NoSuchDevice { count, .. } if count == devices);
        ensure_refused!(Device::open(device.backend(), index), Error::NoSuchDevice { count, .. } if count == devices);
    }
    Ok(())
}

fn totals(device: &Device) -> Result<()> {
    for device in all_devices(device)? {
        let queried = device.properties_of(device.index())?.total_memory;
        ensure!(queried > 0, "{device:?} has no memory");
        ensure_eq!(device.total_memory(), queried, "{device:?}");
        ensure_eq!(device.memory_info()?.total, queried, "{device:?}");
    }
    Ok(())
}

fn other_device(device: &Device) -> Result<()> {
    let devices = all_devices(device)?;
    if devices.len() < 2 {
        return skip("needs a second GPU");
    }
    for [asker, other] in devices.array_windows() {
        ensure_eq!(
            asker.properties_of(other.index())?.total_memory,
            other.memory_info()?.total
        );
        let buffer = asker.buffer::<u8>(Space::Device, 1)?;
        let info = asker.address_info(buffer.address())?;
        ensure_eq!(info.owner().map(|owner| owner.device), Some(asker.index()));
    }
    Ok(())
}

fn free_is_within_total(device: &Device) -> Result<()> {
    let before = device.memory_info()?;
    let buffer = device.buffer::<u8>(Space::Device, 4 << 20)?;
    let after = device.memory_info()?;
    ensure_eq!(after.total, before.total);
    ensure!(before.free <= before.total, "{before:?}");
    ensure!(
        after.used() >= buffer.len(),
        "{after:?} with {buffer:?} allocated"
    );
    Ok(())
}
