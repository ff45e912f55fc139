//! Allocation, transfers and attributes on a GPU.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;

use super::api::{OUT_OF_MEMORY, PoolProperties, call};
use super::{Gpu, call_in_context, succeeded};
use crate::driver::{Handle, Kind, Memory, Unit};
use crate::{AddressInfo, Advice, Coherence, Location, MemoryInfo, Owner, Result};

const HOST_ALLOC_PORTABLE: c_uint = 1;
const ATTACH_GLOBAL: c_uint = 1;

const ALLOCATION_TYPE_PINNED: c_int = 1;
const LOCATION_TYPE_DEVICE: c_int = 1;
const POOL_RELEASE_THRESHOLD: c_int = 4;
const POOL_RESERVED_CURRENT: c_int = 5;

// CUpointer_attribute, and the values of the first
const MEMORY_TYPE: c_int = 2;
const IS_MANAGED: c_int = 8;
const DEVICE_ORDINAL: c_int = 9;
const RANGE_START: c_int = 11;
const RANGE_SIZE: c_int = 12;
const TYPE_UNREGISTERED: c_uint = 0;
const TYPE_HOST: c_uint = 1;

// CUmem_range_attribute
const READ_MOSTLY: c_int = 1;
const PREFERRED_LOCATION: c_int = 2;
const ACCESSED_BY: c_int = 3;
const LAST_PREFETCH_LOCATION: c_int = 4;

const DEVICE_CPU: c_int = -1;

