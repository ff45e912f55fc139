//! The vector unit's arithmetic, and its moves between lanes.

use super::arithmetic::{float, operation, wide};
use super::syntax::{Operand, Place, Syntax};
use super::wave::{EXEC, VCC, join, lanes};
use super::{Action, comparison, on_registers, signed};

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

    if let Some(holds) = name.strip_prefix("v_cmp_").and_then(comparison) {
        return on_registers(move |wave| {
            wave.set_mask(to, |wave, lane| {
                holds(wave.lane(a, lane), wave.lane(b, lane))
            });
        });
    }
    if let Some(holds) = name.strip_prefix("v_cmpx_").and_then(comparison) {
        return on_registers(move |wave| {
            let exec = wave.mask(EXEC);
            wave.set_mask(exec, |wave, lane| {
                holds(wave.lane(to, lane), wave.lane(a, lane))
            });
        });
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
            let [low, high] = [0, 1].map(|index| 32 * syntax.halves[index]);
            on_registers(move |wave| {
                wave.set_lanes(to, |wave, lane| {
                    join(
                        (wave.lane(a, lane) >> low) as u32,
                        (wave.lane(b, lane) >> high) as u32,
                    )
                });
            })
        }
        "v_s_rcp_f32" => on_registers(move |wave| {
            wave.set_scalar(to, float(wave.scalar(a) as u32).recip().to_bits().into());
        }),
        // These add to their destination.
        "v_fmac_f32" => lanewise("fma_f32", [to, a, b, to]),
        "v_mac_f32" => lanewise("mad_f32", [to, a, b, to]),
        _ if syntax.clamps => lanewise(
            &format!("{} clamp", name.strip_prefix("v_")?),
            [to, a, b, c],
        ),
        _ => lanewise(name.strip_prefix("v_")?, [to, a, b, c]),
    }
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
