//! A module's launches, and whom to tell of what they leave in its mailbox.
//!
//! The mailbox does not say which launch wrote to it, and can be cleared only while none runs. So
//! the launches of two `Device`s take turns, and a failure waits for the module's other kernels.
//! Neither wait outlasts [`PATIENCE`]. After that, kernels run side by side and a failure goes to
//! all who launched one, since its flag can end the threads of any.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::mailbox::{Head, Mailbox};
use super::{Cause, Failure, Pending, Reporter, Reports, Site, sorted_names};
use crate::module::Home;
use crate::queue::{PATIENCE, Queue, Ticket, pause_before};
use crate::{Device, Result, Stream};

type Receiver = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Monitor {
    pub mailbox: Mailbox,
    pub receiver: Mutex<Receiver>,
    home: Weak<Home>,
    /// Those of the device that loaded the module, which answers for launches by raw handle.
    owner: Arc<Reports>,
    seed: Option<u64>,
    state: Mutex<State>,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    /// Those that may still have something to report.
    launches: Vec<Launched>,
    /// Set while a thread waits for them. No others start meanwhile.
    is_draining: bool,
    /// What has been passed on, but not cleared because kernels were running.
    reported: Option<Counts>,
    /// Output that has left the mailbox, and waits for a synchronisation.
    output: String,
}

/// The latest launch of a kernel on a queue.
#[derive(Clone)]
struct Launched {
    kernel: &'static str,
    launcher: Arc<Reports>,
    queue: Arc<Queue>,
    ticket: Ticket,
    /// How many threads are queuing it, and so have no ticket yet.
    submitting: u32,
    /// It has outlasted one wait, so other launches do not wait for it again.
    is_long_running: bool,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    stopped_threads: u64,
    bad_frees: u64,
}

impl Counts {
    fn of(head: &Head) -> Self {
        Self {
            stopped_threads: head.failures + head.ended,
            bad_frees: head.bad_frees,
        }
    }
}

impl Launched {
    #[inline]
    fn is_done(&self) -> bool {
        self.submitting == 0 && self.queue.is_done(self.ticket)
    }

    #[inline]
    fn is_by(&self, launcher: &Arc<Reports>) -> bool {
        Arc::ptr_eq(&self.launcher, launcher)
    }
}

impl State {
    #[inline]
    fn find(&mut self, kernel: &str, queue: &Arc<Queue>) -> Option<&mut Launched> {
        (self.launches.iter_mut()).find(|it| Arc::ptr_eq(&it.queue, queue) && it.kernel == kernel)
    }
}

impl Monitor {
    pub fn new(device: &Device, home: Option<&Arc<Home>>) -> Result<Self> {
        Ok(Self {
            mailbox: Mailbox::new(device)?,
            receiver: Mutex::new(Arc::new(|text| print!("{text}"))),
            home: home.map_or_else(Weak::new, Arc::downgrade),
            owner: device.reports().clone(),
            seed: device.seed(),
            state: Mutex::default(),
            drained: Condvar::new(),
        })
    }

    /// Notes that these kernels of the module are about to be queued on `stream`.
    #[inline]
    pub(super) fn begin_launch(self: &Arc<Self>, reporters: &[Reporter], stream: &Stream) {
        let (mut state, launcher) = (self.lock(), stream.device.reports());
        let is_shared = state.launches.iter().any(|it| !it.is_by(launcher));
        if is_shared || state.reported.is_some() || launcher.has_failures() {
            // Only a lost context fails this, and the launch will say so.
            let _ = self.hand_over(&mut state, launcher);
        }
        for &Reporter { kernel, .. } in reporters {
            if let Some(earlier) = state.find(kernel, &stream.queue) {
                earlier.submitting += 1;
                earlier.is_long_running = false;
                continue;
            }
            // Otherwise a program that never synchronises would pile up its streams.
            if state.launches.len() == state.launches.capacity() {
                self.forget_settled(&mut state);
            }
            launcher.watch(self);
            state.launches.push(Launched {
                kernel,
                launcher: launcher.clone(),
                queue: stream.queue.clone(),
                ticket: Ticket::DONE,
                submitting: 1,
                is_long_running: false,
            });
        }
    }

    /// Follows each [`begin_launch`](Self::begin_launch), once the driver has the kernels.
    #[inline]
    pub(super) fn end_launch(&self, reporters: &[Reporter], stream: &Stream) {
        let mut state = self.state.lock();
        for reporter in reporters {
            if let Some(launched) = state.find(reporter.kernel, &stream.queue) {
                launched.submitting -= 1;
                if stream.queue.may_be_running() {
                    launched.ticket = stream.queue.last_ticket();
                }
            }
        }
    }

