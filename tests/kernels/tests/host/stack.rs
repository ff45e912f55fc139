//! Recursion works, or is an error that leaves the device usable.

use slabheap::{Backend, Cause, Device, Error, Result, Simulation, Space};
use slabheap_test_kernels::recursion::{allocate_on_the_way, descend, drop_a_list};

use crate::panics::failure;
use crate::{alone_on_each_device, on_each_device, run};

#[test]
fn dropping_a_long_list_names_the_stack_and_the_remedy() {
    on_each_device(|device, image| {
        let heap = device.heap(16 << 20)?;
        let module = heap.load(image)?;
        run(&module, drop_a_list, (1, 64), (20,))?;
        assert_eq!(heap.stats()?.live_blocks, 0);

        let len = if device.backend() == Backend::Hip {
            2000
        } else {
            30_000
        };
        let failure = failure(run(&module, drop_a_list, (1, 64), (len,)));
        let text = failure.to_string();
        assert!(
            matches!(failure.cause, Cause::StackOverflow { .. }),
            "{text}"
        );
        assert!(
            text.starts_with("thread 5 of block 0 of `drop_a_list` overflowed its stack"),
            "{text}"
        );
        assert!(text.contains("`Device::set_stack_size`"), "{text}");
        run(&module, drop_a_list, (1, 64), (20,))?;
        heap.check()
    });
}

#[test]
fn a_loaded_module_follows_the_limit() {
    alone_on_each_device(|device, image| {
        let (module, mut out) = (device.load(image)?, device.buffer(Space::Device, 1)?);
        let mut limit_met = |depth: u32| match run(&module, descend, (1, 1), (depth, &mut out)) {
            Ok(()) => {
                assert_eq!(out.to_vec().unwrap(), [depth]);
                None
            }
            failed => match failure(failed).cause {
                Cause::StackOverflow { bytes } => Some(bytes as usize),
                other => panic!("{other}"),
            },
        };
        let usual = limit_met(100_000).expect("no stack is that large");
        device.set_stack_size(0)?;
        let least = limit_met(100_000).expect("no stack is that large");
        // A level takes a little over 256 bytes.
        let (depth, enough) = (least as u32 / 200, 3 * least);
        assert_eq!(limit_met(depth), Some(least));
        device.set_stack_size(enough)?;
        assert_eq!(limit_met(depth), None);
        device.set_stack_size(usual)
    });
}

/// A GPU checks before it calls the allocator. The CPU back end finds out by a guard page.
#[test]
fn a_simulated_overflow_leaves_the_heap_sound() -> Result<()> {
    let device = Device::simulated(Simulation::default());
    let image = slabheap_test::image(slabheap_test::kernels!(), &device);
    // Each size of stack ends at another point of the allocator's frames.
    for (pages, size) in (64..88).zip([16_usize, 400, 3000].into_iter().cycle()) {
        device.set_stack_size(pages << 12)?;
        let heap = device.heap(8 << 20)?;
        let module = heap.load(&image)?;
        let failure = failure(run(&module, allocate_on_the_way, (1, 128), (1000, size)));
        assert!(
            matches!(failure.cause, Cause::StackOverflow { .. }),
            "{failure}"
        );
        heap.check()?;
        let leaked = heap.stats()?.live_blocks;
        run(&module, allocate_on_the_way, (1, 128), (5, size))?;
        heap.check()?;
        assert_eq!(heap.stats()?.live_blocks, leaked);
    }
    assert!(matches!(
        device.set_stack_size(usize::MAX),
        Err(Error::Unsupported(_))
    ));
    Ok(())
}
