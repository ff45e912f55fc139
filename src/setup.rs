//! Installs the toolchain that compiles kernels for GPUs.

use anyhow::{Context, Result};
use serde_json::json;
use slabheap_build::Toolchain;

use crate::report::Report;
use crate::{KERNELS, Refusal};

pub fn run(report: &mut Report) -> Result<()> {
    let toolchain = Toolchain::set_up().context(Refusal::new("cannot set up"))?;
    report.row(&json!({ "toolchain": toolchain.sysroot().to_string_lossy() }))?;
    if KERNELS.ptx().is_none() && KERNELS.amdgcn().is_empty() {
        report
            .text("This command has no GPU code yet: repeat its `cargo install` with --force.")?;
    }
    Ok(())
}
