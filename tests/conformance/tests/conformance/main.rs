//! Runs each group of cases on the host and on the device, and compares them.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SLABHEAP_CASE` | Runs only the cases whose names contain this |
//! | `SLABHEAP_SAMPLES` | How many seeded operands each operation gets, besides the edge values |
//! | `SLABHEAP_SEED` | Chooses them |

mod compare;
mod inputs;
mod words;

use std::env;
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Trial};
use slabheap_conformance::GROUPS;

const CRATE_DIR: &str = env!("CARGO_MANIFEST_DIR");

fn main() -> Result<ExitCode> {
    let groups = GROUPS.iter();
    let trials = groups.map(|group| trial(group.kernel.name(), || compare::group(group)));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code())
}

fn trial(name: &str, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn setting<T: FromStr>(name: &str, default: T) -> Result<T> {
    let parse = |text: String| text.parse().map_err(|_| anyhow!("{name} is not a number"));
    env::var(name).map_or(Ok(default), parse)
}
