//! `slabheap bench`: chooses the workloads and runs them.

mod allocator;
mod create;
mod full;
mod host;
mod row;
mod settings;
mod speed;
mod sweep;
mod timer;

use anyhow::{Context, Result, ensure};
use clap::Args;
use slabheap::{Backend, Device, Heap, Module};

use self::allocator::Allocator;
use self::settings::{Overrides, Settings, Workload};
use self::timer::Timer;
use crate::Refusal;
use crate::blocks::{Rig, ensure_live};
use crate::report::Report;
use crate::size::SizeRange;

#[derive(Args)]
pub struct Options {
    /// What to run [default: the standard tables, beside the baselines]
    workload: Option<Workload>,

    /// Also run the floor and CUDA's own malloc, for fixed, mixed, perm, lane and churn
    #[arg(long)]
    baselines: bool,

    #[command(flatten)]
    overrides: Overrides,
}

/// A workload, and its size if that is not the default.
type Entry = (Workload, Option<SizeRange>);

/// What `bench` alone runs, table by table.
const TABLES: [(&str, &[Entry]); 3] = {
    use Workload::{Churn, Crowded, Fill, Fixed, Holes, Lane, Mixed, Perm, Sieve};
    const fn bytes(size: u32) -> Option<SizeRange> {
        Some(SizeRange::fixed(size))
    }
    [
        (
            "Time to allocate and free",
            &[
                (Fixed, bytes(16)),
                (Fixed, None),
                (Fixed, bytes(256)),
                (Fixed, bytes(1024)),
                (Fixed, bytes(4096)),
                (Mixed, None),
                (Perm, None),
                (Lane, None),
                (Churn, None),
            ],
        ),
        ("Time in a used heap", &[(Holes, None), (Crowded, None)]),
        (
            "Memory",
            &[
                (Fill, None),
                (Fill, bytes(1050)),
                (Fill, Some(SizeRange::MIXED)),
                (Sieve, None),
            ],
        ),
    ]
};

/// One workload with all that it needs.
struct Bench<'a> {
    rig: &'a Rig,
    timer: Timer<'a>,
    heap: Heap,
    /// Holds the timed kernels.
    module: Module,
    settings: Settings,
}

impl Bench<'_> {
    /// Checks that the heap is empty and sound, and makes it as new.
    fn renew_heap(&mut self) -> Result<()> {
        ensure_live(&self.heap, 0).context(self.settings)?;
        Ok(self.heap.reset()?)
    }
}

pub fn run(device: &Device, options: &Options, report: &mut Report) -> Result<()> {
    let settings = |(workload, size): Entry| {
        let size = size.or(options.overrides.size);
        Settings::new(
            device,
            workload,
            Overrides {
                size,
                ..options.overrides
            },
        )
    };
    let mut allocators = vec![Allocator::Slabheap];
    if options.baselines || options.workload.is_none() {
        allocators.extend([Allocator::Vec, Allocator::Floor]);
        if device.backend() == Backend::Cuda {
            let sized = device.set_vendor_heap_size(settings((Workload::Fixed, None)).heap);
            sized.context(Refusal::new("cannot size the heap of CUDA's malloc"))?;
            allocators.push(Allocator::Cuda);
        }
    }
    let rig = Rig::new(device)?;

    if let Some(workload) = options.workload {
        return run_workload(&rig, settings((workload, None)), &allocators, report);
    }
    ensure!(
        options.overrides.size.is_none(),
        Refusal::new("--size needs a workload, as in `bench fixed --size 64`")
    );
    for (title, workloads) in TABLES {
        report.text(title)?;
        for &entry in workloads {
            run_workload(&rig, settings(entry), &allocators, report)?;
        }
    }
    Ok(())
}

/// Runs a workload on a new heap, which must be empty and sound afterwards.
fn run_workload(
    rig: &Rig,
    settings: Settings,
    allocators: &[Allocator],
    report: &mut Report,
) -> Result<()> {
    if settings.workload == Workload::Create {
        return create::run(rig, settings, report);
    }
    if settings.workload == Workload::Host {
        return host::run(rig, settings.rounds, report);
    }
    let heap = rig.heap(settings.heap)?;
    let mut bench = Bench {
        rig,
        timer: Timer::new(rig)?,
        module: match allocators.contains(&Allocator::Vec) {
            true => heap.load(&crate::KERNELS)?,
            false => rig.module.clone(),
        },
        heap,
        settings,
    };
    bench.warm_up(allocators)?;
    match settings.workload {
        Workload::Fill | Workload::Sieve => bench.refill(report)?,
        Workload::Holes | Workload::Crowded | Workload::Exhausted => bench.used_heap(report)?,
        Workload::Sweep => bench.sweep(report)?,
        _ => {
            for &allocator in allocators {
                bench.settings = allocator.affordable(settings);
                bench.speed(allocator, report)?;
                bench.renew_heap()?;
            }
        }
    }
    report.check(ensure_live(&bench.heap, 0).with_context(|| format!("after {settings}")));
    Ok(())
}
