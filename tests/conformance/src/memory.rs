//! Copies, comparisons, and accesses that are unaligned, volatile or over-aligned.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::array::from_fn;
use core::ffi::CStr;
use core::hint::{black_box, spin_loop};
use core::mem::{self, MaybeUninit};
use core::ptr;

use fastrand::Rng;

use crate::draw::{bytes, random};
use crate::kind::Plain;
use crate::value::{Value, digest};
use crate::{Case, Trace, block};

pub const CASES: &[&[Case]] = &[programs! { 64 =>
    unaligned::<u16>, unaligned::<u32>, unaligned::<u64>, unaligned::<u128>, unaligned::<[f32; 3]>,
    unaligned::<[u8; 7]>, unaligned::<[u16; 13]>,
    volatile::<u8>, volatile::<i16>, volatile::<u128>, volatile::<[u8; 3]>, volatile::<[u32; 9]>,
    packed, over_aligned, narrow_fields, moves_of_any_length,
    moves_of_length::<3>, moves_of_length::<16>, moves_of_length::<33>, moves_of_length::<129>,
    moves_of_length::<1025>, typed_moves::<u16>, typed_moves::<u64>, typed_moves::<[u32; 3]>,
    typed_moves::<u128>, moves_between_memories, large_values, comparisons, c_strings, pointers,
}];

fn unaligned<T: Plain + Value>(rng: &mut Rng, trace: &mut Trace) {
    let (mut heap, mut stack) = (bytes(rng, 48), random::<[u8; 48]>(rng));
    let (from, to) = (rng.usize(..16), rng.usize(..16));
    // SAFETY: both have room for a `T` at either offset, and any bits are a `T`.
    unsafe {
        let value = heap.as_ptr().add(from).cast::<T>().read_unaligned();
        let other = stack.as_ptr().add(to).cast::<T>().read_unaligned();
        let at = |bytes: &mut [u8], offset| bytes.as_mut_ptr().add(offset).cast::<T>();
        at(&mut stack, from).write_unaligned(value);
        at(&mut heap, to).write_unaligned(other);
        see!(trace, value, other, at(&mut stack, 1).read_unaligned());
    }
    see!(trace, heap, stack);
}

fn volatile<T: Plain + Value>(rng: &mut Rng, trace: &mut Trace) {
    let (mut heap, mut stack) = (Box::new(random::<[T; 3]>(rng)), random::<[T; 3]>(rng));
    let index = rng.usize(..3);
    // SAFETY: the pointers come from references.
    unsafe {
        ptr::write_volatile(&mut heap[index], ptr::read_volatile(&stack[1]));
        spin_loop();
        ptr::write_volatile(&mut stack[index], ptr::read_volatile(&heap[2]));
    }
    see!(trace, *heap, stack);
}

fn packed(rng: &mut Rng, trace: &mut Trace) {
    #[repr(C, packed)]
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    struct Record {
        tag: u8,
        long: u64,
        short: i16,
        float: f32,
        wide: u128,
    }
    #[inline(never)]
    fn advance(mut record: Record) -> Record {
        record.long = record.long.wrapping_add(record.short as u64);
        record.wide ^= u128::from(record.long) << (record.tag % 64);
        record.float = f32::from(record.short) / 3.0;
        record
    }
    let mut raw = bytes(rng, 5 * size_of::<Record>());
    let records: &mut [Record] = bytemuck::cast_slice_mut(&mut raw);
    records[rng.usize(..5)].short = rng.i16(..);
    records[rng.usize(..5)] = black_box(advance as fn(_) -> _)(records[rng.usize(..5)]);
    see!(trace, raw);
}

