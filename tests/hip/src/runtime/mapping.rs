//! Reserved addresses, and the memory that is mapped to them.

use std::ffi::c_int;

use super::Error::{InvalidValue, OutOfMemory};
use super::memory::{Kind, layout, pointer};
use super::{Handle, check_device, put, require};

/// Memory that has been created, and may have been mapped.
pub struct Piece {
    pub device: c_int,
    pub bytes: usize,
    /// Where it is, while kernels cannot reach it yet.
    pub mapped_at: Option<u64>,
}

calls! {
    runtime;
    fn hipMemAddressReserve(address: *mut u64, bytes: usize, _: usize, _: u64, flags: u64) {
        require(flags == 0, InvalidValue)?;
        // The system commits only the pages that are touched.
        let memory = std::alloc::alloc(layout(bytes)?);
        require(!memory.is_null(), OutOfMemory)?;
        put(address, memory.expose_provenance() as u64)?
    }
    fn hipMemAddressFree(address: u64, bytes: usize) {
        require(runtime.allocations.range(address..address + bytes as u64).next().is_none(), InvalidValue)?;
        std::alloc::dealloc(pointer(address), layout(bytes)?)
    }
    fn hipMemCreate(piece: *mut Handle, bytes: usize, properties: *const [c_int; 8], _: u64) {
        // Pinned memory that cannot be exported, on a device.
        let [1, 0, 1, device, ..] = *properties else { return Err(InvalidValue) };
        check_device(device)?;
        require(bytes <= runtime.free_bytes(device), OutOfMemory)?;
        put(piece, runtime.new_handle())?;
        runtime.pieces.insert(*piece, Piece { device, bytes, mapped_at: None })
    }
    fn hipMemRelease(piece: Handle) { runtime.pieces.remove(&piece).ok_or(InvalidValue)? }
    fn hipMemMap(address: u64, bytes: usize, offset: usize, piece: Handle, _: u64) {
        require(runtime.find(address).is_none(), InvalidValue)?;
        let piece = runtime.pieces.get_mut(&piece).ok_or(InvalidValue)?;
        require(offset == 0 && bytes == piece.bytes, InvalidValue)?;
        piece.mapped_at = Some(address)
    }
    fn hipMemSetAccess(address: u64, bytes: usize, access: *const [c_int; 3], count: usize) {
        // Reading and writing, for one device.
        let ([1, device, 3], 1) = (*access, count) else { return Err(InvalidValue) };
        let piece = runtime.pieces.values_mut().find(|piece| piece.mapped_at == Some(address));
        let piece = piece.filter(|piece| (piece.device, piece.bytes) == (device, bytes));
        piece.ok_or(InvalidValue)?.mapped_at = None;
        runtime.enter(address, bytes, Kind::Device, device).is_mapped = true
    }
    fn hipMemUnmap(address: u64, bytes: usize) {
        let mapping = runtime.allocations.remove(&address).ok_or(InvalidValue)?;
        require(mapping.addresses.end == address + bytes as u64, InvalidValue)?
    }
}
