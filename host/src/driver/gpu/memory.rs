//! Allocation, transfers and attributes on a GPU.

use std::ffi::c_int;
use std::ops::Range;

use super::api::table::{self, AccessDescription, MemoryProperties, PoolProperties, hip};
use super::api::{Vendor, call};
use super::{Gpu, call_in_context, succeeded};
use crate::driver::{GRANULARITY, Handle, Kind, Memory, Unit};
use crate::{AddressInfo, Advice, Coherence, Error, Location, MemoryInfo, Result};

const DEVICE_CPU: c_int = -1;

impl Memory for Gpu {
    fn memory_info(&self) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the outputs are locals.
        unsafe { call_in_context!(self, memory_info(&mut free, &mut total)) }?;
        Ok(MemoryInfo { free, total })
    }

    fn allocate(&self, kind: Kind, coherence: Coherence, bytes: usize) -> Result<Option<u64>> {
        use {
            Coherence::{Coarse, Fine},
            Vendor::{Cuda, Hip},
        };
        let (mut address, vendor) = (0, &self.api.vendor);
        let pinned_flags = table::HOST_ALLOC_PORTABLE
            | match (vendor, coherence) {
                (Cuda(_), _) => 0,
                (Hip(_), Coarse) => hip::HOST_ALLOC_COARSE,
                (Hip(_), Fine) => hip::HOST_ALLOC_FINE,
            };
        let mut request = || {
            // SAFETY: the output is a local.
            self.in_context(|api| unsafe {
                match (kind, vendor, coherence) {
                    (Kind::Pinned, ..) => {
                        call!(api, allocate_pinned(&mut address, bytes, pinned_flags))
                    }
                    (Kind::Device, Hip(calls), Fine) => {
                        call!(
                            api,
                            calls.allocate_device(&mut address, bytes, hip::DEVICE_ALLOC_FINE)
                        )
                    }
                    (Kind::Device, ..) => call!(api, allocate_device(&mut address, bytes)),
                    (Kind::Managed, ..) => call!(
                        api,
                        allocate_managed(&mut address, bytes, table::ATTACH_GLOBAL)
                    ),
                }
            })
        };
        let is_granted = match kind {
            Kind::Device => self.request_device_memory(bytes, request)?,
            Kind::Pinned | Kind::Managed => succeeded(request(), table::OUT_OF_MEMORY)?,
        };
        if !is_granted {
            return Ok(None);
        }
        if let (Kind::Managed, Hip(_), Coarse) = (kind, vendor, coherence) {
            // SAFETY: the allocation is new.
            unsafe { self.coarsen(address, bytes) }?;
        }
        Ok(Some(address))
    }

    unsafe fn free(&self, kind: Kind, address: u64) -> Result<()> {
        if let (Kind::Managed, Vendor::Hip(calls)) = (kind, &self.api.vendor) {
            self.take_back_coarse_advice(calls, address)?;
        }
        // SAFETY: the caller's contract.
        self.in_context(|api| unsafe {
            match kind {
                Kind::Pinned => call!(api, free_pinned(address)),
                Kind::Device | Kind::Managed => call!(api, free(address)),
            }
        })
    }

    fn reserve(&self, bytes: u64) -> Result<Option<u64>> {
        let (mut address, align) = (0, GRANULARITY as usize);
        // SAFETY: the output is a local.
        let reserved =
            unsafe { call_in_context!(self, reserve(&mut address, bytes as usize, align, 0, 0)) };
        Ok(succeeded(reserved, table::OUT_OF_MEMORY)?.then_some(address))
    }

    unsafe fn map(&self, address: u64, bytes: u64) -> Result<Option<Handle>> {
        let (location_type, location_id) = (table::LOCATION_TYPE_DEVICE, self.index as c_int);
        let properties = MemoryProperties {
            allocation_type: table::ALLOCATION_TYPE_PINNED,
            handle_types: 0,
            location_type,
            location_id,
            defaults: [0; _],
        };
        let access = AccessDescription {
            location_type,
            location_id,
            flags: table::ACCESS_READ_WRITE,
        };
        let (mut memory, bytes) = (Handle::default(), bytes as usize);
        // SAFETY: the pointers are to locals.
        let create =
            || unsafe { call_in_context!(self, memory_create(&mut memory, bytes, &properties, 0)) };
        if !self.request_device_memory(bytes, create)? {
            return Ok(None);
        }
        // SAFETY: the caller's contract. What a failed step leaves is undone.
        let mapped = self.in_context(|api| unsafe {
            let mapped = call!(api, map(address, bytes, 0, memory, 0)).and_then(|()| {
                call!(api, set_access(address, bytes, &access, 1))
                    .inspect_err(|_| _ = call!(api, unmap(address, bytes)))
            });
            mapped.inspect_err(|_| _ = call!(api, memory_release(memory)))
        });
        // The page tables need memory too.
        Ok(succeeded(mapped, table::OUT_OF_MEMORY)?.then_some(memory))
    }

    unsafe fn unmap(&self, address: u64, bytes: u64, memory: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        self.in_context(|api| unsafe {
            call!(api, unmap(address, bytes as usize))?;
            call!(api, memory_release(memory))
        })
    }

    unsafe fn unreserve(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, unreserve(address, bytes as usize)) }
    }

    fn create_pool(&self) -> Result<Handle> {
        let properties = PoolProperties {
            allocation_type: table::ALLOCATION_TYPE_PINNED,
            handle_types: 0,
            location_type: table::LOCATION_TYPE_DEVICE,
            location_id: self.index as c_int,
            defaults: [0; _],
        };
        let (mut pool, mut keep_all) = (Handle::default(), u64::MAX);
        // SAFETY: the pointers are to locals, and this attribute is 64 bits wide.
        self.in_context(|api| unsafe {
            call!(api, pool_create(&mut pool, &properties))?;
            call!(
                api,
                pool_set_attribute(pool, table::POOL_RELEASE_THRESHOLD, &mut keep_all)
            )
        })?;
        self.pools.lock().push(pool);
        Ok(pool)
    }

    unsafe fn allocate_on(
        &self,
        stream: Handle,
        pool: Handle,
        bytes: usize,
    ) -> Result<Option<u64>> {
        let mut address = 0;
        let request = || {
            // SAFETY: the caller's contract; the output is a local.
            self.on_stream(stream, |api| unsafe {
                call!(api, pool_allocate(&mut address, bytes, pool, stream))
            })
        };
        Ok(self
            .request_device_memory(bytes, request)?
            .then_some(address))
    }

    unsafe fn free_on(&self, stream: Handle, _: Handle, address: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        self.on_stream(stream, |api| unsafe {
            call!(api, pool_free(address, stream))
        })
    }

    unsafe fn pool_reserved(&self, pool: Handle) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: the caller's contract; this attribute is 64 bits wide.
        unsafe {
            call_in_context!(
                self,
                pool_attribute(pool, table::POOL_RESERVED_CURRENT, &mut bytes)
            )
        }?;
        Ok(bytes as usize)
    }

    unsafe fn trim_pool(&self, pool: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { call_in_context!(self, pool_trim(pool, 0)) }
    }

    unsafe fn destroy_pool(&self, pool: Handle) -> Result<()> {
        self.pools.lock().retain(|&other| other != pool);
        // SAFETY: the caller's contract. The driver waits for frees still queued.
        unsafe { call_in_context!(self, pool_destroy(pool)) }
    }

    unsafe fn copy(&self, stream: Handle, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        self.in_context(|api| unsafe { api.copy(to, from, bytes, stream) })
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
        match &self.api.vendor {
            Vendor::Cuda(calls) => self.cuda_address_info(calls, address),
            Vendor::Hip(calls) => self.hip_address_info(calls, address),
        }
    }

    fn is_identity_mapped(&self, address: u64) -> Result<bool> {
        let aliases = match &self.api.vendor {
            Vendor::Cuda(calls) => self.cuda_aliases(calls, address)?,
            Vendor::Hip(calls) => self.hip_aliases(calls, address)?,
        };
        Ok(aliases == [address; 2])
    }

    fn coherence(&self, address: u64) -> Result<Option<Coherence>> {
        if matches!(self.api.vendor, Vendor::Cuda(_))
            || self.address_info(address)?.owner().is_none()
        {
            return Ok(None);
        }
        let mode = self.range_attribute(address..address + 1, hip::COHERENCY_MODE, 1)?[0];
        Ok(Some(match mode {
            hip::COARSE_GRAIN => Coherence::Coarse,
            _ => Coherence::Fine,
        }))
    }

    fn advise(&self, range: Range<u64>, advice: Advice) -> Result<()> {
        // Advice that names no location ignores the one given.
        let (code, location) = match advice {
            // HIP would accept these, never report the one, and apply the other to device 0.
            Advice::SetAccessedBy(Location::Host) | Advice::UnsetAccessedBy(Location::Host)
                if matches!(self.api.vendor, Vendor::Hip(_)) =>
            {
                return Err(Error::Unsupported(
                    "HIP ignores accessed-by advice for the host",
                ));
            }
            Advice::SetReadMostly => (table::SET_READ_MOSTLY, Location::Host),
            Advice::UnsetReadMostly => (table::UNSET_READ_MOSTLY, Location::Host),
            Advice::SetPreferredLocation(location) => (table::SET_PREFERRED_LOCATION, location),
            Advice::UnsetPreferredLocation => (table::UNSET_PREFERRED_LOCATION, Location::Host),
            Advice::SetAccessedBy(location) => (table::SET_ACCESSED_BY, location),
            Advice::UnsetAccessedBy(location) => (table::UNSET_ACCESSED_BY, location),
        };
        // SAFETY: advice changes no contents.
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
        Ok(self.range_attribute(range, table::READ_MOSTLY, 1)?[0] != 0)
    }

    fn preferred_location(&self, range: Range<u64>) -> Result<Option<Location>> {
        Ok(location(
            self.range_attribute(range, table::PREFERRED_LOCATION, 1)?[0],
        ))
    }

    fn accessed_by(&self, range: Range<u64>) -> Result<Vec<Location>> {
        let devices_and_host = self.api.count_devices()? + 1;
        let ids = self.range_attribute(range, table::ACCESSED_BY, devices_and_host)?;
        Ok(ids.into_iter().filter_map(location).collect())
    }

    fn last_prefetch_location(&self, range: Range<u64>) -> Result<Option<Location>> {
        Ok(location(
            self.range_attribute(range, table::LAST_PREFETCH_LOCATION, 1)?[0],
        ))
    }
}

impl Gpu {
    /// Whether `request` gets its `bytes`, if need be out of what the pools hold unused.
    #[inline]
    fn request_device_memory(
        &self,
        bytes: usize,
        mut request: impl FnMut() -> Result<()>,
    ) -> Result<bool> {
        let mut attempt = || -> Result<bool> {
            let is_granted = succeeded(request(), table::OUT_OF_MEMORY)?;
            // CUDA's pool keeps what it took on the way to a refusal, which may be the whole device.
            // HIP's keeps freed blocks that are the wrong size for the request.
            if !is_granted {
                for &pool in self.pools.lock().iter() {
                    // SAFETY: a pool leaves the list before it is destroyed.
                    unsafe { self.trim_pool(pool) }?;
                }
            }
            Ok(is_granted)
        };
        Ok(attempt()? || (bytes <= self.memory_info()?.free && attempt()?))
    }

    fn range_attribute(
        &self,
        range: Range<u64>,
        attribute: c_int,
        values: usize,
    ) -> Result<Vec<c_int>> {
        let mut output = vec![0; values];
        let bytes = size_of_val(&output[..]);
        // SAFETY: the output's size goes with it.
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
