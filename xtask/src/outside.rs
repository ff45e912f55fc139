//! Uses the project as someone does who has no checkout open: in a temporary directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{checkout, metadata, starter};

pub fn check_all(shell: &Shell, target_dir: &Path) -> Result<()> {
    let scratch = shell.create_temp_dir()?;
    let scratch = scratch.path();
    // With the checkout's settings, the starter finds its dependencies and `core` compiled.
    shell.set_var("CARGO_TARGET_DIR", target_dir);
    shell.set_var("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
    run_starter_and_readme(shell, &scratch.join("starter"))?;

    // Not the checkout's directory, where cargo would take its crates for those from git.
    let target_dir = scratch.join("target");
    shell.set_var("CARGO_TARGET_DIR", &target_dir);
    shell.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    // The starter has shown that GPU code builds out here, and each target costs much time.
    shell.set_var("SLABHEAP_TARGETS", "cpu");
    install_from_git(shell, &shell.create_dir(scratch.join("git"))?)?;
    install_from_packages(
        shell,
        &shell.create_dir(scratch.join("packages"))?,
        &target_dir,
    )
}

fn run_starter_and_readme(shell: &Shell, project: &Path) -> Result<()> {
    starter::copy_to(shell, project)?;
    let _dir = shell.push_dir(project);
    let output = cmd!(shell, "cargo run").read()?;
    for expected in [
        "[6, 3, 10, 5, 16, 8, 4, 2, 1]",
        "at 871 and has 179 numbers",
    ] {
        ensure!(output.contains(expected), "the starter printed\n{output}");
    }
    let output = cmd!(shell, "cargo test --package kernels --lib").read()?;
    ensure!(
        output.contains("1 passed"),
        "the starter's tests printed\n{output}"
    );

    // A block of the README whose first line is a comment with a path is the text of that file.
    let readme = shell.read_file(checkout().join("README.md"))?;
    let blocks = readme.split("```rust\n// ").skip(1);
    let files: Vec<_> = blocks
        .filter_map(|block| block.split_once("```")?.0.split_once('\n'))
        .collect();
    let paths: Vec<_> = files.iter().map(|(path, _)| *path).collect();
    ensure!(
        paths == ["kernels/src/lib.rs", "build.rs", "src/main.rs"],
        "the README shows {paths:?}"
    );
    for (path, text) in files {
        shell.write_file(path, text)?;
    }
    Ok(cmd!(shell, "cargo run").run()?)
}

/// The repository is a new one, so that it holds what is not yet committed too.
fn install_from_git(shell: &Shell, dir: &Path) -> Result<()> {
    let _dir = shell.push_dir(dir);
    let checkout = checkout();
    let git = [
        "--git-dir=slabheap.git",
        "-c",
        "user.name=xtask",
        "-c",
        "user.email=xtask",
    ];
    cmd!(shell, "git init --quiet --bare slabheap.git").run()?;
    cmd!(shell, "git {git...} --work-tree {checkout} add --all").run()?;
    cmd!(
        shell,
        "git {git...} --work-tree {checkout} commit --quiet --message snapshot"
    )
    .run()?;
    let url = format!("file://{}/slabheap.git", dir.display());
    install_and_run(shell, &["--locked", "--git", &url, "slabheap-cli"])
}

fn install_from_packages(shell: &Shell, dir: &Path, target_dir: &Path) -> Result<()> {
    let metadata = metadata(shell)?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    let names: Vec<&str> = (packages.iter())
        .filter(|package| package["publish"] == Value::Null)
        .filter_map(|package| package["name"].as_str())
        .collect();
    let selection = names.iter().flat_map(|name| ["--package", name]);
    cmd!(
        shell,
        "cargo package --quiet --no-verify --allow-dirty {selection...}"
    )
    .run()?;

    // Patches stand in for the registry. In a configuration file, the builder's cargo sees them too.
    let _dir = shell.push_dir(dir);
    let version = env!("CARGO_PKG_VERSION");
    let mut config = "[patch.crates-io]\n".to_owned();
    for name in names {
        let archive = target_dir.join(format!("package/{name}-{version}.crate"));
        cmd!(shell, "tar -xzf {archive}").quiet().run()?;
        config += &format!("{name}.path = '{name}-{version}'\n");
    }
    shell.write_file(".cargo/config.toml", config)?;
    install_and_run(
        shell,
        &["--offline", "--path", &format!("slabheap-cli-{version}")],
    )
}

/// Installs the command into the current directory, and runs its main job and its set-up.
fn install_and_run(shell: &Shell, source: &[&str]) -> Result<()> {
    // The main job is short, so optimising the CPU back end would cost more than it saves.
    let unoptimised = "--config=profile.dev.package.slabheap.opt-level=0";
    cmd!(
        shell,
        "cargo install --debug {unoptimised} --root . {source...}"
    )
    .run()?;
    let slabheap = shell.current_dir().join("bin/slabheap");
    let output = cmd!(shell, "{slabheap} --backend cpu").read()?;
    ensure!(output.contains("pass"), "the main job printed\n{output}");
    let output = cmd!(shell, "{slabheap} setup").read()?;
    ensure!(
        output.contains("no GPU code yet"),
        "set-up printed\n{output}"
    );
    Ok(())
}
