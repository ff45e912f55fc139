//! Every float method, for the host to compare with its own.

use slabheap_device::prelude::*;

/// Defines `$function`, which applies the method that a number picks, and the list of their names.
macro_rules! methods {
    ($function:ident $names:ident: $trait:ident for $type:ty; $($name:ident($($more:ident),*))*) => {
        /// The names of the methods, by their numbers.
        pub const $names: &[&str] = &[$(stringify!($name)),*];

        /// Applies the method with this `number` to as many operands as it takes.
        #[inline(always)]
        pub fn $function<T: $trait>(number: usize, [x, y, z]: [$type; 3]) -> $type {
            let (mut numbers, mut more) = (0.., [y, z].into_iter());
            $(if numbers.next() == Some(number) {
                return $trait::$name(x, $({ let $more = more.next(); $more.unwrap_or(x) }),*);
            })*
            _ = more.next();
            x
        }
    };
}

methods! {
    precise PRECISE: Float for T;
    sqrt() mul_add(y, z) floor() ceil() trunc() round_ties_even() round() fract() div_euclid(y)
    rem_euclid(y) powf(y) cbrt() hypot(y) exp() exp2() exp_m1() ln() ln_1p() log(y) log2() log10()
    sin() cos() tan() asin() acos() atan() atan2(y) sinh() cosh() tanh() asinh() acosh() atanh()
}

methods! {
    approximate APPROXIMATE: Approximate for T;
    approx_recip() approx_sqrt() approx_rsqrt() approx_exp2() approx_exp() approx_log2() approx_ln()
    approx_sin() approx_cos()
}

/// Applies one of the [`PRECISE`] methods to each three operands.
#[kernel(types(f32, f64))]
pub fn apply_precise<T: Float + 'static>(number: usize, operands: &[[T; 3]], results: Out<T>) {
    for (i, result) in results {
        *result = precise(number, operands[i]);
    }
}

/// Applies one of the [`APPROXIMATE`] methods to each number.
#[kernel]
pub fn apply_approximate(number: usize, numbers: Out<f32>) {
    for (_, x) in numbers {
        *x = approximate(number, [*x; 3]);
    }
}

#[kernel_test]
fn whole_powers_and_both_of_sine_and_cosine() {
    let x = core::hint::black_box(-1.5_f64);
    assert!([0, 1, 5].map(|n| Float::powi(x, n)) == [1.0, -1.5, -7.59375]);
    assert!(Float::powi(x as f32 + 3.5, -3) == 0.125 && Float::powi(x, i32::MIN) == 0.0);
    assert!(Float::sin_cos(x) == (Float::sin(x), Float::cos(x)));
}
