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
    /// Whether it lies in reserved addresses, where a transfer may run on into the next mapping.
    pub is_mapped: bool,
    device: c_int,
    pool: Option<Handle>,
    /// For host memory that was registered, the device's address of its start.
    registered_at: Option<u64>,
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
    /// The sizes of the freed blocks that it keeps. Each serves only a request of its size.
    kept: Vec<usize>,
    release_threshold: usize,
}

impl Pool {
    fn reserved(&self) -> usize {
        self.used + self.kept.iter().sum::<usize>()
    }

    fn trim(&mut self, keep: usize) {
        while self.reserved() > keep && self.kept.pop().is_some() {}
    }
}

pub fn layout(bytes: usize) -> Answer<Layout> {
    Layout::from_size_align(bytes, 1 << 16).or(Err(OutOfMemory))
}

pub fn pointer<T>(address: u64) -> *mut T {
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
        let mut end = self
            .find(address)
            .map_or(u64::MAX, |found| found.addresses.end);
        while let Some(next) = self.allocations.get(&end).filter(|next| next.is_mapped) {
            end = next.addresses.end;
        }
        require(address.saturating_add(bytes as u64) <= end, InvalidValue)
    }

    pub fn free_bytes(&self, device: c_int) -> usize {
        let here = |found: &&Allocation| found.kind == Kind::Device && found.device == device;
        let pools = self.pools.values().filter(|pool| pool.device == device);
        TOTAL_MEMORY
            - pools.flat_map(|pool| &pool.kept).sum::<usize>()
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
        let allocation = self.enter(memory.expose_provenance() as u64, bytes, kind, device);
        (allocation.fine_grained, allocation.pool) = (fine_grained, pool);
        Ok(allocation.addresses.start)
    }

    /// Makes new memory an allocation, which starts with rubbish.
    pub fn enter(
        &mut self,
        start: u64,
        bytes: usize,
        kind: Kind,
        device: c_int,
    ) -> &mut Allocation {
        unsafe { pointer::<u8>(start).write_bytes(0xCD, bytes.min(1 << 20)) };
        let allocation = Allocation {
            addresses: start..start + bytes as u64,
            kind,
            fine_grained: false,
            is_mapped: false,
            device,
            pool: None,
            registered_at: None,
        };
        self.allocations
            .entry(start)
            .insert_entry(allocation)
            .into_mut()
    }

    fn free(&mut self, address: u64) -> Answer {
        let freed = self.allocations.remove(&address).ok_or(InvalidValue)?;
        self.forget_pages(freed.addresses.clone());
        if let Some(pool) = freed.pool.and_then(|pool| self.pools.get_mut(&pool)) {
            pool.used -= freed.bytes();
            pool.kept.push(freed.bytes());
            pool.trim(pool.release_threshold);
        }
        unsafe { alloc::dealloc(pointer(address), layout(freed.bytes())?) };
        Ok(())
    }

    fn pool(&mut self, pool: Handle) -> Answer<&mut Pool> {
        self.pools.get_mut(&pool).ok_or(InvalidValue)
    }

    /// HIP would accept another device's stream, and then order the memory by the wrong work.
    fn check_stream_of(&mut self, device: c_int, stream: Handle) -> Answer {
        require(self.stream(stream)?.device == device, InvalidValue)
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
    fn hipHostRegister(address: u64, bytes: usize, _: c_uint) {
        // Without HMM the pages are mapped at another address for the device.
        let registered_at = Some(if runtime.has_hmm { address } else { address | 1 << 47 });
        let (addresses, device) = (address..address + bytes as u64, CURRENT_DEVICE.get());
        let registered = Allocation { addresses, kind: Kind::Host, fine_grained: true, is_mapped: false, device, pool: None, registered_at };
        runtime.allocations.insert(address, registered)
    }
    fn hipHostUnregister(address: u64) { runtime.allocations.remove(&address).ok_or(InvalidValue)? }
    fn hipFree(address: u64) { runtime.check_capture_mode()?; runtime.free(address)? }
    fn hipHostFree(address: u64) { runtime.check_capture_mode()?; runtime.free(address)? }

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
        put(value, runtime.pool(pool)?.reserved())?
    }
    fn hipMallocFromPoolAsync(address: *mut u64, bytes: usize, pool: Handle, stream: Handle) {
        let Pool { device, ref mut kept, .. } = *runtime.pool(pool)?;
        if let Some(block) = kept.iter().position(|&size| size == bytes) {
            kept.remove(block);
        }
        runtime.check_stream_of(device, stream)?;
        put(address, runtime.allocate(bytes, Kind::Device, false, Some(pool))?)?;
        runtime.pool(pool)?.used += bytes
    }
    fn hipFreeAsync(address: u64, stream: Handle) {
        // A graph can free only what it has allocated.
        runtime.check_not_captured(stream)?;
        runtime.check_stream_of(runtime.find(address).ok_or(InvalidValue)?.device, stream)?;
        runtime.free(address)?
    }
    fn hipMemPoolTrimTo(pool: Handle, keep: usize) { runtime.pool(pool)?.trim(keep) }
    fn hipMemPoolDestroy(pool: Handle) { runtime.pools.remove(&pool).ok_or(InvalidValue)? }

    fn hipMemcpyAsync(to: u64, from: u64, bytes: usize, direction: c_int, stream: Handle) {
        require(direction == 4 && to != 0 && from != 0, InvalidValue)?;
        runtime.check_end(to, bytes)?;
        runtime.check_end(from, bytes)?;
        runtime.queue(stream, move |_| ptr::copy::<u8>(pointer(from), pointer(to), bytes))?
    }
    fn hipMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle) { runtime.fill(to, value, count, stream)? }
    fn hipMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) { runtime.fill(to, value, count, stream)? }

    fn hipPointerGetAttributes(attributes: *mut [u64; 4], address: u64) {
        require(address != 0 || runtime.is_rocm_7(), InvalidValue)?;
        let pair = |low: c_int, high: c_int| u64::from(low as u32) | u64::from(high as u32) << 32;
        put(attributes, runtime.find(address).map_or([pair(0, -2), 0, 0, 0], |found| {
            let on_device = found.registered_at.map_or(address, |start| start + (address - found.addresses.start));
            let on_host = if found.kind == Kind::Device { 0 } else { address };
            [pair(found.kind as c_int, found.device), on_device, on_host, (found.kind == Kind::Managed).into()]
        }))?
    }
    fn hipPointerGetAttribute(value: *mut u64, attribute: c_int, address: u64) {
        // The start of the range.
        require(attribute == 11, InvalidValue)?;
        put(value, runtime.find(address).ok_or(InvalidValue)?.addresses.start)?
    }
    fn hipMemGetAddressRange(start: *mut u64, bytes: *mut usize, address: u64) {
        let found = runtime.find(address).ok_or(NotFound)?;
        // The base is the shared virtual address, which registered memory lacks.
        put(start, if found.registered_at.is_some() { 0 } else { found.addresses.start })?;
        put(bytes, found.bytes())?
    }
}
