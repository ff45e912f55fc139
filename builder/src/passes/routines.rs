//! Operations that a CPU leaves to a library.
//!
//! The GPU back ends have none. They stop at these operations, or expand them to something close,
//! as NVIDIA's does for `%`. So each becomes a call into `compiler_builtins`, the library that
//! serves them on a CPU, and whatever an image calls there is linked in.

use super::rewrite::{Snippet, rewrite, split_vectors};
use crate::Result;
use crate::llvm::{Module, Opcode, Value};

/// Intrinsics that are named as the C function is for `double`, and take what it takes.
const MATH: &str =
    "acos asin atan atan2 cos cosh exp exp2 ldexp log log10 log2 pow sin sinh tan tanh";

/// `builtins` is the bitcode of `compiler_builtins`.
pub fn link(module: &mut Module, builtins: &[Vec<u8>]) -> Result<()> {
    split_vectors(module, |it| routine(it).is_some())?;
    rewrite(module, |instruction| {
        Some(call(instruction, &routine(instruction)?))
    })?;
    builtins.iter().try_for_each(|it| module.link_needed(it))
}

/// The routine that does what `instruction` does, if it needs one.
fn routine(instruction: Value) -> Option<String> {
    let intrinsic = instruction.called_function().map(Value::name);
    let operation = match instruction.opcode() {
        Opcode::FRem => "fmod",
        Opcode::SiToFp => "sitofp",
        Opcode::UiToFp => "uitofp",
        Opcode::FpToSi => "fptosi",
        Opcode::FpToUi => "fptoui",
        // The routines that convert to integers saturate, so they serve `fptosi.sat` too.
        _ => intrinsic
            .as_ref()?
            .strip_prefix("llvm.")?
            .split('.')
            .next()?,
    };
    let types = [
        instruction.type_of(),
        instruction.arguments().first()?.type_of(),
    ];
    let has = |name| types.iter().any(|of| of.to_string().contains(name));
    let (mode, suffix) = match () {
        () if has("float") => ("sf", "f"),
        () if has("double") => ("df", ""),
        () => return None,
    };
    let is_wide = types.iter().any(|of| of.integer_bits() > Some(64));
    Some(match operation {
        "sitofp" if is_wide => format!("__floatti{mode}"),
        "uitofp" if is_wide => format!("__floatunti{mode}"),
        "fptosi" if is_wide => format!("__fix{mode}ti"),
        "fptoui" if is_wide => format!("__fixuns{mode}ti"),
        "powi" => format!("__powi{mode}2"),
        name if name == "fmod" || MATH.split(' ').any(|it| it == name) => format!("{name}{suffix}"),
        _ => return None,
    })
}

/// The optimiser may have narrowed an integer to between 64 and 128 bits, and routines take 128.
fn call(instruction: Value, routine: &str) -> Snippet {
    let is_narrowed = |it: &Value| matches!(it.type_of().integer_bits(), Some(65..128));
    let widened = |it: &Value| match is_narrowed(it) {
        true => "i128".to_owned(),
        false => it.type_of().to_string(),
    };
    let (mut body, mut types, mut values) = (String::new(), Vec::new(), Vec::new());
    for (argument, n) in instruction.arguments().iter().zip(0..) {
        let cast = match instruction.opcode() {
            _ if !is_narrowed(argument) => "bitcast",
            Opcode::SiToFp => "sext",
            _ => "zext",
        };
        let (from, to) = (argument.type_of(), widened(argument));
        body += &format!("%x{n} = {cast} {from} %a{n} to {to}\n");
        values.push(format!("{to} %x{n}"));
        types.push(to);
    }
    let cast = match is_narrowed(&instruction) {
        true => "trunc",
        false => "bitcast",
    };
    let (wide, result) = (widened(&instruction), instruction.type_of());
    body += &format!(
        "%wide = call {wide} @{routine}({})
         %result = {cast} {wide} %wide to {result}
         ret {result} %result",
        values.join(", ")
    );
    Snippet {
        body,
        item: format!("declare {wide} @{routine}({})", types.join(", ")),
    }
}
