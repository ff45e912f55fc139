//! hip-tests' cases on advice and prefetches.

use anyhow::{Context, Result, ensure};
use slabheap::Advice::{
    SetAccessedBy, SetPreferredLocation, SetReadMostly, UnsetAccessedBy, UnsetPreferredLocation,
    UnsetReadMostly,
};
use slabheap::{Device, Error, Location, ManagedRange, RangeAttributes, Space};

use super::Case;
use super::fixture::{Kernels, accessor, all_locations, ensure_written, fresh_managed};
use super::hip_range_attributes::set_all;

pub const CASES: &[Case] = cases![
    set_and_unset_in_any_order,
    rounding_to_pages,
    writes_after_advice,
    prefetch_keeps_data_and_advice,
    prefetch_does_not_block,
    negative,
];

/// No advice clears another, or counts as a prefetch.
fn set_and_unset_in_any_order(device: &Device) -> Result<()> {
    let buffer = fresh_managed::<u8>(device)?;
    let range = buffer.managed()?;
    for location in all_locations(device)? {
        let accessor = accessor(device, location).unwrap_or(Location::Device(device.index()));
        let set = [
            SetReadMostly,
            SetPreferredLocation(location),
            SetAccessedBy(accessor),
        ];
        let unset = [
            UnsetReadMostly,
            UnsetPreferredLocation,
            UnsetAccessedBy(accessor),
        ];
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let mut is_set = [false; 3];
            for (advices, setting) in [(set, true), (unset, false)] {
                for which in order {
                    range.advise(advices[which])?;
                    is_set[which] = setting;
                    let expected = RangeAttributes {
                        read_mostly: is_set[0],
                        preferred_location: is_set[1].then_some(location),
                        accessed_by: Vec::from_iter(is_set[2].then_some(accessor)),
                        last_prefetch_location: None,
                    };
                    ensure_eq!(range.attributes()?, expected, "after {:?}", advices[which]);
                }
            }
        }
    }
    Ok(())
}

/// Ranges within a page, and across one and two borders, cover whole pages and no more.
fn rounding_to_pages(device: &Device) -> Result<()> {
    let page = ManagedRange::page_size();
    for last_page in 1..=3 {
        let buffer = fresh_managed::<u8>(device)?;
        let bytes = page + page / 4..last_page * page + page / 2;
        let set = set_all(
            device,
            buffer.slice(bytes.clone())?.managed()?,
            Location::Device(device.index()),
        )?;
        device.synchronize()?;
        for number in 0..=4 {
            let found = buffer
                .slice(number * page..(number + 1) * page)?
                .managed()?
                .attributes()?;
            let covered = (1..=last_page).contains(&number);
            let expected = if covered {
                set.clone()
            } else {
                RangeAttributes::default()
            };
            ensure_eq!(
                found,
                expected,
                "page {number}, after setting bytes {bytes:?}"
            );
        }
    }
    Ok(())
}

fn writes_after_advice(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    for location in all_locations(device)? {
        let mut words = fresh_managed(device)?;
        let expected = set_all(device, words.managed()?, location)?;
        for seed in [1, 2] {
            words.as_mut_slice()?.fill(seed);
            ensure!(
                words.to_vec()?.iter().all(|&word| word == seed),
                "the host's write is lost"
            );
            kernels.write(&stream, &mut words, seed)?;
            ensure_written(words.as_slice()?, seed)
                .with_context(|| format!("advised to {location:?}"))?;
        }
        ensure_eq!(words.managed()?.attributes()?, expected);
    }
    Ok(())
}

fn prefetch_keeps_data_and_advice(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    let mut words = fresh_managed(device)?;
    words.resize(words.len() - 3, 0)?;
    kernels.write(&stream, &mut words, 3)?;
    let range = words.managed()?;
    let mut expected = set_all(device, range, Location::Device(device.index()))?;
    device.synchronize()?;
    for location in all_locations(device)?.into_iter().chain([Location::Host]) {
        range.prefetch_on(&stream, location)?;
        ensure_written(words.as_slice()?, 3).with_context(|| format!("moved to {location:?}"))?;
        expected.last_prefetch_location = Some(location);
        ensure_eq!(range.attributes()?, expected);
    }
    Ok(())
}

fn prefetch_does_not_block(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    let buffer = fresh_managed::<u8>(device)?;
    let mut other = device.buffer::<u8>(Space::Device, 1)?;
    kernels.stall(&stream)?;
    other.fill_on(&stream, 1)?;
    buffer
        .managed()?
        .prefetch_on(&stream, Location::Device(device.index()))?;
    ensure!(!stream.is_idle()?, "the prefetch waited for the stream");
    Ok(())
}

fn negative(device: &Device) -> Result<()> {
    let buffer = fresh_managed::<u8>(device)?;
    let range = buffer.managed()?;
    for absent in [device.backend().device_count()?, usize::MAX].map(Location::Device) {
        for advice in [
            SetPreferredLocation(absent),
            SetAccessedBy(absent),
            UnsetAccessedBy(absent),
        ] {
            ensure_refused!(range.advise(advice), Error::NoSuchDevice { .. });
        }
        ensure_refused!(
            range.prefetch_on(&device.default_stream(), absent),
            Error::NoSuchDevice { .. }
        );
    }
    if accessor(device, Location::Host).is_none() {
        for advice in [SetAccessedBy, UnsetAccessedBy] {
            ensure_refused!(range.advise(advice(Location::Host)), Error::Unsupported(_));
        }
    }
    ensure_eq!(range.attributes()?, RangeAttributes::default());
    Ok(())
}
