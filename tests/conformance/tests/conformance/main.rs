//! Runs each group of cases on the host and on the device, and compares them.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SLABHEAP_CASE` | Runs only the cases whose names contain this |
//! | `SLABHEAP_LIBRARIES` | 0 leaves those groups out of the image, and reports them as ignored |
//! | `SLABHEAP_SAMPLES` | How many seeded operands each operation gets, besides the edge values |
//! | `SLABHEAP_SEED` | Chooses them |

mod compare;
mod inputs;
mod ptx;
mod words;

use std::env;
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Result, anyhow};
use libtest_mimic::{Arguments, Trial};
use slabheap_conformance::{LANGUAGE, LIBRARIES};
use slabheap_test::Kernels;

const EVERYTHING: Kernels = Kernels {
    dir: env!("CARGO_MANIFEST_DIR"),
    features: "default",
};
const LANGUAGE_ALONE: Kernels = Kernels {
    features: "",
    ..EVERYTHING
};

fn main() -> Result<ExitCode> {
    let has_libraries = setting("SLABHEAP_LIBRARIES", 1)? != 0;
    let kernels = if has_libraries {
        EVERYTHING
    } else {
        LANGUAGE_ALONE
    };
    let mut trials = Vec::new();
    if ptx::can_assemble()? {
        // First, since they take longest.
        trials.push(trial("ptxas_accepts_the_language", || {
            ptx::assemble(LANGUAGE_ALONE)
        }));
        let everything = trial("ptxas_accepts_everything", || ptx::assemble(EVERYTHING));
        trials.push(everything.with_ignored_flag(true));
    }
    for (groups, is_built) in [(LANGUAGE, true), (LIBRARIES, has_libraries)] {
        trials.extend(groups.iter().map(|group| {
            let test = move || compare::group(kernels, group);
            trial(group.kernel.name(), test).with_ignored_flag(!is_built)
        }));
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: &str, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn setting<T: FromStr>(name: &str, default: T) -> Result<T> {
    let parse = |text: String| text.parse().map_err(|_| anyhow!("{name} is not a number"));
    env::var(name).map_or(Ok(default), parse)
}
