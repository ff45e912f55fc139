//! `slabheap bench host`: what the host library costs, beside the driver's own calls.

mod calls;
mod writes;

use anyhow::Result;

use crate::blocks::Rig;
use crate::report::Report;

pub fn run(rig: &Rig, rounds: u32, report: &mut Report) -> Result<()> {
    report.text("Host time for one call")?;
    calls::run(rig, rounds, report)?;
    report.text("Write kernels, beside the driver's memset")?;
    writes::run(rig, rounds, report)
}
