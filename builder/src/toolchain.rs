//! Finds the compilers, and runs cargo clear of the settings of an enclosing build.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell, cmd};

use crate::sysroot::Sysroot;
use crate::{Error, Result, Target, cache_dir};

/// The Rust release that compiles for GPUs. Another may differ in the unstable features that device
/// code uses, and in the numbers of LLVM's C interface.
pub(crate) const RELEASE: &str = "1.100";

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

    /// A toolchain that can compile for GPUs: Rust 1.100 with `rust-src` and `llvm-tools`. Looks in
    /// the [cache](cache_dir), at the host's toolchain, and among rustup's.
    pub fn find() -> Result<Option<Self>> {
        let shell = &Shell::new()?;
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
        let mut toolchains = sysroots
            .into_iter()
            .flatten()
            .map(|sysroot| Self { sysroot });
        Ok(toolchains.find(|toolchain| toolchain.fits(shell)))
    }

    /// The directory that holds the toolchain's `bin` and `lib`.
    pub fn sysroot(&self) -> &Path {
        &self.sysroot
    }

    /// One of the LLVM tools that come with it, such as `llvm-objdump`.
    pub fn llvm_tool(&self, name: &str) -> Result<PathBuf> {
        let (shell, rustc, sysroot) = (Shell::new()?, self.rustc(), self.sysroot());
        // Under cargo, rustc would take the sysroot of another installation of the same release.
        let print = cmd!(shell, "{rustc} --sysroot {sysroot} --print target-libdir");
        let libraries = PathBuf::from(print.read()?);
        Ok(libraries.with_file_name("bin").join(name))
    }

    /// The shared library that those tools run on.
    pub(crate) fn llvm_library(&self) -> Result<PathBuf> {
        let (shell, tool) = (Shell::new()?, self.llvm_tool("llc")?);
        let tool = tool.canonicalize().unwrap_or(tool);
        let prefixes = tool.ancestors().nth(2).into_iter().chain([self.sysroot()]);
        let mut files = prefixes.flat_map(|it| shell.read_dir(it.join("lib")).unwrap_or_default());
        let is_it = |name: &OsStr| name.to_string_lossy().starts_with("libLLVM.so.");
        let library = files.find(|file| file.file_name().is_some_and(is_it));
        library.ok_or_else(|| Error::Llvm(format!("{} has no libLLVM", self.sysroot.display())))
    }

    /// `cargo SUBCOMMAND` for `target` as an image is compiled, with its products in `build_dir`.
    pub fn cargo<'a>(
        &self,
        shell: &'a Shell,
        subcommand: &str,
        target: &Target,
        build_dir: &Path,
    ) -> Result<Cmd<'a>> {
        self.cargo_with(shell, subcommand, target, target.rustflags(), build_dir)
    }

    /// The same with other `flags`.
    pub(crate) fn cargo_with<'a>(
        &self,
        shell: &'a Shell,
        subcommand: &str,
        target: &Target,
        mut flags: Vec<String>,
        build_dir: &Path,
    ) -> Result<Cmd<'a>> {
        if *target == Target::Cpu {
            let triple = self.triple(shell, target)?;
            return Ok(self.release_cargo(shell, subcommand, triple.as_ref(), &flags, build_dir));
        }
        let sysroot = Sysroot::prepare(self, target, build_dir)?;
        flags.push(format!("--sysroot={}", sysroot.dir.display()));
        let cargo =
            self.release_cargo(shell, subcommand, &sysroot.specification, &flags, build_dir);
        Ok(sysroot.allow(cargo))
    }

    /// `cargo SUBCOMMAND` with the profile of an image.
    pub(crate) fn release_cargo<'a>(
        &self,
        shell: &'a Shell,
        subcommand: &str,
        target: &Path,
        rustflags: &[String],
        build_dir: &Path,
    ) -> Cmd<'a> {
        // `cargo clippy` is a program of its own, which cargo looks for on the path.
        let mut path = self.sysroot.join("bin").into_os_string();
        path.push(if cfg!(windows) { ";" } else { ":" });
        path.extend(env::var_os("PATH"));
        self.plain_cargo(shell)
            .args([subcommand, "--offline", "--release", "--target"])
            .arg(target)
            .env("PATH", path)
            .env("CARGO_TARGET_DIR", build_dir)
            .env("CARGO_BUILD_BUILD_DIR", build_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
            // In the environment, since that outranks the user's configuration files.
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
            .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
            .env("CARGO_PROFILE_RELEASE_LTO", "fat")
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "3")
            .env("CARGO_PROFILE_RELEASE_PANIC", "abort")
    }

    /// The CPU image's triple is that of the program which will load it.
    pub(crate) fn triple(&self, shell: &Shell, target: &Target) -> Result<String> {
        let rustc = self.rustc();
        Ok(match (target, env::var("TARGET")) {
            (Target::Nvptx, _) => "nvptx64-nvidia-cuda".into(),
            (Target::Amdgpu(_), _) => "amdgcn-amd-amdhsa".into(),
            (Target::Cpu, Ok(triple)) => triple,
            (Target::Cpu, Err(_)) => cmd!(shell, "{rustc} --print host-tuple").read()?,
        })
    }

    fn fits(&self, shell: &Shell) -> bool {
        let rustc = self.rustc();
        let wanted = format!("rustc {RELEASE}.");
        self.library_dir().join("alloc").exists()
            && cmd!(shell, "{rustc} --version")
                .read()
                .is_ok_and(|version| version.starts_with(&wanted) && !version.contains("nightly"))
            && self
                .llvm_tool("llc")
                .is_ok_and(|tool| cmd!(shell, "{tool} --version").read().is_ok())
    }

    /// Names each program by its path, so that no rustup override applies.
    fn plain_cargo<'a>(&self, shell: &'a Shell) -> Cmd<'a> {
        let outer = env::vars_os().map(|(name, _)| name).filter(|name| {
            let name = name.to_string_lossy();
            OUTER_SETTINGS.iter().any(|prefix| name.starts_with(prefix))
        });
        outer
            .fold(shell.cmd(self.program("cargo", "CARGO")), Cmd::env_remove)
            .env_remove("CARGO")
            .env("RUSTC", self.rustc())
            .env("RUSTC_WRAPPER", "")
            .env("RUSTC_WORKSPACE_WRAPPER", "")
            .quiet()
    }

    pub(crate) fn rustc(&self) -> PathBuf {
        self.program("rustc", "RUSTC")
    }

    /// Some systems, such as Nix, install a program apart from the sysroot. Then it is the one that
    /// the enclosing build names in `variable`.
    fn program(&self, name: &str, variable: &str) -> PathBuf {
        let own = self.sysroot.join("bin").join(name);
        match own.with_extension(env::consts::EXE_EXTENSION).exists() {
            true => own,
            false => env::var_os(variable).unwrap_or(name.into()).into(),
        }
    }

    /// The source of the standard library.
    pub(crate) fn library_dir(&self) -> PathBuf {
        self.sysroot.join("lib/rustlib/src/rust/library")
    }
}
