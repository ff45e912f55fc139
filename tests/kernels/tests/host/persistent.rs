//! What must go on beside a kernel that runs until the host stops it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use slabheap::{Cause, Coherence, Module, Result, Space};
use slabheap_test_kernels::bugs::waits::take_turns;
use slabheap_test_kernels::faults::{leak, panic_in};
use slabheap_test_kernels::services::{exhaust, persist, refit};

use crate::panics::{failure, message};
use crate::{alone_on_each_device, listen, reopened, start};

/// When the kernel is stopped in any case.
const LIMIT: Duration = Duration::from_secs(5);

/// Runs `test` while a kernel of `module` does, and panics if it waited for that. `test` is given a
/// function that stops the kernel. It must not load or free, which the driver does only when idle.
fn beside_a_kernel_of(module: &Module, test: impl FnOnce(&dyn Fn()) -> Result<()>) -> Result<()> {
    let (device, kernel) = (module.device(), module.kernel(persist)?);
    let signals = device.buffer::<u64>(Space::Pinned.with(Coherence::Fine), 2)?;
    let (stream, address) = (device.stream()?, signals.address());
    // SAFETY: the buffer outlives the threads, and is used in no other way.
    let [has_started, must_stop] = unsafe { &*(address as *const [AtomicU64; 2]) };
    let (stop, stopped) = mpsc::channel();
    thread::scope(|scope| {
        let watchdog = scope.spawn(move || {
            let is_late = stopped.recv_timeout(LIMIT) == Err(RecvTimeoutError::Timeout);
            must_stop.store(1, SeqCst);
            is_late
        });
        // On the CPU back end, the thread that launches a kernel runs it.
        let launcher = scope.spawn(|| start(&kernel, &stream, (address as *mut u64,)));
        let deadline = Instant::now() + LIMIT;
        while has_started.load(SeqCst) == 0 && Instant::now() < deadline {
            thread::yield_now();
        }
        let outcome = test(&|| _ = stop.send(()));
        let _ = stop.send(());
        assert!(!watchdog.join().unwrap(), "something waited for the kernel");
        outcome.and(launcher.join().unwrap())
    })?;
    stream.synchronize()
}

#[test]
fn running_out_of_memory_is_reported_beside_a_kernel_on_the_heap() {
    alone_on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let module = heap.load(image)?;
        let (kernel, _heard) = (module.kernel(exhaust)?, listen(&module));
        for neighbour in [&heap.load(image)?, &module] {
            beside_a_kernel_of(neighbour, |_| {
                start(&kernel, &stream, (99,))?;
                let cause = failure(stream.synchronize()).cause;
                assert!(
                    matches!(
                        cause,
                        Cause::OutOfMemory {
                            size: 99,
                            heap: None
                        }
                    ),
                    "{cause}"
                );
                stream.synchronize()
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_failure_that_cannot_be_cleared_is_repeated_only_if_it_ends_more_threads() {
    alone_on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let (module, mut vec) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        let (panic, leaker) = (module.kernel(panic_in)?, module.kernel(leak)?);
        let refitter = module.kernel(refit)?;
        beside_a_kernel_of(&module, |_| {
            start(&panic, &stream, (0, 2))?;
            assert_eq!(message(failure(stream.synchronize())), "0.");
            start(&leaker, &stream, ())?;
            stream.synchronize()?;
            start(&refitter, &stream, (&mut vec, 16))?;
            assert_eq!(message(failure(stream.synchronize())), "0.");
            Ok(())
        })?;
        start(&refitter, &stream, (&mut vec, 16))?;
        assert_eq!(heap.stats()?.live_blocks, 2);
        Ok(())
    });
}

#[test]
fn another_device_can_launch_from_the_module() {
    alone_on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, reopened(device)?.stream()?);
        let module = heap.load(image)?;
        let leaker = module.kernel(leak)?;
        beside_a_kernel_of(&module, |_| {
            // More than could each wait for their turn within the limit.
            (0..50).try_for_each(|_| start(&leaker, &stream, ()))?;
            stream.synchronize()
        })?;
        assert_eq!(heap.stats()?.live_blocks, 50);
        Ok(())
    });
}

#[test]
fn a_thread_that_waits_for_the_heap_holds_up_no_other() {
    alone_on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let (module, words) = (heap.load(image)?, device.buffer_from(Space::Device, &[7])?);
        let leaker = module.kernel(leak)?;
        beside_a_kernel_of(&module, |stop| {
            thread::scope(|scope| {
                let stats = scope.spawn(|| heap.stats());
                // SAFETY: no bytes are read.
                let read = scope.spawn(|| unsafe { heap.memory() }.slice(..0)?.to_vec());
                thread::sleep(Duration::from_millis(100));
                assert_eq!(words.to_vec()?, [7u32]);
                start(&leaker, &stream, ())?;
                stream.synchronize()?;
                stop();
                assert_eq!(stats.join().unwrap()?.live_blocks, 1);
                read.join().unwrap().map(drop)
            })
        })
    });
}

#[test]
fn a_reset_waits_for_a_kernel_that_another_thread_has_launched() {
    alone_on_each_device(|device, image| {
        let mut heap = device.heap(1 << 20)?;
        beside_a_kernel_of(&heap.load(image)?, |stop| {
            thread::scope(|scope| {
                let reset = scope.spawn(|| heap.reset());
                thread::sleep(Duration::from_millis(400));
                assert!(!reset.is_finished(), "the heap was reset under the kernel");
                stop();
                reset.join().unwrap()
            })
        })
    });
}

#[test]
fn kernels_on_two_streams_run_side_by_side() {
    alone_on_each_device(|device, image| {
        let kernel = device.load(image)?.kernel(take_turns)?;
        let words = device.buffer::<u32>(Space::Device, 2)?;
        let streams = [device.stream()?, device.stream()?];
        device.synchronize()?;
        for (own, stream) in (0..).zip(&streams) {
            start(&kernel, stream, (words.address() as *mut u32, own, 4))?;
        }
        device.synchronize()?;
        assert_eq!(words.to_vec()?[1], 0b0101_0101);
        Ok(())
    });
}