impl Memory for Gpu {
    fn memory_info(&self) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the outputs are locals.
        unsafe { call_in_context!(self, memory_info(&mut free, &mut total)) }?;
        Ok(MemoryInfo { free, total })
    }

    fn allocate(&self, kind: Kind, _: Coherence, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: the output is a local.
        let result = self.in_context(|api| unsafe {
            match kind {
                Kind::Pinned => call!(
                    api,
                    allocate_pinned(&mut address, bytes, HOST_ALLOC_PORTABLE)
                ),
                Kind::Device => call!(api, allocate_device(&mut address, bytes)),
                Kind::Managed => call!(api, allocate_managed(&mut address, bytes, ATTACH_GLOBAL)),
            }
        });
        Ok(succeeded(result, OUT_OF_MEMORY)?.then_some(address))
    }

    unsafe fn free(&self, kind: Kind, address: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        self.in_context(|api| unsafe {
            match kind {
                Kind::Pinned => call!(api, free_pinned(address)),
                Kind::Device | Kind::Managed => call!(api, free(address)),
            }
        })
    }

    fn create_pool(&self) -> Result<Handle> {
        let properties = PoolProperties {
            allocation_type: ALLOCATION_TYPE_PINNED,
            handle_types: 0,
            location_type: LOCATION_TYPE_DEVICE,
            location_id: self.index as c_int,
            defaults: [0; _],
        };
        let (mut pool, mut keep_all) = (Handle::default(), u64::MAX);
        // SAFETY: the pointers are to locals, and this attribute is 64 bits wide.
        self.in_context(|api| unsafe {
            call!(api, pool_create(&mut pool, &properties))?;
            call!(
                api,
                pool_set_attribute(pool, POOL_RELEASE_THRESHOLD, &mut keep_all)
            )
        })?;
        Ok(pool)
    }

    // These two need a current context only for the null stream, and are too quick to pay for one.
    unsafe fn allocate_on(
        &self,
        stream: Handle,
        pool: Handle,
        bytes: usize,
    ) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: the caller's contract; the output is a local.
        let result = unsafe { call!(self.api, pool_allocate(&mut address, bytes, pool, stream)) };
        Ok(succeeded(result, OUT_OF_MEMORY)?.then_some(address))
    }

    unsafe fn free_on(&self, stream: Handle, _: Handle, address: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call!(self.api, pool_free(address, stream)) }
    }

    unsafe fn pool_reserved(&self, pool: Handle) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: the caller's contract; this attribute is 64 bits wide.
        unsafe {
            call_in_context!(
                self,
                pool_attribute(pool, POOL_RESERVED_CURRENT, &mut bytes)
            )
        }?;
        Ok(bytes as usize)
    }

    unsafe fn trim_pool(&self, pool: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, pool_trim(pool, 0)) }
    }

    unsafe fn destroy_pool(&self, pool: Handle) -> Result<()> {
        // SAFETY: the caller's contract. The driver waits for frees still queued.
        unsafe { call_in_context!(self, pool_destroy(pool)) }
    }

    unsafe fn copy(&self, stream: Handle, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, copy(to, from, bytes, stream)) }
    }

    unsafe fn fill(&self, stream: Handle, to: u64, unit: Unit, count: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        self.in_context(|api| unsafe {
            match unit {
                Unit::Byte(byte) => call!(api, fill_bytes(to, byte, count, stream)),
                Unit::Word(word) => call!(api, fill_words(to, word, count, stream)),
            }
        })
    }

    fn address_info(&self, address: u64) -> Result<AddressInfo> {
        let (mut memory_type, mut managed, mut device) =
            (TYPE_UNREGISTERED, 0 as c_uint, 0 as c_int);
        let (mut start, mut size) = (0u64, 0u64);
        let mut attributes = [
            MEMORY_TYPE,
            IS_MANAGED,
            DEVICE_ORDINAL,
            RANGE_START,
            RANGE_SIZE,
        ];
        let mut outputs: [*mut c_void; _] = [
            (&raw mut memory_type).cast(),
            (&raw mut managed).cast(),
            (&raw mut device).cast(),
            (&raw mut start).cast(),
            (&raw mut size).cast(),
        ];
        // SAFETY: each output is a local of its attribute's size. This plural form accepts any address.
        unsafe {
            call_in_context!(
                self,
                pointer_attributes(5, attributes.as_mut_ptr(), outputs.as_mut_ptr(), address)
            )
        }?;
        let owner = Owner {
            device: device as usize,
            allocation: start..start + size,
        };
        Ok(match memory_type {
            TYPE_UNREGISTERED => AddressInfo::Unregistered,
            _ if managed != 0 => AddressInfo::Managed(owner),
            TYPE_HOST => AddressInfo::Pinned(owner),
            _ => AddressInfo::Device(owner),
        })
    }

    fn coherence(&self, _: u64) -> Result<Option<Coherence>> {
        Ok(None)
    }

    fn advise(&self, range: Range<u64>, advice: Advice) -> Result<()> {
        // CUmem_advise. Advice that names no location ignores the one given.
        let (code, location) = match advice {
            Advice::SetReadMostly => (1, Location::Host),
            Advice::UnsetReadMostly => (2, Location::Host),
            Advice::SetPreferredLocation(location) => (3, location),
            Advice::UnsetPreferredLocation => (4, Location::Host),
            Advice::SetAccessedBy(location) => (5, location),
            Advice::UnsetAccessedBy(location) => (6, location),
        };
        // SAFETY: advice changes no contents, and the driver checks the range.
        unsafe {
            call_in_context!(
                self,
                advise(range.start, size(&range), code, device_id(location))
            )
        }
    }

    unsafe fn prefetch(&self, stream: Handle, range: Range<u64>, to: Location) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            call_in_context!(
                self,
                prefetch(range.start, size(&range), device_id(to), stream)
            )
        }
    }

    fn read_mostly(&self, range: Range<u64>) -> Result<bool> {
        Ok(self.range_attribute(range, READ_MOSTLY, 1)?[0] != 0)
    }

    fn preferred_location(&self, range: Range<u64>) -> Result<Option<Location>> {
        Ok(location(
            self.range_attribute(range, PREFERRED_LOCATION, 1)?[0],
        ))
    }

    fn accessed_by(&self, range: Range<u64>) -> Result<Vec<Location>> {
        let devices_and_host = self.api.count_devices()? + 1;
        let ids = self.range_attribute(range, ACCESSED_BY, devices_and_host)?;
        Ok(ids.into_iter().filter_map(location).collect())
    }

    fn last_prefetch_location(&self, range: Range<u64>) -> Result<Option<Location>> {
        Ok(location(
            self.range_attribute(range, LAST_PREFETCH_LOCATION, 1)?[0],
        ))
    }
}

impl Gpu {
    fn range_attribute(
        &self,
        range: Range<u64>,
        attribute: c_int,
        values: usize,
    ) -> Result<Vec<c_int>> {
        let mut output = vec![0; values];
        let bytes = size_of_val(&output[..]);
        // SAFETY: the output's size goes with it, and the driver checks the range.
        unsafe {
            call_in_context!(
                self,
                range_attribute(
                    output.as_mut_ptr(),
                    bytes,
                    attribute,
                    range.start,
                    size(&range)
                )
            )
        }?;
        Ok(output)
    }
}

fn size(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

fn device_id(location: Location) -> c_int {
    match location {
        Location::Host => DEVICE_CPU,
        Location::Device(index) => index as c_int,
    }
}

/// Any other negative id means that there is no location, or none common to all pages.
fn location(id: c_int) -> Option<Location> {
    match id {
        DEVICE_CPU => Some(Location::Host),
        _ => usize::try_from(id).ok().map(Location::Device),
    }
}
