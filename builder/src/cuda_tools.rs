//! NVIDIA's compilers, with which tests check PTX and the C++ headers with no GPU.

use std::path::PathBuf;

use xshell::{Shell, cmd};

use crate::install::install_from_conda_forge;
use crate::{Result, cache_dir};

const CACHE_ENTRY: &str = "cuda";

fn find(name: &str) -> Result<Option<PathBuf>> {
    let shell = Shell::new()?;
    let cached = cache_dir()?.join(CACHE_ENTRY).join("bin").join(name);
    let runs = |tool: &PathBuf| cmd!(shell, "{tool} --version").read().is_ok();
    Ok([cached, name.into()].into_iter().find(runs))
}

/// The `ptxas` in the [cache](cache_dir), else the one on the path, if either runs.
pub fn find_ptxas() -> Result<Option<PathBuf>> {
    find("ptxas")
}

/// As [`find_ptxas`], for `nvcc`.
pub fn find_nvcc() -> Result<Option<PathBuf>> {
    find("nvcc")
}

/// Installs `ptxas`, `nvcc` and NVRTC 13.0 into the cache with micromamba, unless there is an `nvcc`.
pub fn set_up_ptxas() -> Result<()> {
    let packages = [
        "cuda-nvcc-impl=13.0",
        "cuda-nvrtc-dev=13.0",
        "cuda-cudart-static=13.0",
    ];
    match find_nvcc()? {
        Some(_) => Ok(()),
        None => install_from_conda_forge(CACHE_ENTRY, &packages),
    }
}
