//! The shape of a launch.

use slabheap_device::Dim3;

use crate::{Error, Result};

/// How many blocks a launch has, and how many threads each block.
///
/// ```
/// use slabheap::Grid;
///
/// assert_eq!(Grid::new((4, 2), 128).thread_count(), 1024);
/// assert_eq!(Grid::covering(1000, 256).blocks.x, 4);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The blocks of the grid: at most 2^31 - 1 in x, and 65,535 in y and z. With none, a launch
    /// does nothing and succeeds.
    pub blocks: Dim3,
    /// The threads of a block: at most 1,024 in all, and 64 in z.
    pub threads: Dim3,
}

impl Grid {
    /// `blocks` of `threads` each, in one, two or three dimensions.
    pub fn new(blocks: impl Into<Dim3>, threads: impl Into<Dim3>) -> Self {
        Self {
            blocks: blocks.into(),
            threads: threads.into(),
        }
    }

    /// The fewest blocks of `block_size` that have at least `threads` threads.
    pub fn covering(threads: u64, block_size: u32) -> Self {
        // Sizes that make no sense are left for the launch to refuse.
        let blocks = threads.div_ceil(block_size.max(1).into());
        Self::new(u32::try_from(blocks).unwrap_or(u32::MAX), block_size)
    }

    /// The threads of all blocks.
    pub fn thread_count(&self) -> u64 {
        self.blocks.volume().saturating_mul(self.threads.volume())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let Dim3 { x, y, z } = self.blocks;
        x == 0 || y == 0 || z == 0
    }

    #[inline]
    pub(crate) fn check(&self, kernel: &'static str, max_block_size: u32) -> Result<()> {
        let check = |what, found: u64, limit: u32| match (1..=limit.into()).contains(&found) {
            true => Ok(()),
            false => Err(Error::BadGrid {
                kernel,
                what,
                found,
                limit,
            }),
        };
        let Self { blocks, threads } = *self;
        check("blocks in x", blocks.x.max(1).into(), i32::MAX as u32)?;
        check("blocks in y", blocks.y.max(1).into(), 65_535)?;
        check("blocks in z", blocks.z.max(1).into(), 65_535)?;
        check("threads a block in x", threads.x.into(), max_block_size)?;
        check("threads a block in y", threads.y.into(), max_block_size)?;
        check("threads a block in z", threads.z.into(), 64)?;
        check("threads a block", threads.volume(), max_block_size)?;
        // Or two threads could have one index.
        match self.thread_count() < 1 << 63 {
            true => Ok(()),
            false => Err(Error::Unsupported("a grid has fewer than 2^63 threads")),
        }
    }
}
