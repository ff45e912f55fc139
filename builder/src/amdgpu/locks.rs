//! Letting the lanes of one wave contend for a lock.
//!
//! The lane that wins leaves the loop in which the others wait, so it would [run
//! last](super::flow), and they would wait for ever. The remedy is ElTantawy and Aamodt's ("MIMD
//! synchronization on SIMT architectures", 2016): the losers go round by way of a block that
//! follows the release, so the winner gets there first.

use std::collections::HashSet;

use petgraph::Direction::{Incoming, Outgoing};

use super::flow::{Flow, closure, rewire};
use crate::Result;
use crate::llvm::{Block, Kind, Module, Opcode, Ordering, Value};

/// How many levels of calls may lie between taking a lock and its release.
const MAX_DEPTH: usize = 4;

/// A loop that waits on one of `core`'s atomics. The heap's own name a scope, and never wait within
/// a wave.
struct Wait {
    /// The loop.
    waiting: HashSet<Block>,
    /// The writes that end the wait of others, and that can follow the loop.
    releases: Vec<Value>,
    /// The loop, and every path from it to a release.
    held: HashSet<Block>,
}

/// Inlines each function that waits, where the release is left to its caller.
pub fn inline_waits(module: &mut Module) -> Result<()> {
    for _ in 0..MAX_DEPTH {
        let takes_a_lock = |&function: &Value| {
            function.users().next().is_some() && waits(function).any(|it| it.releases.is_empty())
        };
        let lockers = Vec::from_iter(module.functions().filter(takes_a_lock));
        if lockers.is_empty() {
            break;
        }
        lockers.into_iter().for_each(Value::inline_always);
        module.inline()?;
    }
    Ok(())
}

pub fn release_within_loops(module: &Module) -> Result<()> {
    // Lanes must pass these together, so no loop can be made to hold one.
    let barriers = module
        .functions()
        .filter(|it| it.name().starts_with("llvm.amdgcn.s.barrier"));
    let with_barriers = closure(barriers, |function| {
        let calls = function.users().filter(|it| it.kind() == Kind::Instruction);
        calls.map(|call| call.block().function()).collect()
    });
    let has_barrier = |block: &Block| {
        let mut callees = block.instructions().filter_map(Value::called_function);
        callees.any(|it| with_barriers.contains(&it))
    };

    for function in module.functions() {
        if !polls(function).is_empty() {
            // Each access to the local data share has computed its own address.
            function.run("early-cse")?;
        }
        for poll in polls(function) {
            let Some(wait) = Wait::at(poll).filter(|it| !it.releases.is_empty()) else {
                continue;
            };
            // Values are about to move through memory, where equal addresses cannot be seen.
            let releases = wait.releases;
            rewire(function, || {
                releases.iter().for_each(|&it| it.block().split_after(it));
                let wait = Wait::between(poll, &releases);
                if let Some(wait) = wait.filter(|it| !it.held.iter().any(has_barrier)) {
                    wait.go_round_after_release(module);
                }
            })?;
        }
    }
    Ok(())
}

fn waits(function: Value) -> impl Iterator<Item = Wait> {
    polls(function).into_iter().filter_map(Wait::at)
}

/// The accesses that can take a lock or watch one. An update that retries with what it has read
/// waits for nobody.
fn polls(function: Value) -> Vec<Value> {
    let is_poll = |it: &Value| match it.opcode() {
        Opcode::Load => it.ordering().is_some_and(Ordering::acquires),
        Opcode::CmpXchg => {
            it.operands()[1].is_constant() || it.ordering().is_some_and(Ordering::acquires)
        }
        Opcode::AtomicRmw => matches!(it.update(), Some("xchg" | "or" | "and")),
        _ => false,
    };
    let atomics = function.instructions().filter(|it| it.has_system_scope());
    atomics.filter(is_poll).collect()
}

