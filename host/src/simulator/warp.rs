//! A simulated warp: which of its lanes can run, and its collective operations.

use std::mem::discriminant;

use fastrand::Rng;
use slabheap_device::machine::{Collective, Place};

use super::Scheduling;
use super::sanitizer::{Meeting, Watched};
use super::thread::Thread;

/// The lanes of a mask, lowest first.
pub(super) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub(super) struct Lane {
    /// Made when the lane first runs and dropped when it ends, so that short threads share stacks.
    pub thread: Option<Thread>,
    /// Likewise, if the sanitizer checks it.
    pub watched: Option<Box<Watched>>,
    pub place: Place,
    /// What the lane's last stop returns.
    pub reply: u64,
    /// Where it called `active`.
    site: usize,
    /// The mask and the operation of its last collective.
    joined: (u64, Collective),
}

impl Lane {
    pub fn new(place: Place) -> Self {
        Self {
            thread: None,
            watched: None,
            place,
            reply: 0,
            site: 0,
            joined: (0, Collective::Sync),
        }
    }
}

/// Every lane that has not ended is in exactly one of `ready`, `gathering`, `joined` and
/// `at_barrier`.
pub(super) struct Warp {
    pub lanes: Vec<Lane>,
    pub alive: u64,
    pub ready: u64,
    /// Waiting to learn which lanes are active with them.
    pub gathering: u64,
    /// Waiting in a collective.
    pub joined: u64,
    pub at_barrier: u64,
    /// The lanes that last acted together. In lockstep they go on before any others.
    path: u64,
}

impl Warp {
    pub fn new(lanes: Vec<Lane>) -> Self {
        let all = u64::MAX >> (64 - lanes.len());
        Self {
            lanes,
            alive: all,
            ready: all,
            gathering: 0,
            joined: 0,
            at_barrier: 0,
            path: all,
        }
    }

    pub fn can_run(&self) -> bool {
        self.ready | self.gathering != 0
    }

    /// The lane to run next, if the warp [`can_run`](Self::can_run).
    pub fn next_lane(&mut self, scheduling: Scheduling, rng: &mut Rng) -> usize {
        let first_from =
            |mask: u64, start: u32| (mask.rotate_right(start).trailing_zeros() + start) % 64;
        match scheduling {
            Scheduling::Lockstep => {
                if (self.ready | self.gathering) & self.path == 0 {
                    self.path = self.alive;
                }
                if self.ready & self.path == 0 {
                    self.release_gathered(self.gathering & self.path, u64::MAX);
                }
                // Always the same lane until it blocks, so one that spins keeps the others out.
                first_from(self.ready & self.path, 0) as usize
            }
            Scheduling::Independent => {
                // Lanes usually wait for company, but not for ever: the others may be waiting for them.
                if self.ready == 0 || (self.gathering != 0 && rng.u8(..) == 0) {
                    self.release_gathered(
                        self.gathering,
                        if rng.u8(..8) == 0 {
                            rng.u64(..)
                        } else {
                            u64::MAX
                        },
                    );
                }
                first_from(self.ready, rng.u32(..self.lanes.len() as u32)) as usize
            }
        }
    }

    pub fn gather(&mut self, lane: usize, site: usize) {
        self.lanes[lane].site = site;
        self.ready &= !(1 << lane);
        self.gathering |= 1 << lane;
    }

    /// Lets the first of `waiting` go on, with those of `allowed` that wait at the same place.
    fn release_gathered(&mut self, waiting: u64, allowed: u64) {
        let first = waiting.trailing_zeros() as usize;
        let group = self.select(waiting & allowed, |lane| {
            lane.site == self.lanes[first].site
        }) | 1 << first;
        lanes_of(group).for_each(|lane| self.lanes[lane].reply = group);
        self.gathering &= !group;
        self.wake(group);
    }

    /// Enters `lane` into a collective. The error says how the operation was misused.
    pub fn join(&mut self, lane: usize, mask: u64, operation: Collective) -> Result<(), String> {
        if mask >> lane & 1 == 0 {
            return Err(format!(
                "is not in the mask {mask:#x} of its warp operation"
            ));
        }
        self.lanes[lane].joined = (mask, operation);
        self.ready &= !(1 << lane);
        self.joined |= 1 << lane;
        self.complete(mask)
    }

    pub fn end(&mut self, lane: usize) -> Result<(), String> {
        (self.lanes[lane].thread, self.lanes[lane].watched) = (None, None);
        self.ready &= !(1 << lane);
        self.alive &= !(1 << lane);
        lanes_of(self.joined).try_for_each(|waiting| self.complete(self.lanes[waiting].joined.0))
    }

    /// Performs the collective of `mask` if all its lanes that have not ended are in it.
    fn complete(&mut self, mask: u64) -> Result<(), String> {
        let group = mask & self.alive;
        if group & !self.joined != 0 || self.select(group, |lane| lane.joined.0 == mask) != group {
            return Ok(());
        }
        let leading = self.lanes[group.trailing_zeros() as usize].joined.1;
        let votes = self.select(group, |lane| {
            matches!(lane.joined.1, Collective::Ballot(true))
        });
        let mut last_peers = None;
        for lane in lanes_of(group) {
            let operation = self.lanes[lane].joined.1;
            if discriminant(&operation) != discriminant(&leading) {
                return Err(format!(
                    "met {operation:?} in lane {lane} with {leading:?} in its leader"
                ));
            }
            self.lanes[lane].reply = match operation {
                Collective::Sync => 0,
                Collective::Ballot(_) => votes,
                Collective::Peers(key) => {
                    let same =
                        |lane: &Lane| matches!(lane.joined.1, Collective::Peers(own) if own == key);
                    let known = last_peers.filter(|&peers| peers >> lane & 1 == 1);
                    *last_peers.insert(known.unwrap_or_else(|| self.select(group, same)))
                }
                Collective::Shuffle(_, from) => {
                    match self.lanes.get(from as usize).map(|lane| lane.joined.1) {
                        Some(Collective::Shuffle(value, _)) if group >> from & 1 == 1 => {
                            value.into()
                        }
                        _ => 0xdead_beef,
                    }
                }
            };
        }
        // The other operations order no memory.
        if matches!(leading, Collective::Sync)
            && self.lanes[group.trailing_zeros() as usize]
                .watched
                .is_some()
        {
            let mut meeting = Meeting::default();
            self.each_watched(group, |thread| meeting.arrive(thread));
            self.each_watched(group, |thread| meeting.leave(thread));
        }
        self.joined &= !group;
        self.wake(group);
        Ok(())
    }

    pub fn each_watched(&mut self, group: u64, mut visit: impl FnMut(&mut Watched)) {
        for lane in lanes_of(group) {
            self.lanes[lane].watched.as_deref_mut().map(&mut visit);
        }
    }

    pub fn pass_barrier(&mut self, reply: u64, meeting: &Meeting) {
        let group = std::mem::take(&mut self.at_barrier);
        self.each_watched(group, |thread| meeting.leave(thread));
        lanes_of(group).for_each(|lane| self.lanes[lane].reply = reply);
        self.wake(group);
    }

    fn wake(&mut self, group: u64) {
        self.ready |= group;
        self.path = group;
    }

    fn select(&self, mask: u64, wanted: impl Fn(&Lane) -> bool) -> u64 {
        lanes_of(mask)
            .filter(|&lane| wanted(&self.lanes[lane]))
            .fold(0, |set, lane| set | 1 << lane)
    }
}
