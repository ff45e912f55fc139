//! Sizing the stack, and checking it where no size is sure to be enough.
//!
//! A driver works out the stack of a kernel that has only plain calls. With recursion or a call
//! through a pointer it gives a thread the context's limit, and an overflow loses the context. So
//! each function that can be entered twice first checks that there is room for all that it calls,
//! up to the next check. The host sets the limit from the image's [`Stack`].

mod calls;
mod depth;

use slabheap_device::descriptor::{OVERFLOW_SYMBOL, STACK_SYMBOL, Stack};

use self::depth::{Check, Depth, SLACK, is_quicksort};
use crate::llvm::{Linkage, Module, Opcode, Value};
use crate::{Error, Result};

const CHECK: &str = "slabheap.check_stack";
const CUT_SORT: &str = "slabheap.cut_sort";

/// How one vendor's stack is looked at.
pub struct Probe {
    /// The address space of the [`Stack`].
    pub space: u32,
    /// IR that sets `%used` to the bytes of stack in use, with the caller's frame.
    pub used: &'static str,
}

/// Adds the checks and the [`Stack`], and returns the functions that can now reach a check.
/// Nothing may be inlined or optimised afterwards.
pub fn guard(module: &mut Module, probe: &Probe) -> Result<Vec<Value>> {
    let depths = depth::of_each(module);
    let kernels = depths
        .iter()
        .filter(|(it, depth)| it.is_kernel() && depth.is_dynamic);
    let need = |of: fn(&Depth) -> u32| {
        let needs = kernels.clone().map(|(_, depth)| of(depth) + SLACK);
        needs.max().unwrap_or(0)
    };
    let Stack {
        limit,
        least,
        wanted,
    } = Stack {
        // Until our host has loaded the module, every check passes.
        limit: u32::MAX,
        least: need(|it| it.unchecked),
        wanted: need(|it| it.wanted),
    };
    let mut source = format!(
        "@{STACK_SYMBOL} = protected addrspace({}) externally_initialized global [3 x i32] \
         [i32 {limit}, i32 {least}, i32 {wanted}]\n",
        probe.space
    );
    // A crate with a runtime of its own has no way to report.
    let handler = module.function(OVERFLOW_SYMBOL);
    if handler.is_some() {
        for function in module.functions() {
            if let Some(check) = depths.get(&function).and_then(|it| it.check) {
                insert(module, function, check)?;
            }
        }
        source += &definitions(probe);
    }
    module.link_text(&source)?;
    handler.inspect(|it| it.set_linkage(Linkage::Internal));
    module.inline()?;
    module.run("globaldce")?;
    let is_guarded = |it: &Value| depths.get(it).is_some_and(|it| it.is_guarded);
    Ok(module.functions().filter(is_guarded).collect())
}

fn insert(module: &Module, function: Value, check: Check) -> Result<()> {
    let entry = Vec::from_iter(function.blocks().take(1).flat_map(|it| it.instructions()));
    // A local that came after the check would no longer be part of the frame.
    let locals = entry.iter().rposition(|it| it.opcode() == Opcode::Alloca);
    let start = entry[locals.map_or(0, |last| last + 1)];
    let (reserve, headroom) = (module.i32(check.reserve), module.i32(check.headroom));
    let number = reserve.type_of();
    start.call_before(module.declare(CHECK, module.void(), &[number]), &[reserve]);

    // `core`'s quicksorts count the levels left in their first `u32`, and at 0 go on by a sort that
    // does not recurse. So they need not fail, however bad their pivots are.
    if is_quicksort(function) {
        let levels = function.parameters().find(|it| it.type_of() == number);
        let levels =
            levels.ok_or_else(|| Error::Llvm(format!("`{}` has no limit", function.name())))?;
        let cut = start.call_before(
            module.declare(CUT_SORT, number, &[number; 2]),
            &[headroom; 2],
        );
        levels.replace_with(cut);
        cut.set_operand(0, levels);
    }
    Ok(())
}

fn definitions(Probe { space, used }: &Probe) -> String {
    let test = format!(
        "{used}
         %needed = add i32 %used, %bytes
         %limit = load i32, ptr addrspace({space}) @{STACK_SYMBOL}
         %is.short = icmp ugt i32 %needed, %limit"
    );
    format!(
        "declare void @{OVERFLOW_SYMBOL}(i32)
         define linkonce_odr void @{CHECK}(i32 %bytes) alwaysinline {{
           {test}
           br i1 %is.short, label %fail, label %pass
         fail:
           call void @{OVERFLOW_SYMBOL}(i32 %limit) cold
           unreachable
         pass:
           ret void
         }}
         define linkonce_odr i32 @{CUT_SORT}(i32 %levels, i32 %bytes) alwaysinline {{
           {test}
           %left = select i1 %is.short, i32 0, i32 %levels
           ret i32 %left
         }}"
    )
}
