//! The input: an edge list that is read or generated.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use programs::text;
use programs_kernels::graph::Edge;

/// Edges for each vertex of a generated graph.
const MEAN_DEGREE: usize = 10;

/// Edges between vertices that are numbered from 0.
pub struct EdgeList {
    pub edges: Vec<Edge>,
    /// What the input calls each vertex. Some of SNAP's ids need more than 64 bits.
    pub ids: Vec<u128>,
}

impl EdgeList {
    /// Reads SNAP's format: two ids on a line, and comments that start with `#`. Further columns,
    /// such as times, are ignored.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut edges, mut ids, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for (line, line_number) in text::read(path)?.lines().map(str::trim).zip(1u64..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let mut fields = line.split_whitespace();
            let mut vertex = || {
                let id: u128 = fields.next()?.parse().ok()?;
                Some(*numbers.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as u32 - 1
                }))
            };
            let (from, to) = vertex().zip(vertex()).with_context(|| {
                format!(
                    "{}, line {line_number}: expected two vertex ids, which are whole numbers with \
                     tabs or spaces between them, or a comment that starts with #, but found {:?}",
                    path.display(),
                    &line[..line.floor_char_boundary(60)]
                )
            })?;
            edges.push(Edge { from, to });
            ensure!(
                edges.len() < Self::MAX_EDGES as usize,
                "{} has too many edges",
                path.display()
            );
        }
        ensure!(!edges.is_empty(), "{} has no edges", path.display());
        Ok(Self { edges, ids })
    }

    /// With fewer than this, the numbers of vertices and the lengths of lists fit 32 bits.
    pub const MAX_EDGES: u32 = 1 << 30;

    /// A random graph whose degrees follow a power law with an exponent of 2.67.
    pub fn generate(edges: usize, seed: u64) -> Self {
        let vertices = edges.div_ceil(MEAN_DEGREE);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut vertex = || {
            let draw = random.f64();
            let rank = (draw * draw * draw.sqrt() * vertices as f64) as usize;
            // A large prime scatters the hubs among the numbers.
            (rank * 2_654_435_761 % vertices) as u32
        };
        Self {
            edges: (0..edges)
                .map(|_| Edge {
                    from: vertex(),
                    to: vertex(),
                })
                .collect(),
            ids: (0..vertices as u128).collect(),
        }
    }

    /// Follows each edge with its reverse.
    pub fn add_reverses(&mut self) {
        let both = |&Edge { from, to }| [Edge { from, to }, Edge { from: to, to: from }];
        self.edges = self.edges.iter().flat_map(both).collect();
    }

    /// How many edges leave each vertex.
    pub fn degrees(&self) -> Vec<usize> {
        let mut degrees = vec![0; self.ids.len()];
        for edge in &self.edges {
            degrees[edge.from as usize] += 1;
        }
        degrees
    }
}