impl Wait {
    /// The wait that `poll` is part of, if it is in a loop.
    fn at(poll: Value) -> Option<Self> {
        let releases = poll.block().function().instructions().filter(|&it| {
            matches!(it.opcode(), Opcode::Store | Opcode::AtomicRmw | Opcode::CmpXchg)
                && it.has_system_scope()
                && it.address() == poll.address()
                // A second copy of the attempt is no release.
                && (it.opcode() != poll.opcode() || it.operands() != poll.operands())
        });
        Self::between(poll, &Vec::from_iter(releases))
    }

    fn between(poll: Value, releases: &[Value]) -> Option<Self> {
        let (start, flow) = (poll.block(), Flow::of(poll.block().function()));
        let ends = HashSet::<Block>::from_iter(releases.iter().map(|it| it.block()));
        let is_end = |it: &Block| ends.contains(it);
        let after = flow.reach(start.successors(), Outgoing, is_end);
        if is_end(&start) || !after.contains(&start) {
            return None;
        }
        let leading_to = |blocks: Vec<Block>| {
            let before = flow.reach(blocks.clone(), Incoming, |it| {
                is_end(it) && !blocks.contains(it)
            });
            &before & &after
        };
        let releases = releases
            .iter()
            .copied()
            .filter(|it| after.contains(&it.block()));
        let releases = Vec::from_iter(releases);
        let waiting = &leading_to(vec![start]) - &ends;
        let held = &leading_to(releases.iter().map(|it| it.block()).collect()) | &waiting;
        Some(Self {
            waiting,
            releases,
            held,
        })
    }

    /// Makes one loop of all the holding. Every edge that goes round or that leaves passes one new
    /// block, and every edge that enters passes another, since LLVM may have put the first attempt
    /// before the loop.
    fn go_round_after_release(self, module: &Module) {
        let function = self.releases[0].block().function();
        let rounds = back_edges(function, &self.waiting);
        let (held, outside): (Vec<_>, Vec<_>) =
            function.blocks().partition(|it| self.held.contains(it));
        let [mut header, mut latch] = [(); 2].map(|()| Junction::new(module, function));
        for from in outside {
            from.redirect(|to| {
                if self.held.contains(&to) {
                    header.route(to)
                } else {
                    to
                }
            });
        }
        for from in held {
            let has_released = self.releases.iter().any(|it| it.block() == from);
            from.redirect(|to| match self.held.contains(&to) {
                true if has_released || rounds.contains(&(from, to)) => {
                    latch.route(header.route(to))
                }
                true => to,
                false => latch.route(to),
            });
        }
        for junction in [header, latch] {
            junction.block.append_routes(&junction.routes);
        }
    }
}

/// A block that several edges pass through, each to its own end.
struct Junction<'a> {
    module: &'a Module,
    block: Block,
    routes: Vec<(Block, Block, Value)>,
}

impl<'a> Junction<'a> {
    fn new(module: &'a Module, function: Value) -> Self {
        Self {
            module,
            block: function.append_block(),
            routes: Vec::new(),
        }
    }

    /// A new block that leads to `end` by way of this one.
    fn route(&mut self, end: Block) -> Block {
        let start = self.block.function().append_block();
        start.append_branch(self.block);
        self.routes
            .push((start, end, self.module.i32(self.routes.len() as u32)));
        start
    }
}

/// Edges without which `blocks` hold no cycle.
fn back_edges(function: Value, blocks: &HashSet<Block>) -> HashSet<(Block, Block)> {
    let order = Flow::of(function).reverse_postorder();
    let order = Vec::from_iter(order.into_iter().filter(|it| blocks.contains(it)));
    let mut edges = HashSet::new();
    for (index, &from) in order.iter().enumerate() {
        let back = from
            .successors()
            .into_iter()
            .filter(|to| order[..=index].contains(to));
        edges.extend(back.map(|to| (from, to)));
    }
    edges
}
