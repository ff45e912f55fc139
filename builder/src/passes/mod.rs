//! The edits to rustc's LLVM IR that both vendors need.

pub mod descriptors;
pub mod rewrite;
pub mod routines;
pub mod stack;
pub mod symbols;

use crate::llvm::Value;

/// A function's or a variable's name as its source has it.
fn source_name(item: Value) -> String {
    format!("{:#}", rustc_demangle::demangle(&item.name()))
}
