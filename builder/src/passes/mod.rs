//! The edits to rustc's LLVM IR that both vendors need.

pub mod atomics;
pub mod descriptors;
pub mod rewrite;
pub mod routines;
pub mod spaces;
pub mod stack;
pub mod symbols;

use crate::llvm::Value;

/// Where shared memory lies on both vendors.
const SHARED_SPACE: u32 = 3;

/// A function's or a variable's name as its source has it.
fn source_name(item: Value) -> String {
    format!("{:#}", rustc_demangle::demangle(&item.name()))
}
