//! Compiles one kernel crate for the targets that share a run of rustc.
//!
//! The kernel crate is built as the dependency of a generated package. That leaves its directory
//! untouched, and needs nothing of it but to be a `no_std` library.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{slice, thread};

use toml::{Table, Value};
use xshell::Shell;

use crate::{Error, Result, Target, Toolchain, amdgpu, ptx};

const IMAGE_SOURCE: &str = include_str!("image_root.rs");

/// A `no_std` library crate that holds kernels.
#[derive(Debug)]
pub struct KernelCrate {
    dir: PathBuf,
    name: String,
    /// The workspace whose `Cargo.lock` and `[patch]` apply.
    workspace: Option<PathBuf>,
    /// Whether the image includes the crate's kernel tests.
    with_tests: bool,
}

/// Compiles the kernel crate in `dir` with `--cfg slabheap_test`, which adds its kernel tests, and
/// returns the image. This is for a test program, not a build script. Builds that share `work_dir`
/// share their dependencies.
pub fn compile_tests(dir: &Path, target: &Target, work_dir: &Path) -> Result<Vec<u8>> {
    compile_one(dir, target, work_dir, true)
}

/// As [`compile_tests`], without the kernel tests.
pub fn compile_image(dir: &Path, target: &Target, work_dir: &Path) -> Result<Vec<u8>> {
    compile_one(dir, target, work_dir, false)
}

fn compile_one(dir: &Path, target: &Target, work_dir: &Path, with_tests: bool) -> Result<Vec<u8>> {
    let toolchain = match target {
        Target::Cpu => Toolchain::host()?,
        _ => Toolchain::find()?.ok_or(Error::NotSetUp)?,
    };
    let kernels = KernelCrate {
        with_tests,
        ..KernelCrate::open(dir)?
    };
    let mut compiled = kernels.compile(&toolchain, slice::from_ref(target), work_dir)?;
    Ok(compiled.images.remove(0).1)
}

/// A kernel crate compiled for some targets.
#[derive(Debug)]
pub struct Compiled {
    /// For each: PTX text, an AMD code object or a shared library.
    pub images: Vec<(Target, Vec<u8>)>,
    /// The files whose change calls for another build.
    pub inputs: BTreeSet<PathBuf>,
}

