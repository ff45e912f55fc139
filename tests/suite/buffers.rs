//! Buffers in every space: contents, lengths, slices, copies and counters.

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use slabheap::{Device, Error, Pool, Space, Usage};

use super::Case;
use super::fixture::reopened;

pub const CASES: &[Case] = cases![
    new_buffers_are_zeroed_and_aligned,
    length_zero_works_everywhere,
    copies_go_between_any_two_spaces,
    fills_take_any_element_type,
    random_edits_match_a_vec,
    resizing_moves_only_past_the_capacity,
    host_slices_see_queued_work,
    bad_ranges_and_lengths_are_refused,
    impossible_sizes_are_out_of_memory,
    a_refused_pooled_buffer_reserves_nothing,
    bytes_and_peaks_are_counted,
];

fn in_each_space(case: impl Fn(Space) -> Result<()>) -> Result<()> {
    Space::ALL
        .into_iter()
        .try_for_each(|space| case(space).with_context(|| format!("in {space} memory")))
}

fn new_buffers_are_zeroed_and_aligned(device: &Device) -> Result<()> {
    in_each_space(|space| {
        // The second is likely to get the memory that the first has dirtied.
        for _ in 0..2 {
            let mut buffer = device.buffer::<u16>(space, 1001)?;
            ensure_eq!(
                (buffer.len(), buffer.capacity(), buffer.space()),
                (1001, 1001, space)
            );
            ensure_eq!(buffer.address() % 256, 0);
            ensure!(
                buffer.to_vec()?.iter().all(|&value| value == 0),
                "it is not zeroed"
            );
            buffer.fill(u16::MAX)?;
        }
        Ok(())
    })
}

fn length_zero_works_everywhere(device: &Device) -> Result<()> {
    let stream = device.stream()?;
    in_each_space(|space| {
        let mut empty = device.buffer::<u64>(space, 0)?;
        ensure!(empty.is_empty() && empty.as_ptr().is_null(), "{empty:?}");
        empty.fill(1)?;
        empty.fill_on(&stream, 1)?;
        empty.write(&[])?;
        empty.copy_from_on(&stream, &device.buffer_from(Space::Device, &[])?)?;
        ensure_eq!(empty.slice(..)?.to_vec()?, [0_u64; 0]);
        empty.resize(2, 9)?;
        ensure_eq!(empty.to_vec()?, [9, 9]);
        Ok(())
    })
}

fn copies_go_between_any_two_spaces(device: &Device) -> Result<()> {
    let (stream, values) = (device.stream()?, Vec::from_iter(1..=3000u32));
    in_each_space(|from| {
        let source = device.buffer_from(from, &values)?;
        in_each_space(|to| {
            let mut target = device.buffer(to, values.len())?;
            target.copy_from(&source)?;
            ensure!(target.to_vec()? == values, "the blocking copy differs");
            target
                .slice_mut(1..3)?
                .copy_from_on(&stream, &source.slice(2998..)?)?;
            ensure_eq!(target.slice(..4)?.to_vec()?, [1, 2999, 3000, 4]);
            Ok(())
        })
    })
}

fn fills_take_any_element_type(device: &Device) -> Result<()> {
    fn fill<T: Pod + PartialEq + Debug>(device: &Device, value: T) -> Result<()> {
        let stream = device.stream()?;
        in_each_space(|space| {
            let mut buffer = device.buffer::<T>(space, 40)?;
            buffer.slice_mut(1..14)?.fill(value)?;
            buffer.slice_mut(15..38)?.fill_on(&stream, value)?;
            let mut expected = [T::zeroed(); 40];
            expected[1..14].fill(value);
            expected[15..38].fill(value);
            ensure_eq!(buffer.to_vec()?, expected);
            Ok(())
        })
    }
    fill(device, 7u8)?;
    fill(device, 0x0102u16)?;
    fill(device, [1u8, 2, 3])?;
    fill(device, [1u8, 2, 3, 4])?;
    fill(device, -1.5f32)?;
    fill(device, u64::MAX)?;
    fill(device, 0x0102_0304_0506_0708u64)?;
    fill(device, [1u32, 2, 3])
}

/// The queued edits hop between streams, and nothing but the buffer's own ordering joins them.
fn random_edits_match_a_vec(device: &Device) -> Result<()> {
    let streams = [device.stream()?, device.stream()?, device.default_stream()];
    in_each_space(|space| {
        let mut random = fastrand::Rng::with_seed(space as u64);
        let (mut buffer, mut model) = (device.buffer::<u16>(space, 0)?, Vec::new());
        for step in 1..=300 {
            let start = random.usize(..=model.len());
            let range = start..random.usize(start..=model.len());
            let values = Vec::from_iter(range.clone().map(|_| random.u16(..)));
            let stream = &streams[random.usize(..streams.len())];
            match random.u8(..8) {
                0 => {
                    model.resize(random.usize(..500), step);
                    buffer.resize(model.len(), step)?;
                }
                1 => {
                    buffer.slice_mut(range.clone())?.write(&values)?;
                    model[range].copy_from_slice(&values);
                }
                2 | 3 => {
                    let source = device.buffer_from(Space::PooledDevice, &values)?;
                    buffer
                        .slice_mut(range.clone())?
                        .copy_from_on(stream, &source)?;
                    model[range].copy_from_slice(&values);
                }
                4..=6 => {
                    buffer.slice_mut(range.clone())?.fill_on(stream, step)?;
                    model[range].fill(step);
                }
                _ => ensure!(buffer.to_vec()? == model, "they differ at step {step}"),
            }
        }
        Ok(())
    })
}

