//! A function's flow of control, which decides the order of a wave's lanes.
//!
//! Lanes that part take turns, and each side runs only up to where the two meet again. A side that
//! never comes back, or that leaves a loop, meets the other only after the function or the loop. So
//! it may run last, when the other has passed a barrier without it or is waiting for it.

use std::collections::HashSet;
use std::hash::Hash;

use petgraph::Direction;
use petgraph::prelude::{DfsPostOrder, DiGraphMap};
use petgraph::visit::Walker;

use crate::Result;
use crate::llvm::{Block, Value};

/// The blocks of a function, and the branches between them.
pub struct Flow(DiGraphMap<Block, ()>);

impl Flow {
    pub fn of(function: Value) -> Self {
        let mut graph = DiGraphMap::new();
        for block in function.blocks() {
            graph.add_node(block);
            graph.extend(block.successors().into_iter().map(|to| (block, to)));
        }
        Self(graph)
    }

    /// The blocks that `starts` lead to or come from, and their own. No path goes on from a block
    /// where it `ends`.
    pub fn reach(
        &self,
        starts: impl IntoIterator<Item = Block>,
        direction: Direction,
        ends: impl Fn(&Block) -> bool,
    ) -> HashSet<Block> {
        closure(starts, |block| {
            let next = self.0.neighbors_directed(block, direction);
            Vec::from_iter(next.filter(|_| !ends(&block)))
        })
    }

    /// The blocks that can run. Only an edge that closes a loop leads to an earlier one.
    pub fn reverse_postorder(&self) -> Vec<Block> {
        let entry = self.0.nodes().take(1);
        let mut order =
            Vec::from_iter(entry.flat_map(|it| DfsPostOrder::new(&self.0, it).iter(&self.0)));
        order.reverse();
        order
    }
}

/// `starts`, and all that `next` leads to from them.
pub fn closure<T: Copy + Eq + Hash>(
    starts: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> Vec<T>,
) -> HashSet<T> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(starts));
    while let Some(item) = pending.pop() {
        if found.insert(item) {
            pending.extend(next(item));
        }
    }
    found
}

/// Calls `edit` while the function has no phis and passes values between blocks in memory, so that
/// its branches can go anywhere.
pub fn rewire(function: Value, edit: impl FnOnce()) -> Result<()> {
    function.run("reg2mem")?;
    edit();
    function.run("unreachableblockelim,mem2reg")
}
