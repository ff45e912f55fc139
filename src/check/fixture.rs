//! What several cases need: devices, managed memory, and kernels that write and stall.

use anyhow::{Result, ensure};
use slabheap::{Backend, Buffer, Device, Grid, Kernel, Location, Space, Stream};
use slabheap_device::write::Pattern;
use slabheap_kernels::{bench, write};

use super::skip;

/// Every device of the back end, each with pools and counters that no other case has touched.
pub fn all_devices(device: &Device) -> Result<Vec<Device>> {
    let open = |index| Ok(Device::open(device.backend(), index)?);
    (0..device.backend().device_count()?).map(open).collect()
}

/// The same device, with pools and counters that no other case has touched.
pub fn reopened(device: &Device) -> Result<Device> {
    Ok(Device::open(device.backend(), device.index())?)
}

/// The host, and then every device.
pub fn all_locations(device: &Device) -> Result<Vec<Location>> {
    let devices = (0..device.backend().device_count()?).map(Location::Device);
    Ok([Location::Host].into_iter().chain(devices).collect())
}

/// `location`, if the back end takes accessed-by advice for it. HIP takes none for the host.
pub fn accessor(device: &Device, location: Location) -> Option<Location> {
    ((device.backend(), location) != (Backend::Hip, Location::Host)).then_some(location)
}

/// Skips the case unless every device can take advice on managed memory.
pub fn need_managed_memory(device: &Device) -> Result<()> {
    for index in 0..device.backend().device_count()? {
        let capabilities = device.properties_of(index)?.capabilities;
        if !(capabilities.managed_memory && capabilities.concurrent_managed_access) {
            return skip("needs managed memory with concurrent access");
        }
    }
    Ok(())
}

/// Managed memory large enough to get pages of its own, which nobody has advised before.
pub fn fresh_managed<T: bytemuck::Pod>(device: &Device) -> Result<Buffer<T>> {
    need_managed_memory(device)?;
    Ok(device.buffer(Space::Managed, (2 << 20) / size_of::<T>())?)
}

/// Dropping these waits for the device, so hold them to the end of the case.
pub struct Kernels {
    pub fill: Kernel<(*mut u32, u64, Pattern)>,
    spin: Kernel<(u64,)>,
}

impl Kernels {
    pub fn load(device: &Device) -> Result<Self> {
        let module = device.load(
            &crate::KERNELS.only(const { &[write::write_fill.name(), bench::spin.name()] }),
        )?;
        Ok(Self {
            fill: module.kernel(write::write_fill)?,
            spin: module.kernel(bench::spin)?,
        })
    }

    /// Queues a kernel that writes the pattern of `seed`.
    pub fn write(
        &self,
        stream: &Stream,
        words: &mut Buffer<u32>,
        seed: u32,
    ) -> slabheap::Result<()> {
        let len = words.len() as u64;
        // SAFETY: the kernel writes the buffer's words and no more.
        unsafe {
            self.fill.launch(
                stream,
                Grid::new(2, 64),
                (words, len, Pattern::positional(seed)),
            )
        }
    }

    /// Holds back the copies and fills that follow on `stream`, for about a tenth of a second. The
    /// CPU back end holds them back by itself.
    pub fn stall(&self, stream: &Stream) -> Result<()> {
        if stream.device().backend() != Backend::Cpu {
            // SAFETY: the kernel touches no memory.
            unsafe { self.spin.launch(stream, Grid::new(1, 1), (200_000_000,)) }?;
        }
        Ok(())
    }
}

/// Checks that `words` hold the pattern of `seed`.
pub fn ensure_written(words: &[u32], seed: u32) -> Result<()> {
    for (&found, index) in words.iter().zip(0..) {
        let expected = Pattern::positional(seed).word(index);
        ensure!(
            found == expected,
            "word {index} holds {found:#x}, not {expected:#x}"
        );
    }
    Ok(())
}
