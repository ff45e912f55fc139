//! rocSHMEM's tests of its slab heap, as the main job runs them.

use anyhow::Result;
use slabheap::Device;

use super::Case;
use crate::blocks::Rig;
use crate::job::OWN_KERNELS;
use crate::job::once::{self, SHAPES};

pub const CASES: &[Case] = cases![all_threads_once, host_allocation];

fn all_threads_once(device: &Device) -> Result<()> {
    let rig = Rig::with(device, &OWN_KERNELS)?;
    SHAPES
        .into_iter()
        .try_for_each(|shape| once::all_threads_once(&rig, shape, None))
}

fn host_allocation(device: &Device) -> Result<()> {
    let rig = Rig::with(device, &OWN_KERNELS)?;
    once::host_allocates(&rig).and_then(|()| once::host_is_refused(&rig))
}
