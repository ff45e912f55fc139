//! The code that runs on the host.

use slabheap::{Device, Grid, Image, Simulation, Space};

/// The crate `kernels`, as build.rs compiled it for each back end.
static KERNELS: Image = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

const COUNT: u64 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = match Device::best() {
        Err(error) if error.is_absent() => Device::simulated(Simulation::default()),
        gpu => gpu?,
    };
    println!("running on {device:?}");
    let heap = device.growing_heap()?;
    let measure = heap.load(&KERNELS)?.kernel(kernels::measure)?;

    let starts = device.buffer_from(Space::Device, &Vec::from_iter(1..=COUNT))?;
    let mut lengths = device.buffer(Space::Device, starts.len())?;
    let (stream, grid) = (device.stream()?, Grid::covering(COUNT, 256));
    stream.launch(&measure, grid, (&starts, &mut lengths))?;
    // A panic in the kernel would come back here, as an error.
    stream.synchronize()?;

    let longest = lengths.to_vec()?.into_iter().zip(1..).max();
    let (length, start) = longest.ok_or("there are no sequences")?;
    println!("the longest sequence starts at {start} and has {length} numbers");
    assert_eq!(heap.stats()?.live_blocks, 0);
    Ok(())
}
