//! A heap in cust's memory. cust launches the kernel that allocates, and slabheap launches the one
//! that frees, on cust's stream and with cust's buffers.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use cust::prelude::{Context, CudaFlags, DeviceBuffer, Module, Stream, StreamFlags, launch};
use interop::{BLOCK_SIZE, BLOCKS, HEAP_SIZE, KERNELS, THREADS};
use slabheap::cust::HeapArg;
use slabheap::{Device, Grid, Heap};

fn main() -> Result<()> {
    cust::init(CudaFlags::empty())?;
    let gpu = cust::device::Device::get_device(0)?;
    let _context = Context::new(gpu)?;
    // An ordinary stream, which waits for the copies and fills that cust puts on the null stream.
    let their_stream = Arc::new(Stream::new(StreamFlags::DEFAULT, None)?);
    let module = Module::from_ptx(KERNELS.ptx().context("built without PTX")?, &[])?;
    let store = module.get_function(interop_kernels::store.name())?;
    let mut numbers = DeviceBuffer::from_slice(&Vec::from_iter(0..THREADS))?;
    let blocks = DeviceBuffer::<u64>::zeroed(numbers.len())?;

    let device = Device::from_cust(gpu)?;
    // SAFETY: the stream was created in this device's context.
    let stream = unsafe { device.stream_from_cust(&their_stream) };
    let heap = Heap::over(device.buffer_from_cust(DeviceBuffer::zeroed(HEAP_SIZE)?)?)?;

    // SAFETY: these are the kernel's parameters, and both buffers have an entry for each thread.
    heap.lend(&stream, |heap| unsafe {
        launch!(store<<<BLOCKS, BLOCK_SIZE, 0, their_stream>>>(
            HeapArg(heap), numbers.as_device_ptr(), blocks.as_device_ptr()
        ))
    })??;
    ensure!(heap.stats()?.live_blocks == u64::from(THREADS));

    let reverse = device.load(&KERNELS)?.kernel(interop_kernels::reverse)?;
    let args = (&heap, &blocks, &mut numbers);
    // SAFETY: the blocks are those of `store`, and the buffers outlive the synchronisation.
    unsafe { reverse.launch(&stream, Grid::new(BLOCKS, BLOCK_SIZE), args) }?;
    their_stream.synchronize()?;
    ensure!(numbers.as_host_vec()? == Vec::from_iter((0..THREADS).rev()));
    ensure!(heap.stats()?.live_blocks == 0);
    heap.check()?;
    writeln!(
        io::stdout(),
        "cust: {THREADS} blocks allocated, read and freed"
    )?;
    Ok(())
}
