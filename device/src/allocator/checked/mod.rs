//! A layer over the heap that finds misuse of its blocks. Kernels and the host both read its marks
//! from here.
//!
//! ```text
//! | header | padding | guard | what was asked for | guard |
//! ```
//!
//! A fresh block is filled with [`FRESH`]. A freed one is filled with [`FREED`], and waits in the
//! [`Ledger`] until later frees push it out.

mod checker;

use bytemuck::{Pod, Zeroable};
pub(crate) use checker::Checker;

/// Each byte of a block that has not been written.
pub const FRESH: u8 = 0xcd;
/// Each byte of a block that was freed.
pub const FREED: u8 = 0xdd;
/// Each byte just outside a live block.
const GUARD: u8 = 0xfd;
/// The least guard bytes on each side.
const GUARD_BYTES: usize = 32;

/// What a checked heap keeps beside the heap. It starts as all zeros.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Ledger {
    /// The host's number for the running kernel. Kernels on a checked heap run one at a time.
    pub kernel: u64,
    /// How many blocks were freed.
    frees: u64,
    /// The addresses of the latest of them, or 0.
    quarantine: [u64; 4096],
}

/// Who asked for a block, and for how much.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Origin {
    /// The size that was asked for.
    pub size: u64,
    /// The [kernel's number](Ledger::kernel), or 0 if the origin is not known.
    pub kernel: u64,
    /// The flat index of the thread's block.
    pub block: u64,
    /// The thread's flat index in its block.
    pub thread: u64,
}

/// A way to misuse a block.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::CheckedBitPattern)]
pub enum MisuseKind {
    /// A write past its end.
    Overrun = 1,
    /// A write before its start.
    Underrun,
    /// A write after it was freed.
    WriteAfterFree,
    /// A second free.
    DoubleFree,
    /// A free of something that is no block, or with another layout than it was allocated with.
    BadFree,
    /// It was never freed.
    Leak,
}

/// One misuse.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Finding {
    /// A [`MisuseKind`], or 0.
    pub kind: u64,
    /// The address that the allocator gave out.
    pub address: u64,
    /// Who it was given to.
    pub origin: Origin,
}

/// The start of each of the heap's blocks that the checker has taken.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Header {
    state: u64,
    /// From the header to what was asked for.
    offset: usize,
    origin: Origin,
}

impl Header {
    const LIVE: u64 = u64::from_le_bytes(*b"chk:live");
    const QUARANTINED: u64 = u64::from_le_bytes(*b"chk:quar");
    const RELEASED: u64 = u64::from_le_bytes(*b"chk:gone");

    /// The header of a block of the heap, if it has one that fits.
    pub fn of(block: &[u64]) -> Option<Self> {
        let header: Self =
            *bytemuck::try_from_bytes(bytes(block).get(..size_of::<Self>())?).ok()?;
        let fits = header.offset >= size_of::<Self>() + GUARD_BYTES
            && Self::extent(header.offset, header.origin.size as usize) <= size_of_val(block);
        (matches!(header.state, Self::LIVE | Self::QUARANTINED) && fits).then_some(header)
    }

    /// The bytes from a header to the end of its second guard: whole words, or `usize::MAX`.
    fn extent(offset: usize, size: usize) -> usize {
        let end = offset.saturating_add(size).saturating_add(GUARD_BYTES);
        end.checked_next_multiple_of(8).unwrap_or(usize::MAX)
    }

    /// Whether the block has not been freed.
    pub fn is_live(&self) -> bool {
        self.state == Self::LIVE
    }

    /// What has been done to the marks of `block`, whose header this is.
    pub fn damage(&self, block: &[u64]) -> Option<MisuseKind> {
        let (start, size) = (self.offset, self.origin.size as usize);
        let extent = Self::extent(start, size);
        if !self.is_live() {
            let is_poison = |word: &u64| *word == u64::from_ne_bytes([FREED; 8]);
            let is_intact = block.get(start / 8..extent / 8)?.iter().all(is_poison);
            return (!is_intact).then_some(MisuseKind::WriteAfterFree);
        }
        let is_broken = |guard: Option<&[u8]>| guard.is_none_or(|g| g.iter().any(|&b| b != GUARD));
        if is_broken(bytes(block).get(start + size..extent)) {
            Some(MisuseKind::Overrun)
        } else if is_broken(bytes(block).get(start - GUARD_BYTES..start)) {
            Some(MisuseKind::Underrun)
        } else {
            None
        }
    }

    /// A misuse of the block that starts, with this header, at `address`.
    pub fn finding(&self, kind: MisuseKind, address: u64) -> Finding {
        Finding {
            kind: kind as u64,
            address: address + self.offset as u64,
            origin: self.origin,
        }
    }
}

fn bytes(words: &[u64]) -> &[u8] {
    bytemuck::must_cast_slice(words)
}
