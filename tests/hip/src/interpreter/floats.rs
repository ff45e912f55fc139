//! Arithmetic on floats, in the mode that LLVM gives kernels: IEEE, with subnormals, and rounding to
//! the nearest.

use std::f64::consts::TAU;
use std::num::FpCategory;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::arithmetic::Operation;

/// `f32` or `f64`, as the bits of a register.
pub trait Float:
    Copy
    + PartialOrd
    + From<f32>
    + Into<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const BITS: u32;
    /// The bits below the exponent.
    const FRACTION: u32;
    const BIAS: i32 = (1 << (Self::BITS - Self::FRACTION - 2)) - 1;
    const SIGN: u64 = 1 << (Self::BITS - 1);
    const QUIET: u64 = 1 << (Self::FRACTION - 1);

    fn of(bits: u64) -> Self;
    fn bits(self) -> u64;
    fn category(self) -> FpCategory;
    fn fma(self, factor: Self, addend: Self) -> Self;

    /// With its bias.
    fn exponent(self) -> i32 {
        ((self.bits() & !Self::SIGN) >> Self::FRACTION) as i32
    }

    fn is(self, category: FpCategory) -> bool {
        self.category() == category
    }

    fn is_signalling(self) -> bool {
        self.is(FpCategory::Nan) && self.bits() & Self::QUIET == 0
    }

    fn quieted(self) -> Self {
        Self::of(
            self.bits()
                | if self.is(FpCategory::Nan) {
                    Self::QUIET
                } else {
                    0
                },
        )
    }

    /// Rounds once: a step before the last is inexact only if the result is 0 or infinite.
    fn ldexp(self, exponent: i32) -> Self {
        let exponent = exponent.clamp(-3 * Self::BIAS, 3 * Self::BIAS);
        let last = exponent.clamp(1 - Self::BIAS, Self::BIAS);
        let rest = match exponent - last {
            0 => self,
            rest => self.ldexp(rest),
        };
        rest * Self::of(((last + Self::BIAS) as u64) << Self::FRACTION)
    }
}

