//! Loads, stores and atomics, in every address space.

use anyhow::ensure;

use super::memory::{LOCAL_APERTURE, PRIVATE_APERTURE};
use super::syntax::{Operand, Place, Syntax};
use super::wave::{State, Wave, lanes};
use super::{Action, floats, ones, signed};

/// Finds each lane's flat address.
#[derive(Clone, Copy)]
struct Address {
    parts: [Operand; 2],
    offset: i64,
    aperture: Option<u64>,
    /// A buffer instruction's scalar offset counts the bytes of the whole wave.
    interleaved: bool,
}

impl Address {
    fn of(self, wave: &Wave, lane: usize) -> u64 {
        let [each, all] = self.parts.map(|part| wave.lane(part, lane));
        let all = if self.interleaved {
            all / wave.width as u64
        } else {
            all
        };
        let sum = each.wrapping_add(all).wrapping_add_signed(self.offset);
        self.aperture
            .map_or(sum, |aperture| aperture | sum & ones(32))
    }
}

pub fn decode(syntax: &Syntax) -> Option<Action> {
    let [space, verb, kind] = syntax.name.splitn(3, '_').collect::<Vec<_>>()[..] else {
        return None;
    };
    if space == "ds" && !["load", "store"].contains(&verb) {
        return local_atomic(syntax, verb, kind);
    }
    let mut operands = syntax.operands.clone();
    // An atomic that returns a value names its destination first, as a load does.
    let returns = verb == "atomic" && operands.len() == if space == "flat" { 3 } else { 4 };
    let result = (verb == "load" || returns).then(|| operands.remove(0));
    let mut data = Vec::new();
    match (space, verb) {
        (_, "load") => {}
        ("buffer", "store") => data.push(operands.remove(0)),
        ("ds", "store") => data = operands.split_off(1),
        (_, "store" | "atomic") => data.push(operands.remove(1)),
        _ => return None,
    }
    operands.resize(3, Place::Nowhere.into());
    let address = Address {
        parts: [operands[0], operands[if space == "buffer" { 2 } else { 1 }]],
        offset: syntax.offsets[0],
        aperture: match space {
            "s" | "flat" | "global" => None,
            "ds" => Some(LOCAL_APERTURE),
            "scratch" | "buffer" => Some(PRIVATE_APERTURE),
            _ => return None,
        },
        interleaved: space == "buffer",
    };
    match (space, verb, kind.strip_prefix("2addr_")) {
        ("s", "load", _) => load_scalars(result?, address, Format::parse(kind)?),
        (_, "atomic", _) => {
            // The value to compare with follows the new one.
            let Place::Vector(first, _) = data[0].place else {
                return None;
            };
            let words = words(kind);
            let data = [first, first + words].map(|first| Place::Vector(first, words).into());
            atomic(result, address, data, kind)
        }
        (_, "load", None) => load(result?, address, Format::parse(kind)?),
        (_, "store", None) => store(data[0], address, Format::parse(kind)?),
        (_, _, Some(kind)) => {
            let format = Format::parse(kind)?;
            let [first, second] = [0, 1].map(|half| {
                let address = Address {
                    offset: syntax.offsets[half] * format.bytes as i64,
                    ..address
                };
                match result.map(|result| result.place) {
                    Some(Place::Vector(first, count)) => load(
                        Place::Vector(first + half * count / 2, count / 2).into(),
                        address,
                        format,
                    ),
                    _ => store(data[half], address, format),
                }
            });
            let (first, second) = (first?, second?);
            // The first load may overwrite the register that holds the address of the second.
            match result.map(|result| result.place) {
                Some(Place::Vector(register, count)) => Some(super::vector::both(
                    first,
                    Place::Vector(register, count / 2).into(),
                    second,
                )),
                _ => Some(Box::new(move |wave, reach| {
                    first(wave, reach).and_then(|()| second(wave, reach))
                })),
            }
        }
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Format {
    bytes: usize,
    extends_sign: bool,
    /// The first bit of the half of a register that is moved, if the other half is left alone.
    half: Option<u32>,
}

impl Format {
    fn parse(kind: &str) -> Option<Self> {
        let half = kind
            .contains("d16")
            .then_some(if kind.contains("_hi") { 16 } else { 0 });
        let kind = kind.split('_').find(|word| !["d16", "hi"].contains(word))?;
        let bytes = match kind {
            "byte" | "ubyte" | "sbyte" => 1,
            "short" | "ushort" | "sshort" => 2,
            "dword" => 4,
            _ => match kind.strip_prefix("dwordx") {
                Some(words) => 4 * words.parse::<usize>().ok()?,
                None => kind.strip_prefix(['b', 'u', 'i'])?.parse::<usize>().ok()? / 8,
            },
        };
        let extends_sign = ["sbyte", "sshort", "i8", "i16"].contains(&kind);
        Some(Self {
            bytes,
            extends_sign,
            half,
        })
    }

    /// What a register that held `old` holds after loading up to four bytes.
    fn loaded(self, old: u32, bytes: &[u8]) -> u32 {
        let mut value = number(bytes) as u32;
        if self.extends_sign {
            value = signed(value.into(), 8 * bytes.len() as u64) as u32;
        }
        self.half.map_or(value, |first| {
            old & !(0xFFFF << first) | (value & 0xFFFF) << first
        })
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn load_scalars(to: Operand, address: Address, format: Format) -> Option<Action> {
    let Place::Scalar(first, _) = to.place else {
        return None;
    };
    Some(Box::new(move |wave, reach| {
        // The scalar unit ignores the bits of an address below the size of what it loads.
        let address = address.of(wave, 0) & !(format.bytes.min(4) as u64 - 1);
        let bytes = reach.bytes(&mut wave.scratch[0], address, format.bytes)?;
        for (register, bytes) in wave.scalars[first..].iter_mut().zip(bytes.chunks(4)) {
            *register = format.loaded(*register, bytes);
        }
        Ok(())
    }))
}

fn load(to: Operand, address: Address, format: Format) -> Option<Action> {
    let Place::Vector(first, _) = to.place else {
        return None;
    };
    Some(Box::new(move |wave, reach| {
        for lane in lanes(wave.exec()) {
            let address = address.of(wave, lane);
            let bytes = reach.bytes(&mut wave.scratch[lane], address, format.bytes)?;
            for (register, bytes) in wave.vectors[first..].iter_mut().zip(bytes.chunks(4)) {
                register[lane] = format.loaded(register[lane], bytes);
            }
        }
        wave.state = State::Yielding;
        Ok(())
    }))
}

fn store(from: Operand, address: Address, format: Format) -> Option<Action> {
    let Place::Vector(first, _) = from.place else {
        return None;
    };
    Some(Box::new(move |wave, reach| {
        for lane in lanes(wave.exec()) {
            let address = address.of(wave, lane);
            let bytes = reach.bytes(&mut wave.scratch[lane], address, format.bytes)?;
            for (register, bytes) in wave.vectors[first..].iter().zip(bytes.chunks_mut(4)) {
                let value = register[lane] >> format.half.unwrap_or(0);
                bytes
                    .iter_mut()
                    .zip(value.to_le_bytes())
                    .for_each(|(byte, new)| *byte = new);
            }
        }
        if address.aperture.is_none() {
            reach.global.idle = 0;
        }
        wave.state = State::Yielding;
        Ok(())
    }))
}

/// How many registers an atomic's value takes.
fn words(kind: &str) -> usize {
    1 + usize::from(kind.ends_with("x2") || kind.ends_with("64"))
}

/// Those of the local data share are spelt as in `ds_add_rtn_u32`.
fn local_atomic(syntax: &Syntax, verb: &str, kind: &str) -> Option<Action> {
    let mut operands = syntax.operands.iter().copied();
    let result = kind.starts_with("rtn").then(|| operands.next()).flatten();
    let address = Address {
        parts: [operands.next()?, Place::Nowhere.into()],
        offset: syntax.offsets[0],
        aperture: Some(LOCAL_APERTURE),
        interleaved: false,
    };
    let (first, second) = (operands.next()?, operands.next());
    let (verb, data) = match verb {
        "cmpst" => ("cmpswap", [second?, first]),
        "cmpstore" => ("cmpswap", [first, second?]),
        _ => (verb, [first; 2]),
    };
    atomic(result, address, data, &format!("{verb}_{kind}"))
}

fn atomic(
    result: Option<Operand>,
    address: Address,
    [operand, expected]: [Operand; 2],
    kind: &str,
) -> Option<Action> {
    let len = 4 * words(kind);
    let name = kind.split('_').next()?;
    let on_floats = match kind.ends_with("f32") || kind.ends_with("f64") {
        true => Some(floats::operation(&kind.replace("_rtn", ""))?),
        false => None,
    };
    let on_integers: fn(u64, u64, u64) -> u64 = match (name, kind.contains("_u")) {
        ("swap", _) => |_, new, _| new,
        ("cmpswap", _) => |old, new, expected| if old == expected { new } else { old },
        ("add", _) => |old, operand, _| old.wrapping_add(operand),
        ("sub", _) => |old, operand, _| old.wrapping_sub(operand),
        ("and", _) => |old, operand, _| old & operand,
        ("or", _) => |old, operand, _| old | operand,
        ("xor", _) => |old, operand, _| old ^ operand,
        ("umin", _) | ("min", true) => |old, operand, _| old.min(operand),
        ("umax", _) | ("max", true) => |old, operand, _| old.max(operand),
        ("smin" | "min", _) if len == 4 => {
            |old, operand, _| (old as i32).min(operand as i32) as u32 as u64
        }
        ("smax" | "max", _) if len == 4 => {
            |old, operand, _| (old as i32).max(operand as i32) as u32 as u64
        }
        ("smin" | "min", _) => |old, operand, _| (old as i64).min(operand as i64) as u64,
        ("smax" | "max", _) => |old, operand, _| (old as i64).max(operand as i64) as u64,
        _ => return None,
    };
    let expected = if name == "cmpswap" { expected } else { operand };
    let crosses_pcie = ["swap", "cmpswap", "add"].contains(&name) && on_floats.is_none();
    Some(Box::new(move |wave, reach| {
        for lane in lanes(wave.exec()) {
            let address = address.of(wave, lane);
            ensure!(
                address.is_multiple_of(len as u64),
                "{address:#x} is not aligned"
            );
            ensure!(
                crosses_pcie
                    || !reach
                        .mapping(address, len)
                        .is_ok_and(|mapping| mapping.fine_grained),
                "this atomic can silently fail on the fine-grained memory at {address:#x}"
            );
            ensure!(
                len == 4 || address >> 32 << 32 != PRIVATE_APERTURE,
                "the hardware drops an atomic of 64 bits on scratch memory"
            );
            let [operand, expected] = [operand, expected].map(|data| wave.lane(data, lane));
            let bytes = reach.bytes(&mut wave.scratch[lane], address, len)?;
            let old = number(bytes);
            let new = match on_floats {
                Some(update) => update(lane, old, operand, 0),
                None => on_integers(old, operand, expected),
            };
            bytes.copy_from_slice(&new.to_le_bytes()[..len]);
            if new != old {
                reach.global.idle = 0;
            }
            if let Some(result) = result {
                wave.set_lane(result, lane, old);
            }
        }
        wave.state = State::Yielding;
        Ok(())
    }))
}
