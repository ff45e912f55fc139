//! Every check that does not run the code. Warnings are errors.

use std::path::Path;

use anyhow::Result;
use slabheap_build::{Target, Toolchain};
use xshell::{Shell, cmd};

pub fn check_all(shell: &Shell, device_toolchain: &Toolchain, target_dir: &Path) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(
        shell,
        "cargo clippy --workspace --all-targets -- --deny warnings"
    )
    .run()?;
    cmd!(shell, "cargo doc --workspace --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;

    // Clippy also lints the kernels' dependencies within the workspace: the device crate.
    for target in Target::selected()? {
        eprintln!("Linting the {target} image");
        let toolchain = match target {
            Target::Cpu => &Toolchain::host()?,
            _ => device_toolchain,
        };
        let build_dir = target_dir.join("slabheap").join(target.to_string());
        toolchain
            .cargo(shell, "clippy", &target, &build_dir)?
            .args(["--package", "slabheap-kernels", "--", "--deny", "warnings"])
            .run()?;
    }
    Ok(())
}
