//! The memory that a wave can reach, with every access checked against its bounds.

use std::ops::Range;
use std::{ptr, slice};

use anyhow::{Context, Result};

use super::wave::RUBBISH;

/// Where flat addresses find the local data share, and a lane's private memory.
pub const LOCAL_APERTURE: u64 = 1 << 60;
pub const PRIVATE_APERTURE: u64 = 2 << 60;

/// Allocated host memory that kernels may use.
#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub fine_grained: bool,
}

impl Mapping {
    pub fn of<T>(values: &mut [T]) -> Self {
        let start = values.as_mut_ptr().expose_provenance() as u64;
        let addresses = start..start + size_of_val(values) as u64;
        Self {
            addresses,
            fine_grained: false,
        }
    }
}

/// What all waves of a launch share.
pub struct Global {
    /// Sorted by address.
    pub mappings: Vec<Mapping>,
    pub scratch_limit: usize,
    pub clock: u64,
    /// The instructions run since memory last changed.
    pub idle: u64,
    /// Instructions that the launch has left.
    pub budget: u64,
}

pub struct Reach<'a> {
    pub global: &'a mut Global,
    pub local: &'a mut [u8],
}

impl Reach<'_> {
    pub fn mapping(&self, address: u64, len: usize) -> Result<&Mapping> {
        let mappings = &self.global.mappings;
        mappings[..mappings.partition_point(|mapping| mapping.addresses.start <= address)]
            .last()
            .filter(|mapping| address.saturating_add(len as u64) <= mapping.addresses.end)
            .with_context(|| format!("the {len} bytes at {address:#x} are in no allocation"))
    }

    /// The `len` bytes at a flat address, for the lane that has `scratch`.
    pub fn bytes<'a>(
        &'a mut self,
        scratch: &'a mut Vec<u8>,
        address: u64,
        len: usize,
    ) -> Result<&'a mut [u8]> {
        let range = address as u32 as usize..address as u32 as usize + len;
        let beyond = |space| format!("bytes {range:?} are beyond the {space}");
        match address >> 32 << 32 {
            LOCAL_APERTURE => self
                .local
                .get_mut(range.clone())
                .with_context(|| beyond("local data share")),
            PRIVATE_APERTURE => {
                scratch.resize(
                    range.end.clamp(scratch.len(), self.global.scratch_limit),
                    RUBBISH as u8,
                );
                scratch
                    .get_mut(range.clone())
                    .with_context(|| beyond("lane's scratch memory"))
            }
            _ => {
                self.mapping(address, len)?;
                let start = ptr::with_exposed_provenance_mut(address as usize);
                // SAFETY: the bytes are allocated, and one access runs at a time.
                Ok(unsafe { slice::from_raw_parts_mut(start, len) })
            }
        }
    }
}
