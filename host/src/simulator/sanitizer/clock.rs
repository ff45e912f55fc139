//! Vector clocks for any number of threads.
//!
//! A flat clock would make each release cost as much as there are threads. These are trees that
//! share their equal parts, so a copy is one pointer and a join visits only what differs.

use std::sync::Arc;

const DIGIT_BITS: u32 = 4;
const FAN: usize = 1 << DIGIT_BITS;
/// The shift of a thread's highest digit.
const TOP: u32 = u32::BITS - DIGIT_BITS;

/// A thread, numbered across the launches that may still race with one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

/// How many releases a thread had made, plus one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u32);

/// For each thread, the last of its epochs that is known to have ended.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

#[derive(Clone)]
enum Node {
    Branch([Clock; FAN]),
    Leaf([Epoch; FAN]),
}

fn digit(thread: ThreadId, shift: u32) -> usize {
    (thread.0 >> shift) as usize % FAN
}

impl Clock {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, thread: ThreadId) -> Epoch {
        let (mut clock, mut shift) = (self, TOP);
        loop {
            match clock.0.as_deref() {
                None => return Epoch::default(),
                Some(Node::Leaf(epochs)) => return epochs[digit(thread, 0)],
                Some(Node::Branch(children)) => clock = &children[digit(thread, shift)],
            }
            shift -= DIGIT_BITS;
        }
    }

    pub fn set(&mut self, thread: ThreadId, epoch: Epoch) {
        let (mut clock, mut shift) = (self, TOP);
        loop {
            let empty = || match shift {
                0 => Arc::new(Node::Leaf(Default::default())),
                _ => Arc::new(Node::Branch(Default::default())),
            };
            match Arc::make_mut(clock.0.get_or_insert_with(empty)) {
                Node::Leaf(epochs) => return epochs[digit(thread, 0)] = epoch,
                Node::Branch(children) => clock = &mut children[digit(thread, shift)],
            }
            shift -= DIGIT_BITS;
        }
    }

    /// Raises each epoch to that in `other`.
    pub fn join(&mut self, other: &Self) {
        if !other.is_empty() && !self.is(other) {
            *self = self.joined(other);
        }
    }

    /// Whether the two are one tree.
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Of two equal parts it keeps the other's, so that threads come to share theirs.
    fn joined(&self, other: &Self) -> Self {
        let node = match (self.0.as_deref(), other.0.as_deref()) {
            (None, _) => return other.clone(),
            _ if self.is(other) => return other.clone(),
            (Some(Node::Leaf(a)), Some(Node::Leaf(b))) => {
                match std::array::from_fn(|i| a[i].max(b[i])) {
                    both if both == *b => return other.clone(),
                    both if both == *a => return self.clone(),
                    both => Node::Leaf(both),
                }
            }
            (Some(Node::Branch(a)), Some(Node::Branch(b))) => {
                let both: [Self; FAN] = std::array::from_fn(|i| a[i].joined(&b[i]));
                let is = |one: &[Self; FAN]| both.iter().zip(one).all(|(a, b)| a.is(b));
                match (is(b), is(a)) {
                    (true, _) => return other.clone(),
                    (_, true) => return self.clone(),
                    _ => Node::Branch(both),
                }
            }
            _ => return self.clone(),
        };
        Self(Some(Arc::new(node)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn clocks_agree_with_maps() {
        let mut random = fastrand::Rng::with_seed(1);
        let threads = [0, 1, 15, 16, 300, 1 << 20, u32::MAX].map(ThreadId);
        let mut clocks = vec![(Clock::default(), BTreeMap::new()); 4];
        for _ in 0..2000 {
            let other = clocks[random.usize(..4)].clone();
            let (clock, map) = &mut clocks[random.usize(..4)];
            if random.bool() {
                let (thread, epoch) = (threads[random.usize(..7)], Epoch(random.u32(..99)));
                clock.set(thread, epoch);
                map.insert(thread, epoch);
            } else {
                clock.join(&other.0);
                for (thread, epoch) in other.1 {
                    let own = map.entry(thread).or_default();
                    *own = epoch.max(*own);
                }
            }
            for (clock, map) in &clocks {
                let expected = threads.map(|it| map.get(&it).copied().unwrap_or_default());
                assert_eq!(threads.map(|it| clock.get(it)), expected);
            }
        }
    }
}
