//! The vector operations in which each lane works on its own sources.

use super::{floats, highest, lowest, ones, signed};

pub fn wide(value: u32) -> u64 {
    value.into()
}

fn u24(value: u32) -> u32 {
    value & 0xFF_FFFF
}

fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

/// Takes a lane's number and three sources. A missing source is 0.
pub type Operation = fn(usize, u64, u64, u64) -> u64;

pub fn operation(name: &str) -> Option<Operation> {
    /// `$a`, `$b` and `$c` are the sources as `$type`.
    macro_rules! table {
        ($lane:ident $a:ident $b:ident $c:ident; $($type:ty { $($name:pat => $value:expr,)* })*) => {
            match name {
                $($(
                    #[allow(unused_variables, clippy::unnecessary_cast)]
                    $name => Some(|$lane, a, b, c| {
                        let ($a, $b, $c) = (a as $type, b as $type, c as $type);
                        ($value) as $type as u64 & ones(<$type>::BITS.into())
                    }),
                )*)*
                _ => floats::operation(name),
            }
        };
    }
    table! {
        lane a b c;
        u32 {
            "mov_b32" => a,
            "not_b32" => !a,
            "and_b32" => a & b,
            "or_b32" => a | b,
            "xor_b32" => a ^ b,
            "xnor_b32" => !(a ^ b),
            "or3_b32" => a | b | c,
            "xor3_b32" => a ^ b ^ c,
            "and_or_b32" => a & b | c,
            "bfi_b32" => a & b | !a & c,
            "add_u32" => a.wrapping_add(b),
            "add_u32 clamp" => a.saturating_add(b),
            "sub_u32" => a.wrapping_sub(b),
            "sub_u32 clamp" => a.saturating_sub(b),
            "subrev_u32" => b.wrapping_sub(a),
            "subrev_u32 clamp" => b.saturating_sub(a),
            "add3_u32" => a.wrapping_add(b).wrapping_add(c),
            "xad_u32" => (a ^ b).wrapping_add(c),
            "add_lshl_u32" => a.wrapping_add(b).wrapping_shl(c),
            "lshl_add_u32" => a.wrapping_shl(b).wrapping_add(c),
            "lshl_or_b32" => a.wrapping_shl(b) | c,
            "lshlrev_b32" => b.wrapping_shl(a),
            "lshrrev_b32" => b.wrapping_shr(a),
            "alignbit_b32" => (wide(a) << 32 | wide(b)) >> (c % 32),
            "bfe_u32" => wide(a.wrapping_shr(b)) & ones(wide(c % 32)),
            "bfm_b32" => ones(wide(a % 32)) << (b % 32),
            "bfrev_b32" => a.reverse_bits(),
            "perm_b32" => permute(wide(a) << 32 | wide(b), c),
            "bcnt_u32_b32" => a.count_ones().wrapping_add(b),
            "ctz_i32_b32" => lowest(wide(a)),
            "clz_i32_u32" => highest(wide(a), 32),
            "mbcnt_lo_u32_b32" => (wide(a) & ones(lane as u64)).count_ones().wrapping_add(b),
            "mbcnt_hi_u32_b32" => (wide(a) << 32 & ones(lane as u64)).count_ones().wrapping_add(b),
            "mul_lo_u32" => a.wrapping_mul(b),
            "mul_hi_u32" => (wide(a) * wide(b)) >> 32,
            "mul_u32_u24" | "mad_u32_u24" => u24(a).wrapping_mul(u24(b)).wrapping_add(c),
            "mul_hi_u32_u24" => (wide(u24(a)) * wide(u24(b))) >> 32,
            "min_u32" => a.min(b),
            "max_u32" => a.max(b),
            "min3_u32" => a.min(b).min(c),
            "max3_u32" => a.max(b).max(c),
            "med3_u32" => c.clamp(a.min(b), a.max(b)),
            "maxmin_u32" => a.max(b).min(c),
            "minmax_u32" => a.min(b).max(c),
            "sad_u32" => a.abs_diff(b).wrapping_add(c),
            "dot4_u32_u8" => dot(a, b, u32::from).wrapping_add(c),
            "dot4_i32_i8" => dot(a, b, |byte| byte as i8 as u32).wrapping_add(c),
            "cvt_f32_u32" => (a as f32).to_bits(),
            "cvt_f32_i32" => (a as i32 as f32).to_bits(),
            "cvt_f32_ubyte0" => f32::from(a as u8).to_bits(),
            "cvt_f32_ubyte1" => f32::from((a >> 8) as u8).to_bits(),
            "cvt_f32_ubyte2" => f32::from((a >> 16) as u8).to_bits(),
            "cvt_f32_ubyte3" => f32::from((a >> 24) as u8).to_bits(),
        }
        i32 {
            "add_i32" => a.wrapping_add(b),
            "add_i32 clamp" => a.saturating_add(b),
            "sub_i32" => a.wrapping_sub(b),
            "sub_i32 clamp" => a.saturating_sub(b),
            "cls_i32" => highest(wide((a ^ a >> 31) as u32), 32),
            "ashrrev_i32" => b.wrapping_shr(a as u32),
            "bfe_i32" => signed((a >> (b & 31)) as u64, c as u64 % 32),
            "mul_hi_i32" => (i64::from(a) * i64::from(b)) >> 32,
            "mul_i32_i24" | "mad_i32_i24" => i24(a).wrapping_mul(i24(b)).wrapping_add(c),
            "mul_hi_i32_i24" => (i64::from(i24(a)) * i64::from(i24(b))) >> 32,
            "min_i32" => a.min(b),
            "max_i32" => a.max(b),
            "min3_i32" => a.min(b).min(c),
            "max3_i32" => a.max(b).max(c),
            "med3_i32" => c.clamp(a.min(b), a.max(b)),
            "maxmin_i32" => a.max(b).min(c),
            "minmax_i32" => a.min(b).max(c),
        }
        u16 {
            "mov_b16" => a,
            "and_b16" => a & b,
            "or_b16" => a | b,
            "xor_b16" => a ^ b,
            "add_u16" => a.wrapping_add(b),
            "add_u16 clamp" => a.saturating_add(b),
            "sub_u16" => a.wrapping_sub(b),
            "sub_u16 clamp" => a.saturating_sub(b),
            "subrev_u16" => b.wrapping_sub(a),
            "mul_lo_u16" | "mad_u16" | "mad_legacy_u16" => a.wrapping_mul(b).wrapping_add(c),
            "lshlrev_b16" => b << (a % 16),
            "lshrrev_b16" => b >> (a % 16),
            "min_u16" => a.min(b),
            "max_u16" => a.max(b),
            "min3_u16" => a.min(b).min(c),
            "max3_u16" => a.max(b).max(c),
            "med3_u16" => c.clamp(a.min(b), a.max(b)),
        }
        i16 {
            "add_i16" => a.wrapping_add(b),
            "add_i16 clamp" => a.saturating_add(b),
            "sub_i16" => a.wrapping_sub(b),
            "sub_i16 clamp" => a.saturating_sub(b),
            "ashrrev_i16" => b.wrapping_shr(a as u32),
            "min_i16" => a.min(b),
            "max_i16" => a.max(b),
            "min3_i16" => a.min(b).min(c),
            "max3_i16" => a.max(b).max(c),
            "med3_i16" => c.clamp(a.min(b), a.max(b)),
        }
        u64 {
            "mov_b64" => a,
            "lshlrev_b64" => b << (a % 64),
            "lshrrev_b64" => b >> (a % 64),
            "ashrrev_i64" => b as i64 >> (a % 64),
            "lshl_add_u64" => (a << (b % 8)).wrapping_add(c),
            "cvt_f64_u32" => f64::from(a as u32).to_bits(),
            "cvt_f64_i32" => f64::from(a as i32).to_bits(),
        }
    }
}

/// The sum of the products of the bytes.
fn dot(a: u32, b: u32, widen: fn(u8) -> u32) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs.fold(0, |sum, (a, b)| {
        widen(a).wrapping_mul(widen(b)).wrapping_add(sum)
    })
}

/// Each byte of `selectors` picks a byte of `bytes`, a sign, or a constant.
fn permute(bytes: u64, selectors: u32) -> u32 {
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match selector {
        0..8 => (bytes >> (8 * selector)) as u8,
        8..12 => signed(bytes >> (16 * (selector - 8) + 15), 1) as u8,
        12 => 0,
        _ => 0xFF,
    }))
}
