//! A device with the kernels loaded on one of the allocators.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use slabheap::{Backend, Device, Grid, Heap, Image, Module, Signature, Simulation, Stream};

use crate::outln;

static KERNELS: Image = include!(concat!(env!("OUT_DIR"), "/programs_kernels.rs"));
static ON_CUDA_MALLOC: Image = include!(concat!(
    env!("OUT_DIR"),
    "/programs_kernels_on_cuda_malloc.rs"
));

/// Where the kernels' memory comes from.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Allocator {
    /// The slab heap
    Slabheap,
    /// CUDA's own malloc
    Cuda,
    /// Arrays that are sized beforehand (the graph only)
    Presized,
}

/// What a program needs of a [`Rig`].
#[derive(Clone, Copy)]
pub struct Program {
    /// The names of its kernels.
    pub kernels: &'static [&'static str],
    /// What a heap that cannot grow under a kernel starts with, unless the user has chosen.
    pub heap_size: usize,
    /// Whether it can run on [`Allocator::Presized`].
    pub has_presized: bool,
}

/// The options of every program.
#[derive(Args)]
pub struct Options {
    /// What to run on, and compare with the first
    #[arg(long, value_delimiter = ',', default_value = "slabheap")]
    pub allocators: Vec<Allocator>,

    /// Runs on each, of which the median is shown
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,

    /// A fixed size for the heap [default: it grows]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::Config::new().with_binary().parse_size(text))]
    heap: Option<u64>,

    /// Draw the slab heap at its fullest as an SVG file, and print its statistics
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,

    /// Use the CPU back end even if there is a GPU
    #[arg(long)]
    cpu: bool,
}

impl Options {
    /// A GPU if there is one, and else the CPU back end.
    pub fn device(&self) -> Result<Device> {
        let simulated = || Device::simulated(Simulation::default());
        if self.cpu {
            return Ok(simulated());
        }
        match Device::best() {
            Err(error) if error.is_absent() => Ok(simulated()),
            gpu => Ok(gpu?),
        }
    }

    /// Loads the program's kernels on a new heap.
    pub fn rig(&self, device: &Device, allocator: Allocator, program: Program) -> Result<Rig> {
        let Program {
            kernels,
            heap_size,
            has_presized,
        } = program;
        ensure!(
            has_presized || !self.allocators.contains(&Allocator::Presized),
            "only the graph can run on presized arrays"
        );
        let chosen = self.heap.map(|size| size as usize);
        let (heap, module) = match allocator {
            Allocator::Slabheap => {
                let heap = match chosen {
                    Some(size) => device.heap(size)?,
                    None => device.growing_heap()?,
                };
                if chosen.is_none() && device.backend() == Backend::Hip {
                    heap.reserve(heap_size)?;
                }
                let module = heap.load(&KERNELS.only(kernels))?;
                (Some(heap), module)
            }
            Allocator::Cuda => {
                // It runs out far sooner than the slab heap does.
                device.set_vendor_heap_size(chosen.unwrap_or(heap_size * 8))?;
                (None, device.load(&ON_CUDA_MALLOC.only(kernels))?)
            }
            Allocator::Presized => (None, device.load(&KERNELS.only(kernels))?),
        };
        Ok(Rig {
            device: device.clone(),
            stream: device.stream()?,
            allocator,
            heap,
            module,
            map: self.map.clone(),
        })
    }
}

/// A device with the kernels loaded on one of the allocators.
pub struct Rig {
    /// The device.
    pub device: Device,
    /// The stream for all work.
    pub stream: Stream,
    /// The allocator.
    pub allocator: Allocator,
    /// The slab heap, if that is the allocator.
    pub heap: Option<Heap>,
    /// The kernels.
    pub module: Module,
    map: Option<PathBuf>,
}

impl Rig {
    /// Queues a kernel, on a grid for that many `items` of work.
    ///
    /// # Safety
    /// The arguments meet the kernel's contract.
    pub unsafe fn launch<P: slabheap::Params>(
        &self,
        kernel: Signature<P>,
        items: usize,
        arguments: impl slabheap::Args<P>,
    ) -> Result<()> {
        let (kernel, grid) = (self.module.kernel(kernel)?, self.grid(items));
        // SAFETY: the caller's contract.
        Ok(unsafe { kernel.launch(&self.stream, grid, arguments) }?)
    }

    /// The same for a safe kernel.
    pub fn run<P: slabheap::Params>(
        &self,
        kernel: Signature<P>,
        items: usize,
        arguments: impl slabheap::SafeArgs<P>,
    ) -> Result<()> {
        let kernel = self.module.kernel(kernel)?;
        Ok(self.stream.launch(&kernel, self.grid(items), arguments)?)
    }

    fn grid(&self, items: usize) -> Grid {
        let most = u64::from(self.device.multiprocessors()) * 8192;
        Grid::covering((items as u64).clamp(1, most), 256)
    }

    /// Shows the slab heap as it is now, if the user has asked for that.
    pub fn show_heap(&self, title: &str) -> Result<()> {
        if let (Some(heap), Some(path)) = (&self.heap, &self.map) {
            outln!("{}", heap.stats()?)?;
            std::fs::write(path, heap.map(title)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Checks that the kernels have freed all that they took from the slab heap.
    pub fn expect_no_leak(&self) -> Result<()> {
        if let Some(heap) = &self.heap {
            let live = heap.stats()?.live_blocks;
            ensure!(live == 0, "{live} blocks were not freed");
        }
        Ok(())
    }
}
