//! Holding the graph at a steady size while its edges change, to see whether the heap wears.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use comfy_table::{Table, presets};
use programs::{Rig, Stopwatch};
use programs_kernels::graph::Edge;
use slabheap::Space;

use crate::edges::EdgeList;
use crate::expected::Expected;
use crate::graph::Graph;

/// A lap of this many batches replaces every edge.
pub const LAP: u32 = 100;

/// Builds the graph, then replaces its edges `laps` times, and gives a table of some of the laps.
/// The new edges are the old ones between the next vertices, so that hubs rise and fall.
pub fn run(rig: &Rig, input: &EdgeList, source: u32, laps: u32) -> Result<Table> {
    let heap = rig
        .heap
        .as_ref()
        .context("only the slab heap can be aged")?;
    let (vertices, len) = (input.ids.len(), input.edges.len());
    let batch_len = len.div_ceil(LAP as usize);
    let batches = || crate::batches(len, batch_len);
    // SAFETY: each batch of insertions follows as many removals.
    let mut graph = unsafe { Graph::new(rig, input, batch_len) }?;
    let mut edges = input.edges.clone();
    let mut old = rig.device.buffer_from(Space::Device, &edges)?;
    let mut new = rig.device.buffer(Space::Device, len)?;
    batches().try_for_each(|batch| graph.insert(&old.slice(batch)?))?;

    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["batches", "us a batch", "footprint", "in live blocks"]);
    for lap in 1..=laps {
        let next = |vertex: u32| {
            if vertex as usize + 1 == vertices {
                0
            } else {
                vertex + 1
            }
        };
        for Edge { from, to } in &mut edges {
            (*from, *to) = (next(*from), next(*to));
        }
        new.write(&edges)?;
        let mut watch = Stopwatch::new(rig)?;
        watch.time("lap", || {
            batches().try_for_each(|batch| {
                graph.remove(&old.slice(batch.clone())?)?;
                graph.insert(&new.slice(batch)?)
            })
        })?;
        (old, new) = (new, old);
        if lap.is_power_of_two() || lap == laps {
            let stats = heap.stats()?;
            table.add_row([
                format!("{} to {}", (lap - 1) * LAP + 1, lap * LAP),
                (watch.total() / LAP).as_micros().to_string(),
                ByteSize(stats.mapped_bytes - stats.free_bytes).to_string(),
                ByteSize(stats.live_bytes).to_string(),
            ]);
        }
    }

    rig.show_heap("The aged graph")?;
    graph.search(source)?;
    Expected::new(edges, vertices, source)?.check(&graph)?;
    graph.free()?;
    rig.expect_no_leak()?;
    Ok(table)
}
