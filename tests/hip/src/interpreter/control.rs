//! Branches, barriers, clocks and hardware registers.

use anyhow::bail;

use super::syntax::Syntax;
use super::wave::{State, VCC, Wave};
use super::{Action, on_registers, ones, signed};

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let operand = |index: usize| syntax.operands.get(index).copied();
    let enter = |state| on_registers(move |wave| wave.state = state);
    let branch_if = |taken: fn(&Wave) -> bool| {
        let words = operand(0)?;
        on_registers(move |wave| {
            if taken(wave) {
                wave.pc = wave
                    .pc
                    .wrapping_add_signed(4 * signed(wave.scalar(words), 16));
            }
        })
    };
    match (syntax.name.as_str(), syntax.special.as_str()) {
        ("s_nop", _) | ("s_sendmsg", "MSG_DEALLOC_VGPRS") => on_registers(|_| ()),
        ("s_sleep", _) => enter(State::Yielding),
        ("s_barrier" | "s_barrier_wait", _) => enter(State::AtBarrier),
        ("s_endpgm", _) => enter(State::Ended),
        ("s_trap", _) => Some(Box::new(|_, _| bail!("the kernel trapped"))),
        ("s_branch", _) => branch_if(|_| true),
        ("s_cbranch_scc0", _) => branch_if(|wave| !wave.scc),
        ("s_cbranch_scc1", _) => branch_if(|wave| wave.scc),
        ("s_cbranch_execz", _) => branch_if(|wave| wave.exec() == 0),
        ("s_cbranch_execnz", _) => branch_if(|wave| wave.exec() != 0),
        ("s_cbranch_vccz", _) => branch_if(|wave| wave.scalar(wave.mask(VCC)) == 0),
        ("s_cbranch_vccnz", _) => branch_if(|wave| wave.scalar(wave.mask(VCC)) != 0),
        ("s_getpc_b64", _) => {
            let to = operand(0)?;
            on_registers(move |wave| wave.set_scalar(to, wave.pc))
        }
        ("s_setpc_b64", _) => {
            let target = operand(0)?;
            on_registers(move |wave| wave.pc = wave.scalar(target))
        }
        ("s_swappc_b64", _) => {
            let (link, target) = (operand(0)?, operand(1)?);
            on_registers(move |wave| {
                let target = wave.scalar(target);
                wave.set_scalar(link, wave.pc);
                wave.pc = target;
            })
        }
        ("s_memtime", _) | ("s_sendmsg_rtn_b64", "MSG_RTN_GET_REALTIME") => {
            let to = operand(0)?;
            Some(Box::new(move |wave, reach| {
                // Time flies when it is watched, so that a kernel which waits for it ends soon.
                reach.global.clock += 65_521;
                wave.set_scalar(to, reach.global.clock);
                Ok(())
            }))
        }
        ("s_getreg_b32", special) => {
            let [name, first, bits] = special.split(", ").collect::<Vec<_>>()[..] else {
                return None;
            };
            let (to, first, bits) = (operand(0)?, first.parse::<u64>().ok()?, bits.parse().ok()?);
            let register: fn(u64, u64) -> u64 = match name.replace("WAVE_", "").as_str() {
                "HW_REG_HW_ID" => {
                    |unit, slot| (unit % 2) << 13 | (unit / 2) << 8 | (slot % 4) << 4 | (slot / 4)
                }
                "HW_REG_HW_ID1" => {
                    |unit, slot| (unit % 2) << 16 | (unit / 2) << 10 | (slot % 4) << 8 | (slot / 4)
                }
                "HW_REG_XCC_ID" => |unit, _| unit % 2,
                _ => return None,
            };
            on_registers(move |wave| {
                wave.set_scalar(
                    to,
                    register(wave.compute_unit, wave.slot) >> first & ones(bits),
                );
            })
        }
        _ => None,
    }
}
