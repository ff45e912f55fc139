//! What `slabheap export` writes, as far as it can be checked with no nvcc and no GPU.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use slabheap::{Device, Heap, Simulation, Space};
use slabheap_export::{DESCRIPTOR_BYTES, SIZES, slabheap_clear, slabheap_initialise};
use xshell::{Shell, cmd};

const PTX: Option<&str> = include!(concat!(env!("OUT_DIR"), "/slabheap_export.rs"));

fn main() -> Result<ExitCode> {
    let (no_ptx, no_ptxas) = (PTX.is_none(), slabheap_build::find_ptxas()?.is_none());
    macro_rules! trial {
        ($test:ident) => {
            Trial::test(stringify!($test), || {
                Ok($test().map_err(|error| format!("{error:#}"))?)
            })
        };
    }
    let trials = vec![
        trial!(set_up_makes_the_heap_that_the_host_makes),
        trial!(a_failure_names_its_cause),
        trial!(the_ptx_assembles_and_defines_what_the_header_declares)
            .with_ignored_flag(no_ptx || no_ptxas),
    ];
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn set_up_makes_the_heap_that_the_host_makes() -> Result<()> {
    const PARTS: u32 = 7;
    let device = Device::simulated(Simulation::default());
    let multiprocessors = device.multiprocessors();
    for size in [*SIZES.start(), (40 << 20) + 8] {
        let mut memory = device.buffer::<u8>(Space::Managed, size as usize)?;
        memory.fill(0xAB)?;
        let start = memory.as_mut_slice()?.as_mut_ptr().cast();
        // SAFETY: the memory is idle and of that size, and every part is cleared first.
        unsafe {
            (0..PARTS).for_each(|part| slabheap_clear(start, size, multiprocessors, part, PARTS));
            slabheap_initialise(start, size, multiprocessors);
        }
        let exported = memory.to_vec()?;

        memory.fill(0xAB)?;
        let heap = Heap::within(memory, DESCRIPTOR_BYTES..size as usize)?;
        // SAFETY: all of the memory was filled.
        let native = unsafe { heap.memory() }.to_vec()?;
        ensure!(
            exported[DESCRIPTOR_BYTES..] == native[DESCRIPTOR_BYTES..],
            "the heaps of {size} bytes differ"
        );
    }
    Ok(())
}

/// A bundle says where the binary is now.
fn slabheap() -> std::ffi::OsString {
    env::var_os("CARGO_BIN_EXE_slabheap").unwrap_or(env!("CARGO_BIN_EXE_slabheap").into())
}

fn a_failure_names_its_cause() -> Result<()> {
    let (shell, slabheap, file) = (Shell::new()?, slabheap(), tempfile::NamedTempFile::new()?);
    let export = cmd!(shell, "{slabheap} export").arg(file.path());
    let output = export.ignore_status().output()?;
    let stderr = String::from_utf8(output.stderr)?;
    let cause = PTX.map_or("slabheap setup".into(), |_| file.path().to_string_lossy());
    ensure!(
        output.status.code() == Some(2) && stderr.contains(&*cause),
        "{stderr}"
    );
    Ok(())
}

fn the_ptx_assembles_and_defines_what_the_header_declares() -> Result<()> {
    let (shell, slabheap, dir) = (Shell::new()?, slabheap(), tempfile::tempdir()?);
    shell.change_dir(dir.path());
    cmd!(shell, "{slabheap} export new/dir").read()?;
    let ptxas = slabheap_build::find_ptxas()?.context("ptxas is not installed")?;
    cmd!(
        shell,
        "{ptxas} --compile-only -arch sm_90 new/dir/slabheap.ptx"
    )
    .read()?;

    let ptx = shell.read_file("new/dir/slabheap.ptx")?;
    ensure!(!ptx.contains(".extern"), "the PTX has an undefined symbol");
    let header = shell.read_file("new/dir/slabheap.cuh")?;
    let mut declared = 0;
    for declaration in header.split("__device__ ").skip(1) {
        let (head, parameters) = declaration.split_once('(').context("no parameters")?;
        let name = head.rsplit(' ').next().context("no name")?;
        let count = parameters
            .split(')')
            .take(1)
            .flat_map(|list| list.split(','))
            .count();
        let has = |index| ptx.contains(&format!(" {name}_param_{index}"));
        ensure!(
            has(count - 1) && !has(count),
            "no {name} with {count} parameters"
        );
        declared += 1;
    }
    ensure!(declared == 6, "the header declares {declared} functions");
    Ok(())
}
