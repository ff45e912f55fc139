//! The host's side of HIP: runtimes that are old or idle, faults, pools and registered memory.

use std::ffi::{c_int, c_uint};
use std::process::Output;
use std::{env, fs, ptr};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use slabheap::raw::Handle;
use slabheap::{AddressInfo, Backend, Device, Error, Grid, Owner, Pool, Space};
use slabheap_device::write::Pattern;
use slabheap_kernels::write::write_fill;
use xshell::{Shell, cmd};

use crate::runs::{LIBRARY, StandIn};
use crate::{Bench, KERNELS, Test, tests};

pub const TESTS: &[Test] = tests![
    rocm_5_is_refused_only_if_it_has_a_device,
    a_fault_loses_the_context_on_rocm_7,
    a_fault_aborts_rocm_6_after_naming_the_kernel,
    pool_calls_on_the_null_stream_reach_our_device,
    a_refusal_takes_back_what_the_pool_keeps,
    registered_memory_has_its_bounds,
];

/// Names one of [`PROGRAMS`], which this program then runs in place of the tests. A process cannot
/// change its own library path.
pub const PROGRAM: &str = "SLABHEAP_DRIVER_PROGRAM";

type Program = (&'static str, fn(&Device) -> Result<()>);
const PROGRAMS: &[Program] = tests![fault, null_stream, refusal, registered];

/// Runs a program on the second device, whose context is not the thread's.
pub fn run(name: &str) -> Result<()> {
    let program = PROGRAMS.iter().find(|program| program.0 == name);
    program.context("no such program")?.1(&Device::open(Backend::Hip, 1)?)
}

fn on_stand_in(bench: &Bench, program: &str, settings: &[(&str, &str)]) -> Result<Output> {
    let (shell, stand_in) = (Shell::new()?, StandIn::new(bench)?);
    // For any core file.
    shell.change_dir(stand_in.dir.path());
    let child = shell.cmd(env::current_exe()?).env(PROGRAM, program);
    let child = child
        .envs(stand_in.variables)
        .envs(settings.iter().copied());
    Ok(child.ignore_status().output()?)
}

fn passes(bench: &Bench, program: &str, settings: &[(&str, &str)]) -> Result<()> {
    let output = on_stand_in(bench, program, settings)?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8(output.stderr)?
    );
    Ok(())
}

fn rocm_5_is_refused_only_if_it_has_a_device(_: &Bench) -> Result<()> {
    let (shell, dir) = (Shell::new()?, tempfile::tempdir()?);
    let (source, library) = (dir.path().join("hip.rs"), dir.path().join(LIBRARY));
    let slabheap = env!("CARGO_BIN_EXE_slabheap");
    for (count, status, expected) in [(0, 100, "simulated GPU"), (1, 0, "install ROCm 6 or 7")] {
        let code = format!(
            "#[no_mangle] extern \"C\" fn hipGetDeviceCount(count: &mut i32) -> i32 {{ *count = {count}; {status} }}"
        );
        fs::write(&source, code)?;
        cmd!(shell, "rustc --crate-type cdylib {source} -o {library}")
            .quiet()
            .run()?;
        let output = cmd!(shell, "{slabheap} devices")
            .env("LD_LIBRARY_PATH", dir.path())
            .env("CUDA_VISIBLE_DEVICES", "-1")
            .ignore_status()
            .output()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(text.contains(expected), "{text}");
    }
    Ok(())
}

fn a_fault_loses_the_context_on_rocm_7(bench: &Bench) -> Result<()> {
    passes(bench, "fault", &[])
}

fn a_fault_aborts_rocm_6_after_naming_the_kernel(bench: &Bench) -> Result<()> {
    let output = on_stand_in(bench, "fault", &[("STAND_IN_VERSION", "60342134")])?;
    let text = String::from_utf8(output.stderr)?;
    ensure!(
        output.status.to_string().contains("SIGABRT")
            && text.contains("newest first: `write_fill`\nMemory access fault"),
        "{}: {text}",
        output.status
    );
    Ok(())
}

fn fault(device: &Device) -> Result<()> {
    let fill = device.load(&KERNELS)?.kernel(write_fill)?;
    let arguments = (ptr::without_provenance_mut(4096), 1, Pattern::positional(0));
    // SAFETY: nothing is mapped there, so the GPU stops the kernel.
    unsafe { fill.launch(&device.default_stream(), Grid::new(1, 1), arguments) }?;
    let outcome = device.synchronize();
    ensure!(
        matches!(&outcome, Err(Error::ContextLost { kernels, .. }) if kernels == &["write_fill"]),
        "{outcome:?}"
    );
    ensure!(
        Device::open(Backend::Hip, 0).is_err(),
        "the other device still works"
    );
    Ok(())
}

fn pool_calls_on_the_null_stream_reach_our_device(bench: &Bench) -> Result<()> {
    passes(bench, "null_stream", &[])
}

fn null_stream(device: &Device) -> Result<()> {
    // SAFETY: every context has a null stream.
    let stream = unsafe { device.stream_from_raw(Handle::default(), ()) };
    ensure!(stream.buffer::<u8>(3)?.to_vec()? == [0; 3]);
    ensure!(
        device.usage(Space::PooledDevice).bytes == 0,
        "the free failed"
    );
    Ok(())
}

fn a_refusal_takes_back_what_the_pool_keeps(bench: &Bench) -> Result<()> {
    passes(bench, "refusal", &[])
}

fn refusal(device: &Device) -> Result<()> {
    let eighths =
        |space, count| device.buffer_with_capacity::<u8>(space, device.total_memory() / 8 * count);
    drop(eighths(Space::PooledDevice, 5)?);
    drop(eighths(Space::PooledDevice, 6)?);
    drop(eighths(Space::Device, 7)?);
    ensure!(device.pool_usage(Pool::Device)?.reserved == 0);
    Ok(())
}

fn registered_memory_has_its_bounds(bench: &Bench) -> Result<()> {
    passes(bench, "registered", &[])?;
    passes(bench, "registered", &[("STAND_IN_HMM", "false")])
}

fn registered(device: &Device) -> Result<()> {
    type Register = unsafe extern "C" fn(u64, usize, c_uint) -> c_int;
    let start = vec![5u8; 8192].leak().as_mut_ptr() as u64;
    // SAFETY: the library is already open, the signature is HIP's, and the memory is never freed.
    let status =
        unsafe { Library::new(LIBRARY)?.get::<Register>("hipHostRegister")?(start, 8192, 0) };
    let info = device.address_info(start + 100)?;
    let expected = AddressInfo::Pinned(Owner {
        device: 0,
        allocation: start..start + 8192,
    });
    ensure!(status == 0 && info == expected, "{info:x?}");

    // SAFETY: as above, and nothing else uses it.
    let adopted = unsafe { device.buffer_from_raw::<u8>(start + 8190, 2, ()) };
    if device.capabilities().managed_memory {
        ensure!(adopted?.to_vec()? == [5, 5]);
    } else {
        ensure!(
            matches!(adopted, Err(Error::ForeignMemory { .. })),
            "{adopted:?}"
        );
    }
    Ok(())
}
