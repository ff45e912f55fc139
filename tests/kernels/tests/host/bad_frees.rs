//! Bad frees on a plain heap, as a synchronisation reports them.

use slabheap::{Cause, Error, Space};
use slabheap_test_kernels::faults::{SIZE, free_on, panic_in, release, take};

use crate::panics::{failure, message};
use crate::{on_each_device, run, start};

#[test]
fn a_double_free_is_reported_once_and_stays_on_record() {
    on_each_device(|device, image| {
        let mut heap = device.heap(1 << 20)?;
        let (module, mut block) = (heap.load(image)?, device.buffer(Space::Device, 1)?);
        run(&module, take, (1, 1), (0, &mut block))?;
        let block = block.to_vec()?[0];
        run(&module, release, (1, 1), (block, SIZE, 0))?;

        let failure = failure(run(&module, release, (2, 20), (block, SIZE, 0)));
        assert!(matches!(failure.cause, Cause::BadFree { address } if address == block));
        assert_eq!(failure.failed_threads, 40);
        device.synchronize()?;
        assert!(matches!(
            heap.check(),
            Err(Error::BadFree { count: 40, .. })
        ));
        heap.forget_bad_frees()?;
        heap.check()
    });
}

#[test]
fn a_bad_free_on_a_parameter_names_its_thread_and_ends_none() {
    on_each_device(|device, image| {
        let (heap, other) = (device.heap(1 << 20)?, device.heap(1 << 20)?);
        for module in [device.load(image)?, other.load(image)?] {
            let mut survivors = device.buffer(Space::Device, 1)?;
            let outcome = run(
                &module,
                free_on,
                (3, 40),
                (&heap, 87, 0x1230, &mut survivors),
            );
            let text = failure(outcome).to_string();
            let expected =
                "thread 7 of block 2 of `free_on` freed 0x1230, which is not a live block";
            assert!(text.starts_with(expected), "{text}");
            assert_eq!(survivors.to_vec()?, [120]);
        }
        other.check()
    });
}

#[test]
fn neither_a_panic_nor_forgetting_hides_a_bad_free() {
    on_each_device(|device, image| {
        let (mut heap, stream) = (device.heap(1 << 20)?, device.stream()?);
        let module = heap.load(image)?;
        start(&module.kernel(release)?, &stream, (0x1230, SIZE, 0))?;
        start(&module.kernel(panic_in)?, &stream, (0, 2))?;
        assert_eq!(message(failure(heap.forget_bad_frees())), "0.");
        let cause = failure(stream.synchronize()).cause;
        assert!(matches!(cause, Cause::BadFree { address: 0x1230 }));
        heap.check()
    });
}
