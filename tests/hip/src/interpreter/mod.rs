//! Runs AMD code objects, one wave's instruction at a time. It knows no caches and no delays: each
//! instruction completes before the next begins.

mod access;
mod arithmetic;
mod control;
mod division;
mod dpp;
mod floats;
pub mod launch;
pub mod memory;
pub mod object;
mod scalar;
mod syntax;
mod vector;
mod wave;

use std::cmp::Ordering;

use anyhow::{Context, Result};

use self::memory::Reach;
use self::syntax::Syntax;
use self::wave::Wave;

/// What an instruction does.
type Action = Box<dyn Fn(&mut Wave, &mut Reach) -> Result<()> + Send + Sync>;

/// The action of an instruction that touches only registers.
fn on_registers(action: impl Fn(&mut Wave) + Send + Sync + 'static) -> Option<Action> {
    Some(Box::new(move |wave, _| {
        action(wave);
        Ok(())
    }))
}

/// Decodes one instruction as `llvm-objdump` prints it.
fn decode(text: &str) -> Result<Action> {
    if let Some((first, second)) = text.split_once(" :: ") {
        let shared = Syntax::parse(first)?.operands[0];
        return Ok(vector::both(decode(first)?, shared, decode(second)?));
    }
    let syntax = Syntax::parse(text)?;
    if syntax.row_sources.is_some() {
        return dpp::decode(&syntax).context("unknown instruction");
    }
    [
        control::decode,
        access::decode,
        scalar::decode,
        vector::decode,
    ]
    .iter()
    .find_map(|family| family(&syntax))
    .context("unknown instruction")
}

/// The low `bits` bits set.
fn ones(bits: u64) -> u64 {
    u64::MAX.unbounded_shr(64u64.saturating_sub(bits) as u32)
}

/// The low `bits` bits as a signed number.
fn signed(value: u64, bits: u64) -> i64 {
    let unused = 64 - bits as u32;
    (value.unbounded_shl(unused) as i64).unbounded_shr(unused)
}

/// The position of the lowest set bit, or -1.
fn lowest(value: u64) -> u64 {
    if value == 0 {
        u64::MAX
    } else {
        value.trailing_zeros().into()
    }
}

/// How many of `bits` bits lie above the highest set one, or -1.
fn highest(value: u64, bits: u64) -> u64 {
    if value == 0 {
        u64::MAX
    } else {
        u64::from(value.leading_zeros()) + bits - 64
    }
}

/// A comparison by the end of its name, such as `lt_i32`.
fn comparison(name: &str) -> Option<impl Fn(u64, u64) -> bool + use<>> {
    let (relation, kind) = name.split_once('_')?;
    let bits: u64 = kind.strip_prefix(['i', 'u', 'f'])?.parse().ok()?;
    let (is_float, sign) = (
        kind.starts_with('f'),
        u64::from(kind.starts_with('i')) << 63,
    );
    // Of floats, `nlt` is "not less", which holds for NaN.
    let relation = if relation == "u" { "no" } else { relation };
    let opposite = relation.strip_prefix('n').filter(|_| is_float);
    let [less, equal, greater] = match opposite.unwrap_or(relation) {
        "lt" => [true, false, false],
        "le" => [true, true, false],
        "eq" => [false, true, false],
        "o" => [true, true, true],
        "ne" | "lg" => [true, false, true],
        "ge" => [false, true, true],
        "gt" => [false, false, true],
        _ => return None,
    };
    let negates = opposite.is_some();
    Some(move |a: u64, b: u64| {
        let order = match (is_float, bits) {
            (true, 64) => f64::from_bits(a).partial_cmp(&f64::from_bits(b)),
            (true, _) => f32::from_bits(a as u32).partial_cmp(&f32::from_bits(b as u32)),
            _ => (a << (64 - bits) ^ sign).partial_cmp(&(b << (64 - bits) ^ sign)),
        };
        let holds = |o: Ordering| less & o.is_lt() | equal & o.is_eq() | greater & o.is_gt();
        order.is_some_and(holds) != negates
    })
}
