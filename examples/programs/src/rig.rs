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

/// The options of both programs.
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

    /// Loads the kernels on a new heap. One that cannot grow under a kernel starts with `heap_size`,
    /// unless the user has chosen.
    pub fn rig(&self, device: &Device, allocator: Allocator, heap_size: usize) -> Result<Rig> {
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
                let module = heap.load(&KERNELS)?;
                (Some(heap), module)
            }
            Allocator::Cuda => {
                // It runs out far sooner than the slab heap does.
                device.set_vendor_heap_size(chosen.unwrap_or(heap_size * 8))?;
                (None, device.load(&ON_CUDA_MALLOC)?)
            }
            Allocator::Presized => (None, device.load(&KERNELS)?),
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
    module: Module,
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
        let most = u64::from(self.device.multiprocessors()) * 8192;
        let grid = Grid::covering((items as u64).clamp(1, most), 256);
        // SAFETY: the caller's contract.
        Ok(unsafe {
            self.module
                .kernel(kernel)?
                .launch(&self.stream, grid, arguments)
        }?)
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
