//! The host's steps on a heap or an arena, while another thread launches kernels on it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::{Duration, Instant};

use slabheap::{Device, Grid, Module, Result, Stream};
use slabheap_test_kernels::services::{bump, churn};

use crate::{on_each_device, start};

/// Repeats `step` while another thread repeats `launch`, until both have had many turns. Returns how
/// many launches there were.
fn race(
    device: &Device,
    launch: impl Fn(&Stream) -> Result<()> + Sync,
    mut step: impl FnMut() -> Result<()>,
) -> Result<u32> {
    let (stream, start) = (device.stream()?, Instant::now());
    let deadline = start + Duration::from_secs(60);
    // Fewer will do where steps are slow.
    let enough = || if start.elapsed().as_secs() < 2 { 40 } else { 3 };
    let (launches, is_over) = (AtomicU32::new(0), AtomicBool::new(false));
    let goes_on = || !is_over.load(Relaxed) && Instant::now() < deadline;
    thread::scope(|scope| {
        let launcher = scope.spawn(|| {
            while goes_on() {
                launch(&stream)?;
                launches.fetch_add(1, Relaxed);
                stream.synchronize()?;
            }
            Ok(())
        });
        let mut turns = (0..).take_while(|&turn| {
            turn.min(launches.load(Relaxed)) < enough() && goes_on() && !launcher.is_finished()
        });
        let stepped = turns.try_for_each(|_| step());
        is_over.store(true, Relaxed);
        stepped.and(launcher.join().unwrap())
    })?;
    assert!(Instant::now() < deadline, "one thread starved the other");
    Ok(launches.into_inner())
}

/// Races `step` with a kernel that leaves the module's heap empty, launched plainly and by a graph.
fn race_with_churn(module: &Module, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    let (device, kernel) = (module.device(), module.kernel(churn)?);
    // SAFETY: the kernel is safe.
    let launch = |stream: &Stream| unsafe { kernel.launch(stream, Grid::new(1, 8), ()) };
    race(device, launch, &mut step)?;
    let graph = device.stream()?.capture(launch)?;
    // SAFETY: as above, and the heap is not borrowed as a slice.
    race(device, |stream| unsafe { graph.launch(stream) }, step).map(drop)
}

#[test]
fn a_reset_comes_before_or_after_each_launch() {
    on_each_device(|device, image| {
        let mut heap = device.heap(1 << 20)?;
        race_with_churn(&heap.load(image)?, || heap.reset())?;
        assert_eq!(heap.stats()?.live_blocks, 0);
        heap.check()
    });
}

#[test]
fn an_inspection_never_sees_a_kernel_at_work() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let empty = heap.map("")?;
        race_with_churn(&heap.load(image)?, || {
            assert_eq!(
                (heap.stats()?.live_blocks, heap.live_blocks()?),
                (0, vec![])
            );
            assert!(heap.map("")? == empty, "the map shows blocks");
            heap.check()
        })
    });
}

#[test]
fn a_checked_heap_is_audited_in_one_step() {
    on_each_device(|device, image| {
        let heap = device.checked_heap(1 << 20)?;
        race_with_churn(&heap.load(image)?, || heap.check_empty())
    });
}

#[test]
fn the_host_and_a_graph_never_get_one_block_of_an_arena() {
    on_each_device(|device, image| {
        let (mut arena, kernel) = (device.arena(16 << 20)?, device.load(image)?.kernel(bump)?);
        let graph = (device.stream()?).capture(|stream| start(&kernel, stream, (&arena,)))?;
        let mut taken = 0;
        // SAFETY: the kernel is safe, and the arena is not borrowed as a slice.
        let launch = |stream: &Stream| unsafe { graph.launch(stream) };
        let launches = race(device, launch, || {
            taken += usize::from(arena.alloc(8, 8)?.is_some());
            Ok(())
        })?;
        let words = arena.read::<u64>(arena.base(), arena.used()? / 8)?;
        let count = |value| words.iter().filter(|&&word| word == value).count();
        assert_eq!([count(0), count(1)], [taken, launches as usize]);
        Ok(())
    });
}

#[test]
fn a_heap_can_be_used_and_inspected_while_it_is_lent() {
    on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let kernel = heap.load(image)?.kernel(churn)?;
        let stats = heap.lend(&stream, |_| {
            start(&kernel, &stream, ()).and_then(|()| heap.stats())
        })??;
        assert_eq!(stats.live_blocks, 0);
        Ok(())
    });
}
