//! The main job: kernels allocate and write, and the host verifies.

pub mod once;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use slabheap::{Device, Grid, Image, Space};
use slabheap_device::write::{Mismatches, Pattern};
use slabheap_kernels::{audit, bench, write};

use self::once::{SHAPES, Shape};
use crate::blocks::{Rig, Stamps, ensure_live, ensure_served};
use crate::report::Report;
use crate::size::SizeRange;

/// The benchmarks' kernels would take the driver far longer to compile than these.
pub static OWN_KERNELS: Image = crate::KERNELS.only(&[
    write::write_fill.name(),
    write::write_verify.name(),
    slabheap_kernels::once::once_on_arena.name(),
    slabheap_kernels::once::once_on_heap.name(),
    bench::bench_alloc.name(),
    audit::audit_stamp.name(),
    audit::audit_verify.name(),
    audit::audit_thin.name(),
]);

#[derive(Args)]
pub struct Options {
    /// In the main job, have this thread skip its write, to see the checks fail
    #[arg(long, value_name = "THREAD")]
    pub skip_write: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Pass,
    Fail,
}

#[derive(Serialize)]
struct Row {
    case: &'static str,
    block: Option<u32>,
    grid: Option<u32>,
    /// The allocators that the case ran on.
    on: &'static str,
    status: Status,
}

pub fn run(device: &Device, options: &Options, report: &mut Report) -> Result<()> {
    let rig = &Rig::with(device, &OWN_KERNELS)?;
    let mut record = |case, shape: Option<Shape>, on, outcome: Result<()>| {
        let status = if outcome.is_ok() {
            Status::Pass
        } else {
            Status::Fail
        };
        report.check(outcome.context(case));
        report.row(&Row {
            case,
            block: shape.map(|shape| shape.block),
            grid: shape.map(|shape| shape.grid),
            on,
            status,
        })
    };

    record("fill and verify", None, "buffer", fill_and_verify(rig))?;
    record(
        "48 bytes from the host",
        None,
        "arena",
        once::host_allocates(rig),
    )?;
    record(
        "2 GiB from the host is null",
        None,
        "arena",
        once::host_is_refused(rig),
    )?;
    for shape in SHAPES {
        let outcome = once::all_threads_once(rig, shape, options.skip_write);
        record("all threads once", Some(shape), "arena, heap", outcome)?;
    }
    let shape = Shape { block: 64, grid: 2 };
    let outcome = once::skipped_write_is_caught(rig, shape);
    record(
        "a skipped write is caught",
        Some(shape),
        "arena, heap",
        outcome,
    )?;
    let grid = (8 * device.multiprocessors()).min(1024);
    let shape = Shape { block: 256, grid };
    record(
        "mixed sizes per thread",
        Some(shape),
        "heap",
        mixed_sizes(rig, shape),
    )
}

/// The device writes a positional pattern that the host agrees with, and finds a word that the
/// host then spoils.
fn fill_and_verify(rig: &Rig) -> Result<()> {
    const LEN: u64 = 100_003;
    const SPOILT: u64 = 77_777;
    let pattern = Pattern::positional(1);
    let mut words: Vec<u32> = rig.patterned(LEN as usize, pattern)?.to_vec()?;
    let expected = (0..LEN).map(|index| pattern.word(index));
    ensure!(
        words.iter().copied().eq(expected),
        "the host reads another pattern"
    );

    words[SPOILT as usize] ^= 1;
    let spoilt = rig.device.buffer_from(Space::Device, &words)?;
    let verify = rig.kernel(write::write_verify)?;
    let found: Mismatches = rig.collect(|out| {
        let arguments = (&spoilt, LEN, pattern, out);
        // SAFETY: the length is the buffer's.
        Ok(unsafe { verify.launch(&rig.stream, rig.grid_sharing(LEN), arguments) }?)
    })?;
    let (count, first) = (found.count(), found.first());
    ensure!(
        (count, first) == (1, Some(SPOILT)),
        "word {SPOILT} is wrong, but the device reports {count} wrong words from {first:?}"
    );
    Ok(())
}

/// Each thread allocates a block. Later kernels write every word, verify it, and free the blocks.
fn mixed_sizes(rig: &Rig, shape: Shape) -> Result<()> {
    let len = shape.block * shape.grid;
    let heap_bytes = len as usize * SizeRange::MIXED.max as usize;
    let heap = rig.heap(heap_bytes)?;
    let mut blocks = rig.blocks(len, SizeRange::MIXED.draw(0))?;
    let alloc = rig.kernel(bench::bench_alloc)?;
    let arguments = (&heap, &mut blocks.table, len, blocks.sizes, 0u32);
    // SAFETY: the length is the table's, and the blocks are live until they are thinned out.
    unsafe {
        alloc.launch(&rig.stream, Grid::new(shape.grid, shape.block), arguments)?;
        let mut tally = rig.stamp(&blocks, Stamps::EveryWord)?;
        tally += rig.verify(&blocks, Stamps::EveryWord)?;
        ensure_served(tally)?;
        ensure_live(&heap, len.into())?;
        rig.thin(&heap, &mut blocks, 1000, 0)?;
    }
    ensure_live(&heap, 0)
}
