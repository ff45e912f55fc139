//! A heap that is set up so that blocks change hands by one route, and the launches on it.

use anyhow::{Result, ensure};
use serde::Serialize;
use slabheap::{Backend, Buffer, Device, Grid, Heap, Kernel, Module, Space};
use slabheap_kernels::audit::{Tally, audit_thin};
use slabheap_kernels::bench::bench_alloc;
use slabheap_kernels::handover::{Counts, HELD, Plan, hand_over};
use slabheap_kernels::random::Sizes;

/// How a freed block gets to its next owner.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// No block lives long, so slabs empty, retire and come back, also for other sizes.
    Slabs,
    /// Long-lived blocks pin every slab, so each block is a hole.
    Holes,
    /// Blocks are too large for any slab.
    Large,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Slabs, Self::Holes, Self::Large];
}

pub struct Trial {
    pub route: Route,
    /// The sums over all launches.
    pub counts: Counts,
    device: Device,
    heap: Heap,
    pinned_blocks: u64,
    kernel: Kernel<(slabheap_device::Heap, Plan, *mut Counts)>,
    grid: Grid,
    plan: Plan,
    out: Buffer<Counts>,
}

impl Trial {
    /// Threads in blocks of `block` on every multiprocessor, and a heap that is small enough for a
    /// freed block to be taken again soon.
    pub fn new(module: &Module, route: Route, block: u32, writes_late: bool) -> Result<Self> {
        let device = module.device().clone();
        // About 10 ms on a GPU.
        let (crowd, cycles) = match device.backend() {
            Backend::Cpu => (block, 100_000),
            _ => (1024, 20_000_000),
        };
        // Blocks of 16 and 48 bytes share sectors with their neighbours.
        let (size, multiples, headroom, threads_each, block) = match route {
            Route::Slabs => (16, 4, 4, crowd, block),
            Route::Holes => (48, 1, 6, crowd, block),
            Route::Large => (2 << 20, 1, 2, 1, 1),
        };
        let threads = device.multiprocessors() * threads_each;
        let bytes = threads as usize * HELD * (size * multiples) as usize * headroom;
        let heap = device.heap(bytes.max(256 << 10))?;
        if route == Route::Holes {
            pin_slabs(module, &heap, size)?;
        }
        Ok(Self {
            route,
            counts: Counts::default(),
            pinned_blocks: heap.stats()?.live_blocks,
            heap,
            kernel: module.kernel(hand_over)?,
            grid: Grid::covering(threads.into(), block),
            plan: Plan {
                cycles,
                size,
                multiples,
                writes_late: writes_late.into(),
                zero: 0,
            },
            out: device.buffer(Space::Device, 1)?,
            device,
        })
    }

    /// Runs one launch, of a fixed duration.
    pub fn advance(&mut self) -> Result<()> {
        let stream = self.device.default_stream();
        let arguments = (&self.heap, self.plan, &mut self.out);
        // SAFETY: the kernel touches only the counts and the heap's pages.
        unsafe { self.kernel.launch(&stream, self.grid, arguments) }?;
        stream.synchronize()?;
        self.counts = self.out.to_vec()?[0];
        Ok(())
    }

    /// Whether blocks have been seen to take the route.
    pub fn has_taken_route(&self) -> bool {
        match self.route {
            Route::Slabs => self.counts.resized > 0,
            Route::Holes | Route::Large => self.counts.handovers > 0,
        }
    }

    pub fn has_faults(&self) -> bool {
        self.counts.overwritten + self.counts.misread > 0
    }

    /// Fails unless blocks took the route, each owner saw its own writes, and the heap is as before.
    pub fn verdict(&self) -> Result<()> {
        let Counts {
            overwritten,
            misread,
            ..
        } = self.counts;
        ensure!(
            !self.has_faults(),
            "{overwritten} blocks were overwritten, and {misread} cached reads were wrong"
        );
        ensure!(
            self.has_taken_route(),
            "no block changed multiprocessors by this route"
        );
        self.heap.check()?;
        let (live, pinned) = (self.heap.stats()?.live_blocks, self.pinned_blocks);
        ensure!(live == pinned, "{live} blocks are live, not {pinned}");
        Ok(())
    }
}

/// Fills `heap` with blocks of `size` bytes, and frees a random half.
fn pin_slabs(module: &Module, heap: &Heap, size: u32) -> Result<()> {
    let (device, sizes) = (module.device(), Sizes::new(size, size));
    let len = (heap.size() / size as usize) as u32;
    let mut table = device.buffer::<u64>(Space::Device, len as usize)?;
    let mut freed = device.buffer::<Tally>(Space::Device, 1)?;
    let (stream, grid) = (device.default_stream(), Grid::covering(len.into(), 256));
    let (fill, thin) = (module.kernel(bench_alloc)?, module.kernel(audit_thin)?);
    // SAFETY: the table has `len` entries, which the first kernel makes null or live.
    unsafe {
        fill.launch(&stream, grid, (heap, &mut table, len, sizes, 0))?;
        thin.launch(
            &stream,
            grid,
            (heap, &mut table, len, sizes, 500, 0, &mut freed),
        )?;
    }
    Ok(stream.synchronize()?)
}
