//! Estimating how much stack each function needs, with all that it calls.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::prelude::DiGraphMap;

use super::calls::{self, Call};
use crate::llvm::{Module, Opcode, Value};
use crate::passes::source_name;

/// More than a B-tree has, and than a sort needs unless its pivots are bad.
const LEVELS: u32 = 24;
/// The most that is set aside for recursion outside `core` and `alloc`, whose depth nobody knows.
const MOST_FOR_RECURSION: u32 = 4096;
/// Frames below this size are entered again and again when a nested value is formatted.
const SMALL_FRAME: u32 = 512;
/// How many larger ones are on the stack at once. Formatting a float takes two.
const LARGE_FRAMES: usize = 3;
/// For the rare frame that is larger than its estimate.
pub const SLACK: u32 = 768;

/// Bytes of stack, from the start of a function's frame on.
#[derive(Clone, Copy)]
pub struct Depth {
    /// Up to the first check on any path.
    pub unchecked: u32,
    /// With room for ordinary recursion.
    pub wanted: u32,
    /// Whether no driver can work it out.
    pub is_dynamic: bool,
    /// Whether it can reach a check.
    pub is_guarded: bool,
    /// What it must check for, if it can be entered twice.
    pub check: Option<Check>,
}

/// Bytes of stack that must be left when a function starts.
#[derive(Clone, Copy)]
pub struct Check {
    /// For it to run up to the next check.
    pub reserve: u32,
    /// For it to call itself once more, and end a sort there.
    pub headroom: u32,
}

pub fn of_each(module: &Module) -> HashMap<Value, Depth> {
    let (calls, mut depths) = (calls::graph(module), HashMap::<Value, Depth>::new());
    // Callees come before their callers, so those with no depth yet are in the cycle.
    for cycle in kosaraju_scc(&calls) {
        let edges = Vec::from_iter(cycle.iter().flat_map(|&it| calls.edges(it)));
        let below = Vec::from_iter(edges.iter().flat_map(|(_, to, _)| depths.get(to)).copied());
        let inner = edges.iter().filter(|(_, to, _)| !depths.contains_key(to));
        let inner = Vec::from_iter(inner.map(|(.., call)| **call));
        let deepest = |of: fn(&Depth) -> u32| below.iter().map(of).max().unwrap_or(0);
        let frames = HashMap::from_iter(cycle.iter().map(|&it| (it, frame(module, it))));
        if inner.is_empty() {
            let depth = Depth {
                unchecked: frames[&cycle[0]] + deepest(|it| it.unchecked),
                wanted: frames[&cycle[0]] + deepest(|it| it.wanted),
                is_dynamic: edges.iter().any(|(.., call)| **call == Call::Indirect)
                    || below.iter().any(|it| it.is_dynamic),
                is_guarded: below.iter().any(|it| it.is_guarded),
                check: None,
            };
            depths.insert(cycle[0], depth);
            continue;
        }

        let cycle = Cycle {
            calls: &calls,
            is_direct: !inner.contains(&Call::Indirect),
            frames,
        };
        let checks = Vec::from_iter(
            cycle
                .frames
                .keys()
                .map(|&it| (it, cycle.check(it, &depths))),
        );
        let needs = checks
            .iter()
            .map(|&(function, check)| match is_quicksort(function) {
                true => check.headroom,
                false => check.reserve,
            });
        let wanted = cycle.room() + needs.fold(deepest(|it| it.wanted), u32::max);
        depths.extend(checks.into_iter().map(|(function, check)| {
            let depth = Depth {
                unchecked: cycle.frames[&function],
                wanted,
                is_dynamic: true,
                is_guarded: true,
                check: Some(check),
            };
            (function, depth)
        }));
    }
    depths
}

/// Whether it is the recursive part of `sort` or `sort_unstable`.
pub fn is_quicksort(function: Value) -> bool {
    let name = source_name(function);
    let module = name.strip_prefix("core::slice::sort::");
    let rest = module.and_then(|it| it.trim_start_matches("un").strip_prefix("stable::"));
    rest.is_some_and(|it| it.starts_with("quicksort::quicksort"))
}

/// A function's locals, and a guess at the registers that the back end saves or spills. It is about
/// the ninth decile of what both vendors' back ends make of the conformance suite.
fn frame(module: &Module, function: Value) -> u32 {
    let (mut locals, mut instructions) = (0_u32, 0);
    for instruction in function.instructions() {
        instructions += 1;
        if instruction.opcode() == Opcode::Alloca {
            let (size, align) = (
                module.size_of(instruction.allocated_type()),
                instruction.align(),
            );
            // A frame that is aligned to more than the stack is may start with a gap.
            locals = locals.next_multiple_of(align) + size as u32 + align.saturating_sub(16);
        }
    }
    locals + (48 + instructions / 3).min(256)
}

/// Functions that can each call all the others, sooner or later.
struct Cycle<'a> {
    calls: &'a DiGraphMap<Value, Call>,
    /// Whether they all do so by name.
    is_direct: bool,
    frames: HashMap<Value, u32>,
}

impl Cycle<'_> {
    fn check(&self, function: Value, below: &HashMap<Value, Depth>) -> Check {
        let next = |of: Value| {
            let depth = |it| {
                self.frames
                    .get(&it)
                    .copied()
                    .unwrap_or_else(|| below[&it].unchecked)
            };
            self.calls.neighbors(of).map(depth).max().unwrap_or(0)
        };
        // A stable sort ends in a merge sort, which calls it again for its shortest runs.
        let by_name = self
            .calls
            .edges(function)
            .filter(|(.., call)| **call == Call::Direct);
        let partners = by_name.flat_map(|(_, to, _)| Some(self.frames.get(&to)? + next(to)));
        let reserve = next(function) + SLACK;
        Check {
            reserve,
            headroom: reserve.max(partners.max().unwrap_or(0) + SLACK)
                + 2 * self.frames[&function]
                + SLACK,
        }
    }

    /// What the cycle's own frames may add up to.
    fn room(&self) -> u32 {
        let calls_itself = |&it: &Value| self.calls.edge_weight(it, it) == Some(&Call::Direct);
        let members = Vec::from_iter(self.frames.keys().copied());
        let recursive = members.iter().copied().filter(calls_itself);
        let repeated = recursive.map(|it| self.recursion(&[it])).max();
        if self.is_direct {
            return self.frames.values().sum::<u32>()
                + repeated.unwrap_or_else(|| self.recursion(&members));
        }
        // Formatting is like this. A crate can have any number of such frames, and uses few at once.
        let (small, mut large): (Vec<u32>, Vec<u32>) =
            self.frames.values().partition(|&&it| it < SMALL_FRAME);
        large.sort_unstable();
        let nested = (2 * small.iter().sum::<u32>()).min(MOST_FOR_RECURSION);
        large.iter().rev().take(LARGE_FRAMES).sum::<u32>() + nested.max(repeated.unwrap_or(0))
    }

    /// For `functions` that are entered in turn, again and again.
    fn recursion(&self, functions: &[Value]) -> u32 {
        let level: u32 = functions.iter().map(|it| self.frames[it]).sum();
        let is_library = |it: &Value| {
            let name = source_name(*it);
            let path = name.trim_start_matches('<');
            // Drop glue is named after `core`, but goes as deep as the user's data.
            (path.starts_with("core::") || path.starts_with("alloc::"))
                && !path.starts_with("core::ptr::")
        };
        match functions.iter().all(is_library) {
            true => LEVELS * level,
            false => (LEVELS * level).min(MOST_FOR_RECURSION).max(level),
        }
    }
}
