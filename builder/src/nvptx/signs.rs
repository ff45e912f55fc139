//! Negation and `abs` change only the sign in Rust, also of a NaN. PTX's may give any NaN.

use crate::Result;
use crate::llvm::{Module, Opcode, Value};
use crate::passes::rewrite::{Snippet, rewrite, split_vectors};

pub fn keep_payloads(module: &mut Module) -> Result<()> {
    split_vectors(module, needs_care)?;
    rewrite(module, |it| needs_care(it).then(|| on_bits(it))?)
}

fn needs_care(instruction: Value) -> bool {
    (instruction.opcode() == Opcode::FNeg || calls(instruction, "fabs"))
        && shows_its_bits(instruction)
}

fn on_bits(instruction: Value) -> Option<Snippet> {
    let is_negation = instruction.opcode() == Opcode::FNeg;
    let float = instruction.type_of().to_string();
    let (bits, register) = match float.as_str() {
        "float" => (32, "r"),
        "double" => (64, "l"),
        _ => return None,
    };
    let sign = 1_u64 << (bits - 1);
    let (operation, mask) = if is_negation {
        ("xor", sign)
    } else {
        ("and", sign - 1)
    };
    // In assembly, or LLVM would see what it does and use the float's instruction again.
    let body = format!(
        "%old = bitcast {float} %a0 to i{bits}
         %new = call i{bits} asm \"{operation}.b{bits} $0, $1, {mask:#x};\", \"={register},{register}\"(i{bits} %old) memory(none) nounwind
         %result = bitcast i{bits} %new to {float}
         ret {float} %result"
    );
    Some(body.into())
}

/// Arithmetic may give any NaN in Rust too, and takes a sign for nothing as part of an operand.
fn shows_its_bits(value: Value) -> bool {
    use Opcode::{FAdd, FCmp, FDiv, FMul, FSub, FpExt, FpToSi, FpToUi, FpTrunc};
    value.users().any(|user| {
        let intrinsics = ["fma", "sqrt", "minnum", "maxnum", "fptosi", "fptoui"];
        !matches!(
            user.opcode(),
            FAdd | FSub | FMul | FDiv | FCmp | FpExt | FpTrunc | FpToSi | FpToUi
        ) && !intrinsics.iter().any(|name| calls(user, name))
    })
}

fn calls(instruction: Value, intrinsic: &str) -> bool {
    let name = instruction.called_function().map(Value::name);
    name.is_some_and(|name| name.starts_with(&format!("llvm.{intrinsic}.")))
}
