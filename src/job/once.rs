//! rocSHMEM's tests of its slab heap, on the arena and on the heap.

use anyhow::{Context, Result, bail, ensure};
use slabheap::{Arena, Buffer, Grid, Heap};
use slabheap_device::write::Pattern;
use slabheap_kernels::once::{self, MARK};
use slabheap_kernels::random::Sizes;

use crate::blocks::{Rig, ensure_live};

/// Room for the largest shape, which takes 2 MiB.
const BYTES: usize = 8 << 20;
const WORD: usize = size_of::<u32>();

/// What memory holds before the kernel runs.
const BACKGROUND: u32 = 0x5555_5555;

/// The threads in a block, and the blocks in the grid.
#[derive(Clone, Copy)]
pub struct Shape {
    pub block: u32,
    pub grid: u32,
}

/// The shapes that rocSHMEM launches.
#[rustfmt::skip]
pub const SHAPES: [Shape; 21] = {
    const fn by(block: u32, grid: u32) -> Shape {
        Shape { block, grid }
    }
    [
        by(1, 1), by(2, 1), by(64, 1), by(128, 1), by(256, 1), by(512, 1), by(1024, 1),
        by(1, 2), by(1, 8), by(1, 64), by(1, 128), by(1, 256), by(1, 1024), by(1, 2048),
        by(1, 4096), by(1, 8192), by(1, 65536),
        by(2, 2), by(64, 2), by(256, 50), by(1024, 512),
    ]
};

/// A word that a thread should have written, or that none should have.
#[derive(Debug, thiserror::Error)]
#[error("word {index} holds {found:#x}, not {expected:#x}")]
struct WrongWord {
    index: usize,
    found: u32,
    expected: u32,
}

/// Checks that the first `marked` words hold the mark, and that the next, if given, is untouched.
fn check_words(words: &[u32], marked: usize) -> Result<(), WrongWord> {
    words.iter().enumerate().try_for_each(|(index, &found)| {
        let expected = if index < marked { MARK } else { BACKGROUND };
        if found == expected {
            return Ok(());
        }
        Err(WrongWord {
            index,
            found,
            expected,
        })
    })
}

/// Memory for an arena or a heap, with the background in every word.
fn background(rig: &Rig) -> Result<Buffer<u8>> {
    rig.patterned(BYTES, Pattern::value(BACKGROUND))
}

/// Runs the kernel on an arena, and checks the words from its base.
fn on_arena(rig: &Rig, shape: Shape, skipped: u64) -> Result<()> {
    let arena = Arena::over(background(rig)?)?;
    let kernel = rig.kernel(once::once_on_arena)?;
    // SAFETY: the kernel writes only to what it allocates.
    unsafe {
        kernel.launch(
            &rig.stream,
            Grid::new(shape.grid, shape.block),
            (&arena, skipped),
        )
    }?;
    rig.stream.synchronize()?;

    let marked = (shape.block * shape.grid) as usize;
    check_words(&arena.read(arena.base(), marked + 1)?, marked)?;
    let used = arena.used()?;
    ensure!(used == marked * WORD, "{marked} words took {used} bytes");
    Ok(())
}

/// Runs the kernel on a heap, checks each block's memory, and frees it in another kernel.
fn on_heap(rig: &Rig, shape: Shape, skipped: u64) -> Result<()> {
    let heap = Heap::over(background(rig)?)?;
    let base = heap.base();
    let (marked, size) = (shape.block as usize, shape.block * WORD as u32);
    let mut blocks = rig.blocks(shape.grid, Sizes::new(size, size))?;
    let kernel = rig.kernel(once::once_on_heap)?;
    let arguments = (&heap, &mut blocks.table, skipped);
    // SAFETY: the table has an entry for each block of the grid.
    unsafe { kernel.launch(&rig.stream, Grid::new(shape.grid, shape.block), arguments) }?;
    rig.stream.synchronize()?;

    let mut addresses = blocks.table.to_vec()?;
    addresses.sort_unstable();
    ensure!(
        addresses[0] >= base,
        "a block got null, or memory below the heap"
    );
    let mut words = vec![0u32; BYTES / WORD];
    // SAFETY: all of the memory was written before it became a heap.
    unsafe { heap.memory() }.read(bytemuck::cast_slice_mut(&mut words))?;
    for (index, &address) in addresses.iter().enumerate() {
        let next = addresses
            .get(index + 1)
            .copied()
            .unwrap_or(base + BYTES as u64);
        // The word after a block is checked too, unless it belongs to the next.
        let len = match next.checked_sub(address + u64::from(size)) {
            None => bail!("the block at {address:#x} runs into {next:#x}"),
            Some(0) => marked,
            Some(_) => marked + 1,
        };
        let first = (address - base) as usize / WORD;
        check_words(&words[first..first + len], marked)
            .with_context(|| format!("the block at {address:#x}"))?;
    }

    ensure_live(&heap, shape.grid.into())?;
    // SAFETY: just allocated.
    unsafe { rig.thin(&heap, &mut blocks, 1000, 0) }?;
    ensure_live(&heap, 0)
}

type Run = fn(&Rig, Shape, u64) -> Result<()>;
const RUNS: [(&str, Run); 2] = [("arena", on_arena), ("heap", on_heap)];

/// Each block allocates a word for each of its threads, and each thread but `skipped` writes its
/// own.
pub fn all_threads_once(rig: &Rig, shape: Shape, skipped: Option<u64>) -> Result<()> {
    RUNS.iter().try_for_each(|(name, run)| {
        run(rig, shape, skipped.unwrap_or(u64::MAX))
            .with_context(|| format!("{} x {} on the {name}", shape.block, shape.grid))
    })
}

/// The checks bite: they find the word that the last thread leaves unwritten.
pub fn skipped_write_is_caught(rig: &Rig, shape: Shape) -> Result<()> {
    let last = u64::from(shape.block * shape.grid) - 1;
    for (name, run) in RUNS {
        match run(rig, shape, last) {
            Ok(()) => bail!("it went unnoticed on the {name}"),
            Err(error) if error.is::<WrongWord>() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The host can allocate 48 bytes and give them back.
pub fn host_allocates(rig: &Rig) -> Result<()> {
    let mut arena = rig.device.arena(BYTES)?;
    ensure!(
        arena.alloc(48, 1)? == Some(arena.base()),
        "they do not lie at the base"
    );
    arena.reset()?;
    ensure!(arena.used()? == 0, "they are still in use after a reset");
    Ok(())
}

/// The host gets nothing when it asks for more than the arena has.
pub fn host_is_refused(rig: &Rig) -> Result<()> {
    let mut arena = rig.device.arena(BYTES)?;
    ensure!(
        arena.alloc(2 << 30, 1)?.is_none(),
        "the request was granted"
    );
    ensure!(arena.used()? == 0, "the request used up memory");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{BACKGROUND, MARK, check_words};

    #[test]
    fn a_missing_write_and_one_too_many_are_both_found() {
        let wrong = |words| check_words(words, 2).err().map(|wrong| wrong.index);
        assert_eq!(wrong(&[MARK, MARK, BACKGROUND]), None);
        assert_eq!(wrong(&[MARK, BACKGROUND, BACKGROUND]), Some(1));
        assert_eq!(wrong(&[MARK, MARK, MARK]), Some(2));
    }
}
