//! The calls by which an image reports what it does. They run on the simulated thread's stack.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use slabheap_device::sanitizer::{AtomicAccess, Caller, Change, Hooks, Note, Plain};

use super::Watch;
use super::shadow::Kind;
use crate::simulator::Memory;
use crate::simulator::thread::{self, MACHINE, Stop, with_watch};

pub(in crate::simulator) static HOOKS: Hooks = Hooks {
    machine: &MACHINE,
    plain,
    atomic,
    fence,
    note,
};

/// `None` where nothing is checked.
fn if_on<T>(check: impl FnOnce(&mut Watch) -> T) -> Option<T> {
    with_watch(|watch| watch.is_on().then(|| check(watch)))?
}

/// The kind of memory, where accesses are checked. It ends a thread that may not make this one.
fn allow(here: Caller, address: usize, size: usize, kind: Kind) -> Option<Memory> {
    let bytes = address..address.saturating_add(size);
    // The checks take locks, so they must never reach the guard page.
    if_on(|_| ())?;
    thread::keep_reserve();
    let memory = if_on(|watch| watch.allow(here, &bytes, kind))?;
    Some(memory.unwrap_or_else(|| thread::end(Stop::Ended)))
}

extern "C-unwind" fn plain(here: Caller, address: usize, size: usize, plain: Plain) {
    let is_call_to_host = address.wrapping_sub((&raw const MACHINE).addr()) < size_of_val(&MACHINE);
    if size == 0 || is_call_to_host {
        return;
    }
    // A thread may be polling.
    if plain == Plain::VolatileRead {
        thread::fence();
    }
    let kind = Kind {
        writes: plain == Plain::Write,
        is_atomic: false,
    };
    let memory = allow(here, address, size, kind);
    if let Some(memory) = memory {
        if_on(|watch| watch.access(here, address..address + size, kind, memory));
    }
    // No wait for the host is a deadlock.
    let is_progress = match plain {
        Plain::Write => memory.is_some_and(|it| it != Memory::Private),
        Plain::VolatileRead => memory.is_none_or(|it| it == Memory::Host),
        Plain::Read => false,
    };
    if is_progress {
        thread::wrote();
    }
}

/// # Safety
/// Unless it is checked, the access is to a valid word.
unsafe extern "C-unwind" fn atomic(here: Caller, access: &AtomicAccess) -> u64 {
    let AtomicAccess {
        address,
        size,
        change,
        ..
    } = *access;
    thread::fence();
    let mut kind = Kind {
        writes: change != Change::Load,
        is_atomic: true,
    };
    let memory = allow(here, address, size, kind);
    // SAFETY: the caller's contract.
    let (old, is_changed) = unsafe { perform(access) };
    if is_changed {
        thread::wrote();
    }
    let has_failed = change == Change::CompareExchange && old != access.expected;
    kind.writes &= !has_failed;
    if let Some(memory) = memory.filter(|&it| it != Memory::Private) {
        if_on(|watch| {
            let order = if has_failed {
                access.failure_order
            } else {
                access.order
            };
            // What it acquires comes before it, and it comes before what it releases.
            watch.synchronise(address, (change != Change::Store, false), order.into());
            watch.access(here, address..address + size, kind, memory);
            if kind.writes {
                watch.synchronise(address, (change != Change::Store, true), order.into());
            }
        });
    }
    old
}

/// Returns the old value, and whether it has changed.
///
/// # Safety
/// The word is valid. Other host threads may be running kernels on it.
unsafe fn perform(access: &AtomicAccess) -> (u64, bool) {
    let AtomicAccess {
        operand, expected, ..
    } = *access;
    let new = |old: u64| match access.change {
        Change::Store | Change::Swap => operand,
        Change::CompareExchange if old == expected => operand,
        Change::Load | Change::CompareExchange => old,
        Change::Add => old.wrapping_add(operand),
        Change::Sub => old.wrapping_sub(operand),
        Change::And => old & operand,
        Change::Or => old | operand,
        Change::Xor => old ^ operand,
        Change::Nand => !(old & operand),
    };
    macro_rules! update {
        ($cell:ident) => {{
            // SAFETY: the caller's contract.
            let cell = unsafe { $cell::from_ptr(with_exposed_provenance_mut(access.address)) };
            let changed = |old| Some(new(u64::from(old)) as _).filter(|&new| new != old);
            let result = cell.try_update(SeqCst, SeqCst, changed);
            (result.unwrap_or_else(|old| old).into(), result.is_ok())
        }};
    }
    match access.size {
        1 => update!(AtomicU8),
        2 => update!(AtomicU16),
        4 => update!(AtomicU32),
        _ => update!(AtomicU64),
    }
}

extern "C-unwind" fn fence(order: u32) {
    thread::fence();
    if_on(|watch| watch.thread.fence(order.into()));
}

extern "C-unwind" fn note(here: Caller, note: Note) {
    with_watch(|watch| watch.note(here, note));
}
