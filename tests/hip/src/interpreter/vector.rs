//! The vector unit's arithmetic, and its moves between lanes.

use super::arithmetic::{operation, wide};
use super::floats::is_in_class;
use super::syntax::{Operand, Place, Syntax};
use super::wave::{EXEC, VCC, join, lanes};
use super::{Action, comparison, division, on_registers, ones, signed};

/// Two instructions issued as one, which both read before either writes.
pub fn both(first: Action, its_destination: Operand, second: Action) -> Action {
    Box::new(move |wave, reach| {
        let before = wave.row(its_destination);
        first(wave, reach)?;
        let after = wave.row(its_destination);
        wave.set_lanes(its_destination, |_, lane| before[lane]);
        second(wave, reach)?;
        wave.set_lanes(its_destination, |_, lane| after[lane]);
        Ok(())
    })
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let mut operands = syntax.operands.clone();
    operands.resize(5, Place::Nowhere.into());
    let [to, a, b, c, d] = operands[..] else {
        return None;
    };
    let name = syntax.name.as_str();

    if let Some(relation) = name.strip_prefix("v_cmp_") {
        return compare(relation, Some(to), [a, b]);
    }
    if let Some(relation) = name.strip_prefix("v_cmpx_") {
        return compare(relation, None, [to, a]);
    }
    if let Some(action) = match name.rsplit_once('_')? {
        (stem, "f32") => division::decode::<f32>(stem, [to, a, b, c, d]),
        (stem, "f64") => division::decode::<f64>(stem, [to, a, b, c, d]),
        _ => None,
    } {
        return Some(action);
    }
    if let Some(operation) = carrying(name).filter(|_| !syntax.clamps) {
        let takes_mask = name.contains("_ci_");
        return on_registers(move |wave| {
            let mut carries = 0;
            wave.set_lanes(to, |wave, lane| {
                let (b, c, d) = (wave.lane(b, lane), wave.lane(c, lane), wave.lane(d, lane));
                let (value, carry) = operation(
                    b as u32,
                    c as u32,
                    if takes_mask { d >> lane & 1 } else { d },
                );
                carries |= u64::from(carry) << lane;
                value
            });
            wave.set_scalar(a, carries);
        });
    }
    match name {
        "v_readfirstlane_b32" => on_registers(move |wave| {
            wave.set_scalar(to, wave.lane(a, lanes(wave.exec()).next().unwrap_or(0)));
        }),
        "v_readlane_b32" => on_registers(move |wave| {
            wave.set_scalar(to, wave.lane(a, wave.scalar(b) as usize % wave.width));
        }),
        "v_writelane_b32" => on_registers(move |wave| {
            wave.set_lane(to, wave.scalar(b) as usize % wave.width, wave.scalar(a));
        }),
        "ds_bpermute_b32" => {
            let offset = syntax.offsets[0] as u64;
            on_registers(move |wave| {
                let values = wave.row(b);
                wave.set_lanes(to, |wave, lane| {
                    values[(wave.lane(a, lane) + offset) as usize / 4 % wave.width]
                });
            })
        }
        "ds_swizzle_b32" => {
            let sources = swizzle(&syntax.special)?;
            on_registers(move |wave| {
                let values = wave.row(a);
                wave.set_lanes(to, |_, lane| values[lane / 32 * 32 + sources[lane % 32]]);
            })
        }
        "v_permlanex16_b32" => on_registers(move |wave| {
            let (values, choices) = (
                wave.row(a),
                join(wave.scalar(b) as u32, wave.scalar(c) as u32),
            );
            wave.set_lanes(to, |_, lane| {
                values[((lane / 16) ^ 1) * 16 + (choices >> (lane % 16 * 4)) as usize % 16]
            });
        }),
        "v_cvt_u32_u16" => lanewise("and_b32", [to, a, Place::Constant(0xFFFF).into(), c]),
        "v_cndmask_b32" | "v_cndmask_b16" => on_registers(move |wave| {
            // A dual instruction leaves the condition unnamed.
            let mask = wave.scalar(if c.place == Place::Nowhere {
                wave.mask(VCC)
            } else {
                c
            });
            wave.set_lanes(to, |wave, lane| {
                wave.lane(if mask >> lane & 1 == 1 { b } else { a }, lane)
            });
        }),
        "v_pk_mov_b32" => {
            let [low, high] = [0, 1].map(|index| 32 * u64::from(syntax.halves[0][index]));
            on_registers(move |wave| {
                wave.set_lanes(to, |wave, lane| {
                    join(
                        (wave.lane(a, lane) >> low) as u32,
                        (wave.lane(b, lane) >> high) as u32,
                    )
                });
            })
        }
        _ if let Some(name) = name.strip_prefix("v_s_") => on_scalars(name, [to, a, b, c]),
        "v_swap_b32" => Some(both(
            lanewise("mov_b32", [to, a, b, c])?,
            to,
            lanewise("mov_b32", [a, to, b, c])?,
        )),
        // These add to their destination.
        "v_fmac_f32" => lanewise("fma_f32", [to, a, b, to]),
        "v_fmac_f64" => lanewise("fma_f64", [to, a, b, to]),
        "v_mac_f32" => lanewise("mad_f32", [to, a, b, to]),
        // `neg_lo` says which sources are signed.
        "v_dot4_i32_iu8" if syntax.negates[0][..2] == [true; 2] => {
            lanewise("dot4_i32_i8", [to, a, b, c])
        }
        "v_dot4c_i32_i8" => lanewise("dot4_i32_i8", [to, a, b, to]),
        _ => {
            let name =
                name.strip_prefix("v_")?.to_owned() + if syntax.clamps { " clamp" } else { "" };
            match name.strip_prefix("pk_") {
                Some(name) => packed(name, syntax, [to, a, b, c]),
                None if name.contains("16") => half_wide(&name, syntax, [to, a, b, c]),
                None => lanewise(&name, [to, a, b, c]),
            }
        }
    }
}

