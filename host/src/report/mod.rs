//! Bringing what kernels report to the host: output, failures and the loss of the context.

mod failure;
mod mailbox;
mod monitor;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::{fmt, ptr};

pub use failure::{Cause, Failure, Misuse, Site};
pub(crate) use monitor::Monitor;
use parking_lot::Mutex;
use slabheap_device::runtime::Record;

use crate::driver::gpu::loses_context;
use crate::postponed::drop_postponed;
use crate::{Device, Error, Fault, Result, Stream};

/// A kernel, and where it reports.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub kernel: &'static str,
    pub monitor: Arc<Monitor>,
}

impl PartialEq for Reporter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.monitor, &other.monitor) && self.kernel == other.kernel
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kernel)
    }
}

/// What a `Device` and its clones have yet to hear of their launches.
#[derive(Default)]
pub(crate) struct Reports {
    /// The modules that may still have something to report. Each adds and removes itself.
    watched: Mutex<Vec<Weak<Monitor>>>,
    /// Oldest first.
    failures: Mutex<VecDeque<Pending>>,
    /// Whether there are any, to be read without the lock.
    has_failures: AtomicBool,
}

/// A failure that no synchronisation has returned yet.
#[derive(Clone)]
struct Pending {
    failure: Failure,
    source: Weak<Monitor>,
    /// As the mailbox had it, if it is one that ends threads.
    record: Option<Record>,
}

#[inline]
fn is_same(listed: &Weak<Monitor>, monitor: &Arc<Monitor>) -> bool {
    ptr::eq(listed.as_ptr(), Arc::as_ptr(monitor))
}

fn sorted_names(names: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names.dedup();
    names
}

impl Reports {
    fn watch(&self, monitor: &Arc<Monitor>) {
        let mut watched = self.watched.lock();
        if !watched.iter().any(|listed| is_same(listed, monitor)) {
            watched.retain(|listed| listed.strong_count() > 0);
            watched.push(Arc::downgrade(monitor));
        }
    }

    fn unwatch(&self, monitor: &Arc<Monitor>) {
        (self.watched.lock()).retain(|listed| !is_same(listed, monitor));
    }

    /// A copy, since a monitor's lock comes before that of the list.
    fn monitors(&self) -> Vec<Arc<Monitor>> {
        (self.watched.lock().iter().filter_map(Weak::upgrade)).collect()
    }

    #[inline]
    fn has_failures(&self) -> bool {
        self.has_failures.load(Acquire)
    }

    /// Like a mailbox, this keeps a module's first failure that ends threads and its first bad free.
    fn post(&self, new: &Pending) {
        let mut failures = self.failures.lock();
        let covers = |old: &Pending| {
            old.source.ptr_eq(&new.source) && old.record.is_some() == new.record.is_some()
        };
        if !failures.iter().any(covers) {
            failures.push_back(new.clone());
            self.has_failures.store(true, Release);
        }
    }

    fn pending_record(&self, monitor: &Arc<Monitor>) -> Option<Record> {
        let failures = self.failures.lock();
        let mut own = failures.iter().filter(|it| is_same(&it.source, monitor));
        own.find_map(|pending| pending.record)
    }

    #[inline]
    fn take_failure(&self) -> Option<Failure> {
        let mut failures = self.has_failures().then(|| self.failures.lock())?;
        let oldest = failures.pop_front()?;
        self.has_failures.store(!failures.is_empty(), Release);
        Some(oldest.failure)
    }
}

impl Drop for Reports {
    fn drop(&mut self) {
        for Pending { failure, .. } in self.failures.get_mut() {
            eprintln!("slabheap: nothing synchronised to learn that {failure}");
        }
    }
}

impl Stream {
    /// Calls `submit`, which queues the kernels of `reporters` here, and watches for their reports.
    /// The kernels of one module are next to each other.
    #[inline]
    pub(crate) fn watch(
        &self,
        reporters: &[Reporter],
        submit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let modules = || reporters.chunk_by(|one, next| Arc::ptr_eq(&one.monitor, &next.monitor));
        modules().for_each(|own| own[0].monitor.begin_launch(own, self));
        let submitted = submit();
        modules().for_each(|own| own[0].monitor.end_launch(own, self));
        match submitted {
            // A simulated deadlock may be the mere consequence of a panic.
            Err(Error::Simulation(Fault::Deadlock { .. })) => {
                self.device.collect_reports().and(submitted)
            }
            _ => submitted,
        }
    }
}

impl Device {
    /// Names the suspects if a kernel has faulted.
    #[inline]
    pub(crate) fn explain<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            Error::Driver { code, .. } if loses_context(code) => {
                let (reports, monitors) = (self.reports(), self.reports().monitors());
                Error::ContextLost {
                    kernels: sorted_names(monitors.iter().flat_map(|it| it.kernels_of(reports))),
                    cause: Box::new(error),
                }
            }
            other => other,
        })
    }

    /// Passes on what kernels have printed, and returns the oldest of their failures.
    pub(crate) fn collect_reports(&self) -> Result<()> {
        drop_postponed();
        let reports = self.reports();
        for monitor in reports.monitors() {
            self.explain(monitor.collect(reports))?;
        }
        match self.driver().take_fault() {
            // As above.
            Some(Fault::Deadlock { .. }) | None if let Some(failure) = reports.take_failure() => {
                Err(Error::Kernel(Box::new(failure)))
            }
            fault => fault.map_or(Ok(()), |fault| Err(fault.into())),
        }
    }
}
