//! Allocation, transfers and attributes on the CPU.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use parking_lot::Mutex;

use super::address_space::{ADDRESS_SPACE, Page, Region};
use super::stream::Work;
use super::{Cpu, Stream, TOTAL_MEMORY, mapping, pointer};
use crate::driver::{Handle, Kind, Memory, Unit};
use crate::{AddressInfo, Advice, Coherence, Location, MemoryInfo, Owner, PoolUsage, Result};

/// A pool is only its figures: each of its allocations is a region of its own.
type Pool = Mutex<PoolUsage>;

impl Memory for Cpu {
    fn memory_info(&self) -> Result<MemoryInfo> {
        Ok(MemoryInfo {
            free: ADDRESS_SPACE.lock().free_bytes(self.index),
            total: TOTAL_MEMORY,
        })
    }

    fn allocate(&self, kind: Kind, coherence: Coherence, bytes: usize) -> Result<Option<u64>> {
        Ok(ADDRESS_SPACE.lock().allocate(Region {
            kind,
            coherence,
            device: self.index,
            bytes,
        }))
    }

    unsafe fn free(&self, _: Kind, address: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { ADDRESS_SPACE.lock().free(address) };
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> Result<Option<u64>> {
        Ok(mapping::reserve(bytes))
    }

    unsafe fn map(&self, address: u64, bytes: u64) -> Result<Option<Handle>> {
        let region = Region {
            kind: Kind::Device,
            coherence: Coherence::Coarse,
            device: self.index,
            bytes: bytes as usize,
        };
        // SAFETY: the caller's contract.
        let map = || unsafe { mapping::map(address, bytes) }.then_some(address);
        // SAFETY: that gives the region's bytes.
        let mapped = unsafe { ADDRESS_SPACE.lock().add(region, map) };
        Ok(mapped.map(|_| Handle::default()))
    }

    unsafe fn unmap(&self, address: u64, bytes: u64, _: Handle) -> Result<()> {
        ADDRESS_SPACE.lock().remove(address);
        // SAFETY: the caller's contract.
        unsafe { mapping::unmap(address, bytes) };
        Ok(())
    }

    unsafe fn unreserve(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { mapping::unreserve(address, bytes) };
        Ok(())
    }

    fn create_pool(&self) -> Result<Handle> {
        Ok(Handle::new(Arc::new(Pool::default())))
    }

    unsafe fn allocate_on(&self, _: Handle, pool: Handle, bytes: usize) -> Result<Option<u64>> {
        let address = self.allocate(Kind::Device, Coherence::Coarse, bytes)?;
        Ok(address.inspect(|_| {
            // SAFETY: the caller's contract.
            let mut pool = unsafe { pool.get::<Pool>() }.lock();
            pool.used += bytes;
            pool.reserved = pool.reserved.max(pool.used);
        }))
    }

    unsafe fn free_on(&self, stream: Handle, pool: Handle, address: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        let (stream, pool) = unsafe { (stream.get::<Stream>(), pool.share::<Pool>()) };
        let launches = stream.timeline.end();
        stream.submit(Work::Transfer(Box::new(move || {
            // Whoever gets these addresses next comes after their last users.
            launches.close();
            // SAFETY: the stream's work, the last to use the memory, has run.
            let bytes = unsafe { ADDRESS_SPACE.lock().free(address) };
            pool.lock().used -= bytes.unwrap_or(0);
        })));
        Ok(())
    }

    unsafe fn pool_reserved(&self, pool: Handle) -> Result<usize> {
        // SAFETY: the caller's contract.
        Ok(unsafe { pool.get::<Pool>() }.lock().reserved)
    }

    unsafe fn trim_pool(&self, pool: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        let mut pool = unsafe { pool.get::<Pool>() }.lock();
        pool.reserved = pool.used;
        Ok(())
    }

    unsafe fn destroy_pool(&self, pool: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { pool.release::<Pool>() };
        Ok(())
    }

    unsafe fn copy(&self, stream: Handle, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract, which lasts until the transfer has run.
        unsafe {
            stream
                .get::<Stream>()
                .defer(move || ptr::copy::<u8>(pointer(from), pointer(to), bytes))
        };
        Ok(())
    }

    unsafe fn fill(&self, stream: Handle, to: u64, unit: Unit, count: usize) -> Result<()> {
        // SAFETY: the caller's contract, which lasts until the transfer has run.
        unsafe {
            stream.get::<Stream>().defer(move || match unit {
                Unit::Byte(byte) => pointer::<u8>(to).write_bytes(byte, count),
                Unit::Word(word) => {
                    slice::from_raw_parts_mut(pointer(to), count).fill(MaybeUninit::new(word))
                }
            });
        }
        Ok(())
    }

    fn address_info(&self, address: u64) -> Result<AddressInfo> {
        let Some((allocation, region)) = ADDRESS_SPACE.lock().find(address) else {
            return Ok(AddressInfo::Unregistered);
        };
        let owner = Owner {
            device: region.device,
            allocation,
        };
        Ok(match region.kind {
            Kind::Pinned => AddressInfo::Pinned(owner),
            Kind::Device => AddressInfo::Device(owner),
            Kind::Managed => AddressInfo::Managed(owner),
        })
    }

    fn is_identity_mapped(&self, _: u64) -> Result<bool> {
        Ok(true)
    }

    fn coherence(&self, address: u64) -> Result<Option<Coherence>> {
        Ok(ADDRESS_SPACE
            .lock()
            .find(address)
            .map(|(_, region)| region.coherence))
    }

    fn advise(&self, range: Range<u64>, advice: Advice) -> Result<()> {
        for page in ADDRESS_SPACE.lock().pages(range) {
            match advice {
                Advice::SetReadMostly => page.read_mostly = true,
                Advice::UnsetReadMostly => page.read_mostly = false,
                Advice::SetPreferredLocation(location) => page.preferred_location = Some(location),
                Advice::UnsetPreferredLocation => page.preferred_location = None,
                Advice::SetAccessedBy(location) => _ = page.accessed_by.insert(location),
                Advice::UnsetAccessedBy(location) => _ = page.accessed_by.remove(&location),
            }
        }
        Ok(())
    }

    unsafe fn prefetch(&self, _: Handle, range: Range<u64>, to: Location) -> Result<()> {
        ADDRESS_SPACE
            .lock()
            .pages(range)
            .for_each(|page| page.last_prefetch_location = Some(to));
        Ok(())
    }

    fn read_mostly(&self, range: Range<u64>) -> Result<bool> {
        Ok(ADDRESS_SPACE
            .lock()
            .pages(range)
            .all(|page| page.read_mostly))
    }

    fn preferred_location(&self, range: Range<u64>) -> Result<Option<Location>> {
        Ok(common_location(range, |page| page.preferred_location))
    }

    fn accessed_by(&self, range: Range<u64>) -> Result<Vec<Location>> {
        let mut address_space = ADDRESS_SPACE.lock();
        let each_page = address_space
            .pages(range)
            .map(|page| page.accessed_by.clone());
        Ok(each_page
            .reduce(|common, page| &common & &page)
            .into_iter()
            .flatten()
            .collect())
    }

    fn last_prefetch_location(&self, range: Range<u64>) -> Result<Option<Location>> {
        Ok(common_location(range, |page| page.last_prefetch_location))
    }
}

/// The location that all pages of `range` agree on.
fn common_location(range: Range<u64>, location: fn(&Page) -> Option<Location>) -> Option<Location> {
    let mut address_space = ADDRESS_SPACE.lock();
    let each_page = address_space.pages(range).map(|page| location(page));
    each_page.reduce(|common, page| common.filter(|_| common == page))?
}
