//! Each atomic operation of `core` by one thread, in every kind of memory.
//!
//! The atomic is a part of a word, all of which is recorded, since a narrow one may be emulated by
//! a wider one.

use alloc::boxed::Box;
use core::cell::UnsafeCell;
use core::hint::black_box;
use core::ptr;
use core::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{
    AtomicBool, AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicPtr, AtomicU8, AtomicU16,
    AtomicU32, AtomicU64, compiler_fence, fence,
};

use crate::{Case, Plan, Trace, block};

const THREADS: usize = 512;
const ORDERINGS: [Ordering; 5] = [Relaxed, Release, Acquire, AcqRel, SeqCst];

/// Operations on the part of a word that `part` picks.
trait Width: Copy {
    /// # Safety
    /// `word` is valid, and this thread's alone.
    unsafe fn exercise(
        word: *mut u128,
        part: u8,
        a: Self,
        b: Self,
        order: Ordering,
        trace: &mut Trace,
    );
}

/// The halves of `order` that a load and a store can have.
#[inline(always)]
fn halves(order: Ordering) -> (Ordering, Ordering) {
    match order {
        Release => (Relaxed, Release),
        Acquire => (Acquire, Relaxed),
        AcqRel => (Acquire, Release),
        both => (both, both),
    }
}

/// Defines [`Width::exercise`]. Each `$operation` starts with `a` in the atomic.
macro_rules! width {
    ($t:ty, $($name:ident: $atomic:ty),*; $a:ident $b:ident $order:ident => $($operation:expr,)*) => {
        impl Width for $t {
            #[inline(always)]
            unsafe fn exercise(word: *mut u128, part: u8, $a: $t, $b: $t, $order: Ordering, trace: &mut Trace) {
                let part = usize::from(part) % (16 / size_of::<$t>());
                // SAFETY: the caller's contract. The part lies in the word, and is aligned.
                let ($($name,)*) = unsafe {
                    word.write(u128::MAX / 0xFF * 0xA5);
                    ($(<$atomic>::from_ptr(word.cast::<$t>().add(part).cast()),)*)
                };
                let cell = ($($name,)*).0;
                let (load, store) = halves($order);
                cell.store($b, store);
                see!(trace, cell.load(load));
                $(
                    cell.store($a, Relaxed);
                    see!(trace, $operation);
                    // SAFETY: as above.
                    let after = unsafe { word.read() };
                    trace.record(concat!("the word after ", stringify!($operation)), &after);
                )*
            }
        }
    };
}

macro_rules! integers {
    ($($t:ty, $unsigned:ty, $signed:ty;)*) => {$(
        width! { $t, cell: $unsigned, signed: $signed; a b order =>
            cell.swap(b, order),
            cell.fetch_add(b, order),
            cell.fetch_sub(b, order),
            cell.fetch_and(b, order),
            cell.fetch_nand(b, order),
            cell.fetch_or(b, order),
            cell.fetch_xor(b, order),
            cell.fetch_min(b, order),
            cell.fetch_max(b, order),
            signed.fetch_min(b.cast_signed(), order),
            signed.fetch_max(b.cast_signed(), order),
            cell.compare_exchange(a ^ b & 1, b, order, halves(order).0),
            // The loop of `compare_exchange_weak`, which alone may fail for no reason.
            signed.try_update(order, Relaxed, |old| old.checked_add(b.cast_signed())),
            // An unused result allows another instruction.
            { cell.fetch_add(b, order); true },
        }
    )*};
}

integers! {
    u8, AtomicU8, AtomicI8;
    u16, AtomicU16, AtomicI16;
    u32, AtomicU32, AtomicI32;
    u64, AtomicU64, AtomicI64;
}

width! { bool, cell: AtomicBool; a b order =>
    cell.swap(b, order),
    cell.fetch_and(b, order),
    cell.fetch_nand(b, order),
    cell.fetch_or(b, order),
    cell.fetch_xor(b, order),
    cell.fetch_not(order),
    cell.compare_exchange(b, !a, order, halves(order).0),
}

