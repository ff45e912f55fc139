//! The float methods on a device, beside the same code on the host and beside `std`.

use std::f64::consts::PI;

use slabheap::{Grid, Space};
use slabheap_test_kernels::math::{
    APPROXIMATE, PRECISE, apply_approximate, apply_precise, approximate, precise,
};

use crate::{on_each_device, run_safely};

/// Edges of rounding and of the range, and numbers of every magnitude and sign.
fn operands() -> Vec<[f64; 3]> {
    let mut random = fastrand::Rng::with_seed(3);
    let edges = [
        0.0,
        0.5,
        1.0,
        1.5,
        2.5,
        0.5_f64.next_down(),
        0.5_f32.next_down().into(),
        8_388_609.0,
        4_503_599_627_370_497.0,
        1e-40,
        5e-324,
        3e38,
        1e308,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut number = |i: usize| {
        let spread = [2, 6, 100][i % 3];
        let any = (1.0 + random.f64()) * 2_f64.powi(random.i32(-spread..spread));
        edges.get(i / 2).copied().unwrap_or(any) * [1.0, -1.0][i % 2]
    };
    Vec::from_iter((0..128).map(|i| [number(i), number(i * 7 % 128), number(i * 11 % 128)]))
}

/// The methods of `std`, in the order of [`PRECISE`]. The first ten are exact.
macro_rules! of_std {
    ($x:ident $y:ident $z:ident) => {
        [
            $x.sqrt(),
            $x.mul_add($y, $z),
            $x.floor(),
            $x.ceil(),
            $x.trunc(),
            $x.round_ties_even(),
            $x.round(),
            $x.fract(),
            $x.div_euclid($y),
            $x.rem_euclid($y),
            $x.powf($y),
            $x.cbrt(),
            $x.hypot($y),
            $x.exp(),
            $x.exp2(),
            $x.exp_m1(),
            $x.ln(),
            $x.ln_1p(),
            $x.log($y),
            $x.log2(),
            $x.log10(),
            $x.sin(),
            $x.cos(),
            $x.tan(),
            $x.asin(),
            $x.acos(),
            $x.atan(),
            $x.atan2($y),
            $x.sinh(),
            $x.cosh(),
            $x.tanh(),
            $x.asinh(),
            $x.acosh(),
            $x.atanh(),
        ]
    };
}

macro_rules! precise_methods {
    ($($test:ident $float:ident;)*) => {$(
        #[test]
        fn $test() {
            let operands = Vec::from_iter(operands().into_iter().map(|it| it.map(|x| x as $float)));
            let is_same = |a: $float, b: $float| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            on_each_device(|device, image| {
                let (module, kernel) = (device.load(image)?, apply_precise.of::<$float>());
                let input = device.buffer_from(Space::Device, &operands)?;
                let mut results = device.buffer(Space::Device, operands.len())?;
                for (number, name) in PRECISE.iter().enumerate() {
                    run_safely(&module, kernel, Grid::new(2, 64), (number, &input, &mut results))?;
                    for (found, &[x, y, z]) in results.to_vec()?.into_iter().zip(&operands) {
                        let (ours, stds) = (precise(number, [x, y, z]), of_std!(x y z)[number]);
                        let is_near = number >= 10 && found.to_bits().abs_diff(stds.to_bits()) <= 4;
                        // `std` overflows on the way for these, or takes a number below -1 for acosh.
                        let is_beyond_std = ["asinh", "acosh"].contains(name) && !(-1.0..1e38).contains(&x);
                        assert!(
                            is_same(found, ours) && (is_same(found, stds) || is_near || is_beyond_std),
                            "{name}({x:e}, {y:e}, {z:e}): {found:e}, but {ours:e} on the host and {stds:e} by std"
                        );
                    }
                }
                Ok(())
            });
        }
    )*};
}

precise_methods! {
    methods_of_f32_give_the_same_bits_everywhere f32;
    methods_of_f64_give_the_same_bits_everywhere f64;
}

#[test]
fn approximations_have_six_digits() {
    let numbers = Vec::from_iter((1..=100).map(|step| (f64::from(step) * PI / 100.0) as f32));
    on_each_device(|device, image| {
        let module = device.load(image)?;
        for (number, name) in APPROXIMATE.iter().enumerate() {
            let mut results = device.buffer_from(Space::Device, &numbers)?;
            run_safely(
                &module,
                apply_approximate,
                Grid::new(1, 64),
                (number, &mut results),
            )?;
            for (found, &given) in results.to_vec()?.into_iter().zip(&numbers) {
                let x = f64::from(given);
                let exact = [
                    x.recip(),
                    x.sqrt(),
                    x.sqrt().recip(),
                    x.exp2(),
                    x.exp(),
                    x.log2(),
                    x.ln(),
                    x.sin(),
                    x.cos(),
                ][number];
                for found in [found, approximate(number, [given; 3])] {
                    let error = (f64::from(found) - exact).abs() / exact.abs().max(1.0);
                    assert!(error < 1e-6, "{name}({x}) is {found}, not {exact}");
                }
            }
        }
        Ok(())
    });
}
