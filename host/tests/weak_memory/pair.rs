//! The warp operations of two lanes, each a thread of loom's.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicU64;

#[derive(Default)]
pub struct Pair {
    /// What each lane has offered so far. Loom does not see these, so they order nothing.
    offers: RefCell<[Vec<u64>; 2]>,
    /// What each lane has released at its barriers.
    released: [AtomicU64; 2],
}

impl Pair {
    /// Waits for the other lane, and gives both offers. Only a barrier `orders` their accesses.
    pub fn meet(&self, lane: u32, offer: u64, orders: bool) -> [u64; 2] {
        let (own, other) = (lane as usize, 1 - lane as usize);
        if orders {
            self.released[own].fetch_add(1, Release);
        }
        let turn = self.offers.borrow()[own].len();
        self.offers.borrow_mut()[own].push(offer);
        while self.offers.borrow()[other].len() <= turn {
            loom::thread::yield_now();
        }
        if orders {
            self.released[other].fetch_add(0, Acquire);
        }
        self.offers.borrow().each_ref().map(|offers| offers[turn])
    }
}
