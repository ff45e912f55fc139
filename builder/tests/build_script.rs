//! Runs `compile` as cargo would: this program starts itself again to play the build script.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use slabheap_build::{Target, Toolchain};
use tempfile::TempDir;

const KERNELS: &str = include_str!("fixture/kernels.rs");

type Outcome<T = ()> = Result<T, Failed>;

fn main() -> ExitCode {
    if let Some(dir) = env::var_os("KERNEL_CRATE") {
        slabheap_build::compile(dir);
        return ExitCode::SUCCESS;
    }
    let selected = Target::selected(Target::ALL).unwrap();
    let has_toolchain = Toolchain::find().unwrap().is_some();
    let lacks = |target| !has_toolchain || !selected.contains(&target);
    // The host's own toolchain cannot be hidden from the builder.
    let host_fits = rustc_version().starts_with("rustc 1.96.");
    macro_rules! trial {
        ($test:ident) => {
            Trial::test(stringify!($test), $test)
        };
    }
    let trials = vec![
        trial!(cpu_image_runs_despite_the_outer_environment),
        trial!(only_a_change_rebuilds),
        trial!(errors_are_the_compilers),
        trial!(bad_input_is_named),
        trial!(a_lock_file_yields_to_what_was_downloaded),
        trial!(no_toolchain_warns_and_builds_for_the_cpu).with_ignored_flag(host_fits),
        trial!(ptx_is_whole_and_limited).with_ignored_flag(lacks(Target::Nvptx)),
        trial!(amd_kernels_take_structs_by_value)
            .with_ignored_flag(lacks(Target::Amdgpu("gfx942".into()))),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn rustc_version() -> String {
    let output = Command::new("rustc").arg("--version").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// A kernel crate and an `OUT_DIR`, laid out so that the workspace's builds of `core` are reused.
struct Project {
    dir: TempDir,
}

/// What a build script told cargo.
struct Run {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Project {
    fn new(source: &str) -> Outcome<Self> {
        let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build");
        fs::create_dir_all(&build)?;
        let dir = TempDir::with_prefix_in("with space ", build)?;
        let macros = Path::new(env!("CARGO_MANIFEST_DIR")).join("../device/macros");
        let manifest = format!(
            "package = {{ name = 'some-kernels', edition = '2024' }}\n\
             lib.path = 'lib.rs'\n\
             dependencies.slabheap-macros.path = {macros:?}"
        );
        fs::write(dir.path().join("Cargo.toml"), manifest)?;
        fs::write(dir.path().join("lib.rs"), source)?;
        Ok(Self { dir })
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn try_build(&self, targets: &str, variables: &[(&str, &str)]) -> Outcome<Run> {
        let output = Command::new(env::current_exe()?)
            .current_dir(self.dir.path())
            .env("KERNEL_CRATE", self.dir.path())
            .env("RUSTC", Toolchain::host()?.sysroot().join("bin/rustc"))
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

    fn build(&self, targets: &str, variables: &[(&str, &str)]) -> Outcome<Run> {
        let run = self.try_build(targets, variables)?;
        assert!(run.succeeded, "{}", run.stderr);
        Ok(run)
    }

    /// Loads the CPU image and runs `spell` on two equal spans and the digits 7, 1, 8, 2, 9.
    fn spell(&self) -> Outcome<u64> {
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

fn cpu_image_runs_despite_the_outer_environment() -> Outcome {
    let project = Project::new(KERNELS)?;
    let outer = [
        ("RUSTFLAGS", "--no-such-flag"),
        ("CARGO_ENCODED_RUSTFLAGS", "--no-such-flag"),
        ("RUSTC_WORKSPACE_WRAPPER", "no-such-wrapper"),
        ("CARGO_BUILD_TARGET", "no-such-target"),
        ("CARGO_PROFILE_RELEASE_PANIC", "unwind"),
    ];
    project.build("cpu", &outer)?;
    assert_eq!(project.spell()?, 1789);
    Ok(())
}

fn only_a_change_rebuilds() -> Outcome {
    let project = Project::new(KERNELS)?;
    let run = project.build("cpu", &[])?;
    let watched: Vec<_> = (run.stdout.lines())
        .filter_map(|line| {
            line.strip_prefix("cargo::rerun-if-changed=")
                .map(PathBuf::from)
        })
        .collect();
    for input in ["lib.rs", "Cargo.toml"] {
        assert!(
            watched.contains(&project.file(input)),
            "{input} is not in {watched:?}"
        );
    }
    assert!(
        watched
            .iter()
            .any(|file| file.ends_with("macros/src/lib.rs"))
    );

    // Cargo runs a script again if a file that it watches is missing or was written since.
    let times = || -> Outcome<Vec<_>> {
        watched
            .iter()
            .map(|file| Ok(file.metadata()?.modified()?))
            .collect()
    };
    let before = times()?;
    project.build("cpu", &[])?;
    assert_eq!(times()?, before);

    fs::write(
        project.file("lib.rs"),
        KERNELS.replace("d >= least", "d <= least"),
    )?;
    project.build("cpu", &[])?;
    assert_eq!(project.spell()?, 112);
    Ok(())
}

fn errors_are_the_compilers() -> Outcome {
    let bad = "#[kernel] pub fn owns(_: Vec<u8>) {}\n#[kernel] pub fn mistyped() { 1_u32 }";
    let run = Project::new(&format!("{KERNELS}{bad}"))?.try_build("cpu", &[])?;
    assert!(!run.succeeded);
    for expected in [
        "`some-kernels` for cpu",
        "error[E0308]",
        "lib.rs:",
        "Vec<u8>: Copy",
    ] {
        assert!(run.stderr.contains(expected), "{}", run.stderr);
    }
    Ok(())
}

fn bad_input_is_named() -> Outcome {
    let project = Project::new(KERNELS)?;
    assert!(
        project
            .try_build("sm_90", &[])?
            .stderr
            .contains("unknown target `sm_90`")
    );
    fs::write(project.file("Cargo.toml"), "[workspace]")?;
    assert!(
        project
            .try_build("cpu", &[])?
            .stderr
            .contains("Cargo.toml: no package name")
    );
    Ok(())
}

/// As under `cargo install`, which downloads other versions than the lock file's.
fn a_lock_file_yields_to_what_was_downloaded() -> Outcome {
    let project = Project::new(KERNELS)?;
    let lock = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.lock"))?;
    let version = "name = \"unicode-ident\"\nversion = \"1.0.";
    assert!(lock.contains(version));
    let never_downloaded = lock.replace(version, &format!("{version}999"));
    fs::write(project.file("Cargo.lock"), never_downloaded)?;
    project.build("cpu", &[])?;
    assert_eq!(project.spell()?, 1789);
    Ok(())
}

fn no_toolchain_warns_and_builds_for_the_cpu() -> Outcome {
    let project = Project::new(KERNELS)?;
    let empty = project.file("empty").display().to_string();
    let variables = [("XDG_CACHE_HOME", &*empty), ("RUSTUP_HOME", &empty)];
    let run = project.build("nvptx,amdgpu", &variables)?;
    assert!(run.stdout.contains("cargo::warning=no device toolchain"));
    assert!(run.stdout.contains("`slabheap setup`"));
    let image = fs::read_to_string(project.file("out/some_kernels.rs"))?;
    assert!(image.contains("new(None, &[]"), "{image}");
    assert_eq!(project.spell()?, 1789);
    Ok(())
}

fn ptx_is_whole_and_limited() -> Outcome {
    let project = Project::new(KERNELS)?;
    project.build("nvptx", &[("RUSTUP_TOOLCHAIN", "no-such-toolchain")])?;
    let ptx = fs::read_to_string(project.file("out/some_kernels.nvptx"))?;
    for expected in [
        ".version 7.0",
        ".target sm_70",
        ".entry spell(",
        ")\n.maxnreg 40\n{",
    ] {
        assert!(ptx.contains(expected), "no {expected:?} in\n{ptx}");
    }
    assert!(!ptx.contains(".extern"), "an undefined symbol in\n{ptx}");
    Ok(())
}

fn amd_kernels_take_structs_by_value() -> Outcome {
    let project = Project::new(KERNELS)?;
    project.build("gfx942", &[])?;
    // The arguments are described in MessagePack, where a number under 128 is one byte.
    let code = fs::read(project.file("out/some_kernels.gfx942"))?;
    let sizes: Vec<u8> = (code.windows(7))
        .filter_map(|window| Some(window.strip_prefix(b"\xa5.size")?[0]))
        .collect();
    assert_eq!(sizes[..5], [1, 16, 16, 16, 8]);
    Ok(())
}
