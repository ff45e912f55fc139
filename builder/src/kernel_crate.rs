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

use crate::bitcode::{self, Externs};
use crate::messages::Messages;
use crate::profile::Profile;
use crate::{Error, Features, Result, Target, Toolchain};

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
    /// The profile that its manifest asks for in tests.
    test_profile: Profile,
    pub profile: Profile,
    pub features: Features,
    pub externs: Externs,
}

/// Compiles the kernel crate in `dir` with `--cfg slabheap_test`, which adds its kernel tests, and
/// with the checks of tests. Returns the image. This is for a test program, not a build script.
/// Builds that share `work_dir` share their dependencies.
pub fn compile_tests(
    dir: &Path,
    features: &Features,
    target: &Target,
    work_dir: &Path,
) -> Result<Vec<u8>> {
    let plain = KernelCrate::open(dir)?;
    let kernels = KernelCrate {
        with_tests: true,
        profile: plain.test_profile,
        features: features.clone(),
        ..plain
    };
    compile_one(&kernels, target, work_dir)
}

/// As [`compile_tests`], with the default features and without the kernel tests.
pub fn compile_image(dir: &Path, target: &Target, work_dir: &Path) -> Result<Vec<u8>> {
    compile_one(&KernelCrate::open(dir)?, target, work_dir)
}

fn compile_one(kernels: &KernelCrate, target: &Target, work_dir: &Path) -> Result<Vec<u8>> {
    let toolchain = match target {
        Target::Cpu => kernels.cpu_toolchain()?,
        _ => Toolchain::find()?.ok_or(Error::NotSetUp)?,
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
    /// The environment variables whose change does.
    pub variables: BTreeSet<String>,
    /// The compiler's.
    pub warnings: Vec<String>,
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
        let keys = ["metadata", "slabheap", "test-profile"];
        let package = manifest.get("package");
        let test_profile = match keys.iter().fold(package, |table, key| table?.get(key)) {
            Some(name) => Profile::named(name.as_str().unwrap_or(name.type_str()))?,
            None => Profile::Checked,
        };
        let workspace = nearest_with("Cargo.lock", &here).map(Path::to_owned);
        Ok(Self {
            dir,
            name,
            workspace,
            with_tests: false,
            test_profile,
            profile: Profile::Release,
            features: Features::default(),
            externs: Externs::Refused,
        })
    }

    /// The host's. But the sanitizer is unstable, so it takes the device toolchain if there is one.
    pub fn cpu_toolchain(&self) -> Result<Toolchain> {
        match self.profile.is_sanitized(&Target::Cpu) {
            true => Toolchain::find()?.map_or_else(Toolchain::host, Ok),
            false => Toolchain::host(),
        }
    }

    /// The package's name.
    pub fn name(&self) -> &str {
        &self.name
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
        let build_dir = work_dir.join(target.build_name());
        // Cargo's own lock covers neither the generated package nor the reading of its products.
        let _lock = lock(&shell, &build_dir)?;

        let (mut name, mut flags) = (self.identifier(), target.rustflags());
        if self.with_tests {
            name += "_test";
            flags.push("--cfg=slabheap_test".into());
        }
        name += "_image";
        flags.extend(
            self.profile
                .rustflags(target)
                .iter()
                .map(|it| it.to_string()),
        );
        let manifest = self.write_image_package(&shell, &name, &build_dir.join(&name))?;
        let crate_type = match target {
            Target::Cpu => "--crate-type=cdylib",
            _ => "--crate-type=staticlib",
        };
        let build = || {
            let cargo = toolchain.cargo_with(&shell, "rustc", target, flags.clone(), &build_dir)?;
            let cargo = self
                .profile
                .apply(cargo, target)
                .args([crate_type, "--manifest-path"])
                .arg(&manifest);
            Messages::of(cargo, &target.linking_rustflags())
        };

        let mut messages = build()?;
        // `cargo install`, and a build of a dependency, ignore the package's lock file. So what it
        // names may not have been downloaded, and the versions that were must serve.
        if (messages.failure.as_ref()).is_some_and(|it| it.contains("offline")) {
            shell.remove_path(manifest.with_extension("lock"))?;
            messages = build()?;
        }
        if let Some(diagnostics) = messages.failure {
            return Err(Error::compile(
                &self.name,
                target,
                diagnostics + &self.features_note(),
            ));
        }
        let library = messages
            .products
            .last()
            .expect("a build that succeeds has a product");
        let images = side_by_side(targets, |target| {
            let image = match target {
                Target::Cpu => Shell::new()?.read_binary_file(library)?,
                _ => bitcode::image(toolchain, library, target, self.externs)
                    .map_err(|error| Error::compile(&self.name, target, error))?,
            };
            Ok((target.clone(), image))
        })?;
        let mut sources = prerequisites(&shell.read_file(library.with_extension("d"))?);
        sources.retain(|file| !file.starts_with(&build_dir));
        let mut inputs = with_settings(&sources, &shell.current_dir());
        inputs.extend([toolchain.rustc()].into_iter().filter(|it| it.exists()));
        Ok(Compiled {
            images,
            inputs,
            variables: messages.variables,
            warnings: messages.warnings,
        })
    }

    /// A feature that is meant for the host is a likely cause of a failure.
    fn features_note(&self) -> String {
        match &self.features.named()[..] {
            [] => String::new(),
            names => format!(
                "note: the image has the crate's features `{}`, as the program does. Put what is \
                 only for the host under `cfg(not(slabheap_image))`.",
                names.join("`, `")
            ),
        }
    }

    /// Writes the package `name`, which links the kernel crate, and returns its manifest's path.
    fn write_image_package(&self, shell: &Shell, name: &str, dir: &Path) -> Result<PathBuf> {
        let (package, path) = (self.name.as_str(), self.dir.display().to_string());
        let (has_default, features) = (self.features.has_default(), self.features.named());
        let mut manifest = toml::toml! {
            [workspace]

            [package]
            name = name
            edition = "2024"

            [dependencies]
            kernels = { package = package, path = path, default-features = has_default, features = features }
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
}

/// Adds the manifests, the lock file and cargo's configuration, which it leaves out of its list of
/// inputs. They lie above the `sources`, or above the directory where it runs.
fn with_settings(sources: &[PathBuf], here: &Path) -> BTreeSet<PathBuf> {
    let dirs = sources.iter().flat_map(|file| file.ancestors().skip(1));
    let dirs = BTreeSet::from_iter(dirs.chain(here.ancestors()));
    let names = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml"];
    let settings = dirs.iter().flat_map(|dir| names.map(|name| dir.join(name)));
    let settings = settings.filter(|file| file.exists());
    settings.chain(sources.iter().cloned()).collect()
}

/// Creates `dir`, and keeps other builds out of it until the result is dropped.
pub(crate) fn lock(shell: &Shell, dir: &Path) -> Result<File> {
    File::create(shell.create_dir(dir)?.join("lock"))
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|error| Error::Lock(dir.into(), error))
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

/// The files on the right of the one Makefile rule in cargo's dep-info.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let rule = rule.trim_end().replace("\\ ", "\0");
    let files = rule.split(' ').skip(1);
    files.map(|file| file.replace('\0', " ").into()).collect()
}
