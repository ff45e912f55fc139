//! Sizing the stack, and checking it where no size is sure to be enough.
//!
//! A driver works out the stack of a kernel that has only plain calls. With recursion or a call
//! through a pointer it gives a thread the context's limit, and an overflow loses the context. So
//! each function that can be entered twice first checks that there is room for all that it calls,
//! up to the next check. The host sets the limit from the image's [`Stack`].

use std::collections::{HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::prelude::DiGraphMap;
use slabheap_device::descriptor::{OVERFLOW_SYMBOL, STACK_SYMBOL, Stack};

use super::source_name;
use crate::Result;
use crate::llvm::{Kind, Linkage, Module, Opcode, Type, Value};

/// `core` sorts `n` elements within `2 * log2(n)` levels whatever their order, and in about half as
/// many unless it is made to be slow. A B-tree is shallower.
const LEVELS: u32 = 40;
/// The most that is set aside for recursion outside `core` and `alloc`, whose depth nobody knows.
const MOST_FOR_RECURSION: u32 = 4096;
/// Frames below this size are entered again and again when a nested value is formatted.
const SMALL_FRAME: u32 = 512;
/// What the registers that a function saves or spills are taken to need, at least and at most.
const SAVED: (u32, u32) = (32, 256);
/// For the rare frame that needs more.
const SLACK: u32 = 512;

/// How one vendor's stack is looked at.
pub struct Probe {
    /// The address space of the [`Stack`].
    pub space: u32,
    /// IR that sets `%used` to the bytes of stack in use, with the caller's frame.
    pub used: &'static str,
}

/// The bytes of stack from the start of a function's frame on.
#[derive(Clone, Copy, Default)]
struct Depth {
    /// Up to the first check on any path.
    unchecked: u32,
    /// Enough for every path that enters no function twice from the outside.
    wanted: u32,
    /// Whether no driver can work it out.
    is_dynamic: bool,
}

/// Adds the checks and the [`Stack`], and returns the functions that can now reach a check.
/// Nothing may be inlined or optimised afterwards.
pub fn guard(module: &mut Module, probe: &Probe) -> Result<Vec<Value>> {
    let calls = call_graph(module);
    let (mut depths, mut checks) = (HashMap::<Value, Depth>::new(), Vec::new());
    let mut guarded = HashSet::new();
    // Callees come before their callers.
    for cycle in kosaraju_scc(&calls) {
        let edges = Vec::from_iter(cycle.iter().flat_map(|&it| calls.edges(it)));
        let inner = Vec::from_iter(edges.iter().filter(|(_, to, _)| cycle.contains(to)));
        let below = Vec::from_iter(edges.iter().flat_map(|(_, to, _)| depths.get(to)).copied());
        let deepest = |of: fn(&Depth) -> u32| below.iter().map(of).max().unwrap_or(0);
        let frames = Vec::from_iter(cycle.iter().map(|&it| frame(module, it)));
        let is_recursive = !inner.is_empty();
        let own = match is_recursive {
            false => frames[0],
            true if inner.iter().all(|(.., call)| **call == Call::Direct) => {
                recursion(&cycle, &frames)
            }
            true => nesting(&frames),
        };
        let is_dynamic = is_recursive
            || edges.iter().any(|(.., call)| **call == Call::Indirect)
            || below.iter().any(|it| it.is_dynamic);
        let largest = frames.iter().copied().max().unwrap_or(0);
        for (&function, &frame) in cycle.iter().zip(&frames) {
            let depth = Depth {
                unchecked: frame
                    + if is_recursive {
                        0
                    } else {
                        deepest(|it| it.unchecked)
                    },
                wanted: own + deepest(|it| it.wanted).max(if is_recursive { largest } else { 0 }),
                is_dynamic,
            };
            depths.insert(function, depth);
        }
        if is_recursive {
            checks.extend(cycle.iter().map(|&function| {
                let callees = calls.neighbors(function).map(|it| depths[&it].unchecked);
                (function, callees.max().unwrap_or(0) + SLACK)
            }));
        }
        if is_recursive || edges.iter().any(|(_, to, _)| guarded.contains(to)) {
            guarded.extend(cycle);
        }
    }

    let kernels = depths
        .iter()
        .filter(|(it, depth)| it.is_kernel() && depth.is_dynamic);
    let need = |of: fn(&Depth) -> u32| {
        let needs = kernels.clone().map(|(_, depth)| of(depth) + SLACK);
        needs.max().unwrap_or(0)
    };
    let stack = Stack {
        // Until our host has loaded the module, every check passes.
        limit: u32::MAX,
        least: need(|it| it.unchecked),
        wanted: need(|it| it.wanted),
    };
    insert_checks(module, probe, stack, &checks)?;
    Ok(module
        .functions()
        .filter(|it| guarded.contains(it))
        .collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Direct,
    Indirect,
}

/// A call through a pointer may reach any function of its signature whose address is taken.
fn call_graph(module: &Module) -> DiGraphMap<Value, Call> {
    let defined = Vec::from_iter(module.functions().filter(|it| !it.is_declaration()));
    let mut by_signature: HashMap<Type, Vec<Value>> = HashMap::new();
    for &function in &defined {
        let is_called =
            |user: Value| user.callee().is_some() && !user.arguments().contains(&function);
        if !function.users().all(is_called) {
            by_signature
                .entry(function.content_type())
                .or_default()
                .push(function);
        }
    }
    let mut calls = DiGraphMap::new();
    for caller in defined {
        calls.add_node(caller);
        for (call, callee) in caller
            .instructions()
            .filter_map(|it| Some((it, it.callee()?)))
        {
            let (targets, kind) = match callee.kind() {
                Kind::Function if !callee.is_declaration() => (&[callee][..], Call::Direct),
                Kind::Function | Kind::Assembly => continue,
                _ => {
                    let targets = by_signature.get(&call.called_type());
                    (targets.map_or(&[][..], Vec::as_slice), Call::Indirect)
                }
            };
            for &target in targets {
                if calls.edge_weight(caller, target) != Some(&Call::Indirect) {
                    calls.add_edge(caller, target, kind);
                }
            }
        }
    }
    calls
}

/// An estimate of a function's frame. Only the back end knows what it saves and spills.
fn frame(module: &Module, function: Value) -> u32 {
    let (mut locals, mut instructions) = (0, 0);
    for instruction in function.instructions() {
        instructions += 1;
        if instruction.opcode() == Opcode::Alloca {
            let size = module.size_of(instruction.allocated_type()) as u32;
            locals = u32::next_multiple_of(locals, instruction.align()) + size;
        }
    }
    locals + u32::clamp(instructions, SAVED.0, SAVED.1)
}

/// The room for functions that call each other by name.
fn recursion(cycle: &[Value], frames: &[u32]) -> u32 {
    let level: u32 = frames.iter().sum();
    let is_library = |it: &Value| {
        let name = source_name(*it);
        let path = name.trim_start_matches('<');
        // Drop glue is named after `core`, but goes as deep as the user's data.
        (path.starts_with("core::") || path.starts_with("alloc::")) && !path.contains("drop")
    };
    match cycle.iter().all(is_library) {
        true => LEVELS * level,
        false => (LEVELS * level).min(MOST_FOR_RECURSION).max(2 * level),
    }
}

/// The room for functions that may call each other through pointers, as formatting does. A crate
/// can have any number of small ones, and few are on the stack at once.
fn nesting(frames: &[u32]) -> u32 {
    let (small, large): (Vec<u32>, Vec<u32>) = frames.iter().partition(|&&it| it < SMALL_FRAME);
    large.iter().sum::<u32>() + (2 * small.iter().sum::<u32>()).min(MOST_FOR_RECURSION)
}

/// Each of `checks` is a function, and the bytes that must be left when it starts.
fn insert_checks(
    module: &mut Module,
    probe: &Probe,
    stack: Stack,
    checks: &[(Value, u32)],
) -> Result<()> {
    const CHECK: &str = "slabheap.check_stack";
    let (
        Probe { space, used },
        Stack {
            limit,
            least,
            wanted,
        },
    ) = (probe, stack);
    let mut source = format!(
        "@{STACK_SYMBOL} = protected addrspace({space}) externally_initialized global [3 x i32] \
         [i32 {limit}, i32 {least}, i32 {wanted}]\n"
    );
    // A crate with a runtime of its own has no way to report.
    if module.function(OVERFLOW_SYMBOL).is_some() {
        for &(function, reserve) in checks {
            let reserve = module.i32(reserve);
            let check = module.declare(CHECK, module.void(), &[reserve.type_of()]);
            let entry = Vec::from_iter(function.blocks().take(1).flat_map(|it| it.instructions()));
            // A local that came after the check would no longer be part of the frame.
            let locals = entry.iter().rposition(|it| it.opcode() == Opcode::Alloca);
            entry[locals.map_or(0, |last| last + 1)].call_before(check, &[reserve]);
        }
        source += &format!(
            "declare void @{OVERFLOW_SYMBOL}(i32)
             define linkonce_odr void @{CHECK}(i32 %reserve) alwaysinline {{
               {used}
               %needed = add i32 %used, %reserve
               %limit = load i32, ptr addrspace({space}) @{STACK_SYMBOL}
               %overflows = icmp ugt i32 %needed, %limit
               br i1 %overflows, label %fail, label %pass
             fail:
               call void @{OVERFLOW_SYMBOL}(i32 %limit) cold
               unreachable
             pass:
               ret void
             }}"
        );
    }
    module.link_text(&source)?;
    (module.function(OVERFLOW_SYMBOL).into_iter()).for_each(|it| it.set_linkage(Linkage::Internal));
    module.run("always-inline,globaldce")
}