impl KernelCrate {
    /// Reads the package in `dir`. Its dependencies will have the versions that the workspace of
    /// the current directory has locked.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let shell = Shell::new()?;
        let here = shell.current_dir();
        let dir = here.join(dir);
        let manifest = read_manifest(&shell, &dir)?;
        let name = manifest
            .get("package")
            .and_then(|package| package.get("name")?.as_str());
        let name = name
            .ok_or_else(|| bad_manifest(&dir, "no package name"))?
            .into();
        let workspace = nearest_with("Cargo.lock", &here).map(Path::to_owned);
        Ok(Self {
            dir,
            name,
            workspace,
            with_tests: false,
        })
    }

    /// The package's name as an identifier: `my_kernels` for `my-kernels`.
    pub fn identifier(&self) -> String {
        self.name.replace('-', "_")
    }

    /// Compiles the crate for `targets`, which have one [build name](Target::build_name). Builds
    /// that share `work_dir` share their dependencies, `core` included.
    pub fn compile(
        &self,
        toolchain: &Toolchain,
        targets: &[Target],
        work_dir: &Path,
    ) -> Result<Compiled> {
        let (shell, target) = (Shell::new()?, &targets[0]);
        let build_dir = shell.create_dir(work_dir.join(target.build_name()))?;
        // Cargo's own lock covers neither the generated package nor the reading of its products.
        let _lock = File::create(build_dir.join("lock"))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| Error::Lock(build_dir.clone(), error))?;

        let (mut name, mut flags) = (self.identifier(), target.rustflags());
        if self.with_tests {
            name += "_test";
            flags.push("--cfg=slabheap_test".into());
        }
        name += "_image";
        let manifest = self.write_image_package(&shell, &name, &build_dir.join(&name))?;
        let triple = toolchain.triple(&shell, target)?;
        let library = build_dir
            .join(&triple)
            .join("release")
            .join(library_file(&name, &triple));
        let assembly = library.with_extension("ptx");
        let cargo = toolchain.cargo(&shell, "rustc", target, &build_dir)?;
        let cargo = cargo.args(["--quiet", "--manifest-path"]).arg(&manifest);
        let cargo = cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        let cargo = match target {
            // Assembly from a static library with LTO needs no bitcode linker.
            Target::Nvptx => cargo
                .args(["--crate-type=staticlib", "--", "--emit"])
                .arg(format!("asm={}", assembly.display())),
            Target::Amdgpu(_) => cargo.args(amdgpu::bitcode_arguments()),
            Target::Cpu => cargo.arg("--crate-type=cdylib"),
        };

        let cargo = cargo.ignore_status();
        let mut output = cargo.output()?;
        // `cargo install`, and a build of a dependency, ignore the package's lock file. So what it
        // names may not have been downloaded, and the versions that were must serve.
        if !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("offline") {
            shell.remove_path(manifest.with_extension("lock"))?;
            output = cargo.output()?;
        }
        if !output.status.success() {
            return Err(Error::Compile {
                name: self.name.clone(),
                target: target.clone(),
                diagnostics: String::from_utf8_lossy(&output.stderr).into(),
            });
        }
        let images = side_by_side(targets, |target| {
            let shell = Shell::new()?;
            let image = match target {
                Target::Nvptx => ptx::apply_register_limits(&shell.read_file(&assembly)?).into(),
                Target::Amdgpu(name) => amdgpu::code_object(&shell, toolchain, &library, name)?,
                Target::Cpu => shell.read_binary_file(&library)?,
            };
            Ok((target.clone(), image))
        })?;
        let mut sources = prerequisites(&shell.read_file(library.with_extension("d"))?);
        sources
            .retain(|file| !file.starts_with(&build_dir) && !file.starts_with(toolchain.sysroot()));
        Ok(Compiled {
            images,
            inputs: self.with_manifests(sources),
        })
    }

    /// Writes the package `name`, which links the kernel crate, and returns its manifest's path.
    fn write_image_package(&self, shell: &Shell, name: &str, dir: &Path) -> Result<PathBuf> {
        let (package, path) = (self.name.as_str(), self.dir.display().to_string());
        let mut manifest = toml::toml! {
            [workspace]

            [package]
            name = name
            edition = "2024"

            [dependencies]
            kernels = { package = package, path = path }
        };
        if let Some(workspace) = &self.workspace {
            shell.write_file(
                dir.join("Cargo.lock"),
                shell.read_file(workspace.join("Cargo.lock"))?,
            )?;
            if let Some(mut patches) = read_manifest(shell, workspace)?.remove("patch") {
                anchor_paths(&mut patches, workspace);
                manifest.insert("patch".into(), patches);
            }
        }
        shell.write_file(dir.join("Cargo.toml"), manifest.to_string())?;
        // Writing the same text again would make cargo link again.
        let source = dir.join("src/lib.rs");
        if !shell
            .read_file(&source)
            .is_ok_and(|text| text == IMAGE_SOURCE)
        {
            shell.write_file(source, IMAGE_SOURCE)?;
        }
        Ok(dir.join("Cargo.toml"))
    }

    /// Adds the manifests and the lock file, which cargo leaves out of its list of inputs.
    fn with_manifests(&self, sources: Vec<PathBuf>) -> BTreeSet<PathBuf> {
        let packages = sources
            .iter()
            .filter_map(|file| nearest_with("Cargo.toml", file));
        let workspace = self.workspace.as_deref();
        packages
            .chain(workspace)
            .map(|dir| dir.join("Cargo.toml"))
            .chain(workspace.map(|dir| dir.join("Cargo.lock")))
            .chain(sources.iter().cloned())
            .collect()
    }
}

/// Does the `job` for each item on a thread of its own.
pub(crate) fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    job: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let running: Vec<_> = items.iter().map(|item| scope.spawn(|| job(item))).collect();
        let finished = running.into_iter().map(|job| job.join());
        finished
            .map(|result| result.expect("a build does not panic"))
            .collect()
    })
}

fn nearest_with<'a>(file: &str, start: &'a Path) -> Option<&'a Path> {
    start.ancestors().find(|dir| dir.join(file).exists())
}

fn read_manifest(shell: &Shell, dir: &Path) -> Result<Table> {
    let text = shell.read_file(dir.join("Cargo.toml"))?;
    text.parse().map_err(|error| bad_manifest(dir, error))
}

fn bad_manifest(dir: &Path, problem: impl ToString) -> Error {
    Error::Manifest {
        path: dir.join("Cargo.toml"),
        problem: problem.to_string(),
    }
}

/// Makes each `path` under `value` absolute, so that it holds in a manifest elsewhere.
fn anchor_paths(value: &mut Value, base: &Path) {
    for (key, value) in value.as_table_mut().into_iter().flatten() {
        match value {
            Value::String(path) if key == "path" => *path = base.join(&path).display().to_string(),
            _ => anchor_paths(value, base),
        }
    }
}

fn library_file(name: &str, triple: &str) -> String {
    match triple {
        _ if triple.starts_with("nvptx") => format!("lib{name}.a"),
        _ if triple.starts_with("amdgcn") => format!("{name}.elf"),
        _ if triple.contains("windows") => format!("{name}.dll"),
        _ if triple.contains("apple") => format!("lib{name}.dylib"),
        _ => format!("lib{name}.so"),
    }
}

/// The files on the right of the one Makefile rule in cargo's dep-info.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let rule = rule.trim_end().replace("\\ ", "\0");
    let files = rule.split(' ').skip(1);
    files.map(|file| file.replace('\0', " ").into()).collect()
}
