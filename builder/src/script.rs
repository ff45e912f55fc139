//! The conversation with the cargo that runs a build script.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, process};

use xshell::Shell;

use crate::bitcode::Externs;
use crate::kernel_crate::{KernelCrate, side_by_side};
use crate::profile::{PROFILE_VARIABLE, Profile};
use crate::target::TARGETS_VARIABLE;
use crate::{Error, Features, Result, Target, Toolchain, cache_dir};

/// Compiles the kernel crate in `dir` for NVIDIA and the CPU, or for what `SLABHEAP_TARGETS`
/// lists, and writes a `slabheap::Image` expression to `$OUT_DIR/<crate_name>.rs`.
///
/// The crate has the features that this package enables on it.
///
/// Without a device toolchain it warns, and the image holds the CPU's code alone. On any error it
/// shows the compiler's messages and fails the build.
///
/// # Panics
/// If not called from a build script.
pub fn compile(dir: impl AsRef<Path>) {
    compile_for(dir, Target::DEFAULT);
}

/// Like [`compile`], for a list of `targets` such as `"nvptx,gfx942"`, which `SLABHEAP_TARGETS`
/// overrides.
///
/// # Panics
/// If not called from a build script.
pub fn compile_for(dir: impl AsRef<Path>, targets: &str) {
    run(|out_dir| compile_into(dir.as_ref(), &selected_targets(targets)?, out_dir));
}

/// Like [`compile`], for PTX that something else loads or links. The expression is an
/// `Option<&str>`, which is `None` where NVIDIA is not among the targets that can be built.
///
/// # Panics
/// If not called from a build script.
pub fn compile_ptx(dir: impl AsRef<Path>) {
    run(|out_dir| {
        let mut kernels = open(dir.as_ref())?;
        kernels.externs = Externs::Allowed;
        let mut targets = selected_targets(Target::DEFAULT)?;
        targets.retain(|target| *target == Target::Nvptx);
        let images = build(&kernels, &targets, out_dir)?;
        let ptx = images.first().map(|(_, ptx)| String::from_utf8_lossy(ptx));
        let file = out_dir.join(kernels.identifier() + ".rs");
        Ok(Shell::new()?.write_file(file, format!("{ptx:?}"))?)
    });
}

/// Runs `script` on `$OUT_DIR`, and fails the build with its error.
fn run(script: impl FnOnce(&Path) -> Result<()>) {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo runs this as a build script"));
    if let Err(error) = script(&out_dir) {
        eprintln!("error: {error}");
        process::exit(1);
    }
}

/// The kernel crate in `dir`, with the features that the script's package enables on it.
fn open(dir: &Path) -> Result<KernelCrate> {
    let mut kernels = KernelCrate::open(dir)?;
    kernels.features = Features::asked_of(kernels.name(), &Shell::new()?.current_dir())?;
    println!("cargo::rerun-if-env-changed={PROFILE_VARIABLE}");
    kernels.profile = Profile::from_env()?;
    Ok(kernels)
}

fn compile_into(dir: &Path, targets: &[Target], out_dir: &Path) -> Result<()> {
    let kernels = open(dir)?;
    let shell = Shell::new()?;
    let (mut ptx, mut amdgcn, mut cpu) = ("None".to_owned(), String::new(), String::new());
    for (target, image) in build(&kernels, targets, out_dir)? {
        let file = out_dir.join(format!("{}.{target}", kernels.identifier()));
        shell.write_file(&file, image)?;
        match target {
            Target::Nvptx => ptx = format!("Some(include_str!({file:?}))"),
            Target::Amdgpu(name) => amdgcn += &format!("({name:?}, include_bytes!({file:?})),"),
            Target::Cpu => cpu = format!("include_bytes!({file:?})"),
        }
    }
    let image = format!(
        "{{\n// SAFETY: slabheap-build compiled these.\nunsafe {{ ::slabheap::Image::new({ptx}, &[{amdgcn}], {cpu}) }}\n}}\n"
    );
    Ok(shell.write_file(out_dir.join(kernels.identifier() + ".rs"), image)?)
}

fn selected_targets(default: &str) -> Result<Vec<Target>> {
    println!("cargo::rerun-if-env-changed={TARGETS_VARIABLE}");
    Target::selected(default)
}

/// The images for those of `targets` that can be built here. The targets are sorted.
fn build(
    kernels: &KernelCrate,
    targets: &[Target],
    out_dir: &Path,
) -> Result<Vec<(Target, Vec<u8>)>> {
    let device = match targets.iter().any(|target| *target != Target::Cpu) {
        true => device_toolchain()?,
        false => None,
    };
    let host = kernels.cpu_toolchain()?;
    let builds: Vec<_> = targets
        .chunk_by(|a, b| a.build_name() == b.build_name())
        .filter_map(|targets| match targets {
            [Target::Cpu] => Some((&host, targets)),
            _ => Some((device.as_ref()?, targets)),
        })
        .collect();
    let work_dir = work_dir(out_dir);
    let compiled = side_by_side(&builds, |(toolchain, targets)| {
        kernels.compile(toolchain, targets, &work_dir)
    })?;
    let inputs = compiled.iter().flat_map(|compiled| &compiled.inputs);
    inputs.for_each(|input| watch(input));
    for variable in compiled.iter().flat_map(|compiled| &compiled.variables) {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let warnings = BTreeSet::from_iter(compiled.iter().flat_map(|compiled| &compiled.warnings));
    for line in warnings.iter().flat_map(|warning| warning.lines()) {
        println!("cargo::warning={line}");
    }
    Ok(compiled
        .into_iter()
        .flat_map(|compiled| compiled.images)
        .collect())
}

/// If there is none, this warns, and has cargo try again after a set-up.
fn device_toolchain() -> Result<Option<Toolchain>> {
    let toolchain = Toolchain::find()?;
    if toolchain.is_none() {
        println!(
            "cargo::warning={}. Until then, kernels are built for the CPU alone.",
            Error::NotSetUp
        );
        // Cargo reruns a script every time for a path that is missing, which is the only harm
        // done if the directory cannot be made.
        let cache = cache_dir()?;
        std::fs::create_dir_all(&cache).ok();
        watch(&cache);
    }
    Ok(toolchain)
}

/// `target/slabheap`, which every profile shares, given `target/<profile>/build/.../out`.
fn work_dir(out_dir: &Path) -> PathBuf {
    let mut from_build = out_dir
        .ancestors()
        .skip_while(|dir| !dir.ends_with("build"));
    from_build.nth(2).unwrap_or(out_dir).join("slabheap")
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
