//! Builds and runs a kernel crate that uses `amdgpu-device-libs`.

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use slabheap::{Backend, Device, Grid, Image, Space};
use slabheap_build::Target;
use xshell::{Shell, cmd};

use crate::Bench;
use crate::runs::StandIn;

/// Names a code object, which this program then [launches](launch) in place of running the tests.
/// A process cannot change its own library path.
pub const CODE_OBJECT: &str = "SLABHEAP_LAUNCH";

pub fn amdgpu_device_libs_takes_the_heap(bench: &Bench) -> Result<()> {
    // A build for the host has no reason to download what only the GPU needs.
    let (shell, cargo) = (Shell::new()?, env!("CARGO"));
    cmd!(
        shell,
        "{cargo} fetch --quiet --locked --target amdgcn-amd-amdhsa"
    )
    .quiet()
    .run()?;
    let work_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("slabheap");
    let target = Target::Amdgpu(bench.target.name.into());
    let object = slabheap_build::compile_image("examples/amdgpu-rs".as_ref(), &target, &work_dir)?;

    let stand_in = StandIn::new(bench)?;
    let file = stand_in.dir.path().join("kernels");
    fs::write(&file, object)?;
    let child = shell.cmd(env::current_exe()?).env(CODE_OBJECT, file);
    Ok(child.envs(stand_in.variables).quiet().run()?)
}

pub fn launch(code_object: &Path) -> Result<()> {
    let objects = vec![("gfx942", &*fs::read(code_object)?.leak())].leak();
    // SAFETY: the builder made it, from the crate whose signature is used below.
    let image = unsafe { Image::new(None, objects, &[]) };
    let device = Device::open(Backend::Hip, 0)?;
    let heap = device.heap(4 << 20)?;
    let kernel = heap
        .load(&image)?
        .kernel(amdgpu_rs_kernels::middle_divisors)?;
    let mut middles = device.buffer::<u32>(Space::Device, 300)?;
    // SAFETY: there is an entry for each thread.
    unsafe { kernel.launch(&device.default_stream(), Grid::new(3, 100), (&mut middles,)) }?;

    for (middle, number) in middles.to_vec()?.into_iter().zip(1u32..) {
        let expected = (1..).find(|&d| number.is_multiple_of(d) && d * d >= number);
        ensure!(Some(middle) == expected, "{number} got {middle}");
    }
    ensure!(heap.stats()?.live_blocks == 0, "blocks are left");
    Ok(heap.check()?)
}
