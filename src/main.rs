//! The slabheap command.

fn main() {}
