//! The scalar unit's arithmetic.

use super::syntax::{Operand, Place, Syntax};
use super::vector::on_scalars;
use super::wave::{EXEC, Wave};
use super::{Action, comparison, highest, lowest, on_registers, ones, signed};

/// The two sources cut to `bits`, and the condition code.
#[derive(Clone, Copy)]
struct Input {
    a: u64,
    b: u64,
    scc: bool,
    bits: u64,
}

/// What becomes of the condition code.
enum Scc {
    Kept,
    NonZero,
    Is(bool),
}

type Operation = fn(Input) -> (u64, Scc);

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let mut name = syntax.name.strip_prefix("s_")?.to_owned();
    let mut operands = syntax.operands.clone();
    let bits = if name.ends_with("64") { 64 } else { 32 };

    // A `k` form has a 16-bit constant, and its destination is its first source.
    if let Some((stem, kind)) = name.split_once("k_")
        && ["mov", "add", "mul", "cmp"].contains(&stem)
        && let Place::Constant(value) = &mut operands[1].place
    {
        *value = if kind.ends_with("i32") {
            signed(*value, 16) as u64
        } else {
            *value & ones(16)
        };
        if ["add", "mul"].contains(&stem) {
            operands.insert(0, operands[0]);
        }
        name = format!("{stem}_{kind}");
    }
    if name.starts_with("bitset") {
        operands.insert(0, operands[0]);
    }
    operands.resize(4, Place::Nowhere.into());
    let [to, a, b, c] = operands[..] else {
        return None;
    };

    if let Some(holds) = name.strip_prefix("cmp_").and_then(comparison) {
        return on_registers(move |wave| wave.scc = holds(wave.scalar(to), wave.scalar(a)));
    }
    if name.starts_with("bitcmp") {
        let wanted = u64::from(name.starts_with("bitcmp1"));
        return on_registers(move |wave| {
            wave.scc = wave.scalar(to) >> (wave.scalar(a) % bits) & 1 == wanted;
        });
    }
    if name.contains("_saveexec") {
        let operation = operation(&name.replace("_saveexec", ""))?;
        return on_registers(move |wave| {
            let (exec, before) = (wave.mask(EXEC), wave.exec());
            apply(wave, operation, bits, [exec, a, exec]);
            wave.set_scalar(to, before);
        });
    }
    if name.contains("_wrexec") {
        let operation = operation(&name.replace("_wrexec", ""))?;
        return on_registers(move |wave| {
            let exec = wave.mask(EXEC);
            apply(wave, operation, bits, [exec, a, exec]);
            wave.set_scalar(to, wave.exec());
        });
    }
    if name == "fmac_f32" {
        return on_scalars("fma_f32", [to, a, b, to]);
    }
    if name.contains("f32") {
        return on_scalars(&name, [to, a, b, c]);
    }
    let operation = operation(&name)?;
    on_registers(move |wave| apply(wave, operation, bits, [to, a, b]))
}

fn apply(wave: &mut Wave, operation: Operation, bits: u64, [to, a, b]: [Operand; 3]) {
    let [a, b] = [a, b].map(|source| wave.scalar(source) & ones(bits));
    let (value, scc) = operation(Input {
        a,
        b,
        scc: wave.scc,
        bits,
    });
    wave.set_scalar(to, value);
    match scc {
        Scc::Kept => {}
        Scc::NonZero => wave.scc = value & ones(bits) != 0,
        Scc::Is(set) => wave.scc = set,
    }
}

fn carried(sum: u64) -> (u64, Scc) {
    (sum, Scc::Is(sum >> 32 != 0))
}

fn overflowed(sum: i64) -> (u64, Scc) {
    (sum as u64, Scc::Is(i32::try_from(sum).is_err()))
}

fn first_if(i: Input, first: bool) -> (u64, Scc) {
    (if first { i.a } else { i.b }, Scc::Is(first))
}

