//! Safe launches: what they give, and what they refuse.

use slabheap::{Error, Grid, Result, SharedLen, Space};
use slabheap_test_kernels::safe::{
    histogram, impostor, remember, sum_next, trespass, visit, widen,
};
use slabheap_test_kernels::services;

use crate::{on_each_device, run, run_safely};

#[track_caller]
fn assert_refused(result: Result<()>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn each_part_of_an_output_has_one_thread_in_any_grid() {
    on_each_device(|device, image| {
        let module = device.load(image)?;
        let grids = [
            Grid::new(1, 1),
            Grid::new((2, 3), (5, 1, 2)),
            Grid::covering(101, 64),
        ];
        for (grid, len) in grids.into_iter().flat_map(|grid| [(grid, 0), (grid, 101)]) {
            let mut numbers = device.buffer(Space::Device, len + 2)?;
            let mut chunks = device.buffer(Space::Device, len + 2)?;
            let (mut inner, mut rows) = (numbers.slice_mut(1..=len)?, chunks.slice_mut(1..=len)?);
            run_safely(&module, visit, grid, (&mut inner, rows.chunks_mut(7)))?;
            let expected = |width| {
                [
                    vec![0],
                    Vec::from_iter((0..len as u32).map(|i| i / width + 1)),
                    vec![0],
                ]
                .concat()
            };
            assert_eq!(
                (numbers.to_vec()?, chunks.to_vec()?),
                (expected(1), expected(7))
            );
        }
        Ok(())
    });
}

#[test]
fn an_element_of_another_thread_or_past_the_end_is_a_panic() {
    on_each_device(|device, image| {
        let (module, grid) = (device.load(image)?, Grid::new(1, 4));
        let mut numbers = device.buffer(Space::Device, 8)?;
        for ahead in [1_usize, 8] {
            let result = run_safely(&module, trespass, grid, (&mut numbers, ahead));
            assert_refused(result, "src/safe.rs");
        }
        run_safely(&module, trespass, grid, (&mut numbers, 4))?;
        assert_eq!(numbers.to_vec()?, [0, 0, 0, 0, 1, 1, 1, 1]);
        Ok(())
    });
}

#[test]
fn atomics_add_up_in_buffers_and_in_shared_memory_of_any_length() {
    on_each_device(|device, image| {
        let (module, grid) = (device.load(image)?, Grid::new(3, 96));
        let numbers = device.buffer_from(Space::Device, &Vec::from_iter(0..1000))?;
        // The last needs more than the 48 KiB that CUDA gives unasked.
        for bins in [1, 7, 15_000] {
            let mut counts = device.buffer(Space::Device, bins)?;
            let (mut count, mut sums) = (
                device.buffer(Space::Device, 1)?,
                device.buffer(Space::Device, 1)?,
            );
            let args = (
                &numbers,
                SharedLen(3),
                SharedLen(bins),
                &mut counts,
                &mut count,
                &mut sums,
            );
            run_safely(&module, histogram, grid, args)?;
            let expected = (0..bins).map(|bin| (bin..1000).step_by(bins).count() as u32);
            assert_eq!(counts.to_vec()?, Vec::from_iter(expected));
            assert_eq!(
                (count.to_vec()?, sums.to_vec()?),
                (vec![1000], vec![[249_500.0, 250_000.0]])
            );
        }
        Ok(())
    });
}

#[test]
fn a_generic_kernel_runs_for_each_of_its_types() {
    on_each_device(|device, image| {
        let (module, grid) = (device.load(image)?, Grid::new(1, 2));
        let (bytes, mut words) = (
            device.buffer_from(Space::Device, &[7, 255])?,
            device.buffer(Space::Device, 2)?,
        );
        run_safely(&module, widen.of::<(u8, u32)>(), grid, (&bytes, &mut words))?;
        let (singles, mut doubles) = (
            device.buffer_from(Space::Device, &[0.5])?,
            device.buffer(Space::Device, 1)?,
        );
        run_safely(
            &module,
            widen.of::<(f32, f64)>(),
            grid,
            (&singles, &mut doubles),
        )?;
        assert_eq!(
            (words.to_vec()?, doubles.to_vec()?),
            (vec![7, 255], vec![0.5])
        );
        Ok(())
    });
}

#[test]
fn a_launch_that_cannot_be_right_is_refused() {
    on_each_device(|device, image| {
        let (module, one) = (device.load(image)?, Grid::new(1, 1));
        let buffer = |space, len| device.buffer::<u32>(space, len);
        let (mut a, mut b) = (buffer(Space::Device, 4)?, buffer(Space::Device, 4)?);
        let result = run_safely(&module, visit, one, (&mut a, b.chunks_mut(0)));
        assert_refused(result, "argument 2 has chunks of no elements");
        let huge = Grid::new((1 << 30, 1 << 15, 1 << 15), 16);
        assert_refused(
            run_safely(&module, trespass, huge, (&mut a, 0)),
            "2^63 threads",
        );

        let mut sums = device.buffer(Space::Device, 1)?;
        let mut count = |shared, space, len| {
            let args = (
                &a,
                SharedLen(1),
                SharedLen(shared),
                &mut b,
                &mut buffer(space, len)?,
                &mut sums,
            );
            run_safely(&module, histogram, one, args)
        };
        assert_refused(
            count(1 << 20, Space::Device, 1),
            "4194320 bytes of shared memory",
        );
        assert_refused(
            count(usize::MAX, Space::Device, 1),
            "bytes of shared memory",
        );
        assert_refused(count(4, Space::Pinned, 1), "argument 5 is for atomics");
        assert_refused(count(4, Space::Device, 0), "parameter 5 is a reference");
        count(4, Space::Device, 1)
    });
}

#[test]
fn a_module_has_only_the_kernels_that_were_chosen() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let module = heap.load(&image.only(const { &[sum_next.name()] }))?;
        let (vecs, mut sum) = (
            module.vec_buffer_from(&[0, 2], &[3, 4])?,
            device.buffer(Space::Device, 1)?,
        );
        run_safely(&module, sum_next, Grid::new(1, 1), (&vecs, &mut sum))?;
        assert_eq!(sum.to_vec()?, [7]);
        assert!(matches!(module.kernel(visit), Err(Error::LeftOut("visit"))));
        Ok(())
    });
}

