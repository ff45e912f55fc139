//! Byte sizes on the command line.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Serialize, Serializer};
use slabheap_kernels::random::Sizes;

/// Reads a size such as `4096`, `64MiB`, `1g` or `1 GB`. Every unit is a power of 1024.
pub fn parse(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    let bytes = bytes.ok().and_then(|bytes| bytes.try_into().ok());
    bytes.context("expected a size such as 4096, 64MiB, 1g or '1 GB'")
}

/// The sizes to ask for: one, or any from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeRange {
    pub min: u32,
    pub max: u32,
}

impl SizeRange {
    /// The sizes of the mixed workloads.
    pub const MIXED: Self = Self { min: 16, max: 4096 };

    pub const fn fixed(size: u32) -> Self {
        Self {
            min: size,
            max: size,
        }
    }

    pub fn is_fixed(self) -> bool {
        self.min == self.max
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
