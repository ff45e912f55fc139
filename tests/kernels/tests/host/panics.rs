//! Panics and exhausted heaps.

use slabheap::{Cause, Error, Failure, Grid, Result, Space};
use slabheap_test_kernels::faults::{Meeting, PANIC_LINE, abandon, hoard, panic_in, take};
use slabheap_test_kernels::services::{exhaust, keep_map};

use crate::{listen, on_each_device, run};

#[track_caller]
pub fn failure<T: std::fmt::Debug>(outcome: Result<T>) -> Failure {
    match outcome {
        Err(Error::Kernel(failure)) => *failure,
        other => panic!("no kernel failed: {other:?}"),
    }
}

#[track_caller]
pub fn message(failure: Failure) -> String {
    match failure.cause {
        Cause::Panic { message, .. } => message,
        other => panic!("no panic: {other}"),
    }
}

#[test]
fn a_panic_says_what_and_where_and_leaves_all_usable() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let module = heap.load(image)?;
        for culprit in [107, 3] {
            let failure = failure(run(&module, panic_in, (4, 50), (culprit, 5)));
            let text = failure.to_string();
            let (block, thread) = (culprit / 50, culprit % 50);
            let site = format!("thread {thread} of block {block} of `panic_in` panicked at ");
            let place = format!("faults.rs:{PANIC_LINE}:5: {culprit:.<5}");
            assert!(text.starts_with(&site) && text.contains(&place), "{text}");
            assert_eq!((failure.failed_threads, failure.seed), (1, device.seed()));
        }
        run(
            &module,
            keep_map,
            (1, 1),
            (&mut device.buffer(Space::Device, 1)?,),
        )?;
        heap.check()
    });
}

#[test]
fn a_long_message_is_cut() {
    on_each_device(|device, image| {
        let outcome = run(&device.load(image)?, panic_in, (1, 1), (0, 5000));
        assert_eq!(message(failure(outcome)), format!("{:.<1024}", 0));
        Ok(())
    });
}

#[test]
fn no_thread_hangs_or_runs_on_when_its_leader_panics() {
    on_each_device(|device, image| {
        use Meeting::*;
        let module = device.load(image)?;
        let mut survivors = device.buffer(Space::Device, 1)?;
        for (meeting, threads) in [
            (Barrier, 200),
            (LaterTurn, 200),
            (AfterMatch, 200),
            (BlockLeader, 200),
            (WarpLeader, 32),
            (Shuffle, 32),
            (Wait, 200),
        ] {
            let outcome = run(&module, abandon, (9, threads), (meeting, &mut survivors));
            assert_eq!(message(failure(outcome)), "left early");
            assert_eq!(survivors.to_vec()?, [0], "{meeting:?}");
        }
        Ok(())
    });
}

/// On AMD the first lane to fail ends its wave, whose other lanes must have left the heap by then.
#[test]
fn threads_that_panic_while_others_allocate_leave_the_heap_sound() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let outcome = run(&heap.load(image)?, hoard, (3, 100), (10,));
        assert_eq!(message(failure(outcome)), "no more");
        heap.check()
    });
}

#[test]
fn every_kind_of_wait_reports_a_panic_once() {
    on_each_device(|device, image| {
        let (stream, event) = (device.stream()?, device.event()?);
        let kernel = device.load(image)?.kernel(abandon)?;
        let mut pinned = device.buffer(Space::Pinned, 1)?;
        let mut word = device.buffer(Space::Device, 1)?;
        let launch = |stream: &_, word: &mut slabheap::Buffer<u64>| {
            // SAFETY: a buffer of one word.
            unsafe { kernel.launch(stream, Grid::new(1, 1), (Meeting::Barrier, word)) }
        };

        launch(&stream, &mut word)?;
        failure(word.to_vec());
        launch(&stream, &mut pinned)?;
        failure(pinned.as_slice());
        launch(&stream, &mut word)?;
        failure(device.synchronize());
        launch(&stream, &mut word)?;
        stream.record(&event)?;
        failure(event.synchronize());

        let graph = stream.capture(|stream| launch(stream, &mut word))?;
        stream.synchronize()?;
        // SAFETY: as above, and nothing else uses the buffer.
        unsafe { graph.launch(&stream) }?;
        drop((graph, kernel));
        assert_eq!(failure(stream.synchronize()).site.kernels, ["abandon"]);
        device.synchronize()
    });
}

#[test]
fn a_full_heap_still_prints_and_tells_its_state() {
    on_each_device(|device, image| {
        let mut heap = device.heap(1 << 20)?;
        let module = heap.load(image)?;
        let heard = listen(&module);
        let failure = failure(run(&module, exhaust, (1, 1), (12345,)));
        assert_eq!(heard(), "full, at 0\n");
        let Cause::OutOfMemory {
            size: 12345,
            heap: Some(stats),
        } = &failure.cause
        else {
            panic!("{failure}");
        };
        assert_eq!((stats, stats.free_bytes), (&heap.stats()?, 0));
        heap.reset()?;
        run(
            &module,
            keep_map,
            (1, 1),
            (&mut device.buffer(Space::Device, 1)?,),
        )
    });
}

#[test]
fn allocating_without_a_heap_says_how_to_get_one() {
    on_each_device(|device, image| {
        let mut address = device.buffer(Space::Device, 1)?;
        let outcome = run(&device.load(image)?, take, (1, 1), (0, &mut address));
        assert!(message(failure(outcome)).contains("Heap::load"));
        Ok(())
    });
}
