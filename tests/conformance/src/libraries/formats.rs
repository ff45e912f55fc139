//! Formatting and parsing.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::Ipv6Addr;
use core::time::Duration;

use fastrand::Rng;

use crate::draw::pick;
use crate::{Case, Plan, Trace};

/// As `operations!`, with fewer operands, since these take long.
macro_rules! sampled {
    ($operands:tt => $($operation:expr),* $(,)?) => {
        &[$(case!(stringify!($operation), Plan::Sample(128), $operands, trace => {
            trace.record("the result", &$operation)
        })),*]
    };
}

macro_rules! cases {
    ($($integer:ty)*; $($float:ty)*) => {&[
        $(sampled! { (a: $integer) =>
            format!("{a} {a:+07} {a:#x} {a:*^9o} {a:#b} {a:.2e}"),
            (a.to_string().parse::<$integer>().ok(), format!("{a}0").parse::<$integer>().ok()),
            <$integer>::from_str_radix(&format!("{a:X}"), 17).ok(),
        },)*
        $(sampled! { (a: $float) =>
            format!("{a:?} {a:e}"), a.to_string(), format!("{a:e}").parse::<$float>().ok(),
        },
        sampled! { (a: $float, digits: u8) =>
            format!("{a:+012.*}", usize::from(digits % 32)), format!("{a:.*e}", usize::from(digits % 64)),
        },)*
        sampled! { (a: u128) =>
            format!("{:?}", Duration::new((a >> 96) as u64, a as u32)),
            Ipv6Addr::from(a).to_string().parse().ok().map(Ipv6Addr::to_bits),
        },
        programs! { 64 => decimals, nested_debug },
    ]};
}

pub const CASES: &[&[Case]] = cases!(i8 u32 i64 u128 i128; f32 f64);

/// Long decimals, and those half way between two floats, take the parser's slow path.
fn decimals(rng: &mut Rng, trace: &mut Trace) {
    let digits: String = (0..rng.usize(1..40)).map(|_| rng.digit(10)).collect();
    let halfway = (1_u64 << 53) + 2 * rng.u64(..1000) + 1;
    for text in [
        format!("{digits}e{}", rng.i32(-360..310)),
        format!("-0.{digits}"),
        format!("{halfway}.{:025}", rng.u8(..2)),
        String::from(*pick(
            rng,
            &["inf", "-Infinity", "NaN", "1e", ".", "", "-0", "4.9e-324"],
        )),
    ] {
        see!(
            trace,
            text,
            text.parse::<f64>().ok(),
            text.parse::<f32>().ok()
        );
    }
}

/// Each level of `{:#?}` wraps the writer in another adapter.
fn nested_debug(rng: &mut Rng, trace: &mut Trace) {
    #[derive(Debug)]
    #[allow(dead_code)]
    enum Tree {
        Leaf(Option<(char, f32)>),
        List(Vec<Tree>),
        Map { entries: BTreeMap<u8, Tree> },
    }
    fn grow(rng: &mut Rng, depth: u32) -> Tree {
        match (depth, rng.bool()) {
            (0, is_some) => Tree::Leaf(is_some.then(|| (rng.alphabetic(), rng.f32()))),
            (_, true) => Tree::List((0..rng.u8(1..3)).map(|_| grow(rng, depth - 1)).collect()),
            (_, false) => {
                let mut entries = BTreeMap::new();
                entries.insert(rng.u8(..), grow(rng, depth - 1));
                Tree::Map { entries }
            }
        }
    }
    let tree = grow(rng, 2);
    see!(trace, format!("{tree:?}"), format!("{tree:#?}"));
}