fn over_aligned(rng: &mut Rng, trace: &mut Trace) {
    macro_rules! aligned {
        ($($alignment:literal)*) => {$({
            #[derive(Clone, Copy)]
            #[repr(align($alignment))]
            struct Aligned(u32);
            /// The address passes through memory, so the compiler cannot assume the answer.
            fn offset(value: &Aligned) -> (usize, u32) {
                (black_box(ptr::from_ref(value).addr()) % $alignment, value.0)
            }
            #[inline(never)]
            fn in_a_frame(value: Aligned) -> (usize, u32) {
                let mut copy = Aligned(!value.0);
                offset(black_box(&mut copy))
            }
            static STATIC: Aligned = Aligned($alignment);
            let local = Aligned(rng.u32(..));
            see! { trace,
                ($alignment, offset(&STATIC)),
                ($alignment, offset(&Box::new(local))),
                ($alignment, offset(&local)),
                ($alignment, black_box(in_a_frame as fn(_) -> _)(local)),
            }
        })*};
    }
    aligned!(32 128 512);
}

/// Adjacent narrow accesses, which the compiler merges into wide ones.
fn narrow_fields(rng: &mut Rng, trace: &mut Trace) {
    #[derive(Clone, Copy, Hash)]
    #[repr(C, align(16))]
    struct Fields(i8, bool, i16, u8, u8, u16, [i8; 3], bool, i32);
    let mut fields = || {
        let (bits, bytes) = (rng.u64(..), random(rng));
        let [a, b, c, d, ..] = bits.to_le_bytes();
        let (low, high) = (bits as i16, (bits >> 48) as u16);
        Fields(a as i8, b > c, low, c, d, high, bytes, a > d, low.into())
    };
    let (from, mut to) = black_box((Box::new(fields()), Box::new(fields())));
    (to.0, to.1, to.2) = (from.6[1], !from.7, from.0.into());
    (to.4, to.5, to.6[0], to.6[2]) = (from.3, 7, from.0, -1);
    to.8 = i32::from(from.0) + i32::from(from.2) + i32::from(from.4) + i32::from(from.6[2]);
    see!(trace, digest(black_box(&to)), to.8);
}

/// `memmove`, `memcpy` and `memset` of `len` elements, in both directions and at any offset.
#[inline(always)]
fn moves<T: Plain>(len: usize, rng: &mut Rng, trace: &mut Trace) {
    let mut all: Vec<T> = (0..len + 20).map(|_| random(rng)).collect();
    let mut other = alloc::vec![T::zeroed(); len + 20];
    let [from, to, at] = from_fn(|_| rng.usize(..20));
    all.copy_within(from..from + len, to);
    see!(trace, (len, from, to), all);
    other[at..at + len].copy_from_slice(&all[from..from + len]);
    see!(trace, other);
    // SAFETY: the range is in bounds, and any bits are a `T`.
    unsafe { all.as_mut_ptr().add(at).write_bytes(rng.u8(..), len) };
    all[to..to + len].swap_with_slice(&mut other[from..from + len]);
    see!(trace, all, other);
}

fn moves_of_any_length(rng: &mut Rng, trace: &mut Trace) {
    moves::<u8>(rng.usize(..600) >> rng.u32(..8), rng, trace);
}

fn moves_of_length<const LEN: usize>(rng: &mut Rng, trace: &mut Trace) {
    moves::<u8>(LEN, rng, trace);
}

fn typed_moves<T: Plain>(rng: &mut Rng, trace: &mut Trace) {
    moves::<T>(rng.usize(..40), rng, trace);
}

/// A move between address spaces cannot compare its pointers as they are.
fn moves_between_memories(rng: &mut Rng, trace: &mut Trace) {
    static TABLE: [u8; 16] = *b"0123456789abcdef";
    let (mut heap, mut stack) = (bytes(rng, 16), random::<[u8; 16]>(rng));
    block::with_shared(|words| {
        let shared = words.wrapping_add(block::index_in_block()).cast::<u8>();
        let (heap, stack) = (heap.as_mut_ptr(), stack.as_mut_ptr());
        let (len, at) = (rng.usize(..12), rng.usize(..4));
        // SAFETY: each has 16 bytes that are this thread's, and only the table is not written.
        unsafe {
            shared.copy_from(TABLE.as_ptr(), 16);
            shared.add(at).copy_from(shared.add(2), len);
            stack.add(at).copy_from(shared, len);
            stack.add(2).copy_from(stack.add(at), len);
            shared.add(1).copy_from(heap.add(at), len);
            // The threads of a warp choose different memories here.
            let places = [heap, stack, shared, TABLE.as_ptr().cast_mut()];
            places[rng.usize(..3)].copy_from(places[rng.usize(..4)].add(at), len);
            see!(trace, shared.cast::<[u8; 16]>().read());
        }
    });
    see!(trace, heap, stack);
}

