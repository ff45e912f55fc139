//! hip-tests' cases on reading the attributes of a managed range.

use anyhow::Result;
use slabheap::Advice::{
    SetAccessedBy, SetPreferredLocation, SetReadMostly, UnsetAccessedBy, UnsetReadMostly,
};
use slabheap::{Device, Error, Location, ManagedRange, RangeAttributes, Space};

use super::Case;
use super::fixture::{accessor, all_locations, fresh_managed, need_managed_memory};

pub const CASES: &[Case] = cases![
    flags,
    negative,
    fresh_memory,
    all_four_at_once,
    partial_range,
    accessed_by_everyone
];

fn flags(device: &Device) -> Result<()> {
    need_managed_memory(device)?;
    let buffer = device.buffer::<u8>(Space::Managed, 8192)?;
    let (range, stream) = (buffer.managed()?, device.stream()?);
    let mut expected = RangeAttributes::default();
    for gpu in (0..device.backend().device_count()?).map(Location::Device) {
        for advice in [
            SetReadMostly,
            UnsetReadMostly,
            SetPreferredLocation(gpu),
            SetAccessedBy(gpu),
            UnsetAccessedBy(gpu),
        ] {
            range.advise(advice)?;
            expected.read_mostly = advice == SetReadMostly;
            expected.accessed_by = Vec::from_iter((advice == SetAccessedBy(gpu)).then_some(gpu));
            if advice == SetPreferredLocation(gpu) {
                expected.preferred_location = Some(gpu);
            }
            ensure_eq!(range.attributes()?, expected, "after {advice:?}");
        }
        for location in [gpu, Location::Host] {
            range.prefetch_on(&stream, location)?;
            stream.synchronize()?;
            expected.last_prefetch_location = Some(location);
            ensure_eq!(
                range.attributes()?,
                expected,
                "after a prefetch to {location:?}"
            );
        }
    }
    Ok(())
}

/// Null or missing attributes and outputs, and outputs of the wrong size, do not compile.
fn negative(device: &Device) -> Result<()> {
    let buffer = fresh_managed::<u8>(device)?;
    ensure_refused!(buffer.slice(7..7)?.managed(), Error::EmptyRange);
    ensure_refused!(buffer.slice(..=buffer.len()), Error::OutOfBounds { .. });
    for space in Space::ALL
        .into_iter()
        .filter(|&space| space != Space::Managed)
    {
        ensure_refused!(device.buffer::<u8>(space, 8192)?.managed(), Error::NotManaged(found) if found == space);
    }
    Ok(())
}

fn fresh_memory(device: &Device) -> Result<()> {
    let buffer = fresh_managed::<u8>(device)?;
    for len in [1, 8192, buffer.len() - 1, buffer.len()] {
        ensure_eq!(
            buffer.slice(..len)?.managed()?.attributes()?,
            RangeAttributes::default(),
            "{len} bytes"
        );
    }
    Ok(())
}

/// Sets all four attributes, and returns what they should then read as.
pub fn set_all(
    device: &Device,
    range: ManagedRange,
    location: Location,
) -> Result<RangeAttributes> {
    let accessor = accessor(device, location);
    let advices = [SetReadMostly, SetPreferredLocation(location)];
    for advice in advices.into_iter().chain(accessor.map(SetAccessedBy)) {
        range.advise(advice)?;
    }
    range.prefetch_on(&device.default_stream(), location)?;
    Ok(RangeAttributes {
        read_mostly: true,
        preferred_location: Some(location),
        accessed_by: Vec::from_iter(accessor),
        last_prefetch_location: Some(location),
    })
}

fn all_four_at_once(device: &Device) -> Result<()> {
    for location in all_locations(device)? {
        let buffer = fresh_managed::<u8>(device)?;
        let expected = set_all(device, buffer.managed()?, location)?;
        ensure_eq!(buffer.managed()?.attributes()?, expected);
    }
    Ok(())
}

/// An attribute of one page is not an attribute of two.
fn partial_range(device: &Device) -> Result<()> {
    let (buffer, page) = (fresh_managed::<u8>(device)?, ManagedRange::page_size());
    let (first, both) = (buffer.slice(..page)?, buffer.slice(..2 * page)?);
    let expected = set_all(device, first.managed()?, Location::Device(device.index()))?;
    device.synchronize()?;
    ensure_eq!(first.managed()?.attributes()?, expected);
    ensure_eq!(both.managed()?.attributes()?, RangeAttributes::default());
    Ok(())
}

fn accessed_by_everyone(device: &Device) -> Result<()> {
    let (buffer, mut everyone) = (fresh_managed::<u8>(device)?, all_locations(device)?);
    everyone.retain(|&location| accessor(device, location).is_some());
    let range = buffer.managed()?;
    everyone
        .iter()
        .rev()
        .try_for_each(|&location| range.advise(SetAccessedBy(location)))?;
    ensure_eq!(range.accessed_by()?, everyone);
    Ok(())
}