macro_rules! floats {
    ($($type:ident $bits:ident)*) => {$(
        impl Float for $type {
            const BITS: u32 = $bits::BITS;
            const FRACTION: u32 = Self::MANTISSA_DIGITS - 1;

            fn of(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            fn category(self) -> FpCategory {
                self.classify()
            }

            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    )*};
}

floats!(f32 u32 f64 u64);

/// The operations whose sources are floats.
pub fn operation(name: &str) -> Option<Operation> {
    /// Operations of one source: the exact ones in both widths, and the approximations of `f32`.
    macro_rules! unary {
        ($x:ident; $($exact:literal => $method:ident,)*; $($name:pat => $value:expr,)*) => {
            match name.rsplit_once('_')? {
                $(($exact, "f32") => return Some(|_, a, _, _| f32::of(a).$method().bits()),
                  ($exact, "f64") => return Some(|_, a, _, _| f64::of(a).$method().bits()),)*
                $(($name, "f32") => return Some(|_, a, _, _| approximate(f32::of(a), |$x| $value).bits()),)*
                other => other,
            }
        };
    }
    let parts = unary! {
        x;
        "trunc" => trunc,
        "floor" => floor,
        "ceil" => ceil,
        "rndne" => round_ties_even,;
        "rcp" | "rcp_iflag" => x.recip(),
        "sqrt" => x.sqrt(),
        "rsq" => x.sqrt().recip(),
        "exp" => x.exp2(),
        "log" => x.log2(),
        "sin" => (x * TAU).sin(),
        "cos" => (x * TAU).cos(),
    };
    match parts {
        ("rsq", "f64") => Some(|_, a, _, _| f64::of(a).sqrt().recip().bits()),
        (name, "f32") => of_either_width::<f32>(name),
        (name, "f64") => of_either_width::<f64>(name),
        _ => None,
    }
}

fn of_either_width<F: Float>(name: &str) -> Option<Operation> {
    /// `$a`, `$b` and `$c` are the sources as floats.
    macro_rules! table {
        ($a:ident $b:ident $c:ident; $($name:pat => $value:expr,)*) => {
            match name {
                $(
                    #[allow(unused_variables)]
                    $name => Some(|_, a, b, c| {
                        let ($a, $b, $c) = (F::of(a), F::of(b), F::of(c));
                        $value
                    }),
                )*
                _ => None,
            }
        };
    }
    table! {
        a b c;
        "add" => (a + b).bits(),
        "sub" => (a - b).bits(),
        "subrev" => (b - a).bits(),
        "mul" => (a * b).bits(),
        "mad" | "madmk" | "madak" => (a * b + c).bits(),
        "fma" | "fmamk" | "fmaak" => a.fma(b, c).bits(),
        "rcp" => (F::from(1.0) / a).bits(),
        "ldexp" => a.ldexp(b.bits() as i32).bits(),
        "min" => min(a, b).bits(),
        "max" => max(a, b).bits(),
        "min3" => min(min(a, b), c).bits(),
        "max3" => max(max(a, b), c).bits(),
        "maxmin" => min(max(a, b), c).bits(),
        "minmax" => max(min(a, b), c).bits(),
        "min_num" => min_num(a, b).bits(),
        "max_num" => max_num(a, b).bits(),
        "min3_num" => min_num(min_num(a, b), c).bits(),
        "max3_num" => max_num(max_num(a, b), c).bits(),
        "maxmin_num" => min_num(max_num(a, b), c).bits(),
        "minmax_num" => max_num(min_num(a, b), c).bits(),
        "div_fixup" => super::division::fix_up(a, b, c).bits(),
        // Conversions to integers saturate and make 0 of NaN, as Rust's do.
        "cvt_u32" => (a.into() as u32).into(),
        "cvt_i32" => a.into() as i32 as u64,
        "cvt_f32" => (a.into() as f32).bits(),
        "cvt_f64" => Into::<f64>::into(a).bits(),
    }
}

/// These flush subnormals in every mode. The hardware may be one unit in the last place off.
fn approximate(value: f32, function: fn(f64) -> f64) -> f32 {
    let flushed = |value: f32| match value.is_subnormal() {
        true => 0_f32.copysign(value),
        false => value,
    };
    flushed(function(flushed(value).into()) as f32)
}

/// A quiet NaN loses and a signalling one wins. -0 is less than +0.
fn min<F: Float>(a: F, b: F) -> F {
    match [a, b].into_iter().find(|it| it.is_signalling()) {
        Some(nan) => nan.quieted(),
        None if a == b => F::of(a.bits() | b.bits()),
        None if b.is(FpCategory::Nan) || a < b => a,
        None => b,
    }
}

fn max<F: Float>(a: F, b: F) -> F {
    -min(-a, -b)
}

/// On RDNA 4 a signalling NaN loses too.
fn min_num<F: Float>(a: F, b: F) -> F {
    min(a.quieted(), b.quieted())
}

fn max_num<F: Float>(a: F, b: F) -> F {
    -min_num(-a, -b)
}

/// Whether `value` is in one of the `classes`, which have a bit each.
pub fn is_in_class<F: Float>(value: u64, classes: u64) -> bool {
    let is_negative = value & F::SIGN != 0;
    let by_sign = |negative, positive| if is_negative { negative } else { positive };
    let class = match F::of(value).category() {
        FpCategory::Nan => u32::from(!F::of(value).is_signalling()),
        FpCategory::Infinite => by_sign(2, 9),
        FpCategory::Normal => by_sign(3, 8),
        FpCategory::Subnormal => by_sign(4, 7),
        FpCategory::Zero => by_sign(5, 6),
    };
    classes >> class & 1 == 1
}
