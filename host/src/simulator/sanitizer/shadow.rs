//! The accesses to each byte that a later one could race with.

use std::ops::Range;

use foldhash::HashMap;

use super::calls::Trace;
use super::clock::{Clock, Epoch, ThreadId};

const CELL_BYTES: usize = 8;
const CELLS_PER_PAGE: usize = 32;
const PAGE_BYTES: usize = CELL_BYTES * CELLS_PER_PAGE;
/// A cell keeps at most this many reads, and as many writes. More would make the time grow with the
/// square of the threads that share it.
const MOST_KEPT: usize = 128;
/// A thread's own last access is looked for among this many of the latest.
const LOOK_BACK: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind {
    pub writes: bool,
    pub is_atomic: bool,
}

/// One thread's access to some bytes of a cell.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub thread: ThreadId,
    pub epoch: Epoch,
    pub trace: Trace,
    pub kind: Kind,
    /// A bit for each byte. With none, there is no record.
    pub bytes: u8,
}

/// Most cells have one reader and one writer, and need nothing more.
#[derive(Default)]
struct Cell {
    /// The first read, and the first write.
    firsts: [Record; 2],
    more: Option<Box<More>>,
}

#[derive(Default)]
struct More {
    /// Further reads and writes, each with the place of its latest.
    records: [(Vec<Record>, usize); 2],
    /// What the atomic at each offset has released.
    released: Vec<(u8, Clock)>,
}

#[derive(Default)]
pub struct Shadow(HashMap<usize, Box<[Cell; CELLS_PER_PAGE]>>);

/// The bits for the part of `bytes` that lies in the cell with this `number`.
fn mask(number: usize, bytes: &Range<usize>) -> u8 {
    let below = |end: usize| (1_u16 << end.saturating_sub(number * CELL_BYTES).min(CELL_BYTES)) - 1;
    (below(bytes.end) & !below(bytes.start)) as u8
}

fn cells(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / CELL_BYTES..bytes.end.div_ceil(CELL_BYTES)
}

impl Shadow {
    fn cell(&mut self, number: usize) -> &mut Cell {
        let page = self.0.entry(number / CELLS_PER_PAGE);
        &mut page.or_default()[number % CELLS_PER_PAGE]
    }

    /// Notes an access, unless it conflicts with one that `is_ordered` denies. Then it returns that.
    pub fn access(
        &mut self,
        bytes: Range<usize>,
        record: Record,
        is_ordered: impl Fn(&Record) -> bool,
    ) -> Option<Record> {
        cells(&bytes).find_map(|number| {
            let (cell, bytes) = (self.cell(number), mask(number, &bytes));
            let record = Record { bytes, ..record };
            let rival = cell.rival(record, &is_ordered);
            cell.add(record);
            rival
        })
    }

    /// Forgets these bytes, which are whole cells or all that is used of them. Returns an access to
    /// them that `is_ordered` denies, if there was one.
    pub fn clear(
        &mut self,
        bytes: Range<usize>,
        is_ordered: impl Fn(&Record) -> bool,
    ) -> Option<Record> {
        let (mut rival, cells) = (None, cells(&bytes));
        let pages = bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES);
        // A large block may have far more pages than have ever been touched.
        let touched = (pages.len() > self.0.len()).then(|| Vec::from_iter(self.0.keys().copied()));
        let mut clear = |number: usize| {
            let Some(page) = self.0.get_mut(&number) else {
                return;
            };
            let numbered = page.iter_mut().zip(number * CELLS_PER_PAGE..);
            for (cell, _) in numbered.filter(|(_, number)| cells.contains(number)) {
                let cell = std::mem::take(cell);
                let mut records = cell.records(false).chain(cell.records(true));
                rival =
                    rival.or_else(|| records.find(|it| it.bytes != 0 && !is_ordered(it)).copied());
            }
        };
        match touched {
            Some(mut touched) => {
                touched.sort_unstable();
                touched
                    .into_iter()
                    .filter(|it| pages.contains(it))
                    .for_each(clear);
            }
            None => pages.for_each(&mut clear),
        }
        rival
    }

    /// What the atomic at `address` has released, if anything.
    pub fn released(&mut self, address: usize) -> Option<&mut Clock> {
        let released = &mut self.cell(address / CELL_BYTES).more.as_mut()?.released;
        let own = released
            .iter_mut()
            .find(|(at, _)| usize::from(*at) == address % CELL_BYTES);
        own.map(|(_, clock)| clock)
    }

    pub fn set_released(&mut self, address: usize, clock: Clock) {
        match self.released(address) {
            Some(released) => *released = clock,
            None if clock.is_empty() => {}
            None => {
                let more = self.cell(address / CELL_BYTES).more.get_or_insert_default();
                more.released.push(((address % CELL_BYTES) as u8, clock));
            }
        }
    }
}

impl Cell {
    fn records(&self, writes: bool) -> impl Iterator<Item = &Record> {
        let more = self
            .more
            .iter()
            .flat_map(move |it| &it.records[usize::from(writes)].0);
        std::iter::once(&self.firsts[usize::from(writes)]).chain(more)
    }

    fn rival(&self, new: Record, is_ordered: impl Fn(&Record) -> bool) -> Option<Record> {
        let races = |old: &&Record| {
            old.bytes & new.bytes != 0
                && !(old.kind.is_atomic && new.kind.is_atomic)
                && !is_ordered(old)
        };
        let read = || new.kind.writes.then(|| self.records(false).find(races))?;
        self.records(true).find(races).or_else(read).copied()
    }

    fn add(&mut self, new: Record) {
        // A plain write follows all before it, so whatever races with those races with it.
        if new.kind.writes && !new.kind.is_atomic {
            self.firsts
                .iter_mut()
                .for_each(|old| old.bytes &= !new.bytes);
            for (records, latest) in self.more.iter_mut().flat_map(|it| &mut it.records) {
                records.retain_mut(|old| (old.bytes &= !new.bytes, old.bytes != 0).1);
                *latest = records.len().saturating_sub(1);
            }
        }
        let is_outdated = |old: &Record| {
            old.bytes == 0
                || (old.thread, old.kind) == (new.thread, new.kind) && old.bytes & !new.bytes == 0
        };
        let is_twin = |old: &Record| {
            (old.thread, old.epoch, old.kind, old.trace)
                == (new.thread, new.epoch, new.kind, new.trace)
        };
        let absorbs = |old: &mut Record| {
            let fits = is_outdated(old) || is_twin(old);
            if fits {
                *old = Record {
                    bytes: old.bytes | new.bytes,
                    ..new
                };
            }
            fits
        };
        let side = usize::from(new.kind.writes);
        if absorbs(&mut self.firsts[side]) {
            return;
        }
        let (records, latest) = &mut self.more.get_or_insert_default().records[side];
        let len = records.len();
        if (0..LOOK_BACK.min(len)).any(|back| absorbs(&mut records[(*latest + len - back) % len])) {
            return;
        }
        if len < MOST_KEPT {
            *latest = len;
            records.push(new);
        } else {
            *latest = (*latest + 1) % len;
            records[*latest] = new;
        }
    }
}
