//! What a warp operation gives, in a warp of up to two lanes.

use slabheap_device::machine::Collective;

pub const BOTH: u64 = 0b11;

/// What a lane brings to the `operation`.
pub fn offer(operation: Collective) -> u64 {
    match operation {
        Collective::Sync => 0,
        Collective::Ballot(vote) => vote.into(),
        Collective::Peers(key) => key,
        Collective::Shuffle(value, _) => value.into(),
    }
}

/// What it gets, given the `offers` of the `lanes`.
pub fn result(lanes: u64, operation: Collective, offers: [u64; 2]) -> u64 {
    let offering =
        |value| (u64::from(offers[0] == value) | u64::from(offers[1] == value) << 1) & lanes;
    match operation {
        Collective::Sync => 0,
        Collective::Ballot(_) => offering(1),
        Collective::Peers(key) => offering(key),
        Collective::Shuffle(_, lane) => offers.get(lane as usize).copied().unwrap_or(0),
    }
}
