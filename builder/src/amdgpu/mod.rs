//! From rustc's bitcode to a code object for one AMD processor.
//!
//! rustc compiles `core` and the kernels once, for no processor in particular. Only the linker's
//! optimiser and LLVM's back end run again for each processor.

mod backend;
mod entries;
mod flow;
mod locks;
mod panics;

use crate::Result;
use crate::bitcode::Bitcode;
use crate::llvm::{Module, Value};
use crate::passes::atomics::Dialect;
use crate::passes::{stack, symbols};

/// The processor that rustc is told of. LLVM assumes no wave size for it.
pub const ANY_PROCESSOR: &str = "generic-hsa";

/// About a CPU's threshold for inlining, within `core` and between crates. On this target LLVM's is
/// far higher and rustc drops `#[inline(never)]`. Code that formats would be three times as large,
/// and as slow to compile.
pub const INLINING: [&str; 2] = ["--inline-threshold=25", "--amdgpu-inline-arg-alloca-cost=0"];

const SUPPORT: &str = include_str!("support.ll");

/// Without these promises, most updates become loops of compare-exchanges.
const ATOMICS: Dialect = Dialect {
    scope: "agent",
    hints: ", !amdgpu.no.fine.grained.memory !0, !amdgpu.ignore.denormal.mode !0",
};

/// The stack grows up from the start of a lane's scratch memory.
fn stack_probe(processor: &str) -> stack::Probe {
    // `stacksave` divides the stack pointer by the wave's size. That is right only without
    // architected flat scratch, where the pointer counts the bytes of the whole wave.
    let counts_the_wave = ["gfx90", "gfx9-generic", "gfx10"];
    let used = if counts_the_wave.iter().any(|it| processor.starts_with(it)) {
        "%pointer = call ptr addrspace(5) @llvm.stacksave.p5()
         %used = ptrtoint ptr addrspace(5) %pointer to i32"
    } else {
        "%pointer = call ptr addrspace(5) @llvm.stacksave.p5()
         %quotient = ptrtoint ptr addrspace(5) %pointer to i32
         %rounded.up = add i32 %quotient, 1
         %lanes = call i32 @llvm.amdgcn.wavefrontsize()
         %used = mul i32 %rounded.up, %lanes"
    };
    stack::Probe { space: 1, used }
}

pub fn code_object(bitcode: &Bitcode, processor: &str) -> Result<Vec<u8>> {
    let link = |options: &[&str], file: &[u8]| {
        let common = ["-flavor", "gnu", "-shared", "--no-undefined", "-Bsymbolic"];
        bitcode.run_tool("rust-lld", &[&common, options].concat(), file)
    };

    let mut module = bitcode.parse(&ATOMICS)?;
    entries::add(&mut module)?;
    module.link_text(&support_for(processor))?;
    symbols::check(&module, &[])?;
    // Assumptions have served by now, and one about a local keeps it in scratch memory.
    let assumptions = module
        .function("llvm.assume")
        .into_iter()
        .flat_map(Value::users);
    assumptions.for_each(Value::erase);
    for function in module.functions().filter(|it| !it.is_declaration()) {
        // A function that names no processor is compiled for the linker's.
        function.remove_attributes("target-cpu");
        // Or a kernel with indirect calls would reserve more registers than a block has.
        function.set_attribute("amdgpu-agpr-alloc", "0");
    }
    locks::inline_waits(&mut module)?;

    let inlining = [&INLINING[..], &[crate::target::RECURSIVE_INLINING]].concat();
    let inlining = Vec::from_iter(inlining.iter().map(|flag| format!("-mllvm={flag}")));
    let mut options = Vec::from_iter(inlining.iter().map(String::as_str));
    let for_processor = format!("--plugin-opt=mcpu={processor}");
    options.extend(["--lto-O2", "--lto-emit-llvm", &for_processor]);
    let mut module = Module::parse(bitcode.toolchain, &link(&options, &module.to_bitcode()?)?)?;

    // No optimiser may follow these, or it would undo them.
    for function in stack::guard(&mut module, &stack_probe(processor))? {
        // The optimiser took it not to need its place in the grid, which a failure reports.
        function.remove_attributes("amdgpu-no-");
    }
    locks::release_within_loops(&module)?;
    panics::fail_before_going_on(&mut module)?;
    link(&[], &backend::compile(bitcode, module, processor)?)
}

/// [`SUPPORT`], with the parts that are repeated or that depend on the processor.
fn support_for(processor: &str) -> String {
    // Without the promise about fine-grained memory, most of these become compare-exchange loops.
    let updates = ["xchg", "add", "and", "or", "umin", "umax"].map(|update| {
        format!(
            "define hidden i64 @slabheap_{update}(ptr %flat, i64 %operand) alwaysinline {{
               %word = addrspacecast ptr %flat to ptr addrspace(1)
               %old = atomicrmw {update} ptr addrspace(1) %word, i64 %operand syncscope(\"agent\") \
                      monotonic, !amdgpu.no.fine.grained.memory !0
               ret i64 %old
             }}\n"
        )
    });
    let chiplets = ["gfx94", "gfx95", "gfx9-4"]
        .iter()
        .any(|family| processor.starts_with(family));
    // ROCm 6.0 loads version 5. Only version 6 can describe a family of processors.
    let version = if processor.ends_with("-generic") {
        600
    } else {
        500
    };
    format!(
        "{SUPPORT}{}
         define hidden i1 @slabheap_has_chiplets() alwaysinline {{ ret i1 {chiplets} }}
         !llvm.module.flags = !{{!1}}
         !1 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}\n",
        updates.concat()
    )
}
