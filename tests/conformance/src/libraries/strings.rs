//! Searching, editing and decoding strings.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use fastrand::Rng;

use crate::draw::{bytes, pick};
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[programs! { 64 => searching, editing, encodings }];

/// Of characters whose properties no release of Unicode changes.
pub fn sentence(rng: &mut Rng) -> String {
    const PIECES: [&str; 14] = [
        "a", "ab", "aab", "Z", " ", " ", "\n", "7", "é", "ß", "Σ", "\u{3000}", "語", "🦀",
    ];
    (0..rng.usize(..40)).map(|_| *pick(rng, &PIECES)).collect()
}

fn searching(rng: &mut Rng, trace: &mut Trace) {
    let (text, needle) = (
        sentence(rng),
        *pick(rng, &["ab", "aa", "b a", "語", "", "aabaab"]),
    );
    see! { trace,
        text, text.find(needle), text.rfind(needle), text.contains(needle), text.find('🦀'),
        text.rfind(char::is_uppercase), text.matches(needle).count(), text.split_once(needle),
        text.trim(), text.lines().last(), text.split_whitespace().nth(2), text.chars().count(),
        text.get(3..9), text.char_indices().nth_back(4), text.cmp(&sentence(rng)),
    }
}

fn editing(rng: &mut Rng, trace: &mut Trace) {
    let mut text = sentence(rng);
    see! { trace,
        text.to_uppercase(), text.to_lowercase(), text.replace("ab", "→"),
        text.chars().rev().collect::<String>(), text.split(' ').collect::<Vec<_>>().join("--"),
        format!("{text:?} {text:>12.5}|"), text.escape_default().to_string(),
    }
    let at = text.floor_char_boundary(rng.usize(..60));
    text.insert(at, rng.char(..));
    text.retain(|c| c != 'a');
    see!(trace, text.pop(), text);
}

fn encodings(rng: &mut Rng, trace: &mut Trace) {
    let text = sentence(rng);
    let mut damaged = text.clone().into_bytes();
    let at = rng.usize(..=damaged.len());
    damaged.splice(at..at, bytes(rng, 2));
    let wide: Vec<u16> = text.encode_utf16().collect();
    see! { trace,
        str::from_utf8(&damaged).map_err(|error| (error.valid_up_to(), error.error_len())),
        *String::from_utf8_lossy(&damaged), wide, String::from_utf16_lossy(&wide[wide.len() / 2..]),
    }
}
