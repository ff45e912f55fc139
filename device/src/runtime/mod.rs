//! What a module and the host that loaded it agree on: which heap is the module's, and where its
//! kernels leave their failures and their output.
//!
//! Kernels write to a [`Mailbox`] in device memory, and then ring a [`Doorbell`] in host memory. So
//! a synchronisation with nothing to report copies nothing.

pub mod descriptor;
mod failure;
mod print;
pub(crate) mod signature;

use core::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};
pub(crate) use failure::{end_if_failed, end_if_lanes_failed, fail, report_bad_free};
#[doc(hidden)]
pub use print::print;

use crate::sanitizer::Unwatched;
use crate::{Heap, layout};

/// The symbol under which an image exports its [`Binding`].
pub const BINDING_SYMBOL: &str = "slabheap_binding";
/// How many bytes a module's kernels can print between two synchronisations.
pub const OUTPUT_BYTES: usize = 1 << 20;

/// What an image was built with.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Stamp {
    /// Its [`layout::HEADER`].
    pub layout: u64,
    /// The version of the types in this module and in `checked`.
    pub runtime: u64,
    /// 1 if its global allocator can check a heap, else 0.
    pub is_checked: u64,
}

impl Stamp {
    /// That of this copy of the crate.
    pub const OWN: Self = Self {
        layout: layout::HEADER,
        runtime: 3,
        is_checked: cfg!(any(feature = "checked", slabheap_test)) as u64,
    };
}

/// The one variable of a module that the host writes. In the image, all but the stamp is zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Binding {
    /// Comes first in every version.
    pub stamp: Stamp,
    /// The address of the [`Mailbox`], which [`OUTPUT_BYTES`] for text follow.
    pub mailbox: u64,
    /// The address of the [`Doorbell`].
    pub doorbell: u64,
    /// The address of a checked heap's ledger, or 0.
    pub ledger: u64,
    /// 1 if `heap` is set, else 0.
    pub has_heap: u64,
    /// The heap behind [`Global`](crate::Global).
    pub heap: MaybeUninit<Heap>,
}

impl Binding {
    /// The binding of a module that no host of ours has loaded.
    pub const UNBOUND: Self = Self {
        stamp: Stamp::OWN,
        mailbox: 0,
        doorbell: 0,
        ledger: 0,
        has_heap: 0,
        heap: MaybeUninit::zeroed(),
    };
}

/// Says that the [`Mailbox`] is worth reading. A field is rung by writing 1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Doorbell {
    /// A thread has failed, or made a bad free.
    pub failed: u32,
    /// A thread has printed.
    pub printed: u32,
}

/// What a module's kernels have reported. The host zeroes it after reading.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Mailbox {
    /// How many threads have failed. This is the flag that barriers and waits look at.
    pub failures: u64,
    /// How many threads have ended on seeing that flag.
    pub ended: u64,
    /// How many bytes were printed, whether or not there was room for them.
    pub printed: u64,
    /// The first failure.
    pub first: Record,
    /// How many frees, on any heap, named no live block. Their threads go on.
    pub bad_frees: u64,
    /// The first of them.
    pub first_bad_free: BadFree,
}

/// One thread's free of something that was no live block.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct BadFree {
    /// The flat index of its block.
    pub block: u64,
    /// Its flat index in the block.
    pub thread: u64,
    /// What it passed.
    pub address: u64,
}

/// One thread's failure.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Record {
    /// The flat index of its block.
    pub block: u64,
    /// Its flat index in the block.
    pub thread: u64,
    /// What a checked heap found, or zeros after a panic.
    pub finding: crate::checked::Finding,
    /// The size of the stack that it overflowed, or 0.
    pub overflowed_stack: u64,
    /// The line of the panic.
    pub line: u32,
    /// Its column.
    pub column: u32,
    /// Its source file.
    pub file: Text,
    /// Its message.
    pub message: Text,
}

/// As much of a text as fits, which may end within a character.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Text {
    len: usize,
    bytes: [u8; 1024],
}

impl Text {
    /// The bytes that were kept.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or(&self.bytes)
    }
}

/// Copies what fits of `text` to `room[*at..]`, and moves `at` past all of it.
#[inline(always)]
fn put(room: &mut [u8], at: &mut usize, text: &str) {
    // The host empties the room between launches, which nothing that a sanitizer sees may order.
    let _unwatched = Unwatched::begin();
    for (to, byte) in room.iter_mut().skip(*at).zip(text.bytes()) {
        *to = byte;
    }
    *at = at.saturating_add(text.len());
}
