//! The slab heap as device functions that CUDA C++ links, and the [header](HEADER) that declares
//! them. `slabheap export` writes both.
//!
//! C++ knows a heap only as the address of its memory, which starts with a [`Descriptor`]. So the
//! header holds nothing of the layout.
#![no_std]

use slabheap_device::Heap;
use slabheap_device::atomic::{Order, Word};
use slabheap_device::layout::{MAX_HEAP, MIN_HEAP, Placement, control};

/// The text of `slabheap.cuh`, with `@SMALLEST@` and `@LARGEST@` for the ends of [`SIZES`].
pub const HEADER: &str = include_str!("slabheap.cuh");

/// The bytes that the [`Descriptor`] takes from the start of the memory.
pub const DESCRIPTOR_BYTES: usize = 256;

/// The sizes of memory that can hold a descriptor and a heap. The header refuses others.
pub const SIZES: core::ops::RangeInclusive<u64> = MIN_HEAP + DESCRIPTOR_BYTES as u64..=MAX_HEAP;

/// What the first bytes of a heap's memory hold.
#[repr(C)]
pub struct Descriptor {
    heap: Heap,
    metadata: *mut u64,
}

const _: () = assert!(size_of::<Descriptor>() <= DESCRIPTOR_BYTES);

impl Descriptor {
    /// Fits a heap into the `size` bytes at `memory`, after the descriptor.
    ///
    /// # Safety
    /// As for [`slabheap_clear`].
    unsafe fn place(memory: *mut Self, size: u64, multiprocessors: u32) -> (Self, Placement) {
        // SAFETY: the caller's contract; every size within `SIZES` has a placement.
        unsafe {
            let base = memory.cast::<u8>().add(DESCRIPTOR_BYTES);
            let room = size - DESCRIPTOR_BYTES as u64;
            let placement = Placement::new(base as u64, room, multiprocessors).unwrap_unchecked();
            let descriptor = Self {
                heap: Heap::from_raw_parts(base, placement),
                metadata: base.add(placement.metadata as usize).cast(),
            };
            (descriptor, placement)
        }
    }
}

/// The first step to an empty heap: zeroes share number `part` of `parts` of its metadata.
///
/// # Safety
/// `memory` is `size` bytes of global memory, aligned to 8, that nothing else uses. `size` is
/// within [`SIZES`], and `part` is below `parts`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slabheap_clear(
    memory: *mut Descriptor,
    size: u64,
    multiprocessors: u32,
    part: u32,
    parts: u32,
) {
    // SAFETY: the caller's contract, and the metadata lies within the memory.
    unsafe {
        let (descriptor, placement) = Descriptor::place(memory, size, multiprocessors);
        for word in (part..placement.layout.words()).step_by(parts as usize) {
            descriptor.metadata.add(word as usize).write(0);
        }
    }
}

/// The second step, for one thread: writes the descriptor and the words that are not zero.
///
/// # Safety
/// Every part has been [cleared](slabheap_clear), with the same arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slabheap_initialise(
    memory: *mut Descriptor,
    size: u64,
    multiprocessors: u32,
) {
    // SAFETY: as in `slabheap_clear`.
    unsafe {
        let (descriptor, Placement { layout, .. }) =
            Descriptor::place(memory, size, multiprocessors);
        let words = layout.initial_words() as usize;
        let words = core::slice::from_raw_parts_mut(descriptor.metadata, words);
        layout.initialise(words);
        layout.stock_all(words);
        memory.write(descriptor);
    }
}

/// [`Heap::malloc`].
#[unsafe(no_mangle)]
pub extern "C" fn slabheap_malloc(descriptor: &Descriptor, size: usize) -> *mut u8 {
    descriptor.heap.malloc(size)
}

/// [`Heap::malloc_aligned`].
#[unsafe(no_mangle)]
pub extern "C" fn slabheap_malloc_aligned(
    descriptor: &Descriptor,
    size: usize,
    align: usize,
) -> *mut u8 {
    descriptor.heap.malloc_aligned(size, align)
}

/// [`Heap::free`].
///
/// # Safety
/// As for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slabheap_free(descriptor: &Descriptor, block: *mut u8) {
    // SAFETY: the caller's contract.
    unsafe { descriptor.heap.free(block) }
}

/// How many frees have named no live block.
#[unsafe(no_mangle)]
pub extern "C" fn slabheap_bad_frees(descriptor: &Descriptor) -> u64 {
    // SAFETY: the word is part of the metadata.
    unsafe { Word::at(descriptor.metadata.add(control::BAD_FREES as usize)) }.load(Order::Relaxed)
}
