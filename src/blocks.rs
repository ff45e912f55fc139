//! Tables of blocks that kernels have allocated, and the checks on them.

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use slabheap::{Backend, Buffer, Device, Grid, Heap, Image, Kernel, Module, Space, Stream};
use slabheap_device::Signature;
use slabheap_device::write::Pattern;
use slabheap_kernels::audit::{self, GRANULE, Tally};
use slabheap_kernels::random::Sizes;
use slabheap_kernels::write;

use crate::{KERNELS, Refusal};

/// The address of a block, or null, for each index. The block's size is `sizes.of(index)`.
pub struct Blocks {
    pub table: Buffer<u64>,
    pub sizes: Sizes,
}

impl Blocks {
    pub fn len(&self) -> u32 {
        self.table.len() as u32
    }
}

/// Which words of a block are stamped: the distance between them.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Stamps {
    EveryWord = 1,
    FirstAndLast = u32::MAX,
}

/// A device with the command's kernels, and one stream for all its work.
pub struct Rig {
    pub device: Device,
    pub stream: Stream,
    pub module: Module,
    /// Whether its heaps grow.
    pub grows: bool,
}

impl Rig {
    pub fn new(device: &Device) -> Result<Self> {
        Self::with(device, &KERNELS)
    }

    pub fn with(device: &Device, kernels: &Image) -> Result<Self> {
        let module = device.load(kernels);
        Ok(Self {
            device: device.clone(),
            module: module.context(Refusal::new("cannot load the kernels"))?,
            stream: device.stream()?,
            grows: false,
        })
    }

    pub fn is_simulated(&self) -> bool {
        self.device.backend() == Backend::Cpu
    }

    pub fn kernel<Args>(&self, signature: Signature<Args>) -> Result<Kernel<Args>> {
        Ok(self.module.kernel(signature)?)
    }

    /// A new heap of `bytes`, or that may grow to them. One that cannot be had is bad usage, since
    /// the user chose its size.
    pub fn heap(&self, bytes: usize) -> Result<Heap> {
        let heap = match self.grows {
            true => self.device.growing_heap_up_to(bytes),
            false => self.device.heap(bytes),
        };
        heap.with_context(|| Refusal::new(format!("cannot create a heap of {bytes} bytes")))
    }

    /// A grid for a kernel whose threads share `len` items, however many they are.
    pub fn grid_sharing(&self, len: u64) -> Grid {
        let (block, blocks_each) = if self.is_simulated() {
            (32, 1)
        } else {
            (256, 8)
        };
        let resident = u64::from(self.device.multiprocessors() * blocks_each * block);
        Grid::covering(len.clamp(1, resident), block)
    }

    /// Gives `launch` a zeroed `T`, and returns what its kernels leave there.
    pub fn collect<T: Pod>(&self, launch: impl FnOnce(&mut Buffer<T>) -> Result<()>) -> Result<T> {
        let mut out = self.device.buffer(Space::Device, 1)?;
        launch(&mut out)?;
        self.stream.synchronize()?;
        Ok(out.to_vec()?[0])
    }

    /// A buffer of `len` elements, over whose words a kernel has written `pattern`.
    pub fn patterned<T: Pod>(&self, len: usize, pattern: Pattern) -> Result<Buffer<T>> {
        let buffer = self.device.buffer::<T>(Space::Device, len)?;
        let words = (buffer.size_in_bytes() / size_of::<u32>()) as u64;
        let arguments = (buffer.address() as *mut u32, words, pattern);
        let kernel = self.kernel(write::write_fill)?;
        self.device.synchronize()?;
        // SAFETY: the words are the buffer's, which nothing else uses until the wait is over.
        unsafe { kernel.launch(&self.stream, self.grid_sharing(words), arguments) }?;
        self.stream.synchronize()?;
        Ok(buffer)
    }

    /// A table of `len` nulls.
    pub fn blocks(&self, len: u32, sizes: Sizes) -> Result<Blocks> {
        let table = self.device.buffer(Space::Device, len as usize)?;
        Ok(Blocks { table, sizes })
    }

    /// Stamps the blocks, and counts them, their bytes, the nulls and the misaligned ones.
    ///
    /// # Safety
    /// The blocks are live.
    pub unsafe fn stamp(&self, blocks: &Blocks, stamps: Stamps) -> Result<Tally> {
        // SAFETY: the caller's contract.
        unsafe { self.visit_stamps(audit::audit_stamp, blocks, stamps) }
    }

    /// Counts the blocks that have lost a stamp.
    ///
    /// # Safety
    /// The blocks are live.
    pub unsafe fn verify(&self, blocks: &Blocks, stamps: Stamps) -> Result<Tally> {
        // SAFETY: the caller's contract.
        unsafe { self.visit_stamps(audit::audit_verify, blocks, stamps) }
    }

