//! `slabheap devices`: each device of a back end, with its memory and capabilities.

use anyhow::Result;
use serde::Serialize;
use slabheap::{Capabilities, Device};

use crate::report::Report;

#[derive(Serialize)]
struct Row<'a> {
    device: usize,
    name: &'a str,
    multiprocessors: u32,
    warp_width: u32,
    total_memory: usize,
    free_memory: usize,
    pools: bool,
    #[serde(flatten)]
    managed_memory: ManagedMemory,
}

#[derive(Serialize)]
struct ManagedMemory {
    managed: bool,
    concurrent: bool,
    pageable: bool,
    host_page_tables: bool,
    direct_host_access: bool,
}

impl From<Capabilities> for ManagedMemory {
    fn from(capabilities: Capabilities) -> Self {
        Self {
            managed: capabilities.managed_memory,
            concurrent: capabilities.concurrent_managed_access,
            pageable: capabilities.pageable_access,
            host_page_tables: capabilities.host_page_tables,
            direct_host_access: capabilities.direct_host_access,
        }
    }
}

/// The five managed-memory capabilities in one line.
pub fn describe_managed_memory(capabilities: Capabilities) -> String {
    let ManagedMemory {
        managed,
        concurrent,
        pageable,
        host_page_tables,
        direct_host_access,
    } = capabilities.into();
    format!(
        "managed {managed}, concurrent {concurrent}, pageable {pageable}, \
         host page tables {host_page_tables}, direct host access {direct_host_access}"
    )
}

/// Lists the devices of the back end that `chosen` belongs to.
pub fn run(chosen: &Device, report: &mut Report) -> Result<()> {
    for index in 0..chosen.backend().device_count()? {
        let device = match index == chosen.index() {
            true => chosen.clone(),
            false => Device::open(chosen.backend(), index)?,
        };
        report.row(&Row {
            device: index,
            name: device.name(),
            multiprocessors: device.multiprocessors(),
            warp_width: device.warp_width(),
            total_memory: device.total_memory(),
            free_memory: device.memory_info()?.free,
            pools: device.capabilities().memory_pools,
            managed_memory: device.capabilities().into(),
        })?;
    }
    Ok(())
}