/// Runs with each ordering where the compiler cannot tell which memory `word` is in.
///
/// # Safety
/// As for [`Width::exercise`].
#[inline(never)]
unsafe fn anywhere<T: Width>(word: *mut u128, a: T, b: T, choice: u8, trace: &mut Trace) {
    let order = ORDERINGS[usize::from(choice) % ORDERINGS.len()];
    // SAFETY: the caller's contract.
    unsafe { T::exercise(word, choice, a, b, order, trace) };
}

/// Runs where the compiler can, and so picks instructions for that memory.
///
/// # Safety
/// As for [`Width::exercise`].
#[inline(always)]
unsafe fn in_sight<T: Width>(word: *mut u128, a: T, b: T, choice: u8, trace: &mut Trace) {
    // SAFETY: the caller's contract.
    unsafe { T::exercise(word, choice, a, b, AcqRel, trace) };
}

#[inline(always)]
fn on_the_heap(work: impl FnOnce(*mut u128)) {
    work(&raw mut *Box::new(0));
}

#[inline(always)]
fn on_the_stack(work: impl FnOnce(*mut u128)) {
    let mut word = 0;
    work(&raw mut word);
}

#[inline(always)]
fn in_a_static(work: impl FnOnce(*mut u128)) {
    struct Words([UnsafeCell<u128>; THREADS]);
    // SAFETY: each thread has a word of its own.
    unsafe impl Sync for Words {}
    static WORDS: Words = Words([const { UnsafeCell::new(0) }; THREADS]);
    work(WORDS.0[block::index()].get());
}

#[inline(always)]
fn in_shared_memory(work: impl FnOnce(*mut u128)) {
    block::with_shared(|words| work(words.wrapping_add(block::index_in_block())));
}

fn pointers(a: usize, b: usize, choice: u8, trace: &mut Trace) {
    let order = ORDERINGS[usize::from(choice) % ORDERINGS.len()];
    let [first, second] = [a, b].map(ptr::without_provenance_mut::<u16>);
    let cell = black_box(Box::new(AtomicPtr::new(first)));
    compiler_fence(SeqCst);
    if order != Relaxed {
        fence(order);
    }
    see! { trace,
        cell.fetch_ptr_add(b, order).addr(),
        cell.fetch_or(a, order).addr(),
        cell.swap(second, order).addr(),
        cell.compare_exchange(first, ptr::null_mut(), order, Relaxed).is_ok(),
        cell.load(halves(order).0).addr(),
    }
}

macro_rules! cases {
    ($($t:ty, $operand:ty, $convert:expr;)*) => {&[
        $(
            cases!($t, $operand, $convert; anywhere, black_box; on_the_heap in_a_static in_shared_memory on_the_stack),
            cases!($t, $operand, $convert; in_sight, core::convert::identity; in_a_static in_shared_memory on_the_stack),
        )*
        &[case!("pointers", Plan::Sample(THREADS), (a: usize, b: usize, choice: u8), trace => {
            pointers(a, b, choice, trace)
        })],
    ]};
    ($t:ty, $operand:ty, $convert:expr; $how:ident, $hide:expr; $($place:ident)*) => {&[$(
        case!(
            stringify!($how::<$t> $place),
            Plan::Sample(THREADS),
            (a: $operand, b: $operand, choice: u8),
            trace => $place(|word| {
                // SAFETY: each place gives a word of the thread's own.
                unsafe { $hide($how::<$t> as unsafe fn(_, _, _, _, &mut Trace))($hide(word), $convert(a), $convert(b), choice, trace) }
            })
        )
    ),*]};
}

pub const CASES: &[&[Case]] = cases! {
    bool, u8, |bits: u8| bits & 1 == 1;
    u8, u8, u8::from;
    u16, u16, u16::from;
    u32, u32, u32::from;
    u64, u64, u64::from;
};
