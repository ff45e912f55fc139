//! The three instructions around the Newton-Raphson steps that divide floats.
//!
//! They follow the pseudocode of AMD's ISA manuals, but for three places, noted below, where that
//! cannot give the correctly rounded quotient that the manuals promise.

use std::num::FpCategory::{Infinite, Nan, Subnormal, Zero};

use super::floats::Float;
use super::syntax::Operand;
use super::wave::VCC;
use super::{Action, on_registers};

pub fn decode<F: Float>(name: &str, [to, a, b, c, d]: [Operand; 5]) -> Option<Action> {
    match name {
        "v_div_scale" => on_registers(move |wave| {
            let mut flags = 0;
            wave.set_lanes(to, |wave, lane| {
                let [value, denominator, numerator] =
                    [b, c, d].map(|it| F::of(wave.lane(it, lane)));
                let (value, must_scale_back) = scale(value, denominator, numerator);
                flags |= u64::from(must_scale_back) << lane;
                value.bits()
            });
            wave.set_scalar(a, flags);
        }),
        "v_div_fmas" => on_registers(move |wave| {
            let flags = wave.scalar(wave.mask(VCC));
            wave.set_lanes(to, |wave, lane| {
                let [a, b, c] = [a, b, c].map(|it| F::of(wave.lane(it, lane)));
                match flags >> lane & 1 {
                    0 => a.fma(b, c).bits(),
                    _ => fma_and_scale_back(a, b, c).bits(),
                }
            });
        }),
        _ => None,
    }
}

/// The power of two by which operands are scaled.
const fn step<F: Float>() -> i32 {
    2 * F::BITS as i32
}

/// Scales `value`, which is one of the other two, so that no step meets a subnormal. Also says
/// whether that changes the quotient.
fn scale<F: Float>(value: F, denominator: F, numerator: F) -> (F, bool) {
    let (large, tiny) = if F::BITS == 32 { (96, 23) } else { (768, 53) };
    let underflows = |dividend: F| (dividend / denominator).exponent() == 0;
    let only = |which: F, exponent| (value.ldexp(if value == which { exponent } else { 0 }), true);
    let both = |exponent| (value.ldexp(exponent), false);
    let step = step::<F>();
    match (underflows(1.0.into()), underflows(numerator)) {
        _ if numerator.is(Zero) || denominator.is(Zero) => (f32::NAN.into(), false),
        _ if numerator.exponent() - denominator.exponent() >= large => only(denominator, step),
        _ if denominator.is(Subnormal) => both(step),
        // The manuals scale this huge denominator up.
        (true, true) => only(denominator, -step),
        (true, false) => both(-step),
        (false, true) => only(numerator, step),
        _ if numerator.exponent() <= tiny => both(step),
        _ => both(0),
    }
}

/// `a * b` corrects the `quotient`. The manuals always scale up, and by half of the step.
fn fma_and_scale_back<F: Float>(a: F, b: F, quotient: F) -> F {
    let (sum, step) = (a.fma(b, quotient), step::<F>());
    if quotient.exponent() > F::BIAS {
        return sum.ldexp(step);
    }
    // There is one rounding, so what the sum lost decides a tie between two subnormals.
    let lost = a.fma(b, quotient - sum);
    let error = sum.ldexp(-step).ldexp(step) - sum;
    let is_tie = error.bits() & !F::SIGN == F::of(1).ldexp(step - 1).bits();
    let rounded_away_from_it = !lost.is(Zero) && (lost.bits() ^ error.bits()) & F::SIGN != 0;
    match is_tie && rounded_away_from_it {
        true => (sum - error).ldexp(-step),
        false => sum.ldexp(-step),
    }
}

/// The result in the special cases, and else the `quotient`.
pub fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let sign = (denominator.bits() ^ numerator.bits()) & F::SIGN;
    let signed = |value: F| F::of(value.bits() & !F::SIGN | sign);
    let (zero, infinity) = (signed(0.0.into()), signed(f32::INFINITY.into()));
    match (numerator.category(), denominator.category()) {
        (Nan, _) => numerator.quieted(),
        (_, Nan) => denominator.quieted(),
        (Zero, Zero) | (Infinite, Infinite) => (-f32::NAN).into(),
        (Infinite, _) | (_, Zero) => infinity,
        (Zero, _) | (_, Infinite) => zero,
        _ if denominator.exponent() - numerator.exponent() > F::BIAS + F::FRACTION as i32 => zero,
        // The manuals look at the denominator here, which is finite by now.
        _ if quotient.is(Infinite) || quotient.is(Nan) => infinity,
        _ => signed(quotient),
    }
}
