//! A wave's registers.

use std::iter;

use super::syntax::{Operand, Place};
use super::{ones, signed};

pub const VCC: usize = 106;
pub const TTMP: usize = 108;
pub const EXEC: usize = 126;

/// What registers and memory hold before they are written.
pub const RUBBISH: u32 = 0xCDCD_CDCD;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    /// It has accessed memory or slept, so another wave may have a turn.
    Yielding,
    AtBarrier,
    Ended,
}

pub struct Wave {
    pub state: State,
    /// The address of the next instruction.
    pub pc: u64,
    pub width: usize,
    pub scc: bool,
    pub scalars: [u32; 128],
    pub vectors: Vec<[u32; 64]>,
    /// Each lane's private memory.
    pub scratch: Vec<Vec<u8>>,
    pub compute_unit: u64,
    pub slot: u64,
}

/// The positions of the set bits.
pub fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Wave {
    /// The one or two scalar registers from `first` on that hold a bit for each lane.
    pub fn mask(&self, first: usize) -> Operand {
        Place::Scalar(first, self.width / 32).into()
    }

    pub fn exec(&self) -> u64 {
        self.scalar(self.mask(EXEC))
    }

    #[inline(always)]
    pub fn scalar(&self, operand: Operand) -> u64 {
        match operand.place {
            Place::Scalar(first, 1) => self.scalars[first].into(),
            Place::Scalar(first, _) => join(self.scalars[first], self.scalars[first + 1]),
            Place::Constant(value) => value,
            Place::Nowhere => 0,
            Place::Vector(..) => panic!("{operand:?} is no scalar"),
        }
    }

    pub fn set_scalar(&mut self, operand: Operand, value: u64) {
        if let Place::Scalar(first, count) = operand.place {
            self.scalars[first..first + count].copy_from_slice(&split(value)[..count]);
        }
    }

    #[inline(always)]
    pub fn lane(&self, operand: Operand, lane: usize) -> u64 {
        let value = match operand.place {
            Place::Vector(first, 1) => self.vectors[first][lane].into(),
            Place::Vector(first, _) => {
                join(self.vectors[first][lane], self.vectors[first + 1][lane])
            }
            _ => self.scalar(operand),
        };
        let value = match operand.part {
            Some((first, bits)) if operand.extends_sign => signed(value >> first, bits) as u64,
            Some((first, bits)) => value >> first & ones(bits),
            None => value,
        };
        value & !operand.cleared ^ operand.flipped
    }

    #[inline(always)]
    pub fn set_lane(&mut self, operand: Operand, lane: usize, value: u64) {
        let Place::Vector(first, count) = operand.place else {
            panic!("{operand:?} is no vector");
        };
        let (old, [low, high]) = (&mut self.vectors[first][lane], split(value));
        *old = match operand.part {
            Some((shift, bits)) => {
                let part = (ones(bits) << shift) as u32;
                low << shift & part | if operand.pads { 0 } else { *old & !part }
            }
            None => low,
        };
        if count > 1 {
            self.vectors[first + 1][lane] = high;
        }
    }

    /// Writes each active lane in turn.
    #[inline(always)]
    pub fn set_lanes(&mut self, operand: Operand, mut value: impl FnMut(&Self, usize) -> u64) {
        for lane in lanes(self.exec()) {
            self.set_lane(operand, lane, value(self, lane));
        }
    }

    /// The active lanes' values, and 0 for the others.
    pub fn row(&self, operand: Operand) -> [u64; 64] {
        let mut row = [0; 64];
        lanes(self.exec()).for_each(|lane| row[lane] = self.lane(operand, lane));
        row
    }

    /// Writes a bit for each lane, which is clear for the inactive ones.
    pub fn set_mask(&mut self, operand: Operand, bit: impl Fn(&Self, usize) -> bool) {
        let bits =
            lanes(self.exec()).fold(0, |bits, lane| bits | u64::from(bit(self, lane)) << lane);
        self.set_scalar(operand, bits);
    }
}

pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}
