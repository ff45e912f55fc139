//! Running LLVM's AMDGPU back end, and steering it round what it gets wrong.

use crate::Result;
use crate::bitcode::{BACK_END_OPTIONS, Bitcode};
use crate::llvm::{Module, Opcode, Value};
use crate::passes::rewrite::{Snippet, rewrite, split_vectors};

/// The object file of `module`.
pub fn compile(bitcode: &Bitcode, mut module: Module, processor: &str) -> Result<Vec<u8>> {
    split_vectors(&module, |it| {
        it.opcode() == Opcode::SDiv || is_narrow_cast(it)
    })?;
    rewrite(&mut module, |it| {
        divide_by_minus_one(it)
            .or_else(|| quiet_operands(it))
            .or_else(|| widen_cast(it))
    })?;

    let is_rdna = !processor.starts_with("gfx9");
    let processor = format!("-mcpu={processor}");
    let llc = |stage: &[&str], module: &Module| {
        // Our host sets the stack's limit. Any other gets enough for plain messages.
        let stack = "--amdgpu-assume-external-call-stack-size=1024";
        // Constants that are hoisted out of a loop round `malloc` crowd the registers, and spill.
        let no_hoisting = "--disable-machine-licm";
        let own = [&processor, "--relocation-model=pic", stack, no_hoisting];
        // The default allocator splits a tuple of registers, and then spills a part of it over the
        // whole (llvm/llvm-project#225054). This one never splits, and needs as few registers.
        let allocators = ["--sgpr-regalloc=basic", "--vgpr-regalloc=basic"];
        bitcode.run_tool(
            "llc",
            &[&BACK_END_OPTIONS[..], &own, &allocators, stage].concat(),
            &module.to_bitcode()?,
        )
    };
    // The result is a YAML file whose first document is the module.
    let halfway = llc(&["--stop-before=structurizecfg"], &module)?;
    let halfway = String::from_utf8_lossy(&halfway);
    let halfway = halfway.trim_start_matches("--- |").split("\n...\n").next();
    let mut module = Module::parse(bitcode.toolchain, halfway.unwrap_or_default().as_bytes())?;
    if is_rdna {
        rewrite(&mut module, hide_frame_index)?;
    }
    module.functions().for_each(keep_from_hoisting);
    llc(
        &["--start-before=structurizecfg", "--filetype=obj"],
        &module,
    )
}

/// A division of small operands is done in fewer bits, which are one too few for `MIN / -1`.
fn divide_by_minus_one(division: Value) -> Option<Snippet> {
    (division.opcode() == Opcode::SDiv && !division.operands()[1].is_constant()).then(|| {
        let int = division.type_of();
        let body = format!(
            "%quotient = sdiv {int} %a0, %a1
             %negated = sub {int} 0, %a0
             %is.negation = icmp eq {int} %a1, -1
             %result = select i1 %is.negation, {int} %negated, {int} %quotient
             ret {int} %result"
        );
        body.into()
    })
}

/// Two of `min` or `max` become one instruction, which passes on a signalling NaN.
fn quiet_operands(call: Value) -> Option<Snippet> {
    let (name, float) = (call.called_function()?.name(), call.type_of());
    let mut prefixes = ["llvm.minimumnum", "llvm.maximumnum"].into_iter();
    let suffix = prefixes.find_map(|prefix| name.strip_prefix(prefix))?;
    let body = format!(
        "%x = call {float} @llvm.canonicalize{suffix}({float} %a0)
         %y = call {float} @llvm.canonicalize{suffix}({float} %a1)
         %result = call {float} @{name}({float} %x, {float} %y)
         ret {float} %result"
    );
    Some(body.into())
}

fn is_narrow_cast(call: Value) -> bool {
    let is_cast = |it: Value| it.name().starts_with("llvm.fptosi.sat.");
    call.called_function().is_some_and(is_cast) && call.type_of().integer_bits() == Some(16)
}

/// A float's cast to `i16` is clamped from below by 32768, where it should be by -32768.
fn widen_cast(call: Value) -> Option<Snippet> {
    is_narrow_cast(call).then(|| {
        let body = format!(
            "%wide = call i32 @llvm.fptosi.sat({} %a0)
             %raised = call i32 @llvm.smax(i32 %wide, i32 -32768)
             %clamped = call i32 @llvm.smin(i32 %raised, i32 32767)
             %result = trunc i32 %clamped to i16
             ret i16 %result",
            call.arguments()[0].type_of()
        );
        body.into()
    })
}

/// On RDNA, adding a local's place to a negative offset is split in two, and loses the carry.
fn hide_frame_index(cast: Value) -> Option<Snippet> {
    let is_cast = |it: Value| it.name().starts_with("llvm.amdgcn.addrspacecast.nonnull");
    let is_sum = |it: Value| matches!(it.opcode(), Opcode::GetElementPtr | Opcode::PtrToInt);
    let is_affected = (cast.opcode() == Opcode::AddrSpaceCast
        || cast.called_function().is_some_and(is_cast))
        && cast.arguments()[0].opcode() == Opcode::Alloca
        && cast.users().any(is_sum);
    let body = r#"%hidden = call ptr addrspace(5) asm "", "=s,0"(ptr addrspace(5) %a0) memory(none) nounwind
                  %flat = call ptr @llvm.amdgcn.addrspacecast.nonnull.p0.p5(ptr addrspace(5) %hidden)
                  ret ptr %flat"#;
    is_affected.then(|| body.to_owned().into())
}

/// The structurizer hoists a phi's cheap operand out of the block that it comes from, and gives the
/// phi a wrong value where three paths meet (llvm/llvm-project#183792). An empty block on that edge
/// stops it, but only this late, since earlier passes remove such blocks.
fn keep_from_hoisting(function: Value) {
    let is_phi = |it: Value| it.opcode() == Opcode::Phi;
    let feeds_a_phi = |it: Value| !is_phi(it) && it.users().any(is_phi);
    for block in function.blocks().skip(1) {
        if block.successors().len() == 1 && block.instructions().any(feeds_a_phi) {
            block.split_before_terminator();
        }
    }
}
