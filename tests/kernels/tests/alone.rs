//! Tests that need a process to themselves.

use std::process::Command;

use slabheap::{Backend, Error, Grid};
use slabheap_test_kernels::faults::scribble;

#[test]
#[ignore = "needs a GPU, and loses its context"]
fn a_real_fault_names_the_kernel_and_the_lost_context() -> slabheap::Result<()> {
    let device = slabheap_test::device();
    assert_ne!(device.backend(), Backend::Cpu, "this needs a GPU");
    let module = device.load(&slabheap_test::image(env!("CARGO_MANIFEST_DIR"), &device))?;
    let stream = device.stream()?;
    // SAFETY: nothing is mapped there, so the GPU stops the kernel.
    unsafe {
        module
            .kernel(scribble)?
            .launch(&stream, Grid::new(1, 1), (8,))
    }?;
    let error = stream.synchronize().unwrap_err();
    assert!(matches!(error, Error::ContextLost { .. }), "{error}");
    assert!(
        error
            .to_string()
            .contains("kernel `scribble`, and its context is lost"),
        "{error}"
    );
    Ok(())
}

mod child {
    #[test]
    #[ignore = "the test below runs it"]
    fn leak() {
        let test = slabheap_test::Test::new(slabheap_test::kernels!(), "leak");
        // SAFETY: that kernel is safe.
        unsafe { test.run() };
    }

    #[test]
    #[ignore = "the test below runs it"]
    fn unlucky() {
        let test = slabheap_test::Test::new(slabheap_test::kernels!(), "come_second");
        // SAFETY: that kernel is safe.
        unsafe { test.blocks(8).seeds(99).run() };
    }
}

#[test]
fn the_environment_chooses_the_back_end_and_the_seed() {
    let mut cases = vec![
        (
            "cpu",
            "41",
            "to replay: SLABHEAP_BACKEND=cpu SLABHEAP_SEED=41",
        ),
        ("cpu", "x", "SLABHEAP_SEED is not a number"),
        ("metal", "0", "not cuda, hip or cpu"),
    ];
    for (name, backend) in [("cuda", Backend::Cuda), ("hip", Backend::Hip)] {
        cases.extend(
            backend
                .device_count()
                .is_err()
                .then_some((name, "0", "is not there")),
        );
    }
    for (backend, seed, expected) in cases {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "child::leak"])
            .envs([("SLABHEAP_BACKEND", backend), ("SLABHEAP_SEED", seed)])
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(
            !output.status.success() && text.contains(expected),
            "{text}"
        );
    }
}

#[test]
fn many_seeds_report_the_first_that_fails() {
    let first_from = |seed: u64| -> u64 {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "child::unlucky"])
            .env("SLABHEAP_BACKEND", "cpu")
            .env("SLABHEAP_SEED", seed.to_string())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let (_, rest) = text.split_once("SLABHEAP_SEED=").expect(&text);
        rest.lines().next().unwrap().parse().unwrap()
    };
    let first = first_from(0);
    assert!(
        first > 0,
        "the first seed must pass for this to show anything"
    );
    assert_eq!((first_from(1), first_from(first)), (first, first));
    assert!(first_from(first + 1) > first);
}