fn operation(name: &str) -> Option<Operation> {
    use Scc::{Kept, NonZero};
    let any_width = name.trim_end_matches("32").trim_end_matches("64");
    Some(match (name, any_width) {
        ("add_u32", _) => |i| carried(i.a + i.b),
        ("addc_u32", _) => |i| carried(i.a + i.b + u64::from(i.scc)),
        ("sub_u32", _) => |i| carried(i.a.wrapping_sub(i.b)),
        ("subb_u32", _) => |i| carried(i.a.wrapping_sub(i.b + u64::from(i.scc))),
        ("add_i32", _) => |i| overflowed(signed(i.a, 32) + signed(i.b, 32)),
        ("sub_i32", _) => |i| overflowed(signed(i.a, 32) - signed(i.b, 32)),
        ("add_u64", _) => |i| (i.a.wrapping_add(i.b), Kept),
        ("sub_u64", _) => |i| (i.a.wrapping_sub(i.b), Kept),
        ("mul_i32" | "mul_u64", _) => |i| (i.a.wrapping_mul(i.b), Kept),
        ("mul_hi_u32", _) => |i| ((i.a * i.b) >> 32, Kept),
        ("mul_hi_i32", _) => |i| (((signed(i.a, 32) * signed(i.b, 32)) >> 32) as u64, Kept),
        ("lshl1_add_u32", _) => |i| carried((i.a << 1) + i.b),
        ("lshl2_add_u32", _) => |i| carried((i.a << 2) + i.b),
        ("lshl3_add_u32", _) => |i| carried((i.a << 3) + i.b),
        ("lshl4_add_u32", _) => |i| carried((i.a << 4) + i.b),
        ("min_u32", _) => |i| first_if(i, i.a < i.b),
        ("max_u32", _) => |i| first_if(i, i.a > i.b),
        ("min_i32", _) => |i| first_if(i, signed(i.a, 32) < signed(i.b, 32)),
        ("max_i32", _) => |i| first_if(i, signed(i.a, 32) > signed(i.b, 32)),
        ("sext_i32_i8", _) => |i| (signed(i.a, 8) as u64, Kept),
        ("sext_i32_i16", _) => |i| (signed(i.a, 16) as u64, Kept),
        (_, "mov_b" | "mov_i") => |i| (i.a, Kept),
        (_, "cselect_b") => |i| (if i.scc { i.a } else { i.b }, Kept),
        (_, "not_b") => |i| (!i.a, NonZero),
        (_, "and_b") => |i| (i.a & i.b, NonZero),
        (_, "or_b") => |i| (i.a | i.b, NonZero),
        (_, "xor_b") => |i| (i.a ^ i.b, NonZero),
        (_, "andn2_b") => |i| (i.a & !i.b, NonZero),
        (_, "orn2_b") => |i| (i.a | !i.b, NonZero),
        (_, "nand_b") => |i| (!(i.a & i.b), NonZero),
        (_, "nor_b") => |i| (!(i.a | i.b), NonZero),
        (_, "xnor_b") => |i| (!(i.a ^ i.b), NonZero),
        (_, "lshl_b") => |i| (i.a << (i.b % i.bits), NonZero),
        (_, "lshr_b") => |i| (i.a >> (i.b % i.bits), NonZero),
        (_, "ashr_i") => |i| ((signed(i.a, i.bits) >> (i.b % i.bits)) as u64, NonZero),
        (_, "bfe_u") => |i| (i.a >> (i.b % i.bits) & ones(i.b >> 16 & 127), NonZero),
        (_, "bfe_i") => |i| {
            (
                signed(i.a >> (i.b % i.bits), i.b >> 16 & 127) as u64,
                NonZero,
            )
        },
        (_, "bfm_b") => |i| (ones(i.a % i.bits) << (i.b % i.bits), Kept),
        (_, "brev_b") => |i| (i.a.reverse_bits() >> (64 - i.bits), Kept),
        (_, "bitset0_b") => |i| (i.a & !(1 << (i.b % i.bits)), Kept),
        (_, "bitset1_b") => |i| (i.a | 1 << (i.b % i.bits), Kept),
        (_, "bcnt1_i32_b") => |i| (i.a.count_ones().into(), NonZero),
        (_, "ctz_i32_b") => |i| (lowest(i.a), Kept),
        (_, "clz_i32_u") => |i| (highest(i.a, i.bits), Kept),
        _ => return None,
    })
}
