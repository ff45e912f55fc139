//! Data-parallel primitives: a vector instruction whose first source comes from another lane.

use super::Action;
use super::syntax::{Place, Syntax};

/// The register that holds the moved source meanwhile. No kernel can name it.
const SPARE: usize = 256;

/// The lane that each of a row's 16 reads, for a modifier such as `row_ror:8`.
pub fn sources(control: &str, argument: &str) -> Option<[usize; 16]> {
    let numbers = argument.trim_matches(['[', ']']).split(',');
    let numbers: Vec<usize> = numbers.filter_map(|it| it.parse().ok()).collect();
    let source = |lane: usize| match (control, &numbers[..]) {
        ("quad_perm" | "dpp8", group) => {
            Some(lane / group.len() * group.len() + group[lane % group.len()])
        }
        ("row_xmask", &[mask]) => Some(lane ^ mask),
        ("row_ror", &[distance]) => Some((lane + 16 - distance) % 16),
        ("row_share" | "row_newbcast", &[lane]) => Some(lane),
        ("row_mirror", []) => Some(lane ^ 15),
        ("row_half_mirror", []) => Some(lane ^ 7),
        _ => None,
    };
    Option::<Vec<_>>::from_iter((0..16).map(source))?
        .try_into()
        .ok()
}

/// A lane that is not active gives 0, as under `bound_ctrl:1`.
pub fn decode(syntax: &Syntax) -> Option<Action> {
    let (sources, mut plain) = (syntax.row_sources?, syntax.clone());
    // A carry comes between the destination and the sources.
    let first = &mut plain.operands[1 + usize::from(syntax.name.contains("_co_"))].place;
    let moved = std::mem::replace(first, Place::Vector(SPARE, 1));
    let action = super::vector::decode(&plain).filter(|_| matches!(moved, Place::Vector(_, 1)))?;
    Some(Box::new(move |wave, reach| {
        let values = wave.row(moved.into());
        wave.vectors.resize(SPARE + 1, [0; 64]);
        wave.vectors[SPARE] =
            std::array::from_fn(|lane| values[lane / 16 * 16 + sources[lane % 16]] as u32);
        action(wave, reach)
    }))
}
