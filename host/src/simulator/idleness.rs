//! Telling a kernel that waits from one that works.

/// What threads have done since one last changed memory or ended.
#[derive(Default)]
pub(crate) struct Idleness {
    /// Turns that ended in `thread::pause`, which only a thread that waits calls.
    pauses: u32,
    /// Turns that ended at an atomic. A thread that works may read atomics for long too.
    polls: u32,
}

impl Idleness {
    pub(super) fn add(&mut self, is_pause: bool) {
        let count = if is_pause {
            &mut self.pauses
        } else {
            &mut self.polls
        };
        *count = count.saturating_add(1);
    }

    fn turns(&self) -> u32 {
        self.pauses.saturating_add(self.polls)
    }

    /// Whether the threads may be waiting for another stream.
    pub fn is_restless(&self) -> bool {
        self.turns() > 20_000
    }

    /// Whether they seem to wait for what has not been launched yet.
    pub fn is_waiting(&self) -> bool {
        self.turns() > 100_000
    }

    /// Whether the waits count as endless.
    pub(super) fn is_endless(&self) -> bool {
        self.pauses > 1_000_000 || self.polls > 50_000_000
    }
}
