//! hip-tests' cases on stream-ordered allocation.

use anyhow::{Result, ensure};
use slabheap::{Device, Error, Pool, PoolUsage};

use super::fixture::{Kernels, ensure_written, reopened};
use super::{Case, skip};

pub const CASES: &[Case] = cases![usage_and_trim, reuse, criss_cross, negative];

/// A device with an empty pool.
fn with_pool(device: &Device) -> Result<Device> {
    if !device.capabilities().memory_pools {
        skip("needs memory pools")?;
    }
    reopened(device)
}

/// The pool keeps its memory through a synchronisation, and a trim takes only what is unused.
fn usage_and_trim(device: &Device) -> Result<()> {
    const BYTES: usize = 256 << 20;
    let device = with_pool(device)?;
    ensure_eq!(device.pool_usage(Pool::Device)?, PoolUsage::default());

    let buffer = device.stream()?.buffer_with_capacity::<u8>(BYTES)?;
    device.trim(Pool::Device)?;
    let held = device.pool_usage(Pool::Device)?;
    ensure!(
        held.used == BYTES && held.reserved >= BYTES,
        "{held:?} with {BYTES} bytes allocated"
    );

    drop(buffer);
    device.synchronize()?;
    ensure_eq!(
        device.pool_usage(Pool::Device)?,
        PoolUsage { used: 0, ..held }
    );
    device.trim(Pool::Device)?;
    ensure_eq!(device.pool_usage(Pool::Device)?, PoolUsage::default());
    Ok(())
}

fn reuse(device: &Device) -> Result<()> {
    let device = with_pool(device)?;
    let stream = device.stream()?;
    let mut reserved = None;
    for round in 0..64 {
        let mut words = stream.buffer::<u32>(1 << 18)?;
        ensure_eq!(words.slice(..4)?.to_vec()?, [0; 4], "round {round}");
        words.fill_on(&stream, u32::MAX)?;
        let now = device.pool_usage(Pool::Device)?.reserved;
        ensure_eq!(now, *reserved.get_or_insert(now), "round {round}");
    }
    Ok(())
}

/// Each of two streams allocates a buffer that the other reads, and frees it at once.
fn criss_cross(device: &Device) -> Result<()> {
    const LEN: usize = 10_000;
    let device = with_pool(device)?;
    let (kernels, first, second) = (Kernels::load(&device)?, device.stream()?, device.stream()?);
    for (seed, writer, reader) in [(1, &first, &second), (2, &second, &first)] {
        let (mut source, mut copy) = (writer.buffer(LEN)?, reader.buffer(LEN)?);
        kernels.write(writer, &mut source, seed)?;
        kernels.stall(reader)?;
        copy.copy_from_on(reader, &source)?;
        drop(source);
        let _zeros_in_its_place = writer.buffer::<u32>(LEN)?;
        ensure_written(&copy.to_vec()?, seed)?;
    }
    Ok(())
}

/// A double free does not compile.
fn negative(device: &Device) -> Result<()> {
    let device = with_pool(device)?;
    let stream = device.stream()?;
    for bytes in [usize::MAX, 2 * device.total_memory()] {
        ensure_refused!(
            stream.buffer_with_capacity::<u8>(bytes),
            Error::OutOfMemory { .. }
        );
    }
    ensure_eq!(
        stream.buffer::<u8>(3)?.to_vec()?,
        [0; 3],
        "after the refusals"
    );
    Ok(())
}
