//! Allocation, pools, transfers, and what an address is.

use std::alloc::{self, Layout};
use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::ptr;

use super::Error::{InvalidValue, NotFound, OutOfMemory};
use super::{Answer, CURRENT_DEVICE, Handle, Runtime, check_device, put, require};

pub const TOTAL_MEMORY: usize = 2 << 30;

/// By `hipMemoryType`.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Host = 1,
    Device = 2,
    Managed = 3,
}

#[derive(Clone)]
pub struct Allocation {
    pub addresses: Range<u64>,
    pub kind: Kind,
    /// For managed memory, its pages tell instead.
    pub fine_grained: bool,
    device: c_int,
    pool: Option<Handle>,
}

impl Allocation {
    fn bytes(&self) -> usize {
        (self.addresses.end - self.addresses.start) as usize
    }
}

#[derive(Default)]
pub struct Pool {
    device: c_int,
    used: usize,
    reserved: usize,
    release_threshold: usize,
}

fn layout(bytes: usize) -> Answer<Layout> {
    Layout::from_size_align(bytes, 1 << 16).or(Err(OutOfMemory))
}

fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

impl Runtime {
    pub fn find(&self, address: u64) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        allocation
            .addresses
            .contains(&address)
            .then_some(allocation)
    }

    /// Refuses a range that starts in an allocation and ends past it.
    pub fn check_end(&self, address: u64, bytes: usize) -> Answer {
        let end = self
            .find(address)
            .map_or(u64::MAX, |found| found.addresses.end);
        require(address.saturating_add(bytes as u64) <= end, InvalidValue)
    }

    fn free_bytes(&self, device: c_int) -> usize {
        let here = |found: &&Allocation| found.kind == Kind::Device && found.device == device;
        TOTAL_MEMORY
            - self
                .allocations
                .values()
                .filter(here)
                .map(Allocation::bytes)
                .sum::<usize>()
    }

    fn allocate(
        &mut self,
        bytes: usize,
        kind: Kind,
        fine_grained: bool,
        pool: Option<Handle>,
    ) -> Answer<u64> {
        let device = pool.map_or(CURRENT_DEVICE.get(), |pool| self.pools[&pool].device);
        let room = if kind == Kind::Device {
            self.free_bytes(device)
        } else {
            4 * TOTAL_MEMORY
        };
        require(bytes <= room, OutOfMemory)?;
        if bytes == 0 {
            return Ok(0);
        }
        let memory = unsafe { alloc::alloc(layout(bytes)?) };
        require(!memory.is_null(), OutOfMemory)?;
        unsafe { memory.write_bytes(0xCD, bytes.min(1 << 20)) };
        let start = memory.expose_provenance() as u64;
        let addresses = start..start + bytes as u64;
        self.allocations.insert(
            start,
            Allocation {
                addresses,
                kind,
                fine_grained,
                device,
                pool,
            },
        );
        Ok(start)
    }

    fn free(&mut self, address: u64) -> Answer {
        let freed = self.allocations.remove(&address).ok_or(InvalidValue)?;
        self.forget_pages(freed.addresses.clone());
        if let Some(pool) = freed.pool.and_then(|pool| self.pools.get_mut(&pool)) {
            pool.used -= freed.bytes();
            pool.reserved = pool.reserved.min(pool.release_threshold).max(pool.used);
        }
        unsafe { alloc::dealloc(pointer(address), layout(freed.bytes())?) };
        Ok(())
    }

    fn pool(&mut self, pool: Handle) -> Answer<&mut Pool> {
        self.pools.get_mut(&pool).ok_or(InvalidValue)
    }

    unsafe fn fill<T: Copy + Send + Sync + 'static>(
        &mut self,
        to: u64,
        value: T,
        count: usize,
        stream: Handle,
    ) -> Answer {
        self.find(to).ok_or(InvalidValue)?;
        self.check_end(to, count * size_of::<T>())?;
        self.queue(stream, move |_| unsafe {
            std::slice::from_raw_parts_mut(pointer(to), count).fill(value)
        })
    }
}

