//! Checks on the GPU code itself, which need no GPU: the CPU back end cannot see a missing fence,
//! a slow scope or a spill.

#[path = "common/ptx_entries.rs"]
mod ptx_entries;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use slabheap::Image;
use xshell::{Shell, cmd};

use self::ptx_entries::entry;

static KERNELS: Image = include!(concat!(env!("OUT_DIR"), "/slabheap_kernels.rs"));

/// With 32 registers a thread, a multiprocessor holds its full 2,048 threads.
const REGISTER_BUDGETS: [(&str, u32); 3] =
    [("bench_alloc", 32), ("bench_free", 32), ("bench_churn", 40)];

fn main() -> Result<ExitCode> {
    let no_ptxas = slabheap_build::find_ptxas()?.is_none();
    let mut trials = vec![
        trial("ordering_has_device_scope", ordering_has_device_scope),
        trial("free_releases", free_releases),
        trial(
            "the_fast_paths_keep_the_l1_cache",
            the_fast_paths_keep_the_l1_cache,
        ),
        trial(
            "no_operation_takes_a_bare_active_mask",
            no_operation_takes_a_bare_active_mask,
        ),
    ];
    // ptxas 13 emits nothing older than sm_75, but holds the PTX to its own `.target sm_70`.
    for arch in ["sm_75", "sm_90"] {
        let assembles = move |ptx: &str| ptxas(ptx, &["-arch", arch]).map(drop);
        trials.push(trial(&format!("assembles_for_{arch}"), assembles).with_ignored_flag(no_ptxas));
    }
    for (kernel, budget) in REGISTER_BUDGETS {
        let name = format!("{kernel}_fits_{budget}_registers");
        trials.push(trial(&name, move |ptx| fits(ptx, kernel, budget)).with_ignored_flag(no_ptxas));
    }
    if KERNELS.ptx().is_none() {
        trials = trials
            .into_iter()
            .map(|trial| trial.with_ignored_flag(true))
            .collect();
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: &str, check: impl FnOnce(&str) -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || {
        let ptx = KERNELS.ptx().ok_or("built without PTX")?;
        check(ptx).map_err(|error| format!("{error:#}").into())
    })
}

/// An instruction's name with its modifiers, such as `atom.acquire.gpu.add.u64`.
#[derive(Clone, Copy)]
struct Opcode<'a>(&'a str);

impl Opcode<'_> {
    fn has(self, parts: &[&str]) -> bool {
        self.0.split('.').any(|part| parts.contains(&part))
    }

    fn is(self, names: &[&str]) -> bool {
        self.0
            .split('.')
            .next()
            .is_some_and(|name| names.contains(&name))
    }

    fn is_atomic(self) -> bool {
        self.is(&["atom", "red"])
    }

    fn is_fence(self) -> bool {
        self.is(&["fence", "membar"])
    }

    fn is_ordered_access(self) -> bool {
        self.is(&["ld", "st"]) && self.has(&["relaxed", "acquire", "release"])
    }
}

/// The opcodes of `code` in order, among other words: inline assembly may put several on a line.
fn opcodes(code: &str) -> impl Iterator<Item = Opcode<'_>> {
    code.lines()
        .filter_map(|line| line.split("//").next())
        .flat_map(|line| line.split([' ', '\t', ';', '{']))
        .map(Opcode)
}

fn ordering_has_device_scope(ptx: &str) -> Result<()> {
    let (scoped, others): (Vec<_>, Vec<_>) = opcodes(ptx)
        .filter(|op| op.is_atomic() || op.is_fence() || op.is_ordered_access())
        .map(|op| op.0)
        .partition(|op| Opcode(op).has(&["gpu"]));
    ensure!(others.is_empty(), "not at device scope: {others:?}");
    ensure!(!scoped.is_empty(), "found no atomics to check");
    Ok(())
}

/// A block's last writes must be visible before its next owner can have it.
fn free_releases(ptx: &str) -> Result<()> {
    let first = opcodes(entry(ptx, "bench_free")?).find(|op| op.is_atomic());
    let first = first.context("no atomic")?;
    ensure!(first.has(&["release"]), "the first atomic is {}", first.0);
    let mut later = opcodes(entry(ptx, "bench_free")?).filter(|op| op.is_atomic());
    ensure!(
        later.any(|op| op.0.contains("release") && op.has(&["or"])),
        "no pages are released"
    );
    Ok(())
}

/// An acquire or a fence would empty it.
fn the_fast_paths_keep_the_l1_cache(ptx: &str) -> Result<()> {
    for kernel in ["bench_alloc", "bench_free"] {
        let ordering = opcodes(entry(ptx, kernel)?).filter(|op| op.is_atomic() || op.is_fence());
        let first = Vec::from_iter(ordering.take(4));
        ensure!(first.len() == 4, "{kernel} has too few atomics");
        let emptying = first
            .iter()
            .find(|op| op.is_fence() || op.has(&["acquire", "acq_rel"]));
        ensure!(
            emptying.is_none(),
            "{kernel} has {:?}",
            emptying.map(|op| op.0)
        );
    }
    Ok(())
}

/// ptxas checks such a mask for one lane only, so that diverged warps hang, about once in 10^10
/// operations.
fn no_operation_takes_a_bare_active_mask(ptx: &str) -> Result<()> {
    let mut masks_seen = 0;
    for function in ptx.split("\n}\n") {
        // The mask is the last operand of `activemask` and of every warp operation.
        let masks = |wanted: fn(Opcode) -> bool| {
            let lines = function
                .lines()
                .filter(move |line| opcodes(line).any(wanted));
            lines.filter_map(|line| line.trim_end_matches(';').split_whitespace().next_back())
        };
        for active in masks(|op| op.is(&["activemask"])) {
            let is_bare = masks(|op| op.has(&["sync"])).any(|mask| mask == active);
            ensure!(
                !is_bare,
                "{active} is used as it comes in:\n{function:.300}"
            );
            masks_seen += 1;
        }
    }
    ensure!(masks_seen > 0, "found no active masks to check");
    Ok(())
}

/// Assembles `ptx` and returns what ptxas reported.
fn ptxas(ptx: &str, options: &[&str]) -> Result<String> {
    let ptxas = slabheap_build::find_ptxas()?.context("ptxas is not installed")?;
    let (shell, dir) = (Shell::new()?, tempfile::tempdir()?);
    shell.change_dir(dir.path());
    shell.write_file("kernels.ptx", ptx)?;
    let output = cmd!(shell, "{ptxas} {options...} kernels.ptx")
        .ignore_status()
        .output()?;
    let report = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{report}");
    Ok(report)
}

fn fits(ptx: &str, kernel: &str, budget: u32) -> Result<()> {
    // The report covers the kernel and each function that it calls.
    let report = ptxas(ptx, &["-arch", "sm_90", "--verbose", "--entry", kernel])?;
    let figures = |unit| {
        let before_unit = report.match_indices(unit).map(|(at, _)| &report[..at]);
        before_unit
            .filter_map(|text| text.rsplit(' ').next()?.parse::<u32>().ok())
            .max()
    };
    let registers = figures(" registers").with_context(|| report.clone())?;
    ensure!(registers <= budget, "{registers} registers\n{report}");
    ensure!(figures(" bytes spill") == Some(0), "spills\n{report}");
    Ok(())
}