/// The lane that each of 32 reads, for a pattern such as `BROADCAST,8,3`.
fn swizzle(pattern: &str) -> Option<[usize; 32]> {
    let (kind, numbers) = pattern.split_once(',')?;
    let numbers: Option<Vec<usize>> = numbers.split(',').map(|it| it.parse().ok()).collect();
    let (kept, set, flipped) = match (kind, &numbers?[..]) {
        ("BROADCAST", &[group, lane]) => (!(group - 1), lane, 0),
        ("SWAP", &[group]) => (!0, 0, group),
        ("REVERSE", &[group]) => (!0, 0, group - 1),
        _ => return None,
    };
    Some(std::array::from_fn(|lane| (lane & kept | set) ^ flipped))
}

/// Writes a mask to `to`, or else to `exec`.
fn compare(relation: &str, to: Option<Operand>, sources: [Operand; 2]) -> Option<Action> {
    fn by(
        holds: impl Fn(u64, u64) -> bool + Send + Sync + 'static,
        to: Option<Operand>,
        [a, b]: [Operand; 2],
    ) -> Option<Action> {
        on_registers(move |wave| {
            wave.set_mask(to.unwrap_or(wave.mask(EXEC)), |wave, lane| {
                holds(wave.lane(a, lane), wave.lane(b, lane))
            });
        })
    }
    match relation {
        "class_f32" => by(is_in_class::<f32>, to, sources),
        "class_f64" => by(is_in_class::<f64>, to, sources),
        _ => by(comparison(relation)?, to, sources),
    }
}

/// An operation on 16 bits. On CDNA the older ones clear the other half of their destination.
fn half_wide(name: &str, syntax: &Syntax, mut operands: [Operand; 4]) -> Option<Action> {
    // `op_sel` lists the sources, and then the destination.
    let count = syntax.operands.len();
    for (index, operand) in operands.iter_mut().enumerate().take(count) {
        if syntax.halves[0][(index + count - 1) % count] {
            operand.part = Some((16, 16));
        }
    }
    let is_newer = ["3_", "add_i16", "sub_i16", "mad_u16"]
        .iter()
        .any(|it| name.contains(it));
    let clearing = lanewise(name, operands)?;
    operands[0].part = operands[0].part.or((!operands[0].pads).then_some((0, 16)));
    let keeping = lanewise(name, operands)?;
    Some(Box::new(move |wave, reach| {
        match is_newer || wave.width == 32 {
            true => keeping(wave, reach),
            false => clearing(wave, reach),
        }
    }))
}

/// One operation on each half of its sources.
fn packed(name: &str, syntax: &Syntax, [to, sources @ ..]: [Operand; 4]) -> Option<Action> {
    let (operation, bits) = (operation(name)?, if name.contains("16") { 16 } else { 32 });
    let [low, high] = [0, 1].map(|half| {
        [0, 1, 2].map(|index| Operand {
            part: Some((bits * u64::from(syntax.halves[half][index]), bits)),
            flipped: u64::from(syntax.negates[half][index]) << (bits - 1),
            ..sources[index]
        })
    });
    on_registers(move |wave| {
        wave.set_lanes(to, |wave, lane| {
            let [low, high] = [low, high].map(|sources| {
                let [a, b, c] = sources.map(|source| wave.lane(source, lane));
                operation(lane, a, b, c) & ones(bits)
            });
            high << bits | low
        });
    })
}

/// Gives a value and a carry.
type Carrying = fn(u32, u32, u64) -> (u64, bool);

fn carrying(name: &str) -> Option<Carrying> {
    fn carried(sum: u64) -> (u64, bool) {
        (sum, sum >> 32 != 0)
    }
    Some(match name {
        "v_add_co_u32" | "v_add_co_ci_u32" => |a, b, c| carried(wide(a) + wide(b) + c),
        "v_sub_co_u32" | "v_sub_co_ci_u32" => |a, b, c| carried(wide(a).wrapping_sub(wide(b) + c)),
        "v_subrev_co_u32" | "v_subrev_co_ci_u32" => {
            |a, b, c| carried(wide(b).wrapping_sub(wide(a) + c))
        }
        "v_mad_u64_u32" => |a, b, c| (wide(a) * wide(b)).overflowing_add(c),
        "v_mad_i64_i32" => |a, b, c| {
            let (sum, carry) =
                (signed(wide(a), 32) * signed(wide(b), 32)).overflowing_add(c as i64);
            (sum as u64, carry)
        },
        _ => return None,
    })
}

/// A lane's operation, on scalar registers.
pub fn on_scalars(name: &str, [to, a, b, c]: [Operand; 4]) -> Option<Action> {
    let operation = operation(name)?;
    on_registers(move |wave| {
        let [a, b, c] = [a, b, c].map(|source| wave.lane(source, 0));
        wave.set_scalar(to, operation(0, a, b, c));
    })
}

fn lanewise(name: &str, [to, a, b, c]: [Operand; 4]) -> Option<Action> {
    let operation = operation(name)?;
    on_registers(move |wave| {
        wave.set_lanes(to, |wave, lane| {
            operation(
                lane,
                wave.lane(a, lane),
                wave.lane(b, lane),
                wave.lane(c, lane),
            )
        });
    })
}
