//! The hand-over workload: checks that blocks pass cleanly between multiprocessors.

pub mod trial;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use serde::Serialize;

use self::trial::{Route, Trial};
use super::settings::Workload;
use crate::Refusal;
use crate::blocks::Rig;
use crate::report::{Report, rounded};

#[derive(Args, Default, PartialEq)]
#[group(id = "handover")]
pub struct Options {
    /// For handover: how many hand-overs to check [default: 100000000, far fewer on the CPU]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    handovers: Option<u64>,

    /// For handover: fail if they take longer than this [default: 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    seconds: Option<u64>,

    /// For handover: write to each block after freeing it, to show that the checks catch it
    #[arg(long)]
    write_late: bool,
}

#[derive(Serialize)]
struct Row {
    workload: Workload,
    route: Route,
    seconds: f64,
    handovers: u64,
    resized: u64,
    nulls: u64,
    overwritten: u64,
    misread: u64,
}

/// Gives the routes equal turns until there have been enough hand-overs in all, or a fault.
pub fn run(rig: &Rig, block: u32, options: &Options, report: &mut Report) -> Result<()> {
    ensure!(
        rig.device.multiprocessors() > 1,
        Refusal::new("handover needs two multiprocessors")
    );
    let usual = if rig.is_simulated() {
        10_000
    } else {
        100_000_000
    };
    let wanted = options.handovers.unwrap_or(usual);
    let limit = Duration::from_secs(options.seconds.unwrap_or(60));
    let trials = Route::ALL.map(|route| Trial::new(&rig.module, route, block, options.write_late));
    let mut trials = trials.into_iter().collect::<Result<Vec<_>>>()?;
    let mut times = [Duration::ZERO; Route::ALL.len()];

    let done = loop {
        for (trial, time) in trials.iter_mut().zip(&mut times) {
            let start = Instant::now();
            trial.advance()?;
            *time += start.elapsed();
        }
        let done: u64 = trials.iter().map(|trial| trial.counts.handovers).sum();
        let is_enough = done >= wanted && trials.iter().all(Trial::has_taken_route);
        let is_late = times.iter().sum::<Duration>() > limit;
        if is_enough || is_late || trials.iter().any(Trial::has_faults) {
            break done;
        }
    };

    let is_cut_short = trials.iter().any(Trial::has_faults);
    for (trial, time) in trials.iter().zip(times) {
        let Trial { route, counts, .. } = *trial;
        report.row(&Row {
            workload: Workload::Handover,
            route,
            seconds: rounded(time.as_secs_f64(), 2),
            handovers: counts.handovers,
            resized: counts.resized,
            nulls: counts.nulls,
            overwritten: counts.overwritten,
            misread: counts.misread,
        })?;
        if trial.has_faults() || !is_cut_short {
            let name = format!("{route:?}").to_lowercase();
            report.check(trial.verdict().context(name));
        }
    }
    ensure!(
        done >= wanted || is_cut_short,
        "only {done} of {wanted} hand-overs in {limit:?}: raise --seconds"
    );
    Ok(())
}
