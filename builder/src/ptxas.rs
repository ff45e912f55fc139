//! NVIDIA's assembler, which checks PTX and counts its registers with no GPU.

use std::path::PathBuf;

use xshell::{Shell, cmd};

use crate::install::install_from_conda_forge;
use crate::{Result, cache_dir};

const CACHE_ENTRY: &str = "ptxas";

/// The `ptxas` in the [cache](cache_dir), else the one on the path, if either runs.
pub fn find_ptxas() -> Result<Option<PathBuf>> {
    let shell = Shell::new()?;
    let cached = cache_dir()?.join(CACHE_ENTRY).join("bin/ptxas");
    let runs = |ptxas: &PathBuf| cmd!(shell, "{ptxas} --version").read().is_ok();
    Ok([cached, "ptxas".into()].into_iter().find(runs))
}

/// Installs `ptxas` 13.0 into the cache with micromamba, unless [`find_ptxas`] finds one.
pub fn set_up_ptxas() -> Result<()> {
    match find_ptxas()? {
        Some(_) => Ok(()),
        None => install_from_conda_forge(CACHE_ENTRY, &["cuda-nvcc-tools=13.0"]),
    }
}
