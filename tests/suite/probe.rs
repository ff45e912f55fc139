//! Drives a heap through the probe kernels.

use anyhow::{Result, ensure};
use slabheap::{Arena, Backend, Buffer, Device, Grid, Heap, Module, Space};
use slabheap_kernels::audit::Tally;
use slabheap_kernels::probe::calls::{Call, make_calls};
use slabheap_kernels::probe::traffic::{Trade, cut_chains, grow_chains, trade};
use slabheap_kernels::random::Sizes;

use crate::KERNELS;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

pub fn malloc(size: u64) -> Call {
    Call {
        function: Call::MALLOC,
        size,
        align: 16,
        ..Call::default()
    }
}

pub fn free(block: u64) -> Call {
    Call {
        function: Call::FREE,
        block,
        ..Call::default()
    }
}

pub fn realloc(block: u64, size: u64) -> Call {
    Call {
        function: Call::REALLOC,
        block,
        size,
        ..Call::default()
    }
}

/// `gpu` on a GPU, and `cpu` on the much slower CPU back end.
pub fn scaled<T>(device: &Device, gpu: T, cpu: T) -> T {
    if device.backend() == Backend::Cpu {
        cpu
    } else {
        gpu
    }
}

/// A plan for [`Probe::trade`] with sizes in one range.
pub fn plan(min: u32, max: u32, steps: u32, table: u32) -> Trade {
    Trade {
        sizes: [0, 1, 2, 3].map(|seed| Sizes::new(min, max).seeded(seed)),
        steps,
        table,
        retry: 0,
        alike_bits: 0,
    }
}

pub struct Probe {
    pub device: Device,
    pub module: Module,
    pub heap: Heap,
    pub arena: Arena,
    /// Threads in a block.
    pub block: u32,
}

/// Blocks that threads have chained together.
pub struct Chains(Buffer<u64>);

impl Probe {
    pub fn new(device: &Device, heap_size: u64) -> Result<Self> {
        Self::on(device, device.heap(heap_size as usize)?)
    }

    pub fn on(device: &Device, heap: Heap) -> Result<Self> {
        let (module, arena) = (device.load(&KERNELS)?, device.arena(MIB as usize)?);
        Ok(Self {
            device: device.clone(),
            module,
            heap,
            arena,
            block: 128,
        })
    }

    /// Makes the calls side by side, a thread each, and returns them with their results.
    pub fn call_all(&self, calls: impl IntoIterator<Item = Call>) -> Result<Vec<Call>> {
        let calls: Vec<_> = calls.into_iter().collect();
        self.call_in(
            Grid::covering(calls.len().max(1) as u64, self.block),
            &self.heap,
            &calls,
        )
    }

    pub fn call_in(&self, grid: Grid, other: &Heap, calls: &[Call]) -> Result<Vec<Call>> {
        Ok(self.launch_calls(grid, other, calls)?.to_vec()?)
    }

    /// Queues the calls, and returns the buffer that gets their results.
    pub fn launch_calls(&self, grid: Grid, other: &Heap, calls: &[Call]) -> Result<Buffer<Call>> {
        let mut buffer = self.device.buffer_from(Space::Device, calls)?;
        let arguments = (
            &self.heap,
            other,
            &self.arena,
            &mut buffer,
            calls.len() as u64,
        );
        // SAFETY: the tests pass only blocks that they own or that are not live.
        unsafe {
            self.module
                .kernel(make_calls)?
                .launch(&self.device.default_stream(), grid, arguments)
        }?;
        Ok(buffer)
    }

    /// The block that one call returns.
    pub fn call(&self, call: Call) -> Result<u64> {
        Ok(self.call_all([call])?[0].block)
    }

    /// The blocks that `count` threads get, without the nulls.
    pub fn malloc_all(&self, size: u64, count: usize) -> Result<Vec<u64>> {
        let calls = self.call_all(vec![malloc(size); count])?;
        Ok(calls
            .iter()
            .map(|call| call.block)
            .filter(|&block| block != 0)
            .collect())
    }

    pub fn free_all(&self, blocks: &[u64]) -> Result<()> {
        self.call_all(blocks.iter().copied().map(free)).map(drop)
    }

    pub fn read(&self, block: u64, len: u64) -> Result<Vec<u8>> {
        // SAFETY: the tests read what a stamp or zeroing has written.
        Ok(unsafe { self.heap.read(block, len as usize) }?)
    }

