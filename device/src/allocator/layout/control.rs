//! The words that exist once per heap. Those that many threads update each have a cache line.

use super::{Class, HOLE_COUNT_PARTS, LINE, Offset};

/// Keeps sweeps and the taking of pages apart.
pub const GATE: Offset = LINE;
/// The last sweep's [`Verdict`](super::Verdict).
pub const VERDICT: Offset = 2 * LINE;
/// The heap's [`Capacity`](super::Capacity).
pub const CAPACITY: Offset = VERDICT + 1;
/// A hint: how far down from the top of the heap the next short slab should go.
pub const TOP_ROVER: Offset = 3 * LINE;
/// A hint: the page at which the next long run should go.
pub const BOTTOM_ROVER: Offset = 4 * LINE;
/// The sum of [`census_entry`] over the large blocks.
pub const LARGE_CENSUS: Offset = 5 * LINE;
/// The most pages that have been in use at once.
pub const PEAK: Offset = LARGE_CENSUS + 1;
/// How many requests got null.
pub const FAILED_REQUESTS: Offset = 6 * LINE;
/// The largest size among them.
pub const LARGEST_FAILED_REQUEST: Offset = 7 * LINE;
/// How many frees named no live block.
pub const BAD_FREES: Offset = LARGEST_FAILED_REQUEST + 1;
/// The address that the first of them named.
pub const FIRST_BAD_FREE: Offset = BAD_FREES + 1;
/// The heap's [`Usage`](super::Usage).
pub const USAGE: Offset = 8 * LINE;
/// What is left of the host's last [`Grant`](super::Grant).
pub const GRANT: Offset = 9 * LINE;
/// The greatest [`Request`](super::Request) that lanes have for the host.
pub const REQUEST: Offset = GRANT + 1;
/// 1 while a lane polls the host.
pub const POLLING: Offset = GRANT + 2;
/// How often the host has been polled since it last answered.
pub const UNANSWERED: Offset = GRANT + 3;
/// The host's [`Link::refused`](super::Link::refused), as last seen.
pub const REFUSED: Offset = GRANT + 4;
/// How many unanswered polls a lane waits for.
pub const PATIENCE: Offset = GRANT + 5;
/// 1 once a lane has given up waiting.
pub const TIMED_OUT: Offset = GRANT + 6;

pub(super) const SLAB_LENGTHS: Offset = 10 * LINE;
pub(super) const HOLE_COUNTS: Offset = SLAB_LENGTHS + Class::COUNT;
pub(super) const POOL: Offset = HOLE_COUNTS + HOLE_COUNT_PARTS * Class::COUNT;

/// A count of one and a sum of `pages`, in one word.
#[inline(always)]
pub const fn census_entry(pages: u32) -> u64 {
    1 << 40 | pages as u64
}
