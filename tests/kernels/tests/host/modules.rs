//! Modules on heaps, collections that outlive their kernels, and output.

use slabheap::{Buffer, Device, Error, Grid, Image, Module, RawVec, Result, Simulation, Space};
use slabheap_device::runtime::{OUTPUT_BYTES, Stamp};
use slabheap_test_kernels::services::{add, append, greet, keep_map, refit, select};

use crate::{listen, on_each_device, run};

const THREADS: u32 = 50;

/// Leaves thread `i` the numbers from `i + 11` to 49, which for the last threads are none.
fn selection(module: &Module) -> Result<Buffer<RawVec<u32>>> {
    let device = module.device();
    let numbers = device.buffer_from(Space::Device, &Vec::from_iter(0..50))?;
    let least = device.buffer_from(Space::Device, &[10])?;
    let mut vecs = device.buffer(Space::Device, THREADS as usize)?;
    run(module, select, (1, THREADS), (&numbers, &least, &mut vecs))?;
    Ok(vecs)
}

#[test]
fn a_vec_passes_between_kernels_modules_and_the_host() {
    on_each_device(|device, image| {
        let heap = device.heap(4 << 20)?;
        let (first, second) = (heap.load(image)?, heap.load(image)?);
        let mut vecs = selection(&first)?;
        run(&second, append, (1, THREADS), (&mut vecs, 99, false))?;
        for (thread, vec) in (0..).zip(vecs.to_vec()?) {
            let expected: Vec<_> = (thread + 11..50).chain([99]).collect();
            // SAFETY: the kernel has just made it.
            assert_eq!(unsafe { heap.read_vec(vec) }?, expected);
        }
        assert_eq!(heap.stats()?.live_blocks, u64::from(THREADS));
        run(&first, append, (1, THREADS), (&mut vecs, 0, true))?;
        assert_eq!(heap.stats()?.live_blocks, 0);
        heap.check()
    });
}

#[test]
fn a_reference_needs_a_value_and_a_pointer_does_not() {
    on_each_device(|device, image| {
        let (module, mut sum) = (device.load(image)?, device.buffer(Space::Device, 1)?);
        let seven = device.buffer_from(Space::Device, &[7])?;
        let empty = device.buffer::<u32>(Space::Device, 0)?;
        for outcome in [
            run(&module, add, (1, 1), (&seven, &empty, &mut sum)),
            run(&module, add, (1, 1), (&seven, &seven.slice(1..)?, &mut sum)),
            run(&module, add, (1, 1), (&seven, std::ptr::null(), &mut sum)),
        ] {
            assert_eq!(
                outcome.unwrap_err().to_string(),
                "cannot launch `add`: its parameter 2 is a reference, and the argument is empty or null"
            );
        }
        run(&module, add, (1, 1), (&empty, &seven, &mut sum))?;
        assert_eq!(sum.to_vec()?, [7]);
        run(&module, add, (1, 1), (&seven, seven.as_ptr(), &mut sum))?;
        assert_eq!(sum.to_vec()?, [14]);
        Ok(())
    });
}

#[test]
fn shrinking_frees_memory_and_never_fails() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let (module, mut vec) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        let whole = heap.stats()?.free_bytes as usize;
        // The last needs the pages that the large block gives back.
        for (capacity, held) in [
            (4096, 4096),
            (2100, 4096),
            (2048, 2048),
            (0, 0),
            (whole, whole),
            (16, 16),
        ] {
            run(&module, refit, (1, 1), (&mut vec, capacity))?;
            assert_eq!(heap.stats()?.live_bytes, held as u64);
        }
        Ok(())
    });
}

#[test]
fn a_queued_kernel_can_stop_after_an_earlier_one_has_failed() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let (module, mut vec) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        let (kernel, stream) = (module.kernel(refit)?, device.default_stream());
        for capacity in [2 << 20, 16] {
            // SAFETY: the vector is empty.
            unsafe { kernel.launch(&stream, Grid::new(1, 1), (&mut vec, capacity)) }?;
        }
        assert!(matches!(stream.synchronize(), Err(Error::Kernel(_))));
        assert_eq!(heap.stats()?.live_blocks, 0);
        run(&module, refit, (1, 1), (&mut vec, 16))?;
        assert_eq!(heap.stats()?.live_blocks, 1);
        Ok(())
    });
}

