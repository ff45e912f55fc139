//! Making `core`'s atomics and our own mean on NVIDIA GPUs what they mean in Rust.
//!
//! LLVM drops the ordering and the scope of a read-modify-write that PTX has an instruction for,
//! and stops at a `compiler_fence`. And no atomic instruction may touch a thread's own stack.

use crate::llvm::{Opcode, Ordering, Value};
use crate::passes::atomics::Dialect;
use crate::passes::rewrite::Snippet;

pub const DIALECT: Dialect = Dialect {
    scope: "device",
    hints: "",
};

pub fn rule(instruction: Value) -> Option<Snippet> {
    let ordering = instruction.ordering()?;
    let body = match instruction.opcode() {
        Opcode::Fence if instruction.has_system_scope() => return None,
        Opcode::Fence => "call void asm sideeffect \"\", \"~{memory}\"()\nret void".into(),
        _ if instruction.address().address_space() != 0 => return None,
        _ => access(instruction, ordering)?,
    };
    Some(body.into())
}

/// Branches on where the address lies. LLVM keeps one branch alone where it can tell.
fn access(instruction: Value, ordering: Ordering) -> Option<String> {
    let (arguments, align) = (instruction.arguments(), instruction.align());
    let (result, value) = (instruction.type_of(), arguments.last()?.type_of());
    let (opcode, failure) = (instruction.opcode(), || instruction.failure_ordering());
    let update = match opcode {
        Opcode::AtomicRmw => instruction.update()?,
        _ => "",
    };
    let address = if opcode == Opcode::Store {
        "%a1"
    } else {
        "%a0"
    };
    let stored = arguments[0].type_of();
    let (scope, in_ptx) = match instruction.has_system_scope() {
        true => (String::new(), "sys"),
        false => (format!("syncscope(\"{}\")", DIALECT.scope), "gpu"),
    };
    // The instruction again, on the pointer `at`.
    let again = |name: &str, at: &str| match opcode {
        Opcode::Store => {
            format!("store atomic {stored} %a0, {at} {scope} {ordering}, align {align}\nret void")
        }
        _ => {
            let operation = match opcode {
                Opcode::Load => format!("load atomic {result}, {at} {scope} {ordering}"),
                Opcode::CmpXchg => format!(
                    "cmpxchg {at}, {value} %a1, {value} %a2 {scope} {ordering} {}",
                    failure()
                ),
                _ => format!("atomicrmw {update} {at}, {value} %a1 {scope} {ordering}"),
            };
            format!("%{name} = {operation}, align {align}\nret {result} %{name}")
        }
    };
    // LLVM makes the others plain accesses in local memory.
    let on_stack = match opcode {
        Opcode::CmpXchg => format!(
            "%found = load {value}, ptr addrspace(5) %local
             %is.equal = icmp eq {value} %found, %a1
             %new = select i1 %is.equal, {value} %a2, {value} %found
             store {value} %new, ptr addrspace(5) %local
             %half = insertvalue {result} poison, {value} %found, 0
             %pair = insertvalue {result} %half, i1 %is.equal, 1
             ret {result} %pair"
        ),
        _ => again("own", "ptr addrspace(5) %local"),
    };
    let elsewhere = match Atom::of(update, &value.to_string(), ordering) {
        Some(atom) => atom.body(in_ptx),
        None => again("old", &format!("ptr {address}")),
    };
    Some(format!(
        "%is.local = call i1 @llvm.nvvm.isspacep.local(ptr {address})
         br i1 %is.local, label %on.stack, label %elsewhere
         on.stack:
         %local = addrspacecast ptr {address} to ptr addrspace(5)
         {on_stack}
         elsewhere:
         {elsewhere}"
    ))
}

/// A read-modify-write that PTX has an instruction for. LLVM makes the others loops of
/// compare-exchanges, which keep their ordering.
struct Atom<'a> {
    update: &'a str,
    /// As IR spells the operand's type.
    value: &'a str,
    ordering: Ordering,
}

impl<'a> Atom<'a> {
    fn of(update: &'a str, value: &'a str, ordering: Ordering) -> Option<Self> {
        let is_native = match value {
            "i8" | "i16" => matches!(update, "and" | "or" | "xor"),
            _ => !matches!(update, "" | "nand" | "fmin" | "fmax"),
        };
        is_native.then_some(Self {
            update,
            value,
            ordering,
        })
    }

    /// Sets `%at` and `%operand`, and says how to get the result from `%old`. A byte or a half is
    /// updated within its word.
    fn operands(&self) -> (String, String) {
        let Self { update, value, .. } = *self;
        if !matches!(value, "i8" | "i16") {
            let operand = match update {
                "sub" => format!("sub {value} 0, %a1"),
                _ => format!("bitcast {value} %a1 to {value}"),
            };
            let before = format!("%at = bitcast ptr %a0 to ptr\n%operand = {operand}");
            return (before, format!("ret {value} %old"));
        }
        // The other bits must stay, so `and` has ones there.
        let flip = if update == "and" { -1 } else { 0 };
        let before = format!(
            "%at = call ptr @llvm.ptrmask.p0.i64(ptr %a0, i64 -4)
             %number = ptrtoint ptr %a0 to i32
             %byte = and i32 %number, 3
             %shift = shl i32 %byte, 3
             %flipped = xor {value} %a1, {flip}
             %wide = zext {value} %flipped to i32
             %shifted = shl i32 %wide, %shift
             %operand = xor i32 %shifted, {flip}"
        );
        let after = format!(
            "%low = lshr i32 %old, %shift\n%part = trunc i32 %low to {value}\nret {value} %part"
        );
        (before, after)
    }

    fn body(&self, scope: &str) -> String {
        let (word, bits, register) = match self.value {
            "i8" | "i16" | "i32" => ("i32", 32, "r"),
            "float" => ("float", 32, "f"),
            "double" => ("double", 64, "d"),
            other => (other, 64, "l"),
        };
        let operation = match self.update {
            "xchg" => "exch.b".into(),
            "add" | "sub" => "add.u".into(),
            "fadd" => "add.f".into(),
            "max" | "min" => format!("{}.s", self.update),
            "umax" | "umin" => format!("{}.u", &self.update[1..]),
            bitwise => format!("{bitwise}.b"),
        };
        // As PTX's ABI for atomics has them.
        let (fence, semantics) = match self.ordering {
            Ordering::Unordered | Ordering::Relaxed => ("", "relaxed"),
            Ordering::Acquire => ("", "acquire"),
            Ordering::Release => ("", "release"),
            Ordering::AcqRel => ("", "acq_rel"),
            Ordering::SeqCst | Ordering::Other => ("fence seq_cst", "acquire"),
        };
        let atom = |space: &str, at: &str| {
            format!(
                "call {word} asm sideeffect \"atom.{semantics}.{scope}{space}.{operation}{bits} $0, [$1], $2;\", \
                 \"={register},l,{register},~{{memory}}\"({at}, {word} %operand)"
            )
        };
        let (before, after) = self.operands();
        // On a global address, ptxas need not wait for a result that goes unused.
        format!(
            "{before}
             {fence}
             %is.global = call i1 @llvm.nvvm.isspacep.global(ptr %a0)
             br i1 %is.global, label %in.global, label %in.any
             in.global:
             %global = addrspacecast ptr %at to ptr addrspace(1)
             %from.global = {}
             br label %done
             in.any:
             %from.any = {}
             br label %done
             done:
             %old = phi {word} [%from.global, %in.global], [%from.any, %in.any]
             {after}",
            atom(".global", "ptr addrspace(1) %global"),
            atom("", "ptr %at"),
        )
    }
}
