//! Statics and constants, above all those that hold pointers.

use core::fmt::Debug;
use core::hint::black_box;
use core::ptr;

use fastrand::Rng;

use crate::draw::pick;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[programs! { 64 =>
    numbers, slices_and_strings, self_reference, cycle, function_pointers, vtables, packed_pointers,
    inner_pointers, unions_and_padding, identity, mutable,
}];

fn numbers(rng: &mut Rng, trace: &mut Trace) {
    static SQUARES: [u16; 3000] = {
        let (mut squares, mut n) = ([0; 3000], 0);
        while n < squares.len() {
            squares[n] = (n * n) as u16;
            n += 1;
        }
        squares
    };
    static WIDE: [i128; 3] = [i128::MIN, -2, i128::MAX / 3];
    static FLOATS: [f32; 4] = [-0.0, f32::from_bits(0xFF80_0001), 1e-45, f32::INFINITY];
    static DOUBLE: f64 = f64::from_bits(0x7FF0_0000_0000_0001);
    static SIGNED: [i8; 3] = [-128, -1, 127];
    static FLAGS: [bool; 3] = [true, false, true];
    static ZEROS: [u64; 500] = [0; 500];
    static EMPTY: [u32; 0] = [];
    see! { trace,
        pick(rng, &SQUARES), pick(rng, &WIDE), pick(rng, &FLOATS).to_bits(),
        black_box(&DOUBLE).to_bits(), i64::from(*pick(rng, &SIGNED)), pick(rng, &FLAGS),
        pick(rng, black_box(&ZEROS)), black_box(&EMPTY[..]), pick(rng, &[1.5, -2.5, 1e300]),
    }
}

fn slices_and_strings(rng: &mut Rng, trace: &mut Trace) {
    static WORDS: [&str; 4] = ["", "nul\0within", "größe", "\"quoted\"\\\n"];
    static RAGGED: &[&[&[u16]]] = &[&[&[]], &[&[1], &[2, 3]], &[&[4, 5, 6]]];
    static OPTIONAL: [Option<&u64>; 3] = [Some(&7), None, Some(&u64::MAX)];
    let row = pick(rng, RAGGED);
    see!(
        trace,
        pick(rng, &WORDS),
        pick(rng, row),
        pick(rng, &OPTIONAL)
    );
}