#[test]
fn a_map_is_used_and_dropped_by_a_later_kernel() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let (module, mut map) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        run(&module, keep_map, (1, 1), (&mut map,))?;
        assert!(heap.stats()?.live_blocks > 10);
        run(&module, keep_map, (1, 1), (&mut map,))?;
        assert_eq!(heap.stats()?.live_blocks, 0);
        Ok(())
    });
}

#[test]
fn one_image_on_two_heaps_uses_each_its_own() {
    on_each_device(|device, image| {
        let (used, spare) = (device.heap(1 << 20)?, device.heap(1 << 20)?);
        let (module, _other) = (used.load(image)?, spare.load(image)?);
        selection(&module)?;
        assert_eq!(
            [used.stats()?.live_blocks, spare.stats()?.live_blocks],
            [39, 0]
        );
        Ok(())
    });
}

#[test]
fn a_heap_waits_for_its_kernels_and_outlives_its_owner() {
    on_each_device(|device, image| {
        let (heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let (module, mut map) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        // SAFETY: the word is zero.
        unsafe { (module.kernel(keep_map)?).launch(&stream, Grid::new(1, 1), (&mut map,)) }?;
        let unsynchronised = heap.stats()?;
        stream.synchronize()?;
        assert_eq!(unsynchronised, heap.stats()?);

        drop(heap);
        run(&module, keep_map, (1, 1), (&mut map,))?;
        assert!(device.usage(Space::Device).bytes > 1 << 20);
        drop(module);
        assert_eq!(device.usage(Space::Device).bytes, 8);
        Ok(())
    });
}

#[test]
fn images_that_do_not_fit_the_heap_are_refused() -> Result<()> {
    let device = Device::simulated(Simulation::default());
    let image = slabheap_test::image(env!("CARGO_MANIFEST_DIR"), &device);
    let heap = device.checked_heap(1 << 20)?;
    let load_stamped = |stamp: [u64; 3]| {
        let own = [Stamp::OWN.layout, Stamp::OWN.runtime, 1];
        let [old, new] = [own, stamp].map(|words| words.map(u64::to_ne_bytes).concat());
        let mut code = image.cpu().to_vec();
        let at = code.windows(old.len()).position(|bytes| bytes == old);
        code[at.expect("a stamp")..][..new.len()].copy_from_slice(&new);
        // SAFETY: only numbers that the host checks have changed.
        heap.load(&unsafe { Image::new(None, &[], code.leak()) })
    };
    let Stamp {
        layout, runtime, ..
    } = Stamp::OWN;
    for other in [[layout + (1 << 56), runtime, 1], [layout, runtime + 1, 1]] {
        assert!(matches!(
            load_stamped(other),
            Err(Error::VersionMismatch { .. })
        ));
    }
    assert!(matches!(
        load_stamped([layout, runtime, 0]),
        Err(Error::UncheckedImage)
    ));
    load_stamped([layout, runtime, 1]).map(drop)
}

#[test]
fn each_printed_line_arrives_whole_and_once() {
    on_each_device(|device, image| {
        let module = device.load(image)?;
        let heard = listen(&module);
        for _ in 0..2 {
            run(&module, greet, (3, 40), (2,))?;
            let mut lines: Vec<_> = heard().lines().map(String::from).collect();
            lines.sort();
            let expected = (0..240).map(|n| format!("thread {:03}, größe {:05}", n / 2, n % 2));
            assert_eq!(lines, Vec::from_iter(expected));
        }
        Ok(())
    });
}

#[test]
fn output_past_the_limit_is_counted() {
    on_each_device(|device, image| {
        let module = device.load(image)?;
        let heard = listen(&module);
        run(&module, greet, (1, 100), (500,))?;
        let lost = 100 * 500 * "thread 000, größe 00000\n".len() - OUTPUT_BYTES;
        assert!(heard().contains(&format!("[{lost} more bytes")));
        Ok(())
    });
}
