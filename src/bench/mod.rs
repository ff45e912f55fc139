//! `slabheap bench`: chooses the workloads and runs them.

mod allocator;
mod by_size;
mod create;
mod first_null;
mod full;
mod grow;
pub mod handover;
mod history;
mod host;
mod list;
mod plot;
mod residents;
mod row;
mod scratch;
mod settings;
mod speed;
mod starved;
mod sweep;
mod tables;
mod timer;

use anyhow::{Context, Result};
use clap::Args;
use slabheap::{Backend, Device, Heap, Module};

use self::allocator::Allocator;
use self::settings::{Overrides, Settings, Workload};
use self::sweep::Axis;
use self::tables::{Entry, TABLES};
use self::timer::Timer;
use crate::Refusal;
use crate::blocks::{Rig, ensure_live};
use crate::picture::PictureFile;
use crate::report::Report;
use crate::size::SizeRange;

#[derive(Args)]
pub struct Options {
    /// What to run [default: the standard tables, beside the baselines]
    workload: Option<Workload>,

    /// Also run the floor and CUDA's own malloc, for the workloads from fixed to list
    #[arg(long)]
    baselines: bool,

    /// Draw the heap as SVG, with the workload's blocks live [with no workload: those of mixed]
    #[arg(long, value_name = "FILE", value_parser = PictureFile::parser())]
    map: Option<PictureFile>,

    /// Run the workload [default: fixed] at doubling sizes [default: 16..4096] beside the
    /// baselines, and draw time against size as SVG
    #[arg(long, value_name = "FILE", value_parser = PictureFile::parser())]
    plot: Option<PictureFile>,

    #[command(flatten)]
    overrides: Overrides,

    /// Use heaps that grow, with the size of the heap as their limit
    #[arg(long)]
    growing: bool,

    /// For sweep: vary only this [default: each in turn]
    #[arg(long)]
    axis: Option<Axis>,

    #[command(flatten)]
    handover: handover::Options,
}

impl Options {
    /// Refuses the options that make no sense together.
    fn validate(&self) -> Result<()> {
        let (map, plot) = (self.map.is_some(), self.plot.is_some());
        let Overrides {
            size,
            threads,
            heap,
            rounds,
            ..
        } = self.overrides;
        let is_shaped = size.is_some() || heap.is_some() || threads.or(rounds).is_some();
        let objection = match self.workload {
            _ if map && self.map == self.plot => "--map and --plot name the same file",
            other if self.axis.is_some() && other != Some(Workload::Sweep) => {
                "--axis is for `bench sweep`"
            }
            other if self.handover != Default::default() && other != Some(Workload::Handover) => {
                "--handovers, --seconds and --write-late are for `bench handover`"
            }
            Some(Workload::Grow | Workload::Handover | Workload::Host) if self.growing => {
                "grow, handover and host choose their own heaps, so they take no --growing"
            }
            Some(Workload::Handover) if is_shaped || map => {
                "handover sets up its own heaps, so it takes no --size, --threads, --heap, --rounds or --map"
            }
            Some(Workload::Sweep) if self.axis == Some(Axis::Fullness) && size.is_some() => {
                "the fullness axis has its own ranges, so it takes no --size"
            }
            Some(Workload::FirstNull) if size.is_some_and(|size| !size.is_fixed()) => {
                "first-null needs one size, not a range"
            }
            None if !plot && size.is_some() => {
                "--size needs a workload, as in `bench fixed --size 64`"
            }
            Some(Workload::Create | Workload::Host) if map => {
                "--map needs a workload that allocates from a heap, which create and host do not"
            }
            Some(Workload::List) if plot || size.is_some() => {
                "the nodes of list have one size, so it takes neither --size nor --plot"
            }
            Some(workload) if plot && !workload.has_baselines() => {
                "--plot needs a workload with baselines: fixed, mixed, perm, lane, churn, large or scratch"
            }
            _ => return Ok(()),
        };
        Err(Refusal::new(objection).into())
    }

    fn settings(&self, device: &Device, entry: Entry) -> Settings {
        Settings::new(device, entry, self.overrides)
    }
}

/// One workload with all that it needs.
struct Bench<'a> {
    rig: &'a Rig,
    timer: Timer<'a>,
    heap: Heap,
    /// Holds the timed kernels.
    module: Module,
    settings: Settings,
    /// Where its map goes, until that is drawn.
    map: Option<&'a PictureFile>,
}

impl<'a> Bench<'a> {
    /// A new heap, and the kernels of `allocators` ready to be timed.
    fn new(
        rig: &'a Rig,
        settings: Settings,
        allocators: &[Allocator],
        map: Option<&'a PictureFile>,
    ) -> Result<Self> {
        let heap = rig.heap(settings.heap)?;
        let bench = Self {
            rig,
            timer: Timer::new(rig)?,
            module: match allocators.contains(&Allocator::Vec) {
                true => heap.load(&crate::KERNELS)?,
                false => rig.module.clone(),
            },
            heap,
            settings,
            map,
        };
        bench.warm_up(allocators)?;
        Ok(bench)
    }

