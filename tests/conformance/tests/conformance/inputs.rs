//! Chooses operands: the values at which operations tend to go wrong, and seeded ones.

use std::array;
use std::iter::repeat_with;

use fastrand::Rng;
use slabheap_conformance::{BLOCK_SIZE, Case, Class, Kind, Operands, Phase, Plan};

use crate::words::ones;

#[derive(Clone, Copy)]
pub struct Effort {
    /// Seeded operands for each operation.
    pub samples: usize,
    /// Blocks in a crowd.
    pub blocks: u32,
}

/// The operands of each thread of each launch.
pub fn launches(case: &Case, effort: Effort, rng: &mut Rng) -> Vec<Vec<Operands>> {
    let sources: Vec<_> = (case.operands.iter())
        .map(|&(_, kind)| Source::new(kind))
        .collect();
    let mut draw = || {
        let mut previous = None;
        array::from_fn(|index| {
            previous = sources.get(index).map(|source| source.word(previous, rng));
            previous.unwrap_or(0)
        })
    };
    match case.plan {
        Plan::Sample(count) => vec![repeat_with(draw).take(count).collect()],
        Plan::Edges => {
            let mut inputs: Vec<Operands> = repeat_with(&mut draw).take(effort.samples).collect();
            match &sources[..] {
                [a] if a.kind.lanes == 1 => inputs.extend(a.boundaries().map(|a| [a, 0, 0])),
                [a, b, ..] if a.kind.lanes == 1 => {
                    for &a in &a.edges {
                        inputs.extend(b.edges.iter().map(|&b| [a, b, draw()[2]]));
                    }
                }
                _ => {}
            }
            vec![inputs]
        }
        Plan::Crowd => {
            let size = u128::from(effort.blocks * BLOCK_SIZE);
            let launch =
                |(phase, threads)| (0..threads).map(|n| [phase as u128, n, size]).collect();
            [(Phase::SetUp, 1), (Phase::Contend, size), (Phase::Tally, 1)]
                .map(launch)
                .into()
        }
    }
}

/// The values of one operand.
struct Source {
    kind: Kind,
    /// Few enough to try in pairs.
    edges: Vec<u128>,
}

impl Source {
    fn new(kind: Kind) -> Self {
        let mut edges = match kind.class {
            Class::Float => float_edges(kind),
            _ => integer_edges(kind.bits),
        };
        edges.sort_unstable();
        edges.dedup();
        Self { kind, edges }
    }

    /// The edges, and the neighbours of the powers of two, where casts saturate and round.
    fn boundaries(&self) -> impl Iterator<Item = u128> {
        let (kind, sign) = (self.kind, 1 << (self.kind.bits - 1));
        let mut all = self.edges.clone();
        if kind.class == Class::Float {
            for exponent in [
                -150, -149, -127, -126, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64, 127, 128,
            ] {
                let power = float(kind, 2_f64.powi(exponent));
                let near = [power.saturating_sub(1), power, power + 1];
                all.extend(near.into_iter().flat_map(|bits| [bits, bits | sign]));
            }
            // Doubles about half way between two floats.
            let ties = [1, 3].map(|odd| float(kind, 1.0 + f64::from(odd) * 2_f64.powi(-24)));
            all.extend(ties.into_iter().flat_map(|tie| [tie - 1, tie, tie + 1]));
        } else {
            let powers = (0..kind.bits).map(|exponent| 1_u128 << exponent);
            let tens = (0..).map_while(|exponent| 10_u128.checked_pow(exponent));
            // Half way between two floats or two doubles, rounding down and rounding up.
            let ties = powers
                .clone()
                .step_by(3)
                .chain([sign >> 1, sign])
                .flat_map(|power| {
                    [24, 53].map(|digits| [1, 3].map(|odd| power + odd * (power >> digits)))
                });
            let centres = powers.chain(tens).chain(ties.flatten());
            let near = centres
                .filter(|&n| n <= ones(kind.bits))
                .flat_map(|n| [n - 1, n, n + 1]);
            all.extend(
                near.flat_map(|n| [n, n.wrapping_neg()])
                    .map(|n| n & ones(kind.bits)),
            );
        }
        all.sort_unstable();
        all.dedup();
        all.into_iter()
    }

    /// A seeded operand. Some are close to the `previous` one, so that they cancel or compare equal.
    fn word(&self, previous: Option<u128>, rng: &mut Rng) -> u128 {
        let Kind { bits, lanes, .. } = self.kind;
        (0..lanes).fold(0, |word, lane| {
            let previous = previous.map(|previous| previous >> (lane * bits));
            word | (self.lane(previous, rng) & ones(bits)) << (lane * bits)
        })
    }

    fn lane(&self, previous: Option<u128>, rng: &mut Rng) -> u128 {
        let (Kind { class, bits, .. }, any) = (self.kind, rng.u128(..));
        match (class, rng.u8(..8), previous) {
            (Class::Seed, ..) | (_, 0 | 1, _) => any,
            (_, 2, _) => self.edges[rng.usize(..self.edges.len())],
            (_, 3, Some(previous)) => previous.wrapping_add(any % 3).wrapping_sub(1),
            // Mostly of sizes at which sums and products round, and do not overflow.
            (Class::Float, choice, _) => {
                let range = if choice == 4 { 140 } else { 12 };
                float(
                    self.kind,
                    (rng.f64() - 0.5) * 2_f64.powi(rng.i32(-range..range)),
                )
            }
            // Of any length, and either sign.
            (_, choice, _) => {
                let magnitude = any & ones(rng.u32(1..=bits));
                if choice == 4 { !magnitude } else { magnitude }
            }
        }
    }
}

fn float(kind: Kind, value: f64) -> u128 {
    match kind.bits {
        32 => (value as f32).to_bits().into(),
        _ => value.to_bits().into(),
    }
}

fn integer_edges(bits: u32) -> Vec<u128> {
    let (all, half, sign) = (ones(bits), 1 << (bits / 2), 1 << (bits - 1));
    let small = [0, 1, 2, 3, 10];
    // Also the counts at which a shift leaves each width.
    let counts = [8, 16, 31, 32, 63, 64, 127, 128];
    let large = [
        half - 1,
        half,
        sign - 1,
        sign,
        sign + 1,
        all / 3,
        all - half + 1,
        all - 1,
        all,
    ];
    [&small[..], &counts, &large].concat()
}

fn float_edges(kind: Kind) -> Vec<u128> {
    let fraction = if kind.bits == 32 { 23 } else { 52 };
    let (least_normal, infinity) = (1 << fraction, float(kind, f64::INFINITY));
    let one = float(kind, 1.0);
    let subnormal = [0, 1, least_normal - 1];
    let normal = [least_normal, one - 1, one, one + 1, infinity - 1];
    let ordinary = [0.1, 0.5, 2.5, 3.0, 360.0, 1e10].map(|value| float(kind, value));
    // A signalling NaN, and a quiet one with a payload.
    let others = [infinity, infinity + 1, infinity + least_normal / 2 + 5];
    let positive = [&subnormal[..], &normal, &ordinary, &others].concat();
    (positive.iter())
        .flat_map(|&bits| [bits, bits | 1 << (kind.bits - 1)])
        .collect()
}
