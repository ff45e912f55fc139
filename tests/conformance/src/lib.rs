//! Plain Rust that must give the same bits on the host and in a kernel.
//!
//! Each module below is a [`Group`] of [`Case`]s, with one kernel that runs any of them by its
//! number. The host calls the same functions, and compares what each records in its [`Trace`].
#![no_std]

extern crate alloc;

#[macro_use]
mod case;
#[macro_use]
mod trace;
mod block;
mod draw;
mod kind;
mod value;

pub use block::BLOCK_SIZE;
pub use case::{Case, Operands, Phase, Plan};
pub use kind::{Class, Kind};
use slabheap_device::{Signature, Span, kernel, thread};
pub use trace::Trace;
#[cfg(not(slabheap_image))]
pub use trace::Word;

/// A section, a case in it, each thread's operands, and the traces with their stride.
pub type Params = (usize, usize, Span<Operands>, *mut u128, usize);

/// The cases that share a kernel.
pub struct Group {
    /// The cases, in sections.
    pub cases: &'static [&'static [Case]],
    /// Runs one of them.
    pub kernel: Signature<Params>,
}

macro_rules! groups {
    ($(#[$doc:meta])* $list:ident; $($name:ident: $cases:expr,)*) => {
        $(
            /// # Safety
            /// `traces` has `stride` words for each of `inputs`, and `stride` is at least 2.
            #[kernel]
            unsafe fn $name(
                section: usize,
                case: usize,
                inputs: &[Operands],
                traces: *mut u128,
                stride: usize,
            ) {
                let index = thread::index() as usize;
                if let Some(operands) = inputs.get(index) {
                    // SAFETY: by the contract, these words exist and are this thread's alone.
                    let words = unsafe {
                        core::slice::from_raw_parts_mut(traces.add(index * stride), stride)
                    };
                    Trace::write_to(words, |trace| ($cases[section][case].run)(operands, trace));
                }
            }
        )*

        $(#[$doc])*
        pub const $list: &[Group] = &[$(Group { cases: $cases, kernel: $name }),*];
    };
}

mod addresses;
mod arrays;
mod atomics;
mod calls;
mod casts;
mod constants;
mod contention;
mod enums;
mod floats;
mod integers;
#[cfg(feature = "libraries")]
mod libraries;
mod memory;
mod slices;
mod statics;

groups! {
    /// The groups that test the language, and the primitives of `core`.
    LANGUAGE;
    unsigned: integers::UNSIGNED,
    signed: integers::SIGNED,
    constants: constants::CASES,
    casts: casts::CASES,
    floats: floats::CASES,
    arrays: arrays::CASES,
    addresses: addresses::CASES,
    atomics: atomics::CASES,
    contention: contention::CASES,
    memory: memory::CASES,
    statics: statics::CASES,
    enums: enums::CASES,
    calls: calls::CASES,
    slices: slices::CASES,
}

#[cfg(feature = "libraries")]
groups! {
    /// The groups that need the feature `libraries`.
    LIBRARIES;
    sorts: libraries::sorts::CASES,
    collections: libraries::collections::CASES,
    strings: libraries::strings::CASES,
    formats: libraries::formats::CASES,
    crates: libraries::crates::CASES,
}
