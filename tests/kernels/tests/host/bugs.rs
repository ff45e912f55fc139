//! Each planted bug is found and its lines are named, and its mended twin passes.

use std::fs;

use slabheap::{Access, Device, Error, Fault, Memory, Module, Result, Simulation, Space};
use slabheap_test_kernels::bugs::{checks, races, wild};

use crate::panics::{failure, message};
use crate::{on_each_device, run, start};

/// Runs `test` with the bug still in.
fn planted(seed: u64, test: impl Fn(&Module, bool) -> Result<()>) -> Result<()> {
    let device = Device::simulated(Simulation {
        seed,
        ..Simulation::default()
    });
    let image = slabheap_test::image(slabheap_test::kernels!(), &device);
    test(&device.checked_heap(1 << 20)?.load(&image)?, false)
}

fn passes_when_mended(test: impl Fn(&Module, bool) -> Result<()>) {
    on_each_device(|device, image| {
        let heap = device.checked_heap(1 << 20)?;
        test(&heap.load(image)?, true)?;
        heap.check_empty()
    });
}

/// The fault of each of several seeds, which must all find one.
fn faults(test: impl Fn(&Module, bool) -> Result<()>) -> impl Iterator<Item = Fault> {
    passes_when_mended(&test);
    (0..4).map(move |seed| match planted(seed, &test) {
        Err(Error::Simulation(fault)) => {
            println!("{fault}");
            fault
        }
        other => panic!("seed {seed} found no fault: {other:?}"),
    })
}

/// Checks that the comment on each access's line has its action.
fn check_lines(accesses: &[Access]) {
    for access in accesses {
        let place = Vec::from_iter(access.source.as_ref().expect("a line").rsplitn(3, ':'));
        let (text, number) = (
            fs::read_to_string(place[2]).unwrap(),
            place[1].parse::<usize>(),
        );
        let line = text.lines().nth(number.unwrap() - 1).unwrap();
        let marks = line.split_once("// ").map_or("", |(_, marks)| marks);
        assert!(marks.contains(access.action), "{access}: {line}");
    }
}

fn races_in(expected: Memory, test: impl Fn(&Module, bool) -> Result<()>) {
    for fault in faults(test) {
        let Fault::Race {
            memory, accesses, ..
        } = fault
        else {
            panic!("no race: {fault}");
        };
        assert_eq!(memory, expected);
        check_lines(&*accesses);
    }
}

fn is_wild(expected: &str, lines: usize, test: impl Fn(&Module, bool) -> Result<()>) {
    for fault in faults(test) {
        let Fault::WildAccess {
            target, accesses, ..
        } = fault
        else {
            panic!("no wild access: {fault}");
        };
        assert!(target.starts_with(expected), "{target}");
        assert_eq!(accesses.len(), lines);
        check_lines(&accesses);
    }
}

#[test]
fn tests_have_debug_assertions_and_overflow_checks() {
    for (kernel, expected) in [
        (checks::assert_in_debug, "assertion failed: mended"),
        (checks::subtract, "attempt to subtract with overflow"),
    ] {
        on_each_device(|device, image| {
            let module = device.load(image)?;
            assert_eq!(
                message(failure(run(&module, kernel, (1, 1), (false,)))),
                expected
            );
            run(&module, kernel, (1, 1), (true,))
        });
    }
}

#[test]
fn two_writes_to_a_buffer_race() {
    races_in(Memory::Global, |module, mended| {
        let mut count = module.device().buffer(Space::Device, 1)?;
        run(module, races::count_threads, (2, 1), (mended, &mut count))
    });
}

#[test]
fn a_missing_barrier_is_a_race() {
    races_in(Memory::Shared, |module, mended| {
        run(module, races::mirror, (20, 64), (mended,))
    });
}

#[test]
fn a_relaxed_that_should_acquire_is_a_race() {
    races_in(Memory::Heap, |module, mended| {
        run(module, races::hand_over, (2, 3), (mended,))
    });
}

#[test]
fn two_streams_race_unless_an_event_orders_them() {
    races_in(Memory::Global, |module, mended| {
        // Kernels on a checked heap run one at a time.
        let device = module.device();
        let image = slabheap_test::image(slabheap_test::kernels!(), device);
        let kernel = device.load(&image)?.kernel(races::increment)?;
        let (first, second, event) = (device.stream()?, device.stream()?, device.event()?);
        let numbers = device.buffer::<u32>(Space::Device, 1)?;
        // The host would order launches that were given the buffer itself.
        let address = numbers.address() as *mut u32;
        device.synchronize()?;
        start(&kernel, &first, (address,))?;
        if mended {
            first.record(&event)?;
            second.wait(&event)?;
        }
        start(&kernel, &second, (address,))?;
        device.synchronize()?;
        assert_eq!(numbers.to_vec()?, [2]);
        Ok(())
    });
}

#[test]
fn threads_switch_at_cores_atomics() {
    let test = |module: &Module, mended| run(module, races::insert, (1, 64), (mended,));
    passes_when_mended(test);
    let lost = (0..30).filter_map(|seed| planted(seed, test).err());
    let lost = Vec::from_iter(lost.map(|error| message(failure::<()>(Err(error)))));
    assert!(lost.len() >= 25, "only {} seeds of 30 fail", lost.len());
    assert!(lost.iter().all(|it| it == "a node is lost"), "{lost:?}");
}

#[test]
fn a_write_past_a_buffer_is_wild() {
    is_wild(
        "past the end of a buffer of 400 bytes",
        1,
        |module, mended| {
            let mut numbers = module.device().buffer(Space::Device, 100)?;
            run(
                module,
                wild::past_a_buffer,
                (2, 32),
                (mended, &mut numbers, 100),
            )
        },
    );
}

#[test]
fn other_wild_accesses_are_found() {
    for (kernel, expected, lines) in [
        (
            wild::past_a_shared_array,
            "past the end of a shared array of 252",
            1,
        ),
        (wild::past_a_block, "past the end of the 20 bytes", 2),
        (wild::after_free, "after free of the 4 bytes", 3),
        (wild::off_the_stack, "outside the locals", 1),
        (wild::through_null, "at 0x10, which is in no buffer", 1),
    ] {
        is_wild(expected, lines, |module, mended| {
            run(module, kernel, (2, 64), (mended,))
        });
    }
}
