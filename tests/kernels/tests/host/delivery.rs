//! Each failure reaches whoever launched the kernel, and cuts nothing short on its way.

use std::panic::{AssertUnwindSafe, catch_unwind};

use slabheap::{Arena, Cause, Heap, Pool, Space};
use slabheap_test_kernels::faults::{leak, panic_in};
use slabheap_test_kernels::services::{exhaust, greet, refit};

use crate::panics::{failure, message};
use crate::{alone_on_each_device, listen, on_each_device, reopened, run, start};

#[test]
fn a_reset_is_complete_when_it_returns_a_failure() {
    on_each_device(|device, image| {
        let (mut heap, mut arena) = (device.heap(16 << 20)?, device.arena(64)?);
        let (module, stream, new) = (heap.load(image)?, device.stream()?, heap.stats()?);
        let panic = module.kernel(panic_in)?;

        run(&module, leak, (2, 100), ())?;
        start(&panic, &stream, (0, 2))?;
        assert_eq!(message(failure(heap.reset())), "0.");
        heap.check()?;
        assert_eq!(heap.stats()?, new);

        arena.alloc(8, 8)?;
        start(&panic, &device.default_stream(), (0, 3))?;
        assert_eq!(message(failure(arena.reset())), "0..");
        assert_eq!(arena.used()?, 0);
        Ok(())
    });
}

#[test]
fn a_write_is_complete_when_it_returns_a_failure() {
    on_each_device(|device, image| {
        let (panic, stream) = (device.load(image)?.kernel(panic_in)?, device.stream()?);
        let fail = || start(&panic, &stream, (0, 2)).and_then(|()| wait_unreported(&stream));
        let threes = device.buffer_from(Space::Device, &[3; 2])?;
        for space in Space::ALL {
            let mut words = device.buffer::<u32>(space, 2)?;
            fail()?;
            failure(words.write(&[1; 2]));
            assert_eq!(words.to_vec()?, [1; 2], "{space}");
            fail()?;
            failure(words.fill(2));
            assert_eq!(words.to_vec()?, [2; 2], "{space}");
            fail()?;
            failure(words.copy_from(&threes));
            assert_eq!(words.to_vec()?, [3; 2], "{space}");
        }
        Ok(())
    });
}

#[test]
fn creating_and_growing_leave_a_failure_for_the_next_synchronisation() {
    on_each_device(|device, image| {
        let (panic, stream) = (device.load(image)?.kernel(panic_in)?, device.stream()?);
        start(&panic, &stream, (0, 2))?;
        wait_unreported(&stream)?;

        let mut buffers = Vec::new();
        for space in Space::ALL {
            let mut words = device.buffer_from(space, &[1u32])?;
            words.resize(3, 2)?;
            words.slice_mut(2..)?.fill_on(&stream, 3)?;
            buffers.push(words);
        }
        let memory = || device.buffer(Space::Device, 1 << 20);
        let heaps = [device.heap(1 << 20)?, Heap::over(memory()?)?];
        let checked = device.checked_heap(1 << 20)?;
        let mut arena = Arena::over(memory()?)?;
        assert_eq!(arena.alloc(8, 8)?, Some(arena.base()));
        device.trim(Pool::Pinned).and(device.trim(Pool::Device))?;

        assert_eq!(message(failure(stream.synchronize())), "0.");
        for words in buffers {
            assert_eq!(words.to_vec()?, [1, 2, 3], "{words:?}");
        }
        assert_eq!(arena.used()?, 8);
        heaps.iter().try_for_each(Heap::check)?;
        checked.check_empty()
    });
}

/// Waits for `stream` by dropping a buffer that it writes.
fn wait_unreported(stream: &slabheap::Stream) -> slabheap::Result<()> {
    let mut byte = stream
        .device()
        .buffer_with_capacity(Space::PooledPinned, 1)?;
    // SAFETY: the byte is never read.
    unsafe { byte.set_len(1) };
    byte.fill_on(stream, 0u8)
}

#[test]
fn the_failures_of_several_modules_all_arrive_in_order() {
    on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let (first, second) = (device.load(image)?, heap.load(image)?);
        let (third, _heard) = (device.load(image)?, listen(&second));
        start(&first.kernel(panic_in)?, &stream, (0, 2))?;
        start(&second.kernel(exhaust)?, &stream, (12345,))?;
        start(&third.kernel(panic_in)?, &stream, (0, 3))?;

        assert_eq!(message(failure(stream.synchronize())), "0.");
        let cause = failure(stream.synchronize()).cause;
        assert!(
            matches!(&cause, Cause::OutOfMemory { size: 12345, heap: Some(stats) } if stats.free_bytes == 0),
            "{cause}"
        );
        assert_eq!(message(failure(stream.synchronize())), "0..");
        stream.synchronize()
    });
}

#[test]
fn of_two_devices_on_one_module_each_gets_its_own_failure() {
    alone_on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let (module, other) = (heap.load(image)?, reopened(device)?);
        let (panic, refitter) = (module.kernel(panic_in)?, module.kernel(refit)?);
        let streams = [device.stream()?, other.stream()?];
        let mut vec = device.buffer(Space::Device, 1)?;
        for (guilty, innocent, bytes) in [(0, 1, 16), (1, 0, 32)] {
            let (guilty, innocent) = (&streams[guilty], &streams[innocent]);
            start(&panic, guilty, (0, 2))?;
            start(&refitter, innocent, (&mut vec, bytes))?;
            innocent.synchronize()?;
            // This one must end at once, since the host has not been told of the panic.
            start(&refitter, guilty, (&mut vec, 4096))?;
            let failure = failure(guilty.synchronize());
            assert_eq!(failure.site.kernels, ["panic_in"]);
            assert_eq!(heap.stats()?.live_bytes, bytes as u64);
        }

        start(&panic, &streams[0], (0, 2))?;
        start(&panic, &streams[1], (0, 3))?;
        assert_eq!(message(failure(streams[1].synchronize())), "0..");
        assert_eq!(message(failure(streams[0].synchronize())), "0.");

        start(&panic, &streams[1], (0, 4))?;
        drop((module, panic, refitter));
        device.synchronize()?;
        assert_eq!(message(failure(other.synchronize())), "0...");
        Ok(())
    });
}

#[test]
fn a_panic_in_the_receiver_of_output_loses_no_failure() {
    on_each_device(|device, image| {
        let (module, later, stream) = (device.load(image)?, device.load(image)?, device.stream()?);
        module.on_output(|_| panic!("as planned"));
        start(&module.kernel(greet)?, &stream, (1,))?;
        start(&module.kernel(panic_in)?, &stream, (0, 2))?;
        start(&later.kernel(panic_in)?, &stream, (0, 3))?;
        assert!(catch_unwind(AssertUnwindSafe(|| stream.synchronize())).is_err());
        assert_eq!(message(failure(stream.synchronize())), "0.");
        assert_eq!(message(failure(stream.synchronize())), "0..");
        stream.synchronize()
    });
}