    /// Checks that the heap is empty and sound, and makes it as new.
    fn renew_heap(&mut self) -> Result<()> {
        ensure_live(&self.heap, 0).context(self.settings)?;
        Ok(self.heap.reset()?)
    }

    fn check_empty(&self, report: &mut Report) {
        let empty = ensure_live(&self.heap, 0);
        report.check(empty.with_context(|| format!("after {}", self.settings)));
    }

    /// Draws the heap as it is at this `moment`, if a map is due.
    fn map(&mut self, moment: &str, report: &mut Report) -> Result<()> {
        if let Some(file) = self.map.take() {
            let Settings { workload, size, .. } = self.settings;
            let device = self.rig.device.name();
            let title = format!("bench {workload} --size {size} on {device}: {moment}");
            report.picture(file, self.heap.map(&title)?);
        }
        Ok(())
    }
}

pub fn run(device: &Device, options: &Options, report: &mut Report) -> Result<()> {
    options.validate()?;
    let mut allocators = vec![Allocator::Slabheap];
    if options.baselines || options.workload.is_none() || options.plot.is_some() {
        if options.plot.is_none() {
            allocators.push(Allocator::Vec);
        }
        allocators.push(Allocator::Floor);
        if device.backend() == Backend::Cuda {
            let heap = options.settings(device, Entry::of(Workload::Fixed)).heap;
            let sized = device.set_vendor_heap_size(heap);
            sized.context(Refusal::new("cannot size the heap of CUDA's malloc"))?;
            allocators.push(Allocator::Cuda);
        }
    }
    let rig = Rig {
        grows: options.growing,
        ..Rig::new(device)?
    };

    if let Some(file) = &options.plot {
        let svg = run_plot(&rig, options, &allocators, report)?;
        report.picture(file, svg);
        return Ok(());
    }
    let map = options.map.as_ref();
    if let Some(workload) = options.workload {
        let settings = options.settings(device, Entry::of(workload));
        return run_workload(&rig, options, settings, &allocators, map, report);
    }
    for (title, workloads) in TABLES {
        report.text(title)?;
        for &entry in workloads {
            // Of the timed workloads, mixed has the most classes to show.
            let is_tight = entry.tight_heap.is_some();
            let map = map.filter(|_| entry.workload == Workload::Mixed && !is_tight);
            // The floor has no heap, and CUDA's cannot be resized once it has been used.
            let mut allocators = allocators.clone();
            allocators.retain(|allocator| allocator.uses_our_heap() || !is_tight);
            run_workload(
                &rig,
                options,
                options.settings(device, entry),
                &allocators,
                map,
                report,
            )?;
        }
    }
    Ok(())
}

/// Runs a workload on a new heap, which must be empty and sound afterwards.
fn run_workload(
    rig: &Rig,
    options: &Options,
    settings: Settings,
    allocators: &[Allocator],
    map: Option<&PictureFile>,
    report: &mut Report,
) -> Result<()> {
    use Workload::*;
    let ours_alone = || Bench::new(rig, settings, &[Allocator::Slabheap], map);
    match settings.workload {
        Create => create::run(rig, settings, report),
        Host => host::run(rig, settings.rounds, report),
        Fill | Sieve => ours_alone()?.refill(report),
        Holes | Crowded | Exhausted => ours_alone()?.used_heap(report),
        History => ours_alone()?.history(report),
        Aged => ours_alone()?.aged(report),
        FirstNull => ours_alone()?.first_null(report),
        Starved => ours_alone()?.starved(report),
        Grow => ours_alone()?.grow(report),
        Handover => handover::run(rig, settings.block, &options.handover, report),
        Sweep => ours_alone()?.sweep(options.axis, report),
        Fixed | Mixed | Perm | Lane | Churn | Large | Scratch | List => {
            let mut bench = Bench::new(rig, settings, allocators, map)?;
            for &allocator in allocators {
                bench.speed(allocator, allocator.affordable(settings), report)?;
            }
            Ok(())
        }
    }
}

/// Runs a workload at each size of the plot, and draws it. A map is of the largest size.
fn run_plot(
    rig: &Rig,
    options: &Options,
    allocators: &[Allocator],
    report: &mut Report,
) -> Result<String> {
    let workload = options.workload.unwrap_or(Workload::Fixed);
    let range = options.overrides.size.unwrap_or(SizeRange::MIXED);
    let mut points = Vec::new();
    for size in by_size::sizes(range)? {
        let settings = options.settings(&rig.device, Entry::of(workload).bytes(size));
        let map = options.map.as_ref().filter(|_| size == range.max);
        points.extend(Bench::new(rig, settings, allocators, map)?.points(allocators, report)?);
    }
    plot::draw(rig.device.name(), workload, &points)
}