struct Link {
    value: u32,
    next: [&'static Link; 2],
}

fn walk(mut link: &Link, rng: &mut Rng, trace: &mut Trace) {
    for _ in 0..6 {
        link = *pick(rng, &black_box(link).next);
        see!(trace, link.value);
    }
}

fn self_reference(rng: &mut Rng, trace: &mut Trace) {
    static RING: [Link; 2] = [
        Link {
            value: 1,
            next: [&RING[0], &RING[1]],
        },
        Link {
            value: 2,
            next: [&RING[0], &RING[0]],
        },
    ];
    walk(&RING[0], rng, trace);
}

fn cycle(rng: &mut Rng, trace: &mut Trace) {
    static A: Link = Link {
        value: 1,
        next: [&B, &C],
    };
    static B: Link = Link {
        value: 2,
        next: [&C, &A],
    };
    static C: Link = Link {
        value: 3,
        next: [
            &A,
            &Link {
                value: 4,
                next: [&B, &C],
            },
        ],
    };
    walk(&A, rng, trace);
}

/// The table's functions refer to the table.
fn function_pointers(rng: &mut Rng, trace: &mut Trace) {
    type Step = fn(u32) -> u32;
    static STEPS: [Option<Step>; 4] = [
        Some(u32::reverse_bits),
        None,
        Some(|n| n ^ 0x55),
        Some(|n| black_box(&STEPS)[n as usize % 3].map_or(n, |step| step(n))),
    ];
    see!(trace, pick(rng, &STEPS).map(|step| step(rng.u32(..))));
}

fn vtables(rng: &mut Rng, trace: &mut Trace) {
    static OBJECTS: [&(dyn Debug + Sync); 4] = [&7_u8, &(), &Some(true), &[-1_i64, 2]];
    let object = *pick(rng, &OBJECTS);
    see!(
        trace,
        size_of_val(object),
        align_of_val(object),
        alloc::format!("{object:?}")
    );
}

fn packed_pointers(rng: &mut Rng, trace: &mut Trace) {
    #[repr(C, packed)]
    struct Entry(u8, &'static str, u16, fn(u16) -> u16);
    static ENTRIES: [Entry; 2] = [
        Entry(1, "one", 10, u16::swap_bytes),
        Entry(2, "three", 20, u16::isqrt),
    ];
    // Its pointer is aligned, but its size is no multiple of a pointer's.
    #[repr(C, packed)]
    struct Tail(&'static u32, u8);
    static TAIL: Tail = Tail(&5, 6);
    let (entry, tail) = (pick(rng, &ENTRIES), black_box(&TAIL));
    see!(
        trace,
        entry.0,
        { entry.1 },
        entry.3(entry.2),
        { tail.0 },
        tail.1
    );
}

/// Pointers into, to the end of and outside a static, and pointers that are only numbers.
fn inner_pointers(rng: &mut Rng, trace: &mut Trace) {
    struct Pointers([*const u32; 6]);
    // SAFETY: nothing is written through them.
    unsafe impl Sync for Pointers {}
    static TARGET: [u32; 4] = [10, 20, 30, 40];
    static INNER: Pointers = Pointers([
        &TARGET[3],
        TARGET.as_ptr_range().end,
        TARGET.as_ptr().wrapping_sub(2),
        TARGET.as_ptr().wrapping_byte_add(1 << 33),
        ptr::null(),
        ptr::without_provenance(0xDEAD_0000_BEEF),
    ]);
    let (inner, numbers) = INNER.0.split_at(4);
    see! { trace,
        pick(rng, inner).addr().wrapping_sub(TARGET.as_ptr().addr()), pick(rng, numbers).addr(),
    }
}

fn unions_and_padding(rng: &mut Rng, trace: &mut Trace) {
    enum Mixed {
        Byte(u8),
        Text(u8, &'static str),
        Wide(u128),
        Nothing,
    }
    static MIXED: [Mixed; 4] = [
        Mixed::Byte(3),
        Mixed::Text(4, "text"),
        Mixed::Wide(!5),
        Mixed::Nothing,
    ];
    match pick(rng, &MIXED) {
        Mixed::Byte(byte) => see!(trace, byte),
        Mixed::Text(byte, text) => see!(trace, byte, text),
        Mixed::Wide(wide) => see!(trace, wide),
        Mixed::Nothing => {}
    }
    union Either {
        short: u16,
        pointer: &'static u16,
    }
    static EITHER: [Either; 2] = [Either { short: 8 }, Either { pointer: &9 }];
    let [first, second] = black_box(&EITHER);
    // SAFETY: these are the fields that were written.
    unsafe { see!(trace, first.short, second.pointer) };
}

/// Equal statics are still two, and one static has one address however it is reached.
fn identity(rng: &mut Rng, trace: &mut Trace) {
    static FIRST: u64 = 1;
    static SECOND: u64 = 1;
    static BOTH: [&u64; 2] = [&FIRST, &SECOND];
    see!(trace, ptr::eq(*pick(rng, black_box(&BOTH)), &FIRST));
}

/// Each thread writes through a pointer that one mutable static holds to another.
fn mutable(rng: &mut Rng, trace: &mut Trace) {
    static mut SLOTS: [[u8; 3]; 64] = [[1, 2, 3]; 64];
    static mut START: *mut [u8; 3] = (&raw mut SLOTS).cast();
    let (thread, value) = (crate::block::index(), rng.u8(..));
    // SAFETY: there is a slot for each thread, and nothing writes `START`.
    unsafe {
        (*black_box(&raw const START).read().add(thread))[1] = value;
        see!(trace, { SLOTS[thread] });
    }
}
