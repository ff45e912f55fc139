//! What the graph on the device should be, according to the CPU.

use anyhow::{Result, anyhow, ensure};
use petgraph::algo::dijkstra;
use petgraph::csr::Csr;
use programs_kernels::graph::Edge;

use crate::graph::Graph;

pub struct Expected {
    /// In order.
    pub edges: Vec<Edge>,
    pub distances: Vec<Option<u64>>,
}

impl Expected {
    pub fn new(mut edges: Vec<Edge>, vertices: usize, source: u32) -> Result<Self> {
        edges.sort_unstable();
        // petgraph takes no parallel edges, and only the vertices up to the last that has an edge.
        let mut pairs: Vec<_> = edges.iter().map(|edge| (edge.from, edge.to)).collect();
        pairs.dedup();
        let mut graph =
            Csr::<(), ()>::from_sorted_edges(&pairs).map_err(|error| anyhow!("{error:?}"))?;
        while graph.node_count() <= source as usize {
            graph.add_node(());
        }
        let mut distances = vec![None; vertices];
        for (vertex, distance) in dijkstra(&graph, source, None, |_| 1) {
            distances[vertex as usize] = Some(distance);
        }
        Ok(Self { edges, distances })
    }

    /// Compares the edges of `graph`, and the result of its last search.
    pub fn check(&self, graph: &Graph) -> Result<()> {
        let mut edges = graph.edges()?;
        edges.sort_unstable();
        ensure!(edges == self.edges, "the edges differ from the CPU's");
        ensure!(
            graph.distances()? == self.distances,
            "the distances differ from petgraph's"
        );
        Ok(())
    }
}
