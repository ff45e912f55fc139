//! Planted bugs. A kernel that takes `mended` is right when that is true.
//!
//! A comment marks each line that a report must name, with the action that it must give.

pub mod checks;
pub mod races;
pub mod waits;
pub mod wild;
