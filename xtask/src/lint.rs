//! Every check that does not run the code. Warnings are errors.

use std::path::Path;

use anyhow::{Result, ensure};
use slabheap_build::{Target, Toolchain};
use xshell::{Shell, cmd};

/// Runs every check, also after one has failed.
pub fn check_all(shell: &Shell, device_toolchain: &Toolchain, target_dir: &Path) -> Result<()> {
    let fmt = cmd!(shell, "cargo fmt --all --check");
    let clippy = cmd!(shell, "cargo clippy --workspace --all-targets --keep-going");
    let bare = cmd!(
        shell,
        "cargo clippy --package slabheap --no-default-features"
    );
    let doc = cmd!(shell, "cargo doc --workspace --no-deps --keep-going");
    let deny = ["--", "--deny", "warnings"];
    // cust's build script insists on a directory of libraries, though nothing is linked here.
    let no_cuda = target_dir.join("no-cuda");
    shell.create_dir(no_cuda.join("lib64"))?;
    let interop = cmd!(shell, "cargo clippy --package interop --all-features")
        .env("CUDA_LIBRARY_PATH", no_cuda);
    let mut checks = vec![
        ("rustfmt".to_owned(), fmt),
        ("clippy".to_owned(), clippy.args(deny)),
        ("clippy with no features".to_owned(), bare.args(deny)),
        ("clippy with cust and cudarc".to_owned(), interop.args(deny)),
        ("rustdoc".to_owned(), doc.env("RUSTDOCFLAGS", "-Dwarnings")),
    ];
    let ruff = slabheap_build::set_up_tool("ruff")?;
    let python = cmd!(
        shell,
        "{ruff} check --no-cache --extend-select ANN examples/python"
    );
    checks.push(("ruff".to_owned(), python));
    let mut targets = Target::selected(Target::ALL)?;
    targets.dedup_by_key(|target| target.build_name());
    for target in targets {
        let toolchain = match target {
            Target::Cpu => &Toolchain::host()?,
            _ => device_toolchain,
        };
        let build_dir = target_dir.join("slabheap").join(target.build_name());
        let clippy = toolchain.cargo(shell, "clippy", &target, &build_dir)?;
        // Clippy also lints the kernels' dependencies within the workspace: the device crate.
        let clippy = clippy.args(["--package", "slabheap-kernels"]).args(deny);
        checks.push((format!("clippy for {}", target.build_name()), clippy));
    }

    let mut failed = Vec::new();
    for (name, check) in checks {
        eprintln!("== {name}");
        if let Err(error) = check.quiet().run() {
            eprintln!("{error}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}
