//! Each fault that the checked heap finds, planted.

use slabheap::{Cause, CheckedHeap, Error, Misuse, MisuseKind, Module, Result, Site, Space};
use slabheap_test_kernels::faults::{SIZE, release, scribble, take};

use crate::panics::failure;
use crate::{on_each_device, run};

/// A checked heap with one live block.
struct Planted {
    heap: CheckedHeap,
    module: Module,
    address: u64,
}

fn with_a_block(test: impl Fn(&Planted) -> Result<()>) {
    on_each_device(|device, image| {
        let heap = device.checked_heap(4 << 20)?;
        // Or the CPU back end would stop each write before the heap could find it.
        let module = heap.load(&image.without_sanitizer())?;
        let mut address = device.buffer(Space::Device, 1)?;
        run(&module, take, (3, 40), (87, &mut address))?;
        let address = address.to_vec()?[0];
        test(&Planted {
            heap,
            module,
            address,
        })
    });
}

impl Planted {
    fn write(&self, offset: i64) -> Result<()> {
        run(
            &self.module,
            scribble,
            (1, 1),
            (self.address.wrapping_add_signed(offset),),
        )
    }

    fn free(&self) -> Result<()> {
        run(&self.module, release, (1, 1), (self.address, SIZE, 0))
    }

    /// Checks that the host or a kernel has found `kind` on the block, and nothing else.
    #[track_caller]
    fn expect(&self, outcome: Result<()>, kind: MisuseKind) {
        let misuse = only_misuse(outcome);
        let origin = Site {
            kernels: vec!["take"],
            block: 2,
            thread: 7,
        };
        assert_eq!(
            (
                misuse.kind,
                misuse.address,
                misuse.size,
                misuse.allocated_by.clone()
            ),
            (kind, self.address, SIZE as u64, Some(origin))
        );
        let text = format!(
            "21 bytes at {:#x}, allocated by thread 7 of block 2 of `take`",
            self.address
        );
        assert!(misuse.to_string().ends_with(&text), "{misuse}");
    }
}

#[track_caller]
fn only_misuse(outcome: Result<()>) -> Misuse {
    match outcome {
        Err(Error::Misuse(mut found)) if found.len() == 1 => found.remove(0),
        other => match failure(other).cause {
            Cause::Misuse(misuse) => misuse,
            cause => panic!("{cause}"),
        },
    }
}

#[test]
fn proper_use_is_no_fault() {
    with_a_block(|it| {
        it.write(0).and(it.write(SIZE as i64 - 1))?;
        it.heap.check()?;
        it.free()?;
        it.heap.check_empty()
    });
}

#[test]
fn a_write_just_outside_is_found_by_the_host_and_by_the_free() {
    use MisuseKind::{Overrun, Underrun};
    let end = SIZE as i64;
    for (offset, kind) in [
        (end, Overrun),
        (end + 31, Overrun),
        (-1, Underrun),
        (-32, Underrun),
    ] {
        with_a_block(|it| {
            it.write(offset)?;
            it.expect(it.heap.check(), kind);
            it.expect(it.free(), kind);
            Ok(())
        });
    }
}

#[test]
fn a_write_after_free_is_found_by_the_host() {
    with_a_block(|it| {
        it.free().and(it.write(20))?;
        it.expect(it.heap.check(), MisuseKind::WriteAfterFree);
        Ok(())
    });
}

#[test]
fn a_write_after_free_is_found_before_the_block_is_reused() {
    with_a_block(|it| {
        it.free().and(it.write(0))?;
        let mut other = it.module.device().buffer(Space::Device, 1)?;
        run(&it.module, take, (1, 1), (0, &mut other))?;
        let churn = run(
            &it.module,
            release,
            (1, 1),
            (other.to_vec()?[0], SIZE, 5000),
        );
        it.expect(churn, MisuseKind::WriteAfterFree);
        Ok(())
    });
}

#[test]
fn a_double_free_is_found() {
    with_a_block(|it| {
        it.free()?;
        it.expect(it.free(), MisuseKind::DoubleFree);
        it.heap.check_empty()
    });
}

#[test]
fn of_threads_that_free_one_block_at_once_all_but_one_fail() {
    with_a_block(|it| {
        let failure = failure(run(&it.module, release, (2, 20), (it.address, SIZE, 0)));
        assert_eq!(failure.failed_threads, 39);
        it.expect(Err(Error::Kernel(failure.into())), MisuseKind::DoubleFree);
        Ok(())
    });
}

#[test]
fn a_leak_is_found() {
    with_a_block(|it| {
        it.expect(it.heap.check_empty(), MisuseKind::Leak);
        Ok(())
    });
}

#[test]
fn a_free_of_another_size_or_of_no_block_is_found() {
    with_a_block(|it| {
        let free = |address, size| run(&it.module, release, (1, 1), (address, size, 0));
        it.expect(free(it.address, SIZE + 1), MisuseKind::BadFree);
        for address in [it.address + 16, 0x1000] {
            let misuse = only_misuse(free(address, SIZE));
            assert_eq!(
                (misuse.kind, misuse.address),
                (MisuseKind::BadFree, address)
            );
        }
        it.free()
    });
}
