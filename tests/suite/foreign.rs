//! Memory, streams and launches of another library. A device opened again plays that library.

use std::sync::Arc;
use std::thread;

use anyhow::Result;
use slabheap::raw::Handle;
use slabheap::{Backend, Device, Error, Grid, Heap, Space};
use slabheap_kernels::bench;
use slabheap_kernels::random::Sizes;

use super::fixture::{Kernels, ensure_written, reopened};
use super::{Case, KERNELS, skip};

pub const CASES: &[Case] = cases![
    foreign_memory_is_shared_and_its_owner_outlives_our_work,
    bad_foreign_memory_is_refused,
    a_foreign_stream_is_used_and_left_alive,
    the_null_stream_works_on_a_thread_with_no_context,
    a_heap_in_foreign_memory_waits_for_a_foreign_launch,
];

const LEN: usize = 4096;

fn foreign_memory_is_shared_and_its_owner_outlives_our_work(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    for space in [Space::Device, Space::Managed, Space::Pinned] {
        let theirs = Arc::new(reopened(device)?.buffer::<u32>(space, LEN)?);
        // SAFETY: the clone keeps the memory, which is idle until `ours` is gone.
        let mut ours = unsafe { device.buffer_from_raw(theirs.address(), LEN, theirs.clone()) }?;
        ensure_eq!((ours.space(), Arc::strong_count(&theirs)), (space, 2));
        kernels.stall(&stream)?;
        kernels.write(&stream, &mut ours, 5)?;
        drop(ours);
        ensure_eq!(Arc::strong_count(&theirs), 1);
        ensure_written(&theirs.to_vec()?, 5)?;
    }
    Ok(())
}

fn bad_foreign_memory_is_refused(device: &Device) -> Result<()> {
    let theirs = device.buffer::<u32>(Space::Device, LEN)?;
    let pageable = [0_u32; 4];
    // SAFETY: no buffer is made.
    let adopt = |address, len| unsafe { device.buffer_from_raw::<u32>(address, len, ()) };
    for address in [0, pageable.as_ptr() as u64, theirs.address() + 2] {
        ensure_refused!(adopt(address, 1), Error::ForeignMemory { .. });
    }
    for len in [LEN, usize::MAX] {
        ensure_refused!(adopt(theirs.address() + 4, len), Error::Outside { .. });
    }
    Ok(())
}

fn a_foreign_stream_is_used_and_left_alive(device: &Device) -> Result<()> {
    let (kernels, theirs) = (Kernels::load(device)?, Arc::new(device.stream()?));
    // SAFETY: the clone keeps the stream.
    let ours = unsafe { device.stream_from_raw(theirs.as_raw(), theirs.clone()) };
    let mut words = device.buffer(Space::Device, LEN)?;
    ensure_eq!(ours.as_raw(), theirs.as_raw());
    kernels.stall(&ours)?;
    kernels.write(&ours, &mut words, 1)?;
    drop(ours);
    kernels.write(&theirs, &mut words, 2)?;
    ensure_written(&words.to_vec()?, 2)?;
    ensure_eq!(Arc::strong_count(&theirs), 1);
    Ok(())
}

fn the_null_stream_works_on_a_thread_with_no_context(device: &Device) -> Result<()> {
    if device.backend() == Backend::Cpu {
        return skip("only a GPU has a null stream");
    }
    let device = reopened(device)?;
    let on_new_thread = thread::spawn(move || {
        // SAFETY: every context has a null stream.
        let stream = unsafe { device.stream_from_raw(Handle::default(), ()) };
        let (kernels, mut words) = (Kernels::load(&device)?, stream.buffer(LEN)?);
        kernels.write(&stream, &mut words, 3)?;
        ensure_written(&words.to_vec()?, 3)?;
        drop(words);
        ensure_eq!(device.usage(Space::PooledDevice).bytes, 0);
        Ok(())
    });
    on_new_thread.join().expect("the thread panicked")
}

fn a_heap_in_foreign_memory_waits_for_a_foreign_launch(device: &Device) -> Result<()> {
    const BLOCKS: u32 = 100;
    let theirs = reopened(device)?.buffer::<u8>(Space::Device, 1 << 20)?;
    // SAFETY: the owner keeps the memory, and nothing else uses it.
    let heap = Heap::over(unsafe { device.buffer_from_raw(theirs.address(), 1 << 20, theirs) }?)?;
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    let allocate = device.load(&KERNELS)?.kernel(bench::bench_alloc)?;
    let mut table = device.buffer::<u64>(Space::Device, BLOCKS as usize)?;
    kernels.stall(&stream)?;
    heap.lend(&stream, |handle| {
        let args = (handle, &mut table, BLOCKS, Sizes::new(64, 64), 0);
        // SAFETY: the table has an entry for each thread.
        unsafe { allocate.launch(&stream, Grid::new(1, BLOCKS), args) }
    })??;
    ensure_eq!(heap.stats()?.live_blocks, u64::from(BLOCKS));
    Ok(())
}
