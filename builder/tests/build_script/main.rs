//! Runs `compile` as cargo would: this program starts itself again to play the build script.

mod code;
mod inputs;
mod project;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use slabheap_build::{Target, Toolchain};

use self::project::Project;

const KERNELS: &str = include_str!("../fixture/kernels.rs");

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
    let host_fits = Toolchain::host()
        .and_then(|host| host.llvm_tool("llc"))
        .is_ok_and(|llc| llc.exists());
    macro_rules! trial {
        ($test:path) => {
            Trial::test(stringify!($test), $test)
        };
    }
    let mut trials = vec![
        trial!(cpu_image_runs_despite_the_outer_environment),
        trial!(only_a_change_rebuilds),
        trial!(errors_are_the_compilers),
        trial!(bad_input_is_named),
        trial!(a_lock_file_yields_to_what_was_downloaded),
        trial!(no_toolchain_warns_and_builds_for_the_cpu).with_ignored_flag(host_fits),
        trial!(inputs::features_follow_the_program),
        trial!(inputs::a_variable_that_the_source_reads_is_watched),
        trial!(inputs::warnings_show_when_the_build_succeeds),
        trial!(inputs::cargo_may_lie_outside_the_sysroot),
        trial!(code::too_many_bytes_of_parameters_name_the_kernel),
    ];
    let on_nvidia = [
        trial!(inputs::no_image_is_stale),
        trial!(inputs::vendored_dependencies_serve),
        trial!(code::ptx_is_whole_and_limited),
        trial!(code::atomics_keep_their_ordering),
    ];
    let on_amd = [trial!(code::amd_kernels_take_structs_by_value)];
    trials.extend(on_nvidia.map(|it| it.with_ignored_flag(lacks(Target::Nvptx))));
    let gfx942 = || Target::Amdgpu("gfx942".into());
    trials.extend(on_amd.map(|it| it.with_ignored_flag(lacks(gfx942()))));
    trials.extend([Target::Cpu, Target::Nvptx, gfx942()].map(|target| {
        let is_ignored = target != Target::Cpu && lacks(target.clone());
        let name = format!("code::an_undefined_symbol_is_named_for_{target}");
        Trial::test(name, move || code::an_undefined_symbol_is_named(&target))
            .with_ignored_flag(is_ignored)
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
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
