//! Runs the kernel that was ported from cuda_std, on a GPU if there is one.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use interop::KERNELS;
use interop_kernels::ported::{BLOCK_SIZE, count_digits};
use slabheap::{Device, Grid, Simulation, Space};

fn main() -> Result<()> {
    let device = match Device::best() {
        Err(error) if error.is_absent() => Device::simulated(Simulation::default()),
        gpu => gpu?,
    };
    let heap = device.growing_heap()?;
    let kernel = heap.load(&KERNELS)?.kernel(count_digits)?;

    let cubes = Vec::from_iter((1..=1000_u32).map(|n| n.pow(3)));
    let digits = |block: &[u32]| block.iter().map(|n| n.ilog10() + 1).sum::<u32>();
    let expected = Vec::from_iter(cubes.chunks(BLOCK_SIZE).map(digits));

    let numbers = device.buffer_from(Space::Device, &cubes)?;
    let mut totals = device.buffer(Space::Device, expected.len())?;
    let grid = Grid::new(expected.len() as u32, BLOCK_SIZE as u32);
    // SAFETY: the blocks have that size, and each has its entry.
    unsafe { kernel.launch(&device.default_stream(), grid, (&numbers, &mut totals)) }?;
    ensure!(totals.to_vec()? == expected);
    ensure!(heap.stats()?.live_blocks == 0);
    writeln!(io::stdout(), "digits per block on {device:?}: {expected:?}")?;
    Ok(())
}

#[test]
fn the_ported_kernel_agrees_with_the_host() -> Result<()> {
    main()
}
