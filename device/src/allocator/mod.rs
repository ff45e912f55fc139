//! The slab heap and the arena, and Rust's allocator interfaces over them.

pub mod arena;
pub mod bits;
pub mod bulk;
pub mod checked;
pub mod global;
pub mod heap;
pub mod layout;
pub mod raw_vec;
