//! Compiling a kernel crate while its tests run.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use slabheap::{Backend, Device, Image};
use slabheap_build::{Features, Target};

use crate::or_fail;

/// `#[kernel_test]` starts the names of its kernels with this.
const TEST_PREFIX: &str = "slabheap_test_";

/// A kernel crate, and the features to compile it with. [`kernels!`](crate::kernels) gives the one
/// that is being tested, and a directory converts to its crate with the default features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernels {
    /// The directory of its `Cargo.toml`.
    pub dir: &'static str,
    /// All the features that are on, `default` too, with commas between them.
    pub features: &'static str,
}

impl From<&'static str> for Kernels {
    fn from(dir: &'static str) -> Self {
        Self {
            dir,
            features: "default",
        }
    }
}

/// The [`Kernels`] of the package that is being tested, with the features that the test has.
#[macro_export]
macro_rules! kernels {
    () => {
        $crate::Kernels {
            dir: ::core::env!("CARGO_MANIFEST_DIR"),
            features: $crate::enabled_features!(),
        }
    };
}

/// The image of `kernels`, with the heap's checks, for `device`. The crate is compiled once a
/// process.
///
/// # Panics
/// With the compiler's messages, if it does not compile.
#[track_caller]
pub fn image(kernels: impl Into<Kernels>, device: &Device) -> Image {
    or_fail(whole_image(kernels.into(), device)).without(TEST_PREFIX)
}

/// As [`image`], with only the kernels that have these `names`. NVIDIA's driver compiles all
/// that an image holds, so a test of a large crate starts sooner with only those that it launches.
///
/// # Panics
/// With the compiler's messages, if the crate does not compile.
#[track_caller]
pub fn image_of(kernels: impl Into<Kernels>, device: &Device, names: &[&str]) -> Image {
    let names = Vec::from_iter(names.iter().map(|name| &*name.to_string().leak()));
    or_fail(whole_image(kernels.into(), device)).only(names.leak())
}

fn whole_image(kernels: Kernels, device: &Device) -> Result<Image> {
    static IMAGES: Mutex<Vec<(Kernels, Backend, Result<Image>)>> = Mutex::new(Vec::new());

    let mut images = IMAGES.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (kernels, device.backend());
    let known = images
        .iter()
        .position(|&(kernels, backend, _)| (kernels, backend) == key);
    let index = known.unwrap_or_else(|| {
        images.push((key.0, key.1, build(kernels, device)));
        images.len() - 1
    });
    (images[index].2.as_ref().copied()).map_err(|error| anyhow!("{error:#}"))
}

fn build(kernels: Kernels, device: &Device) -> Result<Image> {
    let code = |target: &Target| -> Result<&'static [u8]> {
        let Some(dir) = env::var_os("SLABHEAP_TEST_IMAGES") else {
            return Ok(compile_with(
                kernels.dir.as_ref(),
                &Features::exactly(kernels.features),
                target,
            )?
            .leak());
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
    compile_with(crate_dir, &Features::default(), target)
}

/// As [`compile`], with other features than the default ones.
pub fn compile_with(crate_dir: &Path, features: &Features, target: &Target) -> Result<Vec<u8>> {
    let program = env::current_exe()?;
    let mut ancestors = program.ancestors();
    // Cargo leaves this file in every target directory.
    let target_dir = ancestors.find(|dir| dir.join("CACHEDIR.TAG").exists());
    let work_dir = target_dir.unwrap_or("target".as_ref()).join("slabheap");
    let work_dir = std::path::absolute(work_dir)?;
    Ok(slabheap_build::compile_tests(
        crate_dir, features, target, &work_dir,
    )?)
}
