//! The options that choose a device.

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use slabheap::{Backend, Device, Scheduling, Simulation, WarpWidth};

use crate::Refusal;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct Target {
    /// What runs the kernels [default: a GPU if there is one, else the CPU]
    #[arg(long, global = true)]
    backend: Option<BackendName>,

    /// Which device of the back end
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    device: usize,

    /// Decides the CPU back end's interleaving, and the draws of the stress test
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Lanes in a warp of the CPU back end [default: 32]
    #[arg(long, global = true, value_name = "LANES")]
    warp_width: Option<Lanes>,

    /// Run the CPU back end's lanes in lockstep, as AMD GPUs do
    #[arg(long, global = true)]
    lockstep: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Cuda,
    Hip,
    Cpu,
}

#[derive(Clone, Copy, ValueEnum)]
enum Lanes {
    #[value(name = "32")]
    Narrow,
    #[value(name = "64")]
    Wide,
}

impl Target {
    pub fn open(&self) -> Result<Device> {
        self.try_open()
            .context(Refusal::new("cannot open the device"))
    }

    fn try_open(&self) -> Result<Device> {
        let backend = self.backend()?;
        if (backend, self.device) == (Backend::Cpu, 0) {
            return Ok(Device::simulated(self.simulation()));
        }
        ensure!(
            self.warp_width.is_none() && !self.lockstep,
            "--warp-width and --lockstep need device 0 of `--backend cpu`"
        );
        Ok(Device::open(backend, self.device)?)
    }

    fn backend(&self) -> slabheap::Result<Backend> {
        match self.backend {
            Some(BackendName::Cuda) => Ok(Backend::Cuda),
            Some(BackendName::Hip) => Ok(Backend::Hip),
            Some(BackendName::Cpu) => Ok(Backend::Cpu),
            None => match Backend::best_gpu() {
                Err(error) if error.is_absent() => Ok(Backend::Cpu),
                gpu => gpu,
            },
        }
    }

    fn simulation(&self) -> Simulation {
        Simulation {
            warp_width: match self.warp_width {
                Some(Lanes::Wide) => WarpWidth::Lanes64,
                Some(Lanes::Narrow) | None => WarpWidth::Lanes32,
            },
            scheduling: match self.lockstep {
                true => Scheduling::Lockstep,
                false => Scheduling::Independent,
            },
            seed: self.seed,
            ..Simulation::default()
        }
    }
}
