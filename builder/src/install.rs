//! Installs the device toolchain into the per-user cache. No build script calls this.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use xshell::{Shell, cmd};

use crate::toolchain::RELEASE;
use crate::{Error, Result, Toolchain};

/// Where tools are installed: `~/.cache/slabheap`, or the same under `XDG_CACHE_HOME`.
pub fn cache_dir() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?
        .cache_dir()
        .join("slabheap"))
}

/// Installs ROCm's HIP runtime into `hip-runtime` in the [cache](cache_dir), unless it is there.
/// It loads with no GPU, so tests can look for their symbols in it.
pub fn set_up_hip_runtime() -> Result<()> {
    match cache_dir()?
        .join("hip-runtime/lib/libamdhip64.so.6")
        .exists()
    {
        true => Ok(()),
        false => install_from_conda_forge("hip-runtime", &["hip-runtime-amd=6.3"]),
    }
}

/// The program of conda-forge's package `name`, which is installed into the cache if need be.
#[doc(hidden)]
pub fn set_up_tool(name: &str) -> Result<PathBuf> {
    let program = cache_dir()?.join(name).join("bin").join(name);
    if !program.exists() {
        install_from_conda_forge(name, &[name])?;
    }
    Ok(program)
}

/// Installs conda-forge `packages` with micromamba into the directory `name` of the cache, after
/// saying so on stderr.
pub(crate) fn install_from_conda_forge(name: &str, packages: &[&str]) -> Result<()> {
    let shell = Shell::new()?;
    let cache = cache_dir()?;
    let (prefix, downloads) = (cache.join(name), cache.join("micromamba"));
    let list = packages.join(" and ");
    eprintln!(
        "Installing {list} with micromamba into {}",
        prefix.display()
    );
    cmd!(
        shell,
        "micromamba create --yes --quiet --root-prefix {downloads} --prefix {prefix}"
    )
    .args(["--override-channels", "--channel", "conda-forge"])
    .args(packages)
    .quiet()
    .run()?;
    Ok(shell.remove_path(downloads)?)
}

impl Toolchain {
    /// Makes sure that [`Toolchain::find`] succeeds. Takes an installed toolchain that fits, else
    /// installs one into the [cache](cache_dir) with rustup, else with micromamba. Says on stderr
    /// what goes where before it downloads anything.
    pub fn set_up() -> Result<Self> {
        let shell = Shell::new()?;
        let toolchain = match Self::find()? {
            Some(ready) => ready,
            None => Self::download(&shell)?,
        };
        // A build that found no toolchain watches the cache, and this makes it try again.
        let sysroot = toolchain.sysroot().as_os_str().as_encoded_bytes();
        shell.write_file(cache_dir()?.join("last-set-up"), sysroot)?;
        Ok(toolchain)
    }

    fn download(shell: &Shell) -> Result<Self> {
        for install in [with_rustup, with_micromamba] {
            if Self::find()?.is_none()
                && let Err(error) = install(shell, RELEASE)
            {
                eprintln!("{error}");
            }
        }
        Self::find()?.ok_or(Error::NoToolchain)
    }
}

fn with_rustup(shell: &Shell, version: &str) -> Result<()> {
    // A home of its own leaves the user's toolchains and default as they are.
    let home = cache_dir()?.join("rustup");
    eprintln!(
        "Installing Rust {version} for GPU code with rustup into {}",
        home.display()
    );
    cmd!(shell, "rustup toolchain install {version} --no-self-update")
        .args([
            "--profile",
            "minimal",
            "--component",
            "rust-src,llvm-tools,clippy",
        ])
        .env("RUSTUP_HOME", home)
        .env_remove("RUSTUP_TOOLCHAIN")
        .quiet()
        .run()?;
    Ok(())
}

fn with_micromamba(_: &Shell, version: &str) -> Result<()> {
    let packages = [format!("rust={version}"), format!("rust-src={version}")];
    install_from_conda_forge(
        &format!("rust-{version}"),
        &packages.each_ref().map(String::as_str),
    )
}
