//! The slab heap as device functions for CUDA C++, and the headers that they go into.
//! `slabheap export` turns each function's PTX into an `asm` block.
//!
//! C++ knows a heap only as the address of its memory, which starts with a [`Descriptor`]. A
//! function finds its heap as [`Global`] does, and the header says where that [`Binding`] is.
#![no_std]

use core::mem::{MaybeUninit, offset_of};

use slabheap_device::layout::{MAX_HEAP, MIN_HEAP, Placement, control};
use slabheap_device::runtime::Binding;
use slabheap_device::{Global, Heap};

/// The name and the text of each header. `@PTX@` stands for the functions, and other such names for
/// [`NUMBERS`].
pub const HEADERS: [(&str, &str); 3] = [
    ("slabheap.cuh", include_str!("slabheap.cuh")),
    (
        "slabheap_override.cuh",
        include_str!("slabheap_override.cuh"),
    ),
    (
        "slabheap_override_host.cuh",
        include_str!("slabheap_override_host.cuh"),
    ),
];

/// All that the headers know of the layout.
pub const NUMBERS: [(&str, u64); 10] = [
    ("@SMALLEST@", *SIZES.start()),
    ("@LARGEST@", *SIZES.end()),
    ("@BINDING_WORDS@", size_of::<Binding>() as u64 / 8),
    ("@HAS_HEAP@", offset_of!(Binding, has_heap) as u64 / 8),
    ("@METADATA@", offset_of!(Descriptor, metadata) as u64 / 8),
    ("@PEAK@", control::PEAK as u64),
    ("@FAILED_REQUESTS@", control::FAILED_REQUESTS as u64),
    (
        "@LARGEST_FAILED_REQUEST@",
        control::LARGEST_FAILED_REQUEST as u64,
    ),
    ("@BAD_FREES@", control::BAD_FREES as u64),
    ("@FIRST_BAD_FREE@", control::FIRST_BAD_FREE as u64),
];

/// The bytes that the [`Descriptor`] takes from the start of the memory.
pub const DESCRIPTOR_BYTES: usize = 256;

/// The sizes of memory that can hold a descriptor and a heap. The header refuses others.
pub const SIZES: core::ops::RangeInclusive<u64> = MIN_HEAP + DESCRIPTOR_BYTES as u64..=MAX_HEAP;

/// What the first bytes of a heap's memory hold.
#[repr(C)]
pub struct Descriptor {
    binding: Binding,
    metadata: *mut u64,
}

const _: () = assert!(size_of::<Descriptor>() <= DESCRIPTOR_BYTES);

impl Descriptor {
    /// Fits a heap into the `size` bytes at `memory`, after the descriptor.
    ///
    /// # Safety
    /// As for [`slabheap_clear`].
    unsafe fn place(memory: *mut Self, size: u64, multiprocessors: u32) -> (Self, Placement) {
        // SAFETY: the caller's contract; every size within `SIZES` has a placement, and any bits are
        // a binding.
        unsafe {
            let base = memory.cast::<u8>().add(DESCRIPTOR_BYTES);
            let room = size - DESCRIPTOR_BYTES as u64;
            let placement = Placement::new(base as u64, room, multiprocessors).unwrap_unchecked();
            let descriptor = Self {
                binding: Binding {
                    has_heap: 1,
                    heap: MaybeUninit::new(Heap::from_raw_parts(base, placement)),
                    // A constant would be a variable in the PTX, which an `asm` block cannot have.
                    ..core::mem::zeroed()
                },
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
///
/// # Safety
/// The binding has a heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slabheap_malloc(size: usize) -> *mut u8 {
    // SAFETY: the caller's contract.
    unsafe { Global::heap_unchecked() }.malloc(size)
}

/// [`Heap::malloc_aligned`].
///
/// # Safety
/// The binding has a heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slabheap_malloc_aligned(size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's contract.
    unsafe { Global::heap_unchecked() }.malloc_aligned(size, align)
}

/// [`Heap::free`].
///
/// # Safety
/// As for that, and the binding has a heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slabheap_free(block: *mut u8) {
    // SAFETY: the caller's contract.
    unsafe { Global::heap_unchecked().free(block) }
}