#[test]
fn only_the_same_safe_function_has_a_safe_launch() {
    on_each_device(|device, image| {
        let (module, one) = (device.load(image)?, Grid::new(1, 1));
        let mut out = device.buffer(Space::Device, 1)?;
        let by_hand = slabheap::Signature::<(u32, slabheap::OutSpan<u32>)>::new("remember");
        for result in [
            run_safely(&module, services::trust, one, (1,)),
            run_safely(&module, impostor::remember, one, (1, &mut out)),
            run_safely(&module, by_hand, one, (1, &mut out)),
        ] {
            assert!(matches!(result, Err(Error::NotSafe { .. })), "{result:?}");
        }
        run(&module, services::trust, (1, 1), (1,))
    });
}

#[test]
fn statics_are_not_followed_into_a_heap_that_has_been_reset() {
    on_each_device(|device, image| {
        let (mut heap, one) = (device.heap(1 << 20)?, Grid::new(1, 1));
        let (module, mut first) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        run_safely(&module, remember, one, (5, &mut first))?;
        run_safely(&module, remember, one, (6, &mut first))?;
        heap.reset()?;
        assert_refused(
            run_safely(&module, remember, one, (7, &mut first)),
            "load the module again",
        );
        assert_eq!(first.to_vec()?, [5]);
        run_safely(&heap.load(image)?, remember, one, (8, &mut first))?;
        assert_eq!(first.to_vec()?, [8]);
        Ok(())
    });
}
