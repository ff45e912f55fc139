//! `slabheap check`: other projects' memory tests, run on this machine.

#[macro_use]
pub mod case;

pub mod fixture;
mod hip_advice;
mod hip_coherence;
mod hip_pointers;
mod hip_pools;
mod hip_range_attributes;
mod hip_total_mem;
mod kokkos;
mod rocshmem;
mod tensorrt_llm;

use anyhow::{Context, Result};
use serde::Serialize;
use slabheap::{Backend, Device};

use self::case::{Case, Skip, skip};
use crate::Refusal;
use crate::devices::describe_managed_memory;
use crate::report::Report;

pub const SUITES: &[(&str, &[Case])] = modules![
    tensorrt_llm,
    hip_range_attributes,
    hip_total_mem,
    kokkos,
    rocshmem,
    hip_advice,
    hip_pointers,
    hip_coherence,
    hip_pools,
];

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Pass,
    Fail,
    Skipped,
}

#[derive(Serialize)]
struct Row {
    suite: String,
    case: String,
    status: Status,
    /// Why it was skipped, or what there is to know about it.
    reason: Option<String>,
}

pub(crate) fn run(device: &Device, report: &mut Report) -> Result<()> {
    // A build without kernels is refused once, instead of failing case after case.
    fixture::Kernels::load(device).context(Refusal::new("cannot load the kernels"))?;
    for (suite, cases) in SUITES {
        for (case, run) in *cases {
            let (suite, case) = (suite.replace('_', "-"), case.replace('_', " "));
            let (status, reason) = match run(device).map_err(anyhow::Error::downcast) {
                Ok(()) => (Status::Pass, remark(device, &suite, &case)),
                Err(Ok(Skip(reason))) => (Status::Skipped, Some(reason.into())),
                Err(Err(error)) => {
                    let reason = format!("{error:#}");
                    report.check(Err(error.context(format!("{suite}: {case}"))));
                    (Status::Fail, Some(reason))
                }
            };
            report.row(&Row {
                suite,
                case,
                status,
                reason,
            })?;
        }
    }
    Ok(())
}

/// What a pass alone would leave unsaid.
fn remark(device: &Device, suite: &str, case: &str) -> Option<String> {
    match (suite, case) {
        ("hip-range-attributes", "flags") => Some(describe_managed_memory(device.capabilities())),
        ("hip-range-attributes" | "hip-total-mem", "negative") => {
            Some("null and ill-sized arguments do not compile".into())
        }
        ("kokkos", _) if device.backend() == Backend::Cuda => {
            Some("allocated; coherence does not apply on CUDA".into())
        }
        _ => None,
    }
}
