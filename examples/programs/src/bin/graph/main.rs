//! A dynamic graph: a growing `Vec` of neighbours for each vertex, batches of insertions and
//! deletions, and a breadth-first search.

mod ageing;
mod edges;
mod expected;
mod graph;
mod input;

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgGroup, Parser, value_parser};
use programs::{Allocator, Options, Program, compare, outln, output};
use slabheap::{Device, Space};

use edges::EdgeList;
use expected::Expected;
use graph::Graph;

/// Builds a graph on the GPU in batches, deletes a tenth of each, and searches it breadth first.
/// The edges and the distances are checked on the CPU.
#[derive(Parser)]
#[command(name = "graph", group = ArgGroup::new("input").required(true))]
struct Arguments {
    /// An edge list, a CSV table or a Matrix Market file, packed as .gz or not
    #[arg(group = "input")]
    file: Option<PathBuf>,

    /// Generate a power-law graph with this many edges
    #[arg(long, group = "input", value_name = "EDGES", value_parser = value_parser!(u32).range(1..=EdgeList::MAX_EDGES as i64))]
    generate: Option<u32>,

    /// Decides the generated graph
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Let each edge lead both ways
    #[arg(long)]
    undirected: bool,

    /// The id to search from [default: the vertex with the most edges]
    #[arg(long, value_name = "ID")]
    source: Option<u128>,

    /// Batches to insert the edges in
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    batches: u32,

    /// Instead, hold the graph at its size for this many batches, which replace 1% of it each
    #[arg(long, value_name = "N", conflicts_with_all = ["batches", "allocators", "rounds"], value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    age: Option<u32>,

    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    output::exit_code(run())
}

fn run() -> Result<()> {
    let arguments = Arguments::parse();
    let (mut input, is_undirected) = match &arguments.file {
        Some(file) => input::read(file)?,
        None => {
            let edges = arguments.generate.unwrap_or_default() as usize;
            (EdgeList::generate(edges, arguments.seed), false)
        }
    };
    if is_undirected || arguments.undirected {
        input.add_reverses();
    }
    let source = match arguments.source {
        Some(id) => input.ids.iter().position(|&known| known == id),
        None => input
            .degrees()
            .into_iter()
            .zip(0..)
            .max()
            .map(|(_, vertex)| vertex),
    };
    let source = source.context("no vertex has the id that --source gives")? as u32;

    let device = arguments.options.device()?;
    let (vertices, edges) = (input.ids.len(), input.edges.len());
    outln!(
        "{vertices} vertices and {edges} edges, on {}",
        device.name()
    )?;
    let program = Program {
        kernels: programs_kernels::graph::KERNELS,
        // Twice the peak, at which a list is half empty and each vertex has one.
        heap_size: (16 << 20) + 2 * (8 * edges + 16 * vertices),
        has_presized: true,
    };
    let table = match arguments.age {
        Some(batches) => {
            let rig = arguments
                .options
                .rig(&device, Allocator::Slabheap, program)?;
            ageing::run(&rig, &input, source, batches.div_ceil(ageing::LAP))?
        }
        None => build_and_search(&arguments, &device, &input, source, program)?,
    };
    outln!("The edges and distances match the CPU's.\n\n{table}")?;
    Ok(())
}

/// The ranges that cut `len` edges into batches.
fn batches(len: usize, batch_len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(batch_len)
        .map(move |start| start..len.min(start + batch_len))
}

fn build_and_search(
    arguments: &Arguments,
    device: &Device,
    input: &EdgeList,
    source: u32,
    program: Program,
) -> Result<comfy_table::Table> {
    let len = input.edges.len();
    // Even lengths keep an edge with its reverse.
    let batch_len = len.div_ceil(arguments.batches as usize).next_multiple_of(2);
    let first_kept = |batch: &Range<usize>| batch.start + batch.len() / 20 * 2;

    let kept =
        batches(len, batch_len).flat_map(|batch| &input.edges[first_kept(&batch)..batch.end]);
    let expected = Expected::new(kept.copied().collect(), input.ids.len(), source)?;
    let reached = || expected.distances.iter().flatten();
    outln!(
        "After deleting {} edges, vertex {} reaches {} vertices within {} steps.",
        len - expected.edges.len(),
        input.ids[source as usize],
        reached().count(),
        reached().max().unwrap_or(&0)
    )?;

    let edges = device.buffer_from(Space::Device, &input.edges)?;
    compare(
        &arguments.options,
        device,
        program,
        |rig, watch, is_last| {
            // SAFETY: the batches are parts of the input.
            let mut graph = unsafe { Graph::new(rig, input, batch_len) }?;
            for batch in batches(len, batch_len) {
                let doomed = edges.slice(batch.start..first_kept(&batch))?;
                watch.time("insert", || graph.insert(&edges.slice(batch)?))?;
                watch.time("delete", || graph.remove(&doomed))?;
            }
            watch.time("search", || graph.search(source))?;
            if is_last {
                expected.check(&graph)?;
                rig.show_heap("The graph")?;
            }
            watch.time("free", || graph.free())
        },
    )
}
