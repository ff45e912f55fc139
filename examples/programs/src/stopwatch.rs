//! Timing a program's phases on the device, and comparing allocators by them.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use slabheap::{Device, Event, Stream};

use crate::{Options, Program, Rig};

/// Adds up the device's time for each phase of a run.
pub struct Stopwatch<'a> {
    stream: &'a Stream,
    start: Event,
    end: Event,
    phases: Vec<(&'static str, Duration)>,
}

impl<'a> Stopwatch<'a> {
    /// One for the rig's stream.
    pub fn new(rig: &'a Rig) -> Result<Self> {
        Ok(Self {
            stream: &rig.stream,
            start: rig.device.event()?,
            end: rig.device.event()?,
            phases: Vec::new(),
        })
    }

    /// Waits for what `work` queues, and adds its time to `phase`.
    pub fn time(&mut self, phase: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.stream.record(&self.start)?;
        work()?;
        self.stream.record(&self.end)?;
        self.stream.synchronize()?;
        let time = self.end.elapsed_since(&self.start)?;
        match self.phases.iter_mut().find(|(name, _)| *name == phase) {
            Some((_, sum)) => *sum += time,
            None => self.phases.push((phase, time)),
        }
        Ok(())
    }

    /// The time of all phases.
    pub fn total(&self) -> Duration {
        self.phases.iter().map(|&(_, time)| time).sum()
    }
}

/// Has `run` time its rounds on each allocator, and gives a table of the median round of each. It
/// is told which round is the last.
pub fn compare(
    options: &Options,
    device: &Device,
    program: Program,
    mut run: impl FnMut(&Rig, &mut Stopwatch, bool) -> Result<()>,
) -> Result<Table> {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    let mut first_total = None;
    for &allocator in &options.allocators {
        let rig = options.rig(device, allocator, program)?;
        let mut rounds = Vec::new();
        for round in 1..=options.rounds {
            let mut watch = Stopwatch::new(&rig)?;
            run(&rig, &mut watch, round == options.rounds)?;
            rig.expect_no_leak()?;
            rounds.push(watch);
        }
        rounds.sort_by_key(Stopwatch::total);
        let median = &rounds[rounds.len() / 2];
        let ratio = median
            .total()
            .div_duration_f64(*first_total.get_or_insert(median.total()));

        let (names, times): (Vec<_>, Vec<_>) = median.phases.iter().copied().unzip();
        table.set_header([&["ms"], &names[..], &["total", "ratio"]].concat());
        let name = allocator
            .to_possible_value()
            .map(|value| value.get_name().to_owned());
        let times = times.into_iter().chain([median.total()]);
        let times = times.map(|time| format!("{:.2}", time.as_secs_f64() * 1e3));
        table.add_row(name.into_iter().chain(times).chain([format!("{ratio:.2}")]));
    }
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    Ok(table)
}