    /// Passes on what the kernels have left, at a synchronisation of `caller`'s.
    pub fn collect(self: &Arc<Self>, caller: &Arc<Reports>) -> Result<()> {
        let mut state = self.lock();
        self.read_mailbox(&mut state)?;
        if !state.launches.iter().any(|it| it.is_by(caller)) {
            caller.unwatch(self);
        }
        let output = mem::take(&mut state.output);
        drop(state);
        // Last and under no lock, since it may panic or call back.
        if !output.is_empty() {
            let receiver = self.receiver.lock().clone();
            receiver(&output);
        }
        Ok(())
    }

    /// The queues on which its kernels may still be running.
    pub fn busy_queues(&self) -> Vec<Arc<Queue>> {
        let state = self.state.lock();
        let busy = (state.launches.iter()).filter(|it| !it.queue.is_known_done(it.ticket));
        busy.map(|it| it.queue.clone()).collect()
    }

    /// The kernels of `launcher`'s that are not known to have ended well.
    pub(super) fn kernels_of(&self, launcher: &Arc<Reports>) -> Vec<&'static str> {
        let state = self.state.lock();
        let own = state.launches.iter().filter(|it| it.is_by(launcher));
        own.map(|it| it.kernel).collect()
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        while state.is_draining {
            self.drained.wait(&mut state);
        }
        state
    }

    /// Leaves in the mailbox what concerns `launcher`, and nothing else if that can be done.
    #[cold]
    fn hand_over(
        self: &Arc<Self>,
        state: &mut MutexGuard<State>,
        launcher: &Arc<Reports>,
    ) -> Result<()> {
        if (state.launches.iter()).any(|it| !it.is_by(launcher) && !it.is_long_running) {
            self.drain(state, |it| !it.is_long_running);
        }
        self.read_mailbox(state)?;
        // `end_if_failed` must go on ending its kernels until it has heard of its failure.
        if state.launches.is_empty()
            && !self.mailbox.has_news()
            && let Some(record) = launcher.pending_record(self)
        {
            state.reported = Some(Counts::of(&self.mailbox.restore(record)?));
        }
        Ok(())
    }

    /// Waits for the launches that are `awaited`, for at most [`PATIENCE`].
    fn drain(&self, state: &mut MutexGuard<State>, awaited: impl Fn(&Launched) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        state.is_draining = true;
        while state.launches.iter().any(|it| awaited(it) && !it.is_done()) {
            if !MutexGuard::unlocked(state, || pause_before(deadline)) {
                (state.launches.iter_mut()).for_each(|it| it.is_long_running = !it.is_done());
                break;
            }
        }
        state.is_draining = false;
        self.drained.notify_all();
    }

    #[inline]
    fn forget_settled(&self, state: &mut State) {
        // In this order, or a kernel could ring and end in between.
        (state.launches).retain(|it| !it.is_done() || self.mailbox.has_news());
    }

    /// Reports new failures, and empties the mailbox if no kernel is running.
    #[inline]
    fn read_mailbox(self: &Arc<Self>, state: &mut MutexGuard<State>) -> Result<()> {
        self.forget_settled(state);
        if !self.mailbox.has_news() {
            return Ok(());
        }
        let has_failure = self.mailbox.has_failure();
        if has_failure && state.reported.is_none() {
            self.drain(state, |_| true);
        }
        let mut running = state.launches.clone();
        running.retain(|it| !it.is_done());
        if !has_failure && !running.is_empty() {
            return Ok(());
        }
        let head = self.mailbox.head()?;
        self.report(&head, state);
        state.reported = Some(Counts::of(&head));
        state.launches = running;
        if state.launches.is_empty() {
            state.output += &self.mailbox.empty(&head)?;
            state.reported = None;
        }
        Ok(())
    }

    /// Gives what is new in `head` to all who launched.
    fn report(self: &Arc<Self>, head: &Head, state: &State) {
        let kernels = sorted_names(state.launches.iter().map(|it| it.kernel));
        let post = |cause, (block, thread): (u64, u64), failed_threads, record| {
            let failure = Failure {
                cause,
                site: Site {
                    kernels: kernels.clone(),
                    block,
                    thread: thread as u32,
                },
                failed_threads,
                seed: self.seed,
            };
            let pending = Pending {
                failure,
                source: Arc::downgrade(self),
                record,
            };
            match &state.launches[..] {
                [] => self.owner.post(&pending),
                launches => launches.iter().for_each(|it| it.launcher.post(&pending)),
            }
        };
        let (now, before) = (Counts::of(head), state.reported.unwrap_or_default());
        if now.stopped_threads > before.stopped_threads {
            let first = head.first;
            let cause = Cause::of(&first, self.home.upgrade().as_deref());
            post(
                cause,
                (first.block, first.thread),
                head.failures,
                Some(first),
            );
        }
        if now.bad_frees > before.bad_frees {
            let first = head.first_bad_free;
            let cause = Cause::BadFree {
                address: first.address,
            };
            post(cause, (first.block, first.thread), head.bad_frees, None);
        }
    }
}