calls! {
    runtime;
    fn hipMemGetInfo(free: *mut usize, total: *mut usize) {
        put(free, runtime.free_bytes(CURRENT_DEVICE.get()) & !1023)?;
        put(total, TOTAL_MEMORY)?
    }
    fn hipMalloc(address: *mut u64, bytes: usize) { put(address, runtime.allocate(bytes, Kind::Device, false, None)?)? }
    fn hipExtMallocWithFlags(address: *mut u64, bytes: usize, flags: c_uint) {
        require(flags <= 1, InvalidValue)?;
        put(address, runtime.allocate(bytes, Kind::Device, flags == 1, None)?)?
    }
    fn hipMallocManaged(address: *mut u64, bytes: usize, flags: c_uint) {
        require(bytes != 0 && (1..=2).contains(&flags), InvalidValue)?;
        put(address, runtime.allocate(bytes, Kind::Managed, false, None)?)?
    }
    fn hipHostMalloc(address: *mut u64, bytes: usize, flags: c_uint) {
        let [mapped, numa, coherent, not_coherent] = [1, 29, 30, 31].map(|bit| flags >> bit & 1 == 1);
        require(!(coherent && not_coherent), InvalidValue)?;
        let fine_grained = !not_coherent && (flags == 0 || coherent || mapped || numa);
        put(address, runtime.allocate(bytes, Kind::Host, fine_grained, None)?)?
    }
    fn hipFree(address: u64) { runtime.free(address)? }
    fn hipHostFree(address: u64) { runtime.free(address)? }

    fn hipMemPoolCreate(pool: *mut Handle, properties: *const [c_int; 22]) {
        // Pinned memory that cannot be exported, on a device.
        let [1, 0, 1, device, ..] = *properties else { return Err(InvalidValue) };
        check_device(device)?;
        put(pool, runtime.new_handle())?;
        runtime.pools.insert(*pool, Pool { device, ..Pool::default() })
    }
    fn hipMemPoolSetAttribute(pool: Handle, attribute: c_int, value: *const usize) {
        require(attribute == 4, InvalidValue)?;
        runtime.pool(pool)?.release_threshold = *value
    }
    fn hipMemPoolGetAttribute(pool: Handle, attribute: c_int, value: *mut usize) {
        require(attribute == 5, InvalidValue)?;
        put(value, runtime.pool(pool)?.reserved)?
    }
    fn hipMallocFromPoolAsync(address: *mut u64, bytes: usize, pool: Handle, stream: Handle) {
        runtime.stream(stream)?;
        runtime.pool(pool)?;
        put(address, runtime.allocate(bytes, Kind::Device, false, Some(pool))?)?;
        let pool = runtime.pool(pool)?;
        pool.used += bytes;
        pool.reserved = pool.reserved.max(pool.used)
    }
    fn hipFreeAsync(address: u64, stream: Handle) {
        runtime.stream(stream)?;
        runtime.free(address)?
    }
    fn hipMemPoolTrimTo(pool: Handle, keep: usize) {
        let pool = runtime.pool(pool)?;
        pool.reserved = pool.reserved.min(keep).max(pool.used)
    }
    fn hipMemPoolDestroy(pool: Handle) { runtime.pools.remove(&pool).ok_or(InvalidValue)? }

    fn hipMemcpyAsync(to: u64, from: u64, bytes: usize, direction: c_int, stream: Handle) {
        require(direction == 4 && to != 0 && from != 0, InvalidValue)?;
        runtime.check_end(to, bytes)?;
        runtime.check_end(from, bytes)?;
        runtime.queue(stream, move |_| ptr::copy::<u8>(pointer(from), pointer(to), bytes))?
    }
    fn hipMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle) { runtime.fill(to, value, count, stream)? }
    fn hipMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) { runtime.fill(to, value, count, stream)? }

    fn hipPointerGetAttributes(attributes: *mut [c_int; 8], address: u64) {
        require(address != 0 || runtime.version >= 70_000_000, InvalidValue)?;
        let (kind, device) = runtime.find(address).map_or((0, -2), |found| (found.kind as c_int, found.device));
        put(attributes, [kind, device, 0, 0, 0, 0, (kind == Kind::Managed as c_int).into(), 0])?
    }
    fn hipMemGetAddressRange(start: *mut u64, bytes: *mut usize, address: u64) {
        let found = runtime.find(address).ok_or(NotFound)?;
        put(start, found.addresses.start)?;
        put(bytes, found.bytes())?
    }
}
