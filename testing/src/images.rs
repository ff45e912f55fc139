//! Compiling a kernel crate while its tests run.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use slabheap::{Backend, Device, Image};
use slabheap_build::Target;

use crate::or_fail;
use crate::prune::keep_kernels;

/// `#[kernel_test]` starts the names of its kernels with this.
const TEST_PREFIX: &str = "slabheap_test_";

/// The kernels of the crate in `crate_dir`, with the heap's checks, for `device`. The crate is
/// compiled once a process.
///
/// # Panics
/// With the compiler's messages, if it does not compile.
#[track_caller]
pub fn image(crate_dir: &'static str, device: &Device) -> Image {
    or_fail(image_with(crate_dir, device, |name| {
        !name.starts_with(TEST_PREFIX)
    }))
}

/// As [`image`], with at least the named `kernels`. NVIDIA's driver compiles all that an image
/// holds, so a test of a large crate starts sooner with only the kernels that it launches.
///
/// # Panics
/// With the compiler's messages, if the crate does not compile.
#[track_caller]
pub fn image_of(crate_dir: &'static str, device: &Device, kernels: &[&str]) -> Image {
    or_fail(image_with(crate_dir, device, |name| {
        kernels.contains(&name)
    }))
}

/// An image with at least the `wanted` kernels.
pub(crate) fn image_with(
    crate_dir: &'static str,
    device: &Device,
    wanted: impl Fn(&str) -> bool,
) -> Result<Image> {
    static IMAGES: Mutex<Vec<(&str, Backend, Result<Image>)>> = Mutex::new(Vec::new());

    let mut images = IMAGES.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (crate_dir, device.backend());
    let known = images
        .iter()
        .position(|&(dir, backend, _)| (dir, backend) == key);
    let index = known.unwrap_or_else(|| {
        images.push((key.0, key.1, build(crate_dir.as_ref(), device)));
        images.len() - 1
    });
    let whole = *images[index]
        .2
        .as_ref()
        .map_err(|error| anyhow!("{error:#}"))?;
    drop(images);
    let ptx = whole.ptx().map(|ptx| &*keep_kernels(ptx, wanted).leak());
    // SAFETY: all that the remaining kernels use is as it was.
    Ok(unsafe { Image::new(ptx, whole.amdgcn(), whole.cpu()) })
}

fn build(crate_dir: &Path, device: &Device) -> Result<Image> {
    let code = |target: &Target| -> Result<&'static [u8]> {
        let Some(dir) = env::var_os("SLABHEAP_TEST_IMAGES") else {
            return Ok(compile(crate_dir, target)?.leak());
        };
        let file = Path::new(&dir).join(target.to_string());
        let code = fs::read(&file).with_context(|| format!("cannot read {}", file.display()));
        Ok(code?.leak())
    };
    let (mut ptx, mut amdgcn, mut cpu) = (None, Vec::new(), &[][..]);
    match device.backend() {
        Backend::Cuda => ptx = Some(str::from_utf8(code(&Target::Nvptx)?)?),
        Backend::Cpu => cpu = code(&Target::Cpu)?,
        Backend::Hip => {
            for target in Target::selected(Target::ALL)? {
                if let Target::Amdgpu(name) = &target {
                    amdgcn.push((&*name.clone().leak(), code(&target)?));
                }
            }
        }
    }
    // SAFETY: slabheap-build compiled the parts, now or for whoever set the variable.
    Ok(unsafe { Image::new(ptx, amdgcn.leak(), cpu) })
}

/// Compiles the kernel crate in `crate_dir` with its tests, within the target directory that holds
/// the running program.
pub fn compile(crate_dir: &Path, target: &Target) -> Result<Vec<u8>> {
    let program = env::current_exe()?;
    let mut ancestors = program.ancestors();
    // Cargo leaves this file in every target directory.
    let target_dir = ancestors.find(|dir| dir.join("CACHEDIR.TAG").exists());
    let work_dir = target_dir.unwrap_or("target".as_ref()).join("slabheap");
    let work_dir = std::path::absolute(work_dir)?;
    Ok(slabheap_build::compile_tests(crate_dir, target, &work_dir)?)
}