fn large_values(rng: &mut Rng, trace: &mut Trace) {
    let mut stack = random::<[u16; 301]>(rng);
    let mut heap = black_box(Box::new([rng.u16(..); 301]));
    heap[rng.usize(..301)] = 0;
    mem::swap(&mut stack, &mut heap);
    stack[rng.usize(..301)] ^= 1;
    see!(
        trace,
        digest(&stack),
        digest(&mem::replace(&mut *heap, [9; 301])),
        digest(&heap)
    );
    let mut partial = [MaybeUninit::<u32>::uninit(); 50];
    let index = rng.usize(..50);
    partial[index].write(rng.u32(..));
    // SAFETY: that element was written.
    let copied = unsafe { black_box(partial)[index].assume_init() };
    see!(trace, copied);
}

/// `memcmp` and `bcmp`.
fn comparisons(rng: &mut Rng, trace: &mut Trace) {
    let a = bytes(rng, 80);
    let mut b = a.clone();
    for _ in 0..rng.u32(..3) {
        b[rng.usize(..80) >> rng.u32(..4)] = rng.u8(..);
    }
    let (start, len) = (rng.usize(..9), rng.usize(..70));
    let (a, b) = (&a[start..], &b[start..]);
    see! { trace,
        a[..len] == b[..len], a[..len].cmp(&b[..len]), a[..len].cmp(b), a[..0].cmp(&b[..len]),
        a[..3].cmp(&b[..3]), a[..8].cmp(&b[..8]), a[..16] == b[..16], a[..33].cmp(&b[..33]),
        a.starts_with(&b[..len]), a.ends_with(&b[len..]),
        a.first_chunk::<24>() == b.first_chunk::<24>(),
    }
}

/// `strlen` and `memchr`.
fn c_strings(rng: &mut Rng, trace: &mut Trace) {
    let mut text = bytes(rng, 70);
    text[rng.usize(9..70)] = 0;
    let text = &text[rng.usize(..9)..];
    // SAFETY: there is a nul in it.
    let string = unsafe { CStr::from_ptr(text.as_ptr().cast()) };
    // The compiler may turn this loop into a call.
    // SAFETY: as above.
    let counted = (0..)
        .take_while(|&at| unsafe { *text.as_ptr().add(at) } != 0)
        .count();
    see! { trace,
        string.to_bytes(), counted, string.cmp(c"\x80 literal"),
        CStr::from_bytes_until_nul(text).ok().map(CStr::count_bytes),
        alloc::ffi::CString::from(string).into_bytes_with_nul(),
    }
}

fn pointers(rng: &mut Rng, trace: &mut Trace) {
    let (heap, stack) = (bytes(rng, 32), random::<[u8; 32]>(rng));
    let (index, other) = (rng.usize(..32), rng.usize(..32));
    let chosen = if rng.bool() { &heap[..] } else { &stack[..] };
    let exposed = black_box(stack.as_ptr().expose_provenance()) + index;
    let tagged = black_box(ptr::from_ref(&index).map_addr(|address| address | 1));
    // SAFETY: each pointer is to a byte of the arrays, or to `index`.
    unsafe {
        see! { trace,
            *ptr::with_exposed_provenance::<u8>(exposed),
            *tagged.map_addr(|address| address & !1),
            ptr::from_ref(&chosen[index]).offset_from(&chosen[other]),
            ptr::from_ref(&stack[index]).cmp(&ptr::from_ref(&stack[other])),
            stack.as_ptr_range().contains(&chosen.as_ptr()),
            black_box(stack.as_ptr()).is_null(),
            block::with_shared(|words| black_box(words).is_null()),
        }
    }
}
