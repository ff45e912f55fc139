//! The float methods that `core` leaves to `std`, and fast approximations.

use crate::arch::{self, Exact};

/// Declares each method in the trait, and defines it for both widths.
macro_rules! methods {
    ($x:ident; $($(#[$doc:meta])* $name:ident($($arg:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        /// The methods that `std` gives `f32` and `f64`, for kernels.
        ///
        /// The square root, `mul_add` and rounding use the hardware, which is exact. The rest is
        /// `libm`. So every back end gives the same bits, which may differ in the last place from
        /// those of the host's `std`.
        ///
        /// ```
        /// use slabheap_device::prelude::*;
        ///
        /// #[kernel]
        /// pub fn lengths(points: &[[f32; 2]], out: Out<f32>) {
        ///     for (i, length) in out {
        ///         let [x, y] = points[i];
        ///         *length = x.mul_add(x, y * y).sqrt();
        ///     }
        /// }
        /// ```
        pub trait Float: Copy + Exact {$(
            $(#[$doc])*
            #[must_use]
            fn $name(self, $($arg: $type),*) -> $result;
        )*}

        methods!(@for f32 $x; $($name($($arg: $type),*) -> $result = $body;)*);
        methods!(@for f64 $x; $($name($($arg: $type),*) -> $result = $body;)*);
    };
    (@for $float:ident $x:ident; $($name:ident($($arg:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        impl Float for $float {$(
            #[inline]
            fn $name(self, $($arg: $type),*) -> $result {
                #[allow(dead_code, reason = "some need no library")]
                type Libm = libm::Libm<$float>;
                let $x = self;
                $body
            }
        )*}
    };
}

// A method call could reach `std`'s where that is linked, so the trait is named.
methods! {
    x;
    /// The square root.
    sqrt() -> Self = x.exact_sqrt();
    /// `self * factor + addend`, rounded once.
    mul_add(factor: Self, addend: Self) -> Self = x.exact_fma(factor, addend);
    /// Rounds down.
    floor() -> Self = x.exact_floor();
    /// Rounds up.
    ceil() -> Self = x.exact_ceil();
    /// Rounds towards zero.
    trunc() -> Self = x.exact_trunc();
    /// Rounds to the nearest whole number, and a half to the even one.
    round_ties_even() -> Self = x.exact_round_ties_even();
    /// Rounds to the nearest whole number, and a half away from zero.
    round() -> Self = (x + Self::next_down(0.5).copysign(x)).exact_trunc();
    /// What [`trunc`](Self::trunc) leaves out.
    fract() -> Self = x - x.exact_trunc();
    /// The quotient that goes with [`rem_euclid`](Self::rem_euclid).
    div_euclid(divisor: Self) -> Self = match (x / divisor).exact_trunc() {
        quotient if x % divisor < 0.0 => quotient - divisor.signum(),
        quotient => quotient,
    };
    /// The least remainder that is not negative.
    rem_euclid(divisor: Self) -> Self = match x % divisor {
        remainder if remainder < 0.0 => remainder + divisor.abs(),
        remainder => remainder,
    };
    /// To a whole power, by repeated squaring.
    powi(exponent: i32) -> Self = {
        let (mut product, mut square, mut left): (Self, _, _) = (1.0, x, exponent.unsigned_abs());
        while left != 0 {
            product *= if left % 2 == 1 { square } else { 1.0 };
            (square, left) = (square * square, left / 2);
        }
        if exponent < 0 { product.recip() } else { product }
    };
    /// To any power.
    powf(exponent: Self) -> Self = Libm::pow(x, exponent);
    /// The cube root.
    cbrt() -> Self = Libm::cbrt(x);
    /// The length of the vector `(self, other)`.
    hypot(other: Self) -> Self = Libm::hypot(x, other);
    /// e to this power.
    exp() -> Self = Libm::exp(x);
    /// 2 to this power.
    exp2() -> Self = Libm::exp2(x);
    /// `exp() - 1`, which is precise near zero.
    exp_m1() -> Self = Libm::expm1(x);
    /// The natural logarithm.
    ln() -> Self = Libm::log(x);
    /// That of `1 + self`, which is precise near zero.
    ln_1p() -> Self = Libm::log1p(x);
    /// The logarithm to any base.
    log(base: Self) -> Self = Libm::log(x) / Libm::log(base);
    /// The logarithm to base 2.
    log2() -> Self = Libm::log2(x);
    /// The logarithm to base 10.
    log10() -> Self = Libm::log10(x);
    /// The sine, of radians.
    sin() -> Self = Libm::sin(x);
    /// The cosine.
    cos() -> Self = Libm::cos(x);
    /// The tangent.
    tan() -> Self = Libm::tan(x);
    /// The sine and the cosine.
    sin_cos() -> (Self, Self) = Libm::sincos(x);
    /// The inverse sine.
    asin() -> Self = Libm::asin(x);
    /// The inverse cosine.
    acos() -> Self = Libm::acos(x);
    /// The inverse tangent.
    atan() -> Self = Libm::atan(x);
    /// The angle of the point whose y this is, and whose x is `other`.
    atan2(other: Self) -> Self = Libm::atan2(x, other);
    /// The hyperbolic sine.
    sinh() -> Self = Libm::sinh(x);
    /// The hyperbolic cosine.
    cosh() -> Self = Libm::cosh(x);
    /// The hyperbolic tangent.
    tanh() -> Self = Libm::tanh(x);
    /// The inverse hyperbolic sine.
    asinh() -> Self = Libm::asinh(x);
    /// The inverse hyperbolic cosine.
    acosh() -> Self = Libm::acosh(x);
    /// The inverse hyperbolic tangent.
    atanh() -> Self = Libm::atanh(x);
}

macro_rules! approximations {
    ($x:ident; $($(#[$doc:meta])* $name:ident = $body:expr;)*) => {
        /// A GPU's own approximations for `f32`, of one or two instructions each.
        ///
        /// They are good to about six digits, and their last bits differ from one back end to
        /// another. They may take a subnormal number, given or computed, as zero.
        pub trait Approximate: Float {$(
            $(#[$doc])*
            #[must_use]
            fn $name(self) -> Self;
        )*}

        impl Approximate for f32 {$(
            #[inline(always)]
            fn $name(self) -> Self {
                let $x = self;
                $body
            }
        )*}
    };
}

approximations! {
    x;
    /// `1 / self`.
    approx_recip = arch::approximate::recip(x);
    /// The square root.
    approx_sqrt = arch::approximate::sqrt(x);
    /// `1 / sqrt()`.
    approx_rsqrt = arch::approximate::rsqrt(x);
    /// 2 to this power.
    approx_exp2 = arch::approximate::exp2(x);
    /// e to this power. Its error grows with the power.
    approx_exp = arch::approximate::exp2(x * core::f32::consts::LOG2_E);
    /// The logarithm to base 2. Near 1, its error is a millionth of 1 and not of the result.
    approx_log2 = arch::approximate::log2(x);
    /// The natural logarithm, likewise.
    approx_ln = arch::approximate::log2(x) * core::f32::consts::LN_2;
    /// The sine, to within a millionth from -π to π. Its error grows outside that range.
    approx_sin = arch::approximate::sin(x);
    /// The cosine, likewise.
    approx_cos = arch::approximate::cos(x);
}