    /// # Safety
    /// The blocks are live.
    unsafe fn visit_stamps(
        &self,
        signature: Signature<(*const u64, u32, Sizes, u32, *mut Tally)>,
        blocks: &Blocks,
        stamps: Stamps,
    ) -> Result<Tally> {
        let (kernel, grid) = (
            self.kernel(signature)?,
            self.grid_sharing(blocks.len().into()),
        );
        self.collect(|out| {
            let arguments = (
                &blocks.table,
                blocks.len(),
                blocks.sizes,
                stamps as u32,
                out,
            );
            // SAFETY: the caller's contract.
            Ok(unsafe { kernel.launch(&self.stream, grid, arguments) }?)
        })
    }

    /// Counts the blocks that share memory with another, exactly, in a heap of `heap_bytes`.
    pub fn overlaps<'a>(
        &self,
        heap_bytes: usize,
        tables: impl IntoIterator<Item = &'a Blocks>,
    ) -> Result<Tally> {
        // Twice the heap, since CUDA may round its own heap up.
        let words = (2 * heap_bytes as u64)
            .div_ceil(GRANULE * 64)
            .next_power_of_two();
        let mut map = self.device.buffer::<u64>(Space::Device, words as usize)?;
        let claim = self.kernel(audit::audit_claim)?;
        self.collect(|out| {
            for blocks in tables {
                let (table, len, sizes) = (&blocks.table, blocks.len(), blocks.sizes);
                let arguments = (table, len, sizes, &mut map, words, &mut *out);
                // SAFETY: the lengths are the buffers', and the blocks are not touched.
                unsafe { claim.launch(&self.stream, self.grid_sharing(len.into()), arguments) }?;
            }
            Ok(())
        })
    }

    /// Frees a random `per_mille` of the blocks, as `seed` decides, nulls their entries, and counts
    /// them and their bytes.
    ///
    /// # Safety
    /// The blocks are live, in `heap`.
    pub unsafe fn thin(
        &self,
        heap: &Heap,
        blocks: &mut Blocks,
        per_mille: u32,
        seed: u32,
    ) -> Result<Tally> {
        let (kernel, len) = (self.kernel(audit::audit_thin)?, blocks.len());
        self.collect(|out| {
            let arguments = (
                heap,
                &mut blocks.table,
                len,
                blocks.sizes,
                per_mille,
                seed,
                out,
            );
            // SAFETY: the caller's contract.
            Ok(unsafe { kernel.launch(&self.stream, self.grid_sharing(len.into()), arguments) }?)
        })
    }
}

/// Fails if any block was misaligned or overlapped another.
pub fn ensure_sound(tally: Tally) -> Result<()> {
    let Tally {
        overlaps,
        misaligned,
        ..
    } = tally;
    ensure!(
        overlaps == 0,
        "{overlaps} blocks overlap or were overwritten"
    );
    ensure!(misaligned == 0, "{misaligned} blocks are misaligned");
    Ok(())
}

/// Fails unless every request was served soundly.
pub fn ensure_served(tally: Tally) -> Result<()> {
    ensure_sound(tally)?;
    ensure!(tally.nulls == 0, "{} requests gave null", tally.nulls);
    Ok(())
}

/// Fails unless the heap keeps its invariants and holds `expected` blocks.
pub fn ensure_live(heap: &Heap, expected: u64) -> Result<()> {
    heap.check()?;
    let live = heap.stats()?.live_blocks;
    ensure!(live == expected, "{live} blocks are live, not {expected}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use slabheap::Simulation;

    use super::*;

    fn rig() -> Rig {
        Rig::new(&Device::simulated(Simulation::default())).unwrap()
    }

    fn table(rig: &Rig, size: u32, addresses: &[u64]) -> Blocks {
        Blocks {
            table: rig.device.buffer_from(Space::Device, addresses).unwrap(),
            sizes: Sizes::new(size, size),
        }
    }

    #[test]
    fn the_exact_check_finds_a_small_block_inside_a_large_one() {
        let rig = rig();
        let large = table(&rig, 5000, &[0x10010, 0]);
        for (address, overlaps) in [
            (0x10000, 0),
            (0x10010, 1),
            (0x10800, 1),
            (0x11390, 1),
            (0x113a0, 0),
        ] {
            let small = table(&rig, 16, &[0, address]);
            let found = rig.overlaps(1 << 20, [&large, &small]).unwrap();
            assert_eq!(found.overlaps, overlaps, "{address:#x}");
        }
    }

    #[test]
    fn stamps_find_nulls_misalignment_and_a_block_given_twice() {
        let rig = rig();
        let memory = rig.device.buffer::<u8>(Space::Device, 256).unwrap();
        let base = memory.address();
        let blocks = table(&rig, 50, &[base, 0, base + 64, base + 136, base]);
        // SAFETY: the blocks lie in the memory.
        let (stamped, verified) = unsafe {
            let stamped = rig.stamp(&blocks, Stamps::FirstAndLast).unwrap();
            (stamped, rig.verify(&blocks, Stamps::FirstAndLast).unwrap())
        };
        assert_eq!((stamped.blocks, stamped.bytes), (3, 150));
        assert_eq!((stamped.nulls, stamped.misaligned), (1, 1));
        assert_eq!(verified.overlaps, 1);
    }
}
