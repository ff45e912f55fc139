//! Creating a bump allocator, and using it from the host.

use bytemuck::Pod;

use crate::memory::Exclusive;
use crate::{Arg, Buffer, Device, Error, MemoryUse, Result, Space};

/// Blocks packed from a base with no headers, and freed all at once. Pass `&arena` to a kernel
/// that takes a [`slabheap_device::Arena`].
///
/// Its methods, and dropping it, first wait for the queued kernels that use it.
///
/// ```
/// use slabheap::{Device, Simulation};
///
/// let mut arena = Device::simulated(Simulation::default()).arena(1024)?;
/// assert_eq!(arena.alloc(3, 1)?, Some(arena.base()));
/// assert_eq!(arena.alloc(8, 8)?, Some(arena.base() + 8));
/// assert_eq!(arena.alloc(1024, 1)?, None);
/// # Ok::<(), slabheap::Error>(())
/// ```
#[derive(Debug)]
pub struct Arena {
    /// The arena's bytes, then the word that counts those in use.
    memory: Buffer<u8>,
    size: usize,
}

const WORD: usize = size_of::<u64>();

impl Device {
    /// An arena of `size` zeroed bytes of device memory. Its base is a multiple of 256.
    pub fn arena(&self, size: usize) -> Result<Arena> {
        let with_count = size.div_ceil(WORD).saturating_add(1).saturating_mul(WORD);
        Ok(Arena {
            size,
            ..Arena::over(self.buffer(Space::Device, with_count)?)?
        })
    }
}

impl Arena {
    /// An arena in `memory`, which is device or managed memory. The last aligned 8 bytes hold its
    /// count of bytes in use.
    pub fn over(memory: Buffer<u8>) -> Result<Self> {
        memory.dedicate_to_allocator()?;
        let skew = memory.address() as usize % WORD;
        let size = ((skew + memory.len()) / WORD * WORD).saturating_sub(skew + WORD);
        if size == 0 {
            return Err(Error::Unsupported(
                "an arena needs room for at least one byte",
            ));
        }
        let arena = Self { memory, size };
        // SAFETY: the memory is owned here.
        unsafe { arena.set_used(&arena.memory.exclusive()?, 0) }?;
        Ok(arena)
    }

    /// The address of the first block.
    pub fn base(&self) -> u64 {
        self.memory.address()
    }

    /// How many bytes it can give out.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The memory that it lies in, from its base on.
    pub fn memory(&self) -> &Buffer<u8> {
        &self.memory
    }

    /// What a kernel receives. A launch that is given this in place of `&arena` is not waited for.
    pub fn handle(&self) -> slabheap_device::Arena {
        let base = self.base() as *mut u8;
        // SAFETY: both lie in the memory, and a launch's contract covers the rest.
        unsafe {
            slabheap_device::Arena::from_raw_parts(
                base,
                self.size,
                base.wrapping_add(self.count().start).cast(),
            )
        }
    }

    /// Bytes from the base to the end of the last block.
    pub fn used(&self) -> Result<usize> {
        self.memory
            .exclusively(|held| Ok(self.used_in(held)? as usize))
    }

    /// The address of a new block, where a kernel's `alloc` would give one. A kernel's failure is
    /// left for the next synchronisation.
    pub fn alloc(&mut self, size: usize, align: usize) -> Result<Option<u64>> {
        let (held, size) = (self.memory.exclusive()?, size as u64);
        let Some(start) = (self.handle()).place(self.used_in(&held)?, size, align as u64) else {
            return Ok(None);
        };
        // SAFETY: `self` is borrowed mutably.
        unsafe { self.set_used(&held, start + size) }?;
        Ok(Some(self.base() + start))
    }

    /// Frees every block. Their bytes stay as they are. If this returns a kernel's failure, the
    /// arena has been reset all the same.
    pub fn reset(&mut self) -> Result<()> {
        // SAFETY: `self` is borrowed mutably.
        (self.memory).exclusively(|held| unsafe { self.set_used(held, 0) })
    }

    /// Copies out `len` values at `address`.
    pub fn read<T: Pod>(&self, address: u64, len: usize) -> Result<Vec<T>> {
        self.memory
            .read_at(self.base()..self.base() + self.size as u64, address, len)
    }

    fn count(&self) -> std::ops::Range<usize> {
        let skew = self.base() as usize % WORD;
        let start = (skew + self.size).next_multiple_of(WORD) - skew;
        start..start + WORD
    }

    fn used_in(&self, held: &Exclusive) -> Result<u64> {
        Ok(held.read(self.count())?[0])
    }

    /// # Safety
    /// No host slice is borrowed from the memory.
    unsafe fn set_used(&self, held: &Exclusive, used: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { held.write(self.count().start, &[used]) }
    }
}

impl Arg<slabheap_device::Arena> for &Arena {
    fn param(&self) -> slabheap_device::Arena {
        self.handle()
    }

    fn memory(&self) -> Option<MemoryUse<'_>> {
        Some(self.memory.shared_use())
    }
}
