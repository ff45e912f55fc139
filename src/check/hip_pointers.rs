//! hip-tests' cases on what an address is.

use std::thread;

use anyhow::{Result, bail, ensure};
use slabheap::{AddressInfo, Buffer, Device, Space};

use super::Case;
use super::fixture::{all_devices, need_managed_memory};

pub const CASES: &[Case] = cases![
    each_device_and_space,
    unregistered,
    many_allocations_and_threads
];

const REGISTERED: [Space; 5] = [
    Space::Pinned,
    Space::PooledPinned,
    Space::Device,
    Space::PooledDevice,
    Space::Managed,
];

/// The first, a middle and the last byte each give the buffer's kind, device and allocation.
fn ensure_identified(buffer: &Buffer<u8>) -> Result<()> {
    let (space, device) = (buffer.space(), buffer.device());
    let own = buffer.address()..buffer.address() + buffer.len() as u64;
    for address in [own.start, own.start.midpoint(own.end), own.end - 1] {
        let owner = match (space, device.address_info(address)?) {
            (Space::Pinned | Space::PooledPinned, AddressInfo::Pinned(owner))
            | (Space::Device | Space::PooledDevice, AddressInfo::Device(owner))
            | (Space::Managed, AddressInfo::Managed(owner)) => owner,
            (_, found) => bail!("{address:#x} of {buffer:?} is {found:x?}"),
        };
        let fits = match space {
            Space::PooledPinned | Space::PooledDevice => {
                owner.allocation.start <= own.start && own.end <= owner.allocation.end
            }
            _ => owner.allocation == own,
        };
        ensure!(
            fits && owner.device == device.index(),
            "{address:#x} of {buffer:?} has {owner:x?}"
        );
    }
    Ok(())
}

fn each_device_and_space(device: &Device) -> Result<()> {
    need_managed_memory(device)?;
    for device in all_devices(device)? {
        for space in REGISTERED {
            ensure_identified(&device.buffer(space, 3 << 12)?)?;
        }
    }
    Ok(())
}

fn unregistered(device: &Device) -> Result<()> {
    let (heap, stack) = (vec![0u8; 4096], 0u8);
    for address in [heap.as_ptr(), &raw const stack, std::ptr::null()] {
        ensure_eq!(
            device.address_info(address as u64)?,
            AddressInfo::Unregistered,
            "{address:?}"
        );
    }
    Ok(())
}

fn many_allocations_and_threads(device: &Device) -> Result<()> {
    need_managed_memory(device)?;
    let allocate_and_ask = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let spaces = REGISTERED.into_iter().cycle().take(40);
        let buffers = spaces.map(|space| device.buffer(space, random.usize(1..10_000)));
        buffers
            .collect::<Result<Vec<_>, _>>()?
            .iter()
            .try_for_each(ensure_identified)
    };
    thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|seed| scope.spawn(move || allocate_and_ask(seed)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}
