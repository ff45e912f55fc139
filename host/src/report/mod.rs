//! Bringing what kernels report to the host: output, failures and the loss of the context.

mod failure;
mod mailbox;

use std::fmt;
use std::sync::Arc;

pub use failure::{Cause, Failure, Misuse, Site};
pub(crate) use mailbox::Mailbox;
use parking_lot::{Mutex, RwLock};

use crate::driver::gpu::loses_context;
use crate::queue::{Queue, Ticket};
use crate::{Device, Error, Result, Stream};

/// A kernel, and where it reports.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub kernel: &'static str,
    pub mailbox: Arc<Mailbox>,
}

impl PartialEq for Reporter {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mailbox, &other.mailbox) && self.kernel == other.kernel
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kernel)
    }
}

/// The latest launch of a kernel on a queue.
#[derive(Clone)]
struct Launched {
    reporter: Reporter,
    queue: Arc<Queue>,
    ticket: Ticket,
}

/// A device's launches that may still have something to report.
#[derive(Default)]
pub(crate) struct Reports {
    launches: Mutex<Vec<Launched>>,
    /// Shared by launches, and held alone while a mailbox is emptied.
    gate: RwLock<()>,
    /// The first failure since the last one that was returned.
    failure: Mutex<Option<Box<Failure>>>,
}

impl Launched {
    fn is_done(&self) -> bool {
        self.queue.is_known_done(self.ticket) || self.queue.is_idle().unwrap_or(false)
    }

    fn reports_to(&self, mailbox: &Arc<Mailbox>) -> bool {
        Arc::ptr_eq(&self.reporter.mailbox, mailbox)
    }

    /// In this order, or a kernel could ring and end in between.
    fn is_settled(&self) -> bool {
        self.is_done() && !self.reporter.mailbox.has_news()
    }
}

fn kernel_names(launches: &[Launched]) -> Vec<&'static str> {
    let mut names: Vec<_> = launches.iter().map(|it| it.reporter.kernel).collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl Stream {
    /// Calls `submit`, which queues the kernels of `reporters` here, and watches for their reports.
    #[inline]
    pub(crate) fn watch(
        &self,
        reporters: &[Reporter],
        submit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if let Some(recording) = &self.recording {
            submit()?;
            // Each once, since every replay goes through them all.
            let recorded = &mut recording.lock().reporters;
            for reporter in reporters {
                if !recorded.contains(reporter) {
                    recorded.push(reporter.clone());
                }
            }
            return Ok(());
        }
        let reports = self.device.reports();
        let gate = reports.gate.read();
        let submitted = submit();
        let (mut launches, ticket) = (reports.launches.lock(), self.queue.issue_ticket());
        for reporter in reporters {
            let is_same = |earlier: &&mut Launched| {
                Arc::ptr_eq(&earlier.queue, &self.queue) && earlier.reporter == *reporter
            };
            if let Some(earlier) = launches.iter_mut().find(is_same) {
                earlier.ticket = ticket;
                continue;
            }
            // Otherwise a program that never synchronises would pile up its streams.
            if launches.len() == launches.capacity() {
                launches.retain(|launched| !launched.is_settled());
            }
            launches.push(Launched {
                reporter: reporter.clone(),
                queue: self.queue.clone(),
                ticket,
            });
        }
        drop((launches, gate));
        match submitted {
            // A simulated deadlock may be the mere consequence of a panic.
            Err(Error::Simulation(_)) => self.device.collect_reports().and(submitted),
            _ => submitted,
        }
    }
}

impl Device {
    /// What a synchronisation returns, given the driver's verdict on it.
    #[inline]
    pub(crate) fn after_waiting(&self, waited: Result<()>) -> Result<()> {
        self.explain(waited)?;
        self.collect_reports()
    }

    /// Names the suspects if a kernel has faulted.
    #[inline]
    pub(crate) fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            Error::Driver { code, .. } if loses_context(code) => Error::ContextLost {
                kernels: kernel_names(&self.reports().launches.lock()),
                cause: Box::new(error),
            },
            other => other,
        })
    }

    /// Passes on what kernels have printed, and returns the first failure among them.
    pub(crate) fn collect_reports(&self) -> Result<()> {
        let reports = self.reports();
        let mailboxes: Vec<_> = {
            let mut launches = reports.launches.lock();
            launches.retain(|launched| !launched.is_settled());
            let mailboxes = launches.iter().map(|launched| &launched.reporter.mailbox);
            mailboxes.filter(|it| it.has_news()).cloned().collect()
        };
        for mailbox in mailboxes {
            self.explain(self.read_mailbox(&mailbox))?;
        }
        let failure = reports.failure.lock().take();
        failure.map_or(Ok(()), |failure| Err(Error::Kernel(failure)))
    }

    /// Empties `mailbox` once none of its kernels runs. A failure is worth waiting for that; output
    /// is left for a later synchronisation.
    pub(crate) fn read_mailbox(&self, mailbox: &Arc<Mailbox>) -> Result<()> {
        let reports = self.reports();
        let has_failure = mailbox.has_failure();
        let gate = match has_failure {
            true => Some(reports.gate.write()),
            false => reports.gate.try_write(),
        };
        let mut own = reports.launches.lock().clone();
        own.retain(|launched| launched.reports_to(mailbox));
        if !has_failure && (gate.is_none() || !own.iter().all(Launched::is_done)) {
            return Ok(());
        }
        own.iter().try_for_each(|it| it.queue.synchronize())?;
        let contents = mailbox.empty(self)?;
        (reports.launches.lock()).retain(|launched| !launched.reports_to(mailbox));
        drop(gate);

        if let Some(failure) = contents.and_then(|it| mailbox.deliver(it, self, kernel_names(&own)))
        {
            reports.failure.lock().get_or_insert(Box::new(failure));
        }
        Ok(())
    }

    /// Copies at once, behind no queued work, and collects no reports.
    ///
    /// # Safety
    /// Both ranges are allocated, and nothing else uses them.
    pub(crate) unsafe fn copy_aside(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let queue = Queue::new(self.driver())?;
        // SAFETY: the caller's contract, and the copy is done before this returns.
        unsafe { queue.driver.copy(queue.handle, to, from, bytes) }?;
        queue.synchronize()
    }
}

impl Drop for Reports {
    fn drop(&mut self) {
        if let Some(failure) = self.failure.get_mut() {
            eprintln!("slabheap: nothing synchronised to learn that {failure}");
        }
    }
}
