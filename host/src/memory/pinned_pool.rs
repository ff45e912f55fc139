//! Pieces of pinned memory, cut from large chunks in constant time. Free neighbours merge.

use std::sync::Arc;

use offset_allocator::ext::min_allocator_size;
use offset_allocator::{Allocation, Allocator};
use parking_lot::{Mutex, MutexGuard};

use crate::driver::{ALIGNMENT, Driver, Kind};
use crate::{Coherence, Result};

/// Chunks and pieces are measured in these, so 32 bits go far.
const UNIT: usize = ALIGNMENT;
/// A larger request gets a chunk of its own.
const CHUNK_UNITS: u32 = (64 << 20) / UNIT as u32;
/// 512 GiB: the sub-allocator's rounding would overflow near 2^32.
const MAX_UNITS: usize = 1 << 31;

pub(super) struct PinnedPool {
    driver: Arc<dyn Driver>,
    chunks: Mutex<Vec<Chunk>>,
}

struct Chunk {
    address: u64,
    units: u32,
    pieces: usize,
    free_space: Allocator,
}

#[derive(Clone, Copy)]
pub(super) struct Piece {
    chunk_address: u64,
    place: Allocation,
}

impl Chunk {
    fn take(&mut self, units: u32) -> Option<(u64, Piece)> {
        let place = self.free_space.allocate(units)?;
        self.pieces += 1;
        let address = self.address + u64::from(place.offset) * UNIT as u64;
        Some((
            address,
            Piece {
                chunk_address: self.address,
                place,
            },
        ))
    }
}

impl PinnedPool {
    pub fn new(driver: Arc<dyn Driver>) -> Self {
        Self {
            driver,
            chunks: Mutex::default(),
        }
    }

    /// Returns a piece of at least one byte and its address, or `None` if no more can be pinned.
    pub fn take(&self, bytes: usize) -> Result<Option<(u64, Piece)>> {
        let units = match bytes.div_ceil(UNIT) {
            units @ ..=MAX_UNITS => units as u32,
            _ => return Ok(None),
        };
        let mut chunks = self.chunks.lock();
        // Newest first: the older a chunk, the likelier it is full.
        if let Some(taken) = chunks.iter_mut().rev().find_map(|chunk| chunk.take(units)) {
            return Ok(Some(taken));
        }
        // Empty chunks are too small for this request. A growing buffer would leave one at each step.
        let exact = min_allocator_size(units).max(CHUNK_UNITS);
        let mut roomy = None;
        if chunks.iter().any(|chunk| chunk.pieces == 0) {
            if self.driver.is_idle()? {
                MutexGuard::unlocked(&mut chunks, || self.trim())?;
            } else {
                // Freeing would wait for kernels that may never end. Doubling keeps the steps few.
                roomy = self.pin(exact.next_power_of_two())?;
            }
        }
        let chunk = match roomy {
            None => self.pin(exact)?,
            roomy => roomy,
        };
        Ok(chunk.and_then(|chunk| chunks.push_mut(chunk).take(units)))
    }

    fn pin(&self, units: u32) -> Result<Option<Chunk>> {
        let bytes = units as usize * UNIT;
        let address = self
            .driver
            .allocate(Kind::Pinned, Coherence::Coarse, bytes)?;
        Ok(address.map(|address| Chunk {
            address,
            units,
            pieces: 0,
            free_space: Allocator::new(units),
        }))
    }

    /// # Safety
    /// The piece is from this pool, is given back once, and is not used again.
    pub unsafe fn give_back(&self, piece: Piece) {
        let mut chunks = self.chunks.lock();
        if let Some(chunk) = chunks
            .iter_mut()
            .rfind(|chunk| chunk.address == piece.chunk_address)
        {
            chunk.free_space.free(piece.place);
            chunk.pieces -= 1;
        }
    }

    pub fn reserved(&self) -> usize {
        self.chunks
            .lock()
            .iter()
            .map(|chunk| chunk.units as usize * UNIT)
            .sum()
    }

    /// Frees the chunks that are empty.
    pub fn trim(&self) -> Result<()> {
        let empty: Vec<_> = self
            .chunks
            .lock()
            .extract_if(.., |chunk| chunk.pieces == 0)
            .collect();
        // SAFETY: no piece of these chunks is out, and the pool has forgotten them.
        empty
            .iter()
            .try_for_each(|chunk| unsafe { self.driver.free(Kind::Pinned, chunk.address) })
    }
}

impl Drop for PinnedPool {
    fn drop(&mut self) {
        let _relaxed = self.driver.relax_capture();
        let _ = self.trim();
    }
}