    fn tallied(
        &self,
        launch: impl FnOnce(&mut Buffer<Tally>) -> slabheap::Result<()>,
    ) -> Result<Tally> {
        let mut tally = self.device.buffer(Space::Device, 1)?;
        launch(&mut tally)?;
        let tally = tally.to_vec()?[0];
        ensure!(tally.overlaps == 0, "blocks lost their stamps: {tally:?}");
        Ok(tally)
    }

    pub fn chains(&self) -> Result<Chains> {
        Ok(Chains(self.device.buffer(
            Space::Device,
            (self.block * scaled(&self.device, 256, 2)) as usize,
        )?))
    }

    /// Allocates until every thread has had null.
    pub fn fill(&self, chains: &mut Chains, min: u64, max: u64) -> Result<Tally> {
        let (grid, kernel) = (
            Grid::covering(chains.0.len() as u64, self.block),
            self.module.kernel(grow_chains)?,
        );
        let (stream, sizes) = (
            self.device.default_stream(),
            Sizes::new(min as u32, max as u32),
        );
        // SAFETY: each thread has a chain.
        self.tallied(|tally| unsafe {
            kernel.launch(
                &stream,
                grid,
                (&self.heap, &mut chains.0, sizes, u32::MAX, tally),
            )
        })
    }

    /// Frees the chains but for a random one block in `spare`, or wholly if that is 0.
    pub fn cut(&self, chains: &mut Chains, spare: u32) -> Result<Tally> {
        let (grid, kernel) = (
            Grid::covering(chains.0.len() as u64, self.block),
            self.module.kernel(cut_chains)?,
        );
        let stream = self.device.default_stream();
        // SAFETY: each thread has a chain of this heap's blocks.
        self.tallied(|tally| unsafe {
            kernel.launch(&stream, grid, (&self.heap, &mut chains.0, spare, tally))
        })
    }

    /// How many blocks of `size` fit now. They are freed again.
    pub fn capacity(&self, size: u64) -> Result<u64> {
        let mut chains = self.chains()?;
        let blocks = self.fill(&mut chains, size, size)?.blocks;
        self.heap.check()?;
        ensure!(
            self.cut(&mut chains, 0)?.blocks == blocks,
            "a chain of {size} B blocks broke"
        );
        Ok(blocks)
    }

    pub fn trade(&self, threads: u32, plan: Trade) -> Result<Tally> {
        self.trade_beside(threads, plan, &[])
    }

    /// Runs the trading kernel, checks the heap against the table and `others`, and frees them all.
    pub fn trade_beside(&self, threads: u32, plan: Trade, others: &[u64]) -> Result<Tally> {
        let mut table = self
            .device
            .buffer::<u64>(Space::Device, plan.table as usize)?;
        let (grid, kernel) = (
            Grid::covering(threads.into(), self.block),
            self.module.kernel(trade)?,
        );
        let stream = self.device.default_stream();
        // SAFETY: the table is as long as the plan says, and empty.
        let tally = self.tallied(|tally| unsafe {
            kernel.launch(&stream, grid, (&self.heap, &mut table, plan, tally))
        })?;
        self.expect_only([&table.to_vec()?, others].concat())?;
        Ok(tally)
    }

    /// Checks that the heap is sound and holds just these blocks, and frees them.
    pub fn expect_only(&self, mut blocks: Vec<u64>) -> Result<()> {
        self.heap.check()?;
        blocks.retain(|&block| block != 0);
        blocks.sort_unstable();
        let live: Vec<_> = self
            .heap
            .live_blocks()?
            .iter()
            .map(|block| block.address)
            .collect();
        ensure!(
            live == blocks,
            "the heap lists {} blocks, and {} were expected",
            live.len(),
            blocks.len()
        );
        self.free_all(&blocks)?;
        self.expect_empty()
    }

    pub fn expect_empty(&self) -> Result<()> {
        self.heap.check()?;
        let stats = self.heap.stats()?;
        // Trimming can leave gaps.
        let may_have_gaps = stats.mapped_bytes < self.heap.size() as u64;
        ensure!(
            stats.live_blocks == 0 && (may_have_gaps || stats.free_bytes == stats.largest_free_run),
            "the heap is not empty: {stats:?}"
        );
        Ok(())
    }
}
