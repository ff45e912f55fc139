//! Making a lane that panics or exits do so before the rest of its wave goes on.
//!
//! Such code never comes back, so it would [run last](super::flow). An edge that is never taken,
//! from its end to where the other lanes go, brings it forward.

use std::collections::{HashMap, HashSet};

use petgraph::Direction::Incoming;

use super::flow::{Flow, closure, rewire};
use crate::Result;
use crate::llvm::{Block, Module, Opcode, Value};
use crate::passes::rewrite::rewrite;

pub fn fail_before_going_on(module: &mut Module) -> Result<()> {
    // The back end would cut the new edges from calls that it knows not to return.
    rewrite(module, |call| {
        let ends_wave = call.called_function()?.name() == "llvm.amdgcn.endpgm";
        ends_wave.then(|| {
            "call void asm sideeffect \"s_endpgm\", \"\"()\nret void"
                .to_owned()
                .into()
        })
    })?;
    let calls = module.instructions().filter(|it| it.callee().is_some());
    let functions = module.functions().filter(|it| !it.is_intrinsic());
    calls
        .chain(functions)
        .for_each(|it| it.remove_flag("noreturn"));

    for function in module.functions() {
        if !Failing::of(function).branches.is_empty() {
            rewire(function, || Failing::of(function).detour())?;
        }
    }
    Ok(())
}

/// The code of a function from which it cannot return.
struct Failing {
    blocks: HashSet<Block>,
    /// The other blocks that branch there.
    branches: Vec<Block>,
}

impl Failing {
    fn of(function: Value) -> Self {
        let returns = function
            .blocks()
            .filter(|it| it.terminator().opcode() == Opcode::Return);
        let returning = Flow::of(function).reach(returns, Incoming, |_| false);
        let dead_ends = function.blocks().filter(|it| !returning.contains(it));
        let blocks = HashSet::from_iter(dead_ends.filter(|&it| does_something(it)));
        let fails = |it: &Block| it.successors().iter().any(|to| blocks.contains(to));
        let branches = function
            .blocks()
            .filter(|it| returning.contains(it) && fails(it));
        Self {
            branches: branches.collect(),
            blocks,
        }
    }

    /// Gives each branch a copy of the code that it fails in, which seems to come back.
    fn detour(self) {
        for &branch in &self.branches {
            let function = branch.function();
            let (mut failing, surviving): (Vec<_>, Vec<_>) =
                (branch.successors().into_iter()).partition(|it| self.blocks.contains(it));
            failing.dedup();
            let meeting = function.append_block();
            if let [only] = surviving[..] {
                meeting.append_branch(only);
            } else {
                let never = function.append_block();
                never.append_unreachable();
                meeting.append_copy(branch.terminator());
                meeting.redirect(|to| if failing.contains(&to) { never } else { to });
            }
            let region = closure(failing.iter().copied(), Block::successors);
            let copies = copy(function.blocks().filter(|it| region.contains(it)), meeting);
            branch.redirect(|to| {
                if failing.contains(&to) {
                    copies[&to]
                } else {
                    meeting
                }
            });
        }
    }
}

/// A dead end that does nothing stands for a case that cannot happen.
fn does_something(dead_end: Block) -> bool {
    let blocks = closure([dead_end], Block::successors);
    let acts = |it: &Block| it.instructions().any(|it| it.callee().is_some());
    blocks.iter().any(acts)
}

/// Copies a `region` that has no way out, and ends the copy at `meeting`.
fn copy(region: impl Iterator<Item = Block>, meeting: Block) -> HashMap<Block, Block> {
    let (mut blocks, mut values, mut copies) = (HashMap::new(), HashMap::new(), Vec::new());
    for block in region {
        let twin = meeting.function().append_block();
        blocks.insert(block, twin);
        values.insert(block.as_value(), twin.as_value());
        for instruction in block.instructions() {
            if instruction.opcode() == Opcode::Unreachable {
                twin.append_branch(meeting);
            } else {
                values.insert(instruction, *copies.push_mut(twin.append_copy(instruction)));
            }
        }
    }
    for copy in copies {
        for (index, operand) in copy.operands().iter().enumerate() {
            if let Some(&twin) = values.get(operand) {
                copy.set_operand(index, twin);
            }
        }
    }
    blocks
}
