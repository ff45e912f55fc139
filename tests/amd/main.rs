//! AMD with no AMD GPU: reads the code objects, runs the command on the stand-in runtime that
//! interprets them, and starts the real runtime.

mod beside;
mod code;
mod driver;
mod kernel_tests;
#[path = "../common/ptx_entries.rs"]
mod ptx_entries;
mod runs;

use std::process::ExitCode;

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, Trial};
use slabheap::Image;
use slabheap_build::Toolchain;

static KERNELS: Image = include!(concat!(env!("OUT_DIR"), "/slabheap_kernels.rs"));

/// A code object that the command ships, and a processor that runs it.
#[derive(Clone, Copy)]
struct Target {
    name: &'static str,
    processor: &'static str,
    wave_size: usize,
}

const TARGETS: [Target; 4] = [
    Target {
        name: "gfx90a",
        processor: "gfx90a",
        wave_size: 64,
    },
    Target {
        name: "gfx942",
        processor: "gfx942",
        wave_size: 64,
    },
    Target {
        name: "gfx11-generic",
        processor: "gfx1100",
        wave_size: 32,
    },
    Target {
        name: "gfx12-generic",
        processor: "gfx1201",
        wave_size: 32,
    },
];

impl Target {
    fn code_object(self) -> Result<&'static [u8]> {
        let found = KERNELS.amdgcn().iter().find(|(name, _)| *name == self.name);
        Ok(found.context("the build left it out")?.1)
    }
}

/// What a test has to work with.
#[derive(Clone)]
struct Bench {
    target: Target,
    objdump: std::path::PathBuf,
}

type Test = (&'static str, fn(&Bench) -> Result<()>);

macro_rules! tests {
    ($($test:ident),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}
use tests;

fn main() -> Result<ExitCode> {
    if let Some(code_object) = std::env::var_os(beside::CODE_OBJECT) {
        return beside::launch(code_object.as_ref()).map(|()| ExitCode::SUCCESS);
    }
    if let Ok(name) = std::env::var(driver::PROGRAM) {
        return driver::run(&name).map(|()| ExitCode::SUCCESS);
    }
    let toolchain = Toolchain::find()?.filter(|_| cfg!(target_os = "linux"));
    let objdump = toolchain
        .map(|toolchain| toolchain.llvm_tool("llvm-objdump"))
        .transpose()?;

    let mut trials = Vec::new();
    for target in TARGETS {
        let narrowed = option_env!("SLABHEAP_TARGETS").is_some() && target.code_object().is_err();
        let once = match target.name {
            "gfx942" => [runs::ONCE, driver::TESTS].concat(),
            _ => Vec::new(),
        };
        // Compiling the test kernels is slow, so the other targets wait for `--ignored`.
        let groups = [
            (kernel_tests::TESTS, once.is_empty()),
            (code::TESTS, false),
            (runs::TESTS, false),
            (&once, false),
        ];
        for (tests, is_extra) in groups {
            for &(name, test) in tests {
                let bench = Bench {
                    target,
                    objdump: objdump.clone().unwrap_or_default(),
                };
                let trial = trial(format!("{}::{name}", target.name), move || test(&bench));
                trials.push(trial.with_ignored_flag(is_extra || narrowed || objdump.is_none()));
            }
        }
    }
    let real = slabheap_build::cache_dir()?.join("hip-runtime/lib");
    let is_missing = !real.exists();
    let name = "the_real_runtime_has_every_symbol_and_no_device".into();
    trials.push(trial(name, move || runs::real_runtime(&real)).with_ignored_flag(is_missing));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}
