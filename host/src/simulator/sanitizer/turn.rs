//! Checking what the running thread does.

use std::ops::Range;
use std::sync::Arc;

use slabheap_device::sanitizer::{Caller, Note};

use super::blocks::{self, Block};
use super::calls::Trace;
use super::shadow::{Kind, Record};
use super::thread::Ordering;
use super::{Finding, Run, Sanitizer, Watched, Witness};
use crate::simulator::Memory;
use crate::simulator::frames::Frames;
use crate::simulator::shared::SharedMemory;

/// All that the checks of one thread's turn need.
pub(in crate::simulator) struct Watch<'a> {
    pub sanitizer: &'a mut Sanitizer,
    pub run: &'a Run,
    pub thread: &'a mut Watched,
    pub shared: &'a SharedMemory,
    pub stack: Range<usize>,
    pub parameters: Range<usize>,
    pub reaches_pageable_memory: bool,
    /// The launch's first.
    pub finding: &'a mut Option<Finding>,
}

fn action(kind: Kind) -> &'static str {
    match (kind.is_atomic, kind.writes) {
        (false, false) => "read",
        (false, true) => "write",
        (true, false) => "atomic read",
        (true, true) => "atomic write",
    }
}

impl Watch<'_> {
    pub(super) fn is_on(&self) -> bool {
        self.thread.unwatched == 0
    }

    pub(super) fn frames(&self, here: Caller) -> Frames {
        Frames::new(here, self.stack.clone(), self.run.entry.image())
    }

    fn trace(&mut self, here: Caller) -> Trace {
        let calls = self.frames(here).map(|it| it.address);
        self.sanitizer.traces.of(calls)
    }

    fn witness(&mut self, here: Caller) -> Witness {
        let trace = self.trace(here);
        self.sanitizer.witness(self.thread.id, trace)
    }

    /// The kind of memory that the access at `here` is to. `None` if it must not be made.
    pub(super) fn allow(
        &mut self,
        here: Caller,
        bytes: &Range<usize>,
        kind: Kind,
    ) -> Option<Memory> {
        let verdict = self.memory_of(here, bytes, kind.writes).map_err(|target| {
            let (access, bytes) = ((action(kind), self.witness(here)), bytes.clone());
            self.finding.get_or_insert(Finding::Wild {
                access,
                bytes,
                target,
            });
        });
        verdict.ok()
    }

    /// Looks for a race with an access that has been allowed.
    pub(super) fn access(&mut self, here: Caller, bytes: Range<usize>, kind: Kind, memory: Memory) {
        if memory == Memory::Private || self.finding.is_some() {
            return;
        }
        let record = Record {
            thread: self.thread.id,
            epoch: self.thread.epoch,
            trace: self.trace(here),
            kind,
            bytes: 0,
        };
        let Sanitizer { shadow, runs, .. } = &mut *self.sanitizer;
        let rival = shadow.access(bytes, record, |old| {
            self.run.is_ordered(runs, self.thread, old)
        });
        self.report(rival, action(kind), here, memory);
    }

    fn report(&mut self, rival: Option<Record>, own: &'static str, here: Caller, memory: Memory) {
        if let Some(Record {
            thread,
            trace,
            kind,
            ..
        }) = rival
        {
            let earlier = (action(kind), self.sanitizer.witness(thread, trace));
            let later = (own, self.witness(here));
            self.finding.get_or_insert(Finding::Race {
                memory,
                earlier,
                later,
            });
        }
    }

    pub(super) fn synchronise(&mut self, address: usize, does: (bool, bool), order: Ordering) {
        (self.thread).synchronise(&mut self.sanitizer.shadow, address, does, order);
    }

    pub(super) fn note(&mut self, here: Caller, note: Note) {
        match note {
            Note::Unwatched => return self.thread.unwatched += 1,
            Note::Watched => return self.thread.unwatched -= 1,
            Note::Allocated { start: 0, .. } => return,
            _ if !self.is_on() => return,
            Note::Allocated { start, size, guard } => {
                self.sanitizer.forget(start..start + size);
                blocks::insert(Block {
                    bytes: start..start + size,
                    guard,
                    allocation: Arc::new(self.witness(here)),
                    free: None,
                });
            }
            Note::Resized { start, size } => {
                let Some(block) = blocks::live(start) else {
                    return;
                };
                self.sanitizer
                    .forget(block.bytes.end..block.bytes.end.max(start + size));
                blocks::insert(Block {
                    bytes: start..start + size,
                    ..block
                });
            }
            Note::Freeing { start } => {
                // The allocator reports any other pointer.
                let Some(block) = blocks::live(start) else {
                    return;
                };
                let Sanitizer { shadow, runs, .. } = &mut *self.sanitizer;
                let is_ordered = |old: &Record| self.run.is_ordered(runs, self.thread, old);
                let rival = shadow.clear(block.bytes.clone(), is_ordered);
                self.report(rival, "free", here, Memory::Heap);
                let free = Some(Arc::new(self.witness(here)));
                blocks::insert(Block { free, ..block });
            }
        }
        self.sanitizer.generation += 1;
    }
}
