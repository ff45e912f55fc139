//! The pool behind pooled pinned buffers.

use std::thread;

use anyhow::{Result, ensure};
use slabheap::{Buffer, Device, Error, Pool, PoolUsage, Space};

use super::Case;
use super::fixture::{Kernels, reopened};

pub const CASES: &[Case] = cases![
    free_neighbours_merge,
    trimming_keeps_only_chunks_in_use,
    a_growing_buffer_leaves_no_trail_of_chunks,
    growing_waits_for_no_other_stream,
    threads_never_share_a_piece,
    a_piece_past_the_limit_is_refused,
];

const CHUNK: usize = 64 << 20;

fn take(device: &Device, bytes: usize) -> slabheap::Result<Buffer<u8>> {
    device.buffer_with_capacity(Space::PooledPinned, bytes)
}

fn free_neighbours_merge(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    let mut pieces = (0..64)
        .map(|_| take(&device, CHUNK / 64))
        .collect::<Result<Vec<_>, _>>()?;
    fastrand::Rng::with_seed(1).shuffle(&mut pieces);
    drop(pieces);
    let _whole = take(&device, CHUNK)?;
    ensure_eq!(
        device.pool_usage(Pool::Pinned)?,
        PoolUsage {
            used: CHUNK,
            reserved: CHUNK
        }
    );
    Ok(())
}

fn trimming_keeps_only_chunks_in_use(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    let small = device.buffer_from(Space::PooledPinned, &[1u8, 2, 3])?;
    drop(take(&device, CHUNK + 1)?);
    let before = device.pool_usage(Pool::Pinned)?;
    ensure!(before.reserved > 2 * CHUNK, "{before:?}");

    device.trim(Pool::Pinned)?;
    ensure_eq!(
        device.pool_usage(Pool::Pinned)?,
        PoolUsage {
            used: 3,
            reserved: CHUNK
        }
    );
    ensure_eq!(small.as_slice()?, [1, 2, 3]);
    drop(small);
    device.trim(Pool::Pinned)?;
    ensure_eq!(device.pool_usage(Pool::Pinned)?, PoolUsage::default());
    Ok(())
}

fn a_growing_buffer_leaves_no_trail_of_chunks(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    let mut buffer = device.buffer_from(Space::PooledPinned, &[7u8])?;
    for step in 1..=32 {
        buffer.resize(step << 23, 0)?;
    }
    ensure_eq!(buffer.as_slice()?[0], 7);
    // The buffer's chunk, and the one that it last moved from.
    ensure_eq!(device.pool_usage(Pool::Pinned)?.reserved, 2 * buffer.len());
    Ok(())
}

fn growing_waits_for_no_other_stream(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    let (kernels, busy) = (Kernels::load(&device)?, device.stream()?);
    let mut word = device.buffer::<u32>(Space::Device, 1)?;
    drop(take(&device, CHUNK)?);
    (0..20).try_for_each(|_| kernels.stall(&busy))?;
    word.fill_on(&busy, 1)?;
    for step in 9..=32 {
        drop(take(&device, step << 23)?);
    }
    ensure!(!busy.is_idle()?, "the pool waited for the stream");
    ensure_eq!(
        device.pool_usage(Pool::Pinned)?.reserved,
        (1 + 2 + 4) * CHUNK
    );
    Ok(())
}

fn threads_never_share_a_piece(device: &Device) -> Result<()> {
    let device = &reopened(device)?;
    let churn = |stamp: u8| {
        let (mut random, mut held) = (fastrand::Rng::with_seed(stamp.into()), Vec::new());
        for step in 0..2000 {
            held.push(
                device.buffer_from(Space::PooledPinned, &vec![stamp; random.usize(1..2000)])?,
            );
            if held.len() > 20 {
                let piece = held.swap_remove(random.usize(..held.len()));
                ensure!(
                    piece.as_slice()?.iter().all(|&byte| byte == stamp),
                    "{piece:?} was overwritten"
                );
            }
            if step % 500 == 0 {
                device.trim(Pool::Pinned)?;
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|stamp| scope.spawn(move || churn(stamp)));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a thread panicked"))
    })?;
    ensure_eq!(device.pool_usage(Pool::Pinned)?.used, 0);
    Ok(())
}

fn a_piece_past_the_limit_is_refused(device: &Device) -> Result<()> {
    ensure_refused!(take(device, (512 << 30) + 1), Error::OutOfMemory { .. });
    Ok(())
}
