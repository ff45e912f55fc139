//! Copies the starter project out of the repository.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::checkout;

const FILES: [&str; 6] = [
    ".gitignore",
    "Cargo.toml",
    "build.rs",
    "kernels/Cargo.toml",
    "kernels/src/lib.rs",
    "src/main.rs",
];

/// Makes `dir` a project that uses the crates of this checkout, with their dependencies' versions.
pub fn copy_to(shell: &Shell, dir: &Path) -> Result<()> {
    ensure!(!shell.path_exists(dir), "{} exists already", dir.display());
    // JSON's strings are TOML's.
    let quoted = serde_json::to_string(&checkout().join(""))?;
    let anchor = quoted.trim_end_matches('"');
    for file in FILES {
        let text = shell.read_file(checkout().join("examples/starter").join(file))?;
        shell.write_file(dir.join(file), text.replace("\"../../", anchor))?;
    }
    Ok(shell.copy_file(checkout().join("Cargo.lock"), dir)?)
}
