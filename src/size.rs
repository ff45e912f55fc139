//! Byte sizes on the command line.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Serialize, Serializer};
use slabheap_kernels::random::Sizes;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// Reads a size such as `4096`, `64MiB`, `1g` or `1 GB`. Every unit is a power of 1024.
pub fn parse(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    let bytes = bytes.ok().and_then(|bytes| bytes.try_into().ok());
    bytes.context("expected a size such as 4096, 64MiB, 1g or '1 GB'")
}

/// Writes `bytes` exactly, in the largest unit that divides it, for [`parse`] to read back.
pub fn spell(bytes: usize) -> String {
    let units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
    let unit = units.iter().find(|unit| bytes.is_multiple_of(unit.0));
    unit.map_or(bytes.to_string(), |(unit, name)| {
        format!("{}{name}", bytes / unit)
    })
}

/// The sizes to ask for: one, or any from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SizeRange {
    pub min: u32,
    pub max: u32,
}

impl SizeRange {
    /// The sizes of the mixed workloads.
    pub const MIXED: Self = Self { min: 16, max: 4096 };

    /// The sizes of churn.
    pub const SMALL: Self = Self { min: 16, max: 512 };

    /// The sizes of the large workload.
    pub const LARGE: Self = Self {
        min: 4 << 10,
        max: 256 << 10,
    };

    pub const fn fixed(size: u32) -> Self {
        Self {
            min: size,
            max: size,
        }
    }

    pub fn is_fixed(self) -> bool {
        self.min == self.max
    }

    /// The mean of the draws, by a sample.
    pub fn mean(self) -> f64 {
        const SAMPLE: u32 = 1 << 16;
        let sizes = self.draw(0);
        let total: f64 = (0..SAMPLE).map(|index| f64::from(sizes.of(index))).sum();
        total / f64::from(SAMPLE)
    }

    /// A size for each index, as `seed` decides.
    pub fn draw(self, seed: u32) -> Sizes {
        Sizes::new(self.min, self.max).seeded(seed)
    }
}

impl FromStr for SizeRange {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (min, max) = text.split_once("..").unwrap_or((text, text));
        let end = |text| u32::try_from(parse(text)?).context("a size must be under 4 GiB");
        let (min, max) = (end(min)?, end(max)?);
        ensure!(min > 0, "a size must be at least 1 byte");
        ensure!(min <= max, "a range must start with its smaller size");
        Ok(Self { min, max })
    }
}

impl fmt::Display for SizeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_fixed() {
            true => write!(f, "{}", self.min),
            false => write!(f, "{}..{}", self.min, self.max),
        }
    }
}

impl Serialize for SizeRange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.is_fixed() {
            true => serializer.serialize_u32(self.min),
            false => serializer.collect_str(self),
        }
    }
}
