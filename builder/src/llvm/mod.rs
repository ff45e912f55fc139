//! Reading and editing LLVM IR with the LLVM that wrote it.
//!
//! [`Value`], [`Block`] and [`Type`] are LLVM's own pointers. As in LLVM, one must not be used after
//! what it names is erased or replaced by linking, and a method that is meant for one kind of value,
//! such as a function, must not be called on another. That is why none of this leaves the crate.

mod api;
mod block;
mod module;
mod value;

use std::ffi::{CStr, CString, c_char};
use std::{iter, slice};

use self::api::{Ref, llvm};
pub use self::block::Block;
pub use self::module::Module;
pub use self::value::{Kind, Linkage, Opcode, Ordering, Type, Value};

/// A list that LLVM links through `next`. It is copied, so that its members can be edited.
fn list(first: Ref, next: impl Fn(Ref) -> Ref) -> impl Iterator<Item = Ref> {
    let some = |item: Ref| (!item.is_null()).then_some(item);
    Vec::from_iter(iter::successors(some(first), |&item| some(next(item)))).into_iter()
}

/// Copies the bytes of a call that returns their address and writes their count.
fn bytes(call: impl FnOnce(*mut usize) -> *const u8) -> Vec<u8> {
    let mut len = 0;
    let start = call(&raw mut len);
    match len {
        0 => Vec::new(),
        // SAFETY: LLVM has just given this range.
        _ => unsafe { slice::from_raw_parts(start, len) }.to_vec(),
    }
}

fn text(start: *const c_char) -> String {
    // SAFETY: LLVM's texts end in NUL.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

/// As [`text`], for one that the caller must dispose of.
fn message(start: *mut c_char) -> String {
    let message = text(start);
    llvm!(DisposeMessage(start));
    message
}

fn c_text(text: &str) -> CString {
    CString::new(text).expect("names and passes hold no NUL")
}
