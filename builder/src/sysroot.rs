//! `core` and `alloc` for a GPU, and the description of the target that they are compiled for.
//!
//! They are built as plain path dependencies. `-Zbuild-std` would resolve the whole standard
//! library against the registry, which a project that vendors its dependencies has replaced.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde_json::Value;
use xshell::{Shell, cmd};

use crate::kernel_crate::lock;
use crate::messages::Messages;
use crate::{Error, Result, Target, Toolchain, nvptx};

/// A directory for rustc's `--sysroot`.
pub struct Sysroot {
    pub dir: PathBuf,
    /// The file for `--target`. It has the name of the built-in target, so that manifests and build
    /// scripts take it for that.
    pub specification: PathBuf,
}

impl Sysroot {
    /// The one in `build_dir`, which is built if need be. Its name changes with the compiler and
    /// the flags, and so makes cargo compile everything else again too.
    pub fn prepare(toolchain: &Toolchain, target: &Target, build_dir: &Path) -> Result<Self> {
        let (shell, rustc) = (Shell::new()?, toolchain.rustc());
        let (triple, flags) = (
            toolchain.triple(&shell, target)?,
            target.library_rustflags(),
        );
        let specification = specification(&shell, &rustc, target, &triple)?;
        // What `core` leaves out of line is mostly formatting, which NVIDIA's driver compiles for
        // each kernel that can panic. Generic and inline code is compiled with the kernels.
        let level = if *target == Target::Nvptx { "'z'" } else { "3" };
        let mut hasher = DefaultHasher::new();
        (
            cmd!(shell, "{rustc} -vV").read()?,
            &specification,
            &flags,
            level,
        )
            .hash(&mut hasher);
        let dir = build_dir.join(format!("sysroot-{:016x}", hasher.finish()));
        let this = Self {
            specification: dir.join(format!("{triple}.json")),
            dir,
        };
        let _lock = lock(&shell, &this.dir)?;
        let (done, package) = (this.dir.join("done"), this.dir.join("package"));
        if done.exists() {
            return Ok(this);
        }

        let alloc = toolchain.library_dir().join("alloc").display().to_string();
        let manifest = toml::toml! {
            [workspace]

            [package]
            name = "sysroot"
            edition = "2024"

            [dependencies]
            alloc = { path = alloc, features = ["compiler-builtins-mem"] }
        };
        shell.write_file(package.join("Cargo.toml"), manifest.to_string())?;
        shell.write_file(package.join("src/lib.rs"), "")?;
        shell.write_file(&this.specification, specification)?;
        let cargo = toolchain.release_cargo(&shell, "build", &this.specification, &flags, &package);
        let cargo = this
            .allow(cargo)
            .arg(format!(
                "--config=profile.release.package.core.opt-level={level}"
            ))
            .args(["--package=alloc", "--manifest-path"]);
        let messages = Messages::of(cargo.arg(package.join("Cargo.toml")), &[])?;
        if let Some(diagnostics) = messages.failure {
            return Err(Error::compile("core", target, diagnostics));
        }
        let libraries = shell.create_dir(this.dir.join(format!("lib/rustlib/{triple}/lib")))?;
        for file in messages
            .products
            .iter()
            .filter(|it| it.extension() == Some("rlib".as_ref()))
        {
            shell.copy_file(file, &libraries)?;
        }
        shell.remove_path(package)?;
        shell.write_file(done, "")?;
        Ok(this)
    }

    /// Lets `cargo` take the specification, and the device crate use unstable features.
    pub fn allow<'a>(&self, cargo: xshell::Cmd<'a>) -> xshell::Cmd<'a> {
        cargo.arg("-Zjson-target-spec").env("RUSTC_BOOTSTRAP", "1")
    }
}

/// The built-in target, but for what the builder takes over from rustc.
fn specification(shell: &Shell, rustc: &Path, gpu: &Target, triple: &str) -> Result<String> {
    let print = cmd!(
        shell,
        "{rustc} -Zunstable-options --print target-spec-json --target {triple}"
    );
    let mut target: Value = serde_json::from_str(&print.env("RUSTC_BOOTSTRAP", "1").read()?)?;
    target["obj-is-bitcode"] = true.into();
    target["static-initializer-must-be-acyclic"] = false.into();
    // Otherwise LTO takes in `compiler_builtins`, and drops the routines that nothing calls yet.
    target["no-builtins"] = false.into();
    if *gpu == Target::Nvptx {
        // rustc is phasing out unstable features on the command line.
        target["features"] = nvptx::FEATURES.into();
    }
    Ok(target.to_string())
}
