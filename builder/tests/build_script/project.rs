//! A program's package and its kernel crate, in a temporary directory.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use slabheap_build::Toolchain;
use tempfile::TempDir;

use crate::Outcome;

/// A kernel crate and an `OUT_DIR`, laid out so that the workspace's builds of `core` are reused.
pub struct Project {
    dir: TempDir,
}

/// What a build script told cargo.
pub struct Run {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new(source: &str) -> Outcome<Self> {
        let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build");
        fs::create_dir_all(&build)?;
        let dir = TempDir::with_prefix_in("with space ", build)?;
        let device = Path::new(env!("CARGO_MANIFEST_DIR")).join("../device");
        let manifest = format!(
            "package = {{ name = 'some-kernels', edition = '2024' }}\n\
             lib.path = 'lib.rs'\n\
             dependencies.slabheap-device.path = {device:?}\n\
             features = {{ default = ['usual'], usual = [], wide = [] }}"
        );
        fs::write(dir.path().join("Cargo.toml"), manifest)?;
        fs::write(dir.path().join("lib.rs"), source)?;
        let project = Self { dir };
        project.set_program("")?;
        Ok(project)
    }

    /// Writes the manifest of the package whose build script runs, with these `tables`.
    pub fn set_program(&self, tables: &str) -> Outcome {
        let manifest = format!("package = {{ name = 'program', edition = '2024' }}\n{tables}");
        self.write("program/Cargo.toml", &manifest)
    }

    pub fn write(&self, name: &str, text: &str) -> Outcome {
        let file = self.file(name);
        fs::create_dir_all(file.parent().ok_or("no directory")?)?;
        Ok(fs::write(file, text)?)
    }

    pub fn image(&self, target: &str) -> Outcome<String> {
        let image = fs::read(self.file(&format!("out/some_kernels.{target}")))?;
        Ok(String::from_utf8_lossy(&image).into())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn try_build(&self, targets: &str, variables: &[(&str, &str)]) -> Outcome<Run> {
        let output = Command::new(env::current_exe()?)
            .current_dir(self.file("program"))
            .env("KERNEL_CRATE", self.dir.path())
            .env("RUSTC", Toolchain::host()?.sysroot().join("bin/rustc"))
            .env("CARGO_CFG_TARGET_FAMILY", "unix")
            .env("OUT_DIR", self.file("out"))
            .env("SLABHEAP_TARGETS", targets)
            .envs(variables.iter().copied())
            .output()?;
        Ok(Run {
            succeeded: output.status.success(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }

    pub fn build(&self, targets: &str, variables: &[(&str, &str)]) -> Outcome<Run> {
        let run = self.try_build(targets, variables)?;
        assert!(run.succeeded, "{}", run.stderr);
        Ok(run)
    }

    /// Loads the CPU image and runs `spell` on two equal spans and the digits 7, 1, 8, 2, 9.
    pub fn spell(&self) -> Outcome<u64> {
        let (left, right) = (*b"slab", *b"slab");
        let [a, b] = [&left, &right].map(|bytes| [bytes.as_ptr().expose_provenance(), bytes.len()]);
        let (least, digits, mut result) = (5_u8, [7_u16, 1, 8, 2, 9], 0_u64);
        let out = &raw mut result;
        let params: [*const c_void; 5] = [
            (&raw const least).cast(),
            (&raw const a).cast(),
            (&raw const b).cast(),
            (&raw const digits).cast(),
            (&raw const out).cast(),
        ];
        // SAFETY: the image has no initialisers, and `params` matches the fixture's signature.
        unsafe {
            let image = libloading::Library::new(self.file("out/some_kernels.cpu"))?;
            let entry =
                image.get::<unsafe extern "C" fn(*const *const c_void)>("slabheap_kernel_spell")?;
            entry(params.as_ptr());
        }
        Ok(result)
    }
}
