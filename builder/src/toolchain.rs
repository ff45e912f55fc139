//! Finds the compilers, and runs cargo clear of the settings of an enclosing build.

use std::env;
use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell, cmd};

use crate::{Result, Target, cache_dir};

/// The Rust release that compiles for GPUs. Earlier ones do not mark GPU functions `convergent`,
/// and later ones may change the unstable features that device code uses.
pub(crate) const RELEASE: &str = "1.96";

/// Prefixes of the variables by which an enclosing build would steer a nested one.
const OUTER_SETTINGS: [&str; 8] = [
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_UNSTABLE_",
    "CLIPPY_",
    "RUSTC_BOOTSTRAP",
];

/// A Rust installation.
#[derive(Clone, Debug)]
pub struct Toolchain {
    sysroot: PathBuf,
}

impl Toolchain {
    /// The toolchain of the enclosing build, which compiles the CPU image.
    pub fn host() -> Result<Self> {
        let shell = Shell::new()?;
        let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
        let sysroot = cmd!(shell, "{rustc} --print sysroot").read()?.into();
        Ok(Self { sysroot })
    }

    /// A toolchain that can compile for GPUs without the network: Rust 1.96 with `rust-src` and
    /// `llvm-tools`, and with the crates that its standard library's workspace needs. Looks in the
    /// [cache](cache_dir), at the host's toolchain, and among rustup's.
    pub fn find() -> Result<Option<Self>> {
        let shell = Shell::new()?;
        Ok(Self::installed(&shell)?.find(|toolchain| {
            let offline = toolchain.fetch_library_crates(&shell).arg("--offline");
            offline.ignore_stderr().run().is_ok()
        }))
    }

    /// The installations of the right release that have `rust-src`.
    pub(crate) fn installed(shell: &Shell) -> Result<impl Iterator<Item = Self>> {
        let entries = |dir: PathBuf| shell.read_dir(dir).unwrap_or_default();
        let cache = cache_dir()?;
        let rustup = match env::var_os("RUSTUP_HOME") {
            Some(home) => home.into(),
            None => etcetera::home_dir()?.join(".rustup"),
        };
        let sysroots = [
            entries(cache.join("rustup/toolchains")),
            entries(cache),
            Vec::from_iter(Self::host().map(|host| host.sysroot)),
            entries(rustup.join("toolchains")),
        ];
        let toolchains = sysroots
            .into_iter()
            .flatten()
            .map(|sysroot| Self { sysroot });
        Ok(toolchains.filter(|toolchain| toolchain.fits(shell)))
    }

    /// The directory that holds the toolchain's `bin` and `lib`.
    pub fn sysroot(&self) -> &Path {
        &self.sysroot
    }

    /// One of the LLVM tools that come with it, such as `llvm-objdump`.
    pub fn llvm_tool(&self, name: &str) -> Result<PathBuf> {
        let (shell, rustc) = (Shell::new()?, self.program("rustc"));
        let libraries = PathBuf::from(cmd!(shell, "{rustc} --print target-libdir").read()?);
        Ok(libraries.with_file_name("bin").join(name))
    }

    /// `cargo SUBCOMMAND` for `target` as an image is compiled, with its products in `build_dir`.
    pub fn cargo<'a>(
        &self,
        shell: &'a Shell,
        subcommand: &str,
        target: &Target,
        build_dir: &Path,
    ) -> Result<Cmd<'a>> {
        // `cargo clippy` is a program of its own, which cargo looks for on the path.
        let mut path = self.sysroot.join("bin").into_os_string();
        path.push(if cfg!(windows) { ";" } else { ":" });
        path.extend(env::var_os("PATH"));
        let cargo = self
            .plain_cargo(shell)
            .args([subcommand, "--offline", "--release", "--target"])
            .arg(self.triple(shell, target)?)
            .env("PATH", path)
            .env("CARGO_TARGET_DIR", build_dir)
            .env("CARGO_BUILD_BUILD_DIR", build_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", target.rustflags().join("\x1f"))
            // In the environment, since that outranks the user's configuration files.
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
            .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
            .env("CARGO_PROFILE_RELEASE_LTO", "fat")
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "3")
            .env("CARGO_PROFILE_RELEASE_PANIC", "abort");
        Ok(match target {
            Target::Cpu => cargo,
            _ => cargo
                .arg("-Zbuild-std=core,alloc")
                .env("RUSTC_BOOTSTRAP", "1"),
        })
    }

    /// The CPU image's triple is that of the program which will load it.
    pub(crate) fn triple(&self, shell: &Shell, target: &Target) -> Result<String> {
        let rustc = self.program("rustc");
        Ok(match (target, env::var("TARGET")) {
            (Target::Nvptx, _) => "nvptx64-nvidia-cuda".into(),
            (Target::Amdgpu(_), _) => "amdgcn-amd-amdhsa".into(),
            (Target::Cpu, Ok(triple)) => triple,
            (Target::Cpu, Err(_)) => cmd!(shell, "{rustc} --print host-tuple").read()?,
        })
    }

    /// Cargo resolves the standard library's whole workspace even to build `core` alone.
    pub(crate) fn fetch_library_crates<'a>(&self, shell: &'a Shell) -> Cmd<'a> {
        self.plain_cargo(shell)
            // Away from the project, whose configured patches would not fit the library's lock file.
            .args(["-Zunstable-options", "-C"])
            .arg(&self.sysroot)
            .args(["fetch", "--locked", "--manifest-path"])
            .arg(self.library_manifest())
            .env("RUSTC_BOOTSTRAP", "1")
    }

    fn fits(&self, shell: &Shell) -> bool {
        let rustc = self.program("rustc");
        let wanted = format!("rustc {RELEASE}.");
        self.library_manifest().exists()
            && cmd!(shell, "{rustc} --version")
                .read()
                .is_ok_and(|version| version.starts_with(&wanted) && !version.contains("nightly"))
            && self
                .llvm_tool("llvm-as")
                .is_ok_and(|tool| cmd!(shell, "{tool} --version").read().is_ok())
    }

    /// Names each program by its path, so that no rustup override applies.
    fn plain_cargo<'a>(&self, shell: &'a Shell) -> Cmd<'a> {
        let outer = env::vars_os().map(|(name, _)| name).filter(|name| {
            let name = name.to_string_lossy();
            OUTER_SETTINGS.iter().any(|prefix| name.starts_with(prefix))
        });
        outer
            .fold(shell.cmd(self.program("cargo")), Cmd::env_remove)
            .env_remove("CARGO")
            .env("RUSTC", self.program("rustc"))
            .env("RUSTC_WRAPPER", "")
            .env("RUSTC_WORKSPACE_WRAPPER", "")
            .quiet()
    }

    fn program(&self, name: &str) -> PathBuf {
        self.sysroot.join("bin").join(name)
    }

    fn library_manifest(&self) -> PathBuf {
        self.sysroot.join("lib/rustlib/src/rust/library/Cargo.toml")
    }
}
