//! Checks with no GPU that the suite builds for NVIDIA, and that the assembler takes it.

use anyhow::{Context, Result};
use slabheap_build::{Features, Target, Toolchain};
use slabheap_test::Kernels;
use xshell::{Shell, cmd};

pub fn can_assemble() -> Result<bool> {
    Ok(std::env::var_os("SLABHEAP_TEST_IMAGES").is_none()
        && Target::selected(Target::ALL)?.contains(&Target::Nvptx)
        && slabheap_build::find_ptxas()?.is_some()
        && Toolchain::find()?.is_some())
}

pub fn assemble(kernels: Kernels) -> Result<()> {
    let features = Features::exactly(kernels.features);
    let ptx = slabheap_test::compile_with(kernels.dir.as_ref(), &features, &Target::Nvptx)?;
    let ptxas = slabheap_build::find_ptxas()?.context("ptxas is not installed")?;
    let (shell, dir) = (Shell::new()?, tempfile::tempdir()?);
    shell.change_dir(dir.path());
    shell.write_file("kernels.ptx", ptx)?;
    // Without `--compile-only`, each kernel is compiled with every function whose address is taken.
    Ok(
        cmd!(shell, "{ptxas} --compile-only -O0 -arch sm_90 kernels.ptx")
            .quiet()
            .run()?,
    )
}