fn resizing_moves_only_past_the_capacity(device: &Device) -> Result<()> {
    in_each_space(|space| {
        let mut buffer = device.buffer_with_capacity::<u32>(space, 4)?;
        let address = buffer.address();
        for (len, value) in [(3, 1), (1, 2), (4, 3)] {
            buffer.resize(len, value)?;
            ensure_eq!((buffer.address(), buffer.capacity()), (address, 4));
        }
        buffer.resize(5, 4)?;
        ensure_eq!((buffer.capacity(), buffer.space()), (5, space));
        ensure_refused!(buffer.resize(usize::MAX, 0), Error::OutOfMemory { .. });
        ensure_eq!(buffer.to_vec()?, [1, 3, 3, 3, 4]);
        Ok(())
    })
}

fn host_slices_see_queued_work(device: &Device) -> Result<()> {
    let stream = device.stream()?;
    in_each_space(|space| {
        let mut buffer = device.buffer::<u32>(space, 3)?;
        if matches!(space, Space::Device | Space::PooledDevice) {
            ensure_refused!(buffer.as_slice(), Error::Unreachable { .. });
            return Ok(());
        }
        buffer.fill_on(&stream, 5)?;
        buffer.as_mut_slice()?[1] = 6;
        ensure_eq!(buffer.as_slice()?, [5, 6, 5]);
        ensure_eq!(device.buffer::<u32>(space, 0)?.as_slice()?, [0_u32; 0]);
        Ok(())
    })
}

fn bad_ranges_and_lengths_are_refused(device: &Device) -> Result<()> {
    let mut buffer = device.buffer::<u8>(Space::Device, 10)?;
    let (start, end) = (5, 4);
    ensure_refused!(buffer.slice(start..end), Error::OutOfBounds { len: 10, .. });
    ensure_refused!(buffer.slice(11..), Error::OutOfBounds { len: 10, .. });
    ensure_refused!(
        buffer.slice_mut(..=usize::MAX),
        Error::OutOfBounds { len: 10, .. }
    );
    ensure_refused!(
        buffer.slice(2..6)?.slice(..5),
        Error::OutOfBounds { len: 4, .. }
    );
    ensure_refused!(
        buffer.write(&[0; 11]),
        Error::LengthMismatch { from: 11, to: 10 }
    );
    ensure_refused!(
        buffer.read(&mut [0; 9]),
        Error::LengthMismatch { from: 10, to: 9 }
    );
    let short = device.buffer(Space::Pinned, 1)?;
    ensure_refused!(
        buffer.copy_from(&short),
        Error::LengthMismatch { from: 1, to: 10 }
    );
    Ok(())
}

fn impossible_sizes_are_out_of_memory(device: &Device) -> Result<()> {
    ensure_refused!(
        device.buffer::<u8>(Space::Device, 2 * device.total_memory()),
        Error::OutOfMemory { .. }
    );
    in_each_space(|space| {
        ensure_refused!(
            device.buffer::<u64>(space, usize::MAX / 4),
            Error::OutOfMemory { .. }
        );
        ensure_refused!(
            device.buffer::<u8>(space, usize::MAX),
            Error::OutOfMemory { .. }
        );
        Ok(())
    })
}

fn a_refused_pooled_buffer_reserves_nothing(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    let kept = device.buffer_from(Space::PooledDevice, &[1u8, 2, 3])?;
    let before = device.pool_usage(Pool::Device)?;
    for bytes in [device.total_memory() / 8 * 11, device.total_memory()] {
        ensure_refused!(
            device.buffer_with_capacity::<u8>(Space::PooledDevice, bytes),
            Error::OutOfMemory { .. }
        );
        ensure_eq!(device.pool_usage(Pool::Device)?, before);
    }
    ensure_eq!(kept.to_vec()?, [1, 2, 3]);
    Ok(())
}

fn bytes_and_peaks_are_counted(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    in_each_space(|space| {
        ensure_eq!(device.usage(space), Usage::default());
        let kept = device.buffer_with_capacity::<u32>(space, 100)?;
        drop(device.buffer::<u8>(space, 50)?);
        ensure_eq!(
            device.usage(space),
            Usage {
                bytes: 400,
                peak: 450
            }
        );
        drop(kept);
        ensure_eq!(
            device.usage(space),
            Usage {
                bytes: 0,
                peak: 450
            }
        );
        Ok(())
    })
}
