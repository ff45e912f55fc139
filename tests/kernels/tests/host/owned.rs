//! Buffers of `Vec`s and of `Box`es.

use std::fmt::Debug;

use bytemuck::Pod;
use slabheap::{Device, Error, Flat, Grid, Image, Instance, Result, Space, VecSpan};
use slabheap_test_kernels::safe::{fell, look_up, plant, push, sum_next};

use crate::{on_each_device, run_safely};

const NEVER: usize = usize::MAX;

/// Fills vectors from the host, pushes onto them twice, reads them back and drops them.
fn round_trip<T: Pod + PartialEq + Debug>(
    device: &Device,
    image: &Image,
    of: fn(u8) -> T,
) -> Result<()>
where
    push: Instance<T, Params = (VecSpan<T>, T, usize)>,
{
    let (heap, mut random) = (device.checked_heap(16 << 20)?, fastrand::Rng::with_seed(1));
    let module = heap.load(image)?;
    for count in [0, 1, 256, 300] {
        // Most are short or empty, and one is longer than a grid has threads.
        let len = |i| if i == 77 { 9000 } else { i % 3 * (i % 7) };
        let mut vec = |i| Vec::from_iter((0..len(i)).map(|_| of(random.u8(..))));
        let mut expected = Vec::from_iter((0..count).map(&mut vec));
        let Flat { offsets, values } = expected.iter().cloned().collect();
        let mut vecs = module.vec_buffer_from(&offsets, &values)?;
        for (value, grid) in [(of(1), Grid::new(2, 40)), (of(2), Grid::new(5, 64))] {
            run_safely(&module, push.of::<T>(), grid, (&mut vecs, value, NEVER))?;
            (expected.iter_mut().zip(0..)).for_each(|(vec, i)| vec.extend(vec![value; i % 5]));
        }
        assert!(vecs.read()?.iter().eq(&expected), "{count} vectors");
    }
    heap.check_empty()
}

#[test]
fn vectors_of_any_element_go_from_the_host_to_kernels_and_back() {
    on_each_device(|device, image| {
        round_trip(device, image, |n| n)?;
        round_trip(device, image, |n| u32::from(n) << 20 | 5)?;
        round_trip(device, image, |n| [n.into(), 7_u16, 9])?;
        round_trip(device, image, |n| [u64::MAX, n.into()])
    });
}

#[test]
fn more_vectors_than_threads_are_read_by_kernels_and_by_the_host() {
    on_each_device(|device, image| {
        let heap = device.heap(16 << 20)?;
        let (module, grid, count) = (heap.load(image)?, Grid::new(4, 64), 9000);
        let (mut vecs, mut sums) = (
            module.vec_buffer(count)?,
            device.buffer(Space::Device, count)?,
        );
        run_safely(&module, push.of::<u32>(), grid, (&mut vecs, 3, NEVER))?;
        run_safely(&module, sum_next, grid, (&vecs, &mut sums))?;
        assert!(
            sums.to_vec()?
                .into_iter()
                .eq((1..=count as u32).map(|i| i % 5 * 3))
        );
        assert_eq!(vecs.read()?, (0..count).map(|i| vec![3; i % 5]).collect());
        vecs.clear()?;
        assert_eq!(
            (heap.stats()?.live_blocks, vecs.read()?.values.len()),
            (0, 0)
        );
        Ok(())
    });
}

#[test]
fn a_thread_that_panics_leaves_its_vector_empty() {
    on_each_device(|device, image| {
        let heap = device.checked_heap(1 << 20)?;
        let module = heap.load(image)?;
        let mut vecs = module.vec_buffer_from(&[0, 1, 2], &[8, 9_u32])?;
        let failed = run_safely(
            &module,
            push.of::<u32>(),
            Grid::new(1, 1),
            (&mut vecs, 3, 1),
        );
        assert!(matches!(failed, Err(Error::Kernel(_))), "{failed:?}");
        assert_eq!(vecs.read()?, [vec![8], vec![]].into_iter().collect());
        drop(vecs);
        heap.check()
    });
}

#[test]
fn vectors_that_cannot_be_made_are_an_error_and_leak_nothing() {
    on_each_device(|device, image| {
        let heap = device.heap(1 << 20)?;
        let module = heap.load(image)?;
        for (offsets, bad) in [
            (&[][..], 0),
            (&[1, 2], 0),
            (&[0, 3, 2], 2),
            (&[0, 1, 1], 2),
            (&[0, 9], 1),
        ] {
            let error = module.vec_buffer_from(offsets, &[7_u8, 8]).unwrap_err();
            assert!(
                matches!(error, Error::BadOffsets { index, .. } if index == bad),
                "{error}"
            );
        }
        let error = module
            .vec_buffer_from(&[0, 9, 2 << 20], &vec![0_u8; 2 << 20])
            .unwrap_err();
        assert!(matches!(error, Error::HeapFull { .. }), "{error}");
        assert_eq!(heap.stats()?.live_blocks, 0);
        let error = device
            .load(image)?
            .vec_buffer_from(&[0, 1], &[7_u8])
            .unwrap_err();
        assert!(error.to_string().contains("no heap"), "{error}");
        Ok(())
    });
}

#[test]
fn collections_stay_with_their_module_and_keep_its_heap_from_a_reset() {
    on_each_device(|device, image| {
        let mut heap = device.heap(1 << 20)?;
        let (module, other) = (heap.load(image)?, heap.load(image)?);
        let (mut vecs, roots) = (
            module.vec_buffer_from(&[0, 1], &[8_u32])?,
            module.box_buffer(1, fell)?,
        );
        let refused = run_safely(
            &other,
            push.of::<u32>(),
            Grid::new(1, 1),
            (&mut vecs, 3, NEVER),
        );
        assert!(
            matches!(refused, Err(Error::BadArgument { position: 1, .. })),
            "{refused:?}"
        );
        assert!(matches!(heap.reset(), Err(Error::HeapInUse(2))));
        drop((module, roots));
        assert_eq!(vecs.read()?.values, [8]);
        drop(vecs);
        heap.reset()
    });
}

#[test]
fn threads_build_trees_together_and_dropping_the_roots_frees_them() {
    on_each_device(|device, image| {
        let (heap, mut random) = (device.checked_heap(4 << 20)?, fastrand::Rng::with_seed(2));
        let (module, grid) = (heap.load(image)?, Grid::new(3, 64));
        let keys = Vec::from_iter((0..600).map(|_| random.u32(..200)));
        let (roots, on_device) = (
            module.box_buffer(9, fell)?,
            device.buffer_from(Space::Device, &keys)?,
        );
        let mut counts = device.buffer(Space::Device, 220)?;
        run_safely(&module, plant, grid, (&on_device, &roots))?;
        run_safely(&module, look_up, grid, (&roots, &mut counts))?;
        let expected = (0..220).map(|key| keys.iter().filter(|&&it| it == key).count() as u32);
        assert_eq!(counts.to_vec()?, Vec::from_iter(expected));
        drop(roots);
        heap.check_empty()
    });
}
