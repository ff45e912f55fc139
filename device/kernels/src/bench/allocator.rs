//! The slab heap and its baselines, behind one interface.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::MaybeUninit;

use slabheap_device::{Heap, thread, vendor};

/// A way to allocate. All take the heap, so that their kernels share their signatures.
pub trait Allocator {
    fn malloc(heap: Heap, size: u32) -> *mut u8;

    /// # Safety
    /// `block` is a live block from [`Self::malloc`].
    unsafe fn free(heap: Heap, block: *mut u8);

    /// A block that will be written. The floor has no memory, and gives the caller's `spare`.
    #[inline(always)]
    fn usable(heap: Heap, size: u32, _spare: *mut u8) -> *mut u8 {
        Self::malloc(heap, size)
    }

    /// As [`Self::usable`], for a `T`.
    #[inline(always)]
    fn boxed<T>(heap: Heap, spare: *mut u8) -> *mut T {
        Self::usable(heap, size_of::<T>() as u32, spare).cast()
    }

    /// # Safety
    /// `block` is a live block from [`Self::boxed`].
    #[inline(always)]
    unsafe fn unbox<T>(heap: Heap, block: *mut T) {
        // SAFETY: the caller's contract.
        unsafe { Self::free(heap, block.cast()) }
    }
}

pub struct Slabheap;

impl Allocator for Slabheap {
    #[inline(always)]
    fn malloc(heap: Heap, size: u32) -> *mut u8 {
        heap.malloc(size as usize)
    }

    #[inline(always)]
    unsafe fn free(heap: Heap, block: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { heap.free(block) }
    }
}

/// The same heap, as the global allocator of a `Vec` or a `Box`. A full heap is a panic.
pub struct Collection;

impl Allocator for Collection {
    #[inline(always)]
    fn malloc(_: Heap, size: u32) -> *mut u8 {
        Vec::<u8>::with_capacity(size as usize).into_raw_parts().0
    }

    #[inline(always)]
    unsafe fn free(_: Heap, block: *mut u8) {
        // SAFETY: the caller's contract. The capacity is not kept, and an unchecked heap ignores it.
        drop(unsafe { Vec::from_raw_parts(block, 0, 1) });
    }

    #[inline(always)]
    fn boxed<T>(_: Heap, _: *mut u8) -> *mut T {
        Box::into_raw(Box::<T>::new_uninit()).cast()
    }

    #[inline(always)]
    unsafe fn unbox<T>(_: Heap, block: *mut T) {
        // SAFETY: the caller's contract.
        drop(unsafe { Box::from_raw(block.cast::<MaybeUninit<T>>()) });
    }
}

/// CUDA's own `malloc`.
pub struct Vendor;

impl Allocator for Vendor {
    #[inline(always)]
    fn malloc(_: Heap, size: u32) -> *mut u8 {
        // SAFETY: any size may be asked for.
        unsafe { vendor::malloc(size as usize) }
    }

    #[inline(always)]
    unsafe fn free(_: Heap, block: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { vendor::free(block) }
    }
}

/// No allocator at all: what it costs to store and load the pointers, which point nowhere.
pub struct Floor;

impl Allocator for Floor {
    #[inline(always)]
    fn malloc(_: Heap, size: u32) -> *mut u8 {
        size as usize as *mut u8
    }

    #[inline(always)]
    unsafe fn free(_: Heap, block: *mut u8) {
        // Never true, but it keeps the load of the pointer from being optimised away.
        if block as usize == usize::MAX {
            thread::pause();
        }
    }

    #[inline(always)]
    fn usable(_: Heap, _: u32, spare: *mut u8) -> *mut u8 {
        spare
    }
}
