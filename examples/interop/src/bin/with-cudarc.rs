//! A heap in cudarc's memory, through raw handles. cudarc launches the kernel that allocates, and
//! slabheap launches the one that frees, on cudarc's stream and with cudarc's buffers.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use cudarc::driver::{
    CudaContext, DevicePtr, DevicePtrMut, DeviceRepr, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use interop::{BLOCK_SIZE, BLOCKS, HEAP_SIZE, KERNELS, THREADS};
use slabheap::raw::Handle;
use slabheap::{Backend, Device, Grid, Heap};

#[repr(transparent)]
struct HeapArg(slabheap_device::Heap);

// SAFETY: a handle is `repr(C)`, and holds only numbers and addresses of device memory.
unsafe impl DeviceRepr for HeapArg {}

fn main() -> Result<()> {
    // This is the primary context, which slabheap uses too.
    let context = CudaContext::new(0)?;
    let their_stream = context.new_stream()?;
    let module = context.load_module(Ptx::from_src(KERNELS.ptx().context("built without PTX")?))?;
    let store = module.load_function(interop_kernels::store.name())?;
    let mut numbers = their_stream.clone_htod(&Vec::from_iter(0..THREADS))?;
    let mut blocks = their_stream.alloc_zeros::<u64>(numbers.len())?;
    let memory = their_stream.alloc_zeros::<u8>(HEAP_SIZE)?;
    let address = memory.device_ptr(&their_stream).0;
    their_stream.synchronize()?;

    let device = Device::open(Backend::Cuda, context.ordinal())?;
    let handle = Handle(their_stream.cu_stream().cast());
    // SAFETY: the stream is of the primary context, and the clone keeps it alive.
    let stream = unsafe { device.stream_from_raw(handle, their_stream.clone()) };
    // SAFETY: the memory is idle after the synchronisation, and its owner goes with it.
    let heap = Heap::over(unsafe { device.buffer_from_raw(address, HEAP_SIZE, memory) }?)?;

    heap.lend(&stream, |heap| {
        let (heap, mut launch) = (HeapArg(heap), their_stream.launch_builder(&store));
        launch.arg(&heap).arg(&numbers).arg(&mut blocks);
        let config = LaunchConfig {
            grid_dim: (BLOCKS, 1, 1),
            block_dim: (BLOCK_SIZE, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: these are the kernel's parameters, and both buffers have an entry for each thread.
        unsafe { launch.launch(config) }
    })??;
    ensure!(heap.stats()?.live_blocks == u64::from(THREADS));

    let reverse = device.load(&KERNELS)?.kernel(interop_kernels::reverse)?;
    {
        // Dropping the guards after the launch tells cudarc of these uses.
        let (blocks, _read) = blocks.device_ptr(&their_stream);
        let (numbers, _written) = numbers.device_ptr_mut(&their_stream);
        let args = (&heap, blocks as *const u64, numbers as *mut u32);
        // SAFETY: the blocks are those of `store`, and cudarc keeps the buffers in order.
        unsafe { reverse.launch(&stream, Grid::new(BLOCKS, BLOCK_SIZE), args) }?;
    }
    ensure!(their_stream.clone_dtoh(&numbers)? == Vec::from_iter((0..THREADS).rev()));
    ensure!(heap.stats()?.live_blocks == 0);
    heap.check()?;
    writeln!(
        io::stdout(),
        "cudarc: {THREADS} blocks allocated, read and freed"
    )?;
    Ok(())
}
