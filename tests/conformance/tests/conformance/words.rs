//! Comparing and showing words by their kind.

use slabheap_conformance::{Class, Kind};

/// The low `bits` bits set.
pub fn ones(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

fn lanes(kind: Kind, word: u128) -> impl Iterator<Item = u128> {
    (0..kind.lanes).map(move |lane| word >> (lane * kind.bits) & ones(kind.bits))
}

fn is_nan(kind: Kind, lane: u128) -> bool {
    match (kind.class, kind.bits) {
        (Class::Float, 32) => f32::from_bits(lane as u32).is_nan(),
        (Class::Float, _) => f64::from_bits(lane as u64).is_nan(),
        _ => false,
    }
}

/// Whether each lane has the same bits in both, or a NaN in both.
pub fn agree(kind: Kind, a: u128, b: u128) -> bool {
    let same = |(a, b)| a == b || is_nan(kind, a) && is_nan(kind, b);
    a == b || kind.class == Class::Float && lanes(kind, a).zip(lanes(kind, b)).all(same)
}

pub fn type_name(kind: Kind) -> String {
    let letter = match kind.class {
        Class::Signed => 'i',
        Class::Float => 'f',
        _ => 'u',
    };
    match kind.lanes {
        1 => format!("{letter}{}", kind.bits),
        lanes => format!("[{letter}{}; {lanes}]", kind.bits),
    }
}

/// The value, and then its bits.
pub fn show(kind: Kind, word: u128) -> String {
    let unused = 128 - kind.bits;
    let number = |lane: u128| match (kind.class, kind.bits) {
        (Class::Float, 32) => format!("{:?}", f32::from_bits(lane as u32)),
        (Class::Float, _) => format!("{:?}", f64::from_bits(lane as u64)),
        (Class::Signed, _) => ((lane << unused) as i128 >> unused).to_string(),
        _ => lane.to_string(),
    };
    let numbers = Vec::from_iter(lanes(kind, word).map(number)).join(", ");
    let bytes = &word.to_le_bytes()[..kind.lanes as usize];
    match (kind.class, kind.lanes) {
        (Class::Text, _) => format!("{:?}", String::from_utf8_lossy(bytes)),
        (_, 1) => format!("{numbers} ({word:#x})"),
        _ => format!("[{numbers}] ({word:#x})"),
    }
}
