//! Which launches come before which: by their stream, by events, and by the host's waits.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Numbers launches and the host's waits, in the order in which they are made.
static NOW: AtomicU64 = AtomicU64::new(0);

/// The launches of one stream.
#[derive(Default)]
pub(crate) struct Timeline {
    /// Those that the host has not waited for, oldest first.
    open: Mutex<VecDeque<Arc<Issued>>>,
    /// All that its next launch will follow.
    end: Mutex<Cut>,
}

/// The number of one launch on each of some timelines, which stands for the earlier ones too.
#[derive(Clone, Default)]
pub(crate) struct Cut(Vec<(Weak<Timeline>, u64)>);

/// A launch's place among the others.
pub(crate) struct Issued {
    timeline: Weak<Timeline>,
    number: u64,
    follows: Cut,
    /// When the host learnt that it had ended.
    awaited_at: AtomicU64,
}

impl Timeline {
    pub fn issue(self: &Arc<Self>) -> Arc<Issued> {
        let (mut end, number) = (self.end.lock(), NOW.fetch_add(1, SeqCst));
        let issued = Arc::new(Issued {
            timeline: Arc::downgrade(self),
            number,
            follows: end.clone(),
            awaited_at: u64::MAX.into(),
        });
        end.extend(&issued.timeline, number);
        self.open.lock().push_back(issued.clone());
        issued
    }

    /// All that has been queued so far, and all that that follows.
    pub fn end(&self) -> Cut {
        self.end.lock().clone()
    }

    /// Puts its later launches after `cut`.
    pub fn follow(&self, cut: &Cut) {
        let mut end = self.end.lock();
        (cut.0.iter()).for_each(|(timeline, number)| end.extend(timeline, *number));
    }

    fn close_up_to(&self, number: u64) {
        let (mut open, now) = (self.open.lock(), NOW.fetch_add(1, SeqCst));
        while let Some(issued) = open.pop_front_if(|it| it.number <= number) {
            issued.awaited_at.store(now, SeqCst);
        }
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        self.close_up_to(u64::MAX);
    }
}

impl Cut {
    fn extend(&mut self, timeline: &Weak<Timeline>, number: u64) {
        self.0.retain(|(timeline, _)| timeline.strong_count() > 0);
        match self.0.iter_mut().find(|(it, _)| it.ptr_eq(timeline)) {
            Some((_, last)) => *last = number.max(*last),
            None => self.0.push((timeline.clone(), number)),
        }
    }

    /// The host has waited for all of it, so all that it launches from now on comes later.
    pub fn close(&self) {
        for (timeline, number) in &self.0 {
            timeline.upgrade().inspect(|it| it.close_up_to(*number));
        }
    }
}

impl Issued {
    /// Whether it must end before `other` starts.
    pub fn precedes(&self, other: &Self) -> bool {
        let covers = |(timeline, last): &(Weak<_>, u64)| {
            timeline.ptr_eq(&self.timeline) && self.number <= *last
        };
        self.awaited_at.load(SeqCst) < other.number || other.follows.0.iter().any(covers)
    }

    /// Whether it precedes every launch that is yet to be made.
    pub fn is_closed(&self) -> bool {
        self.awaited_at.load(SeqCst) != u64::MAX
    }
}
