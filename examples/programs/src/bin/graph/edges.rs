//! The input: an edge list that is read or generated.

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
