//! Kernels by which the tests drive the device crate.

pub mod calls;
pub mod division;
pub mod machine;
pub mod traffic;

use crate::outlined::{free, malloc};
