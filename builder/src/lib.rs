//! Compiles a Rust kernel crate to PTX, AMDGCN and a CPU image from a build script.
//!
//! The whole of `build.rs`:
//!
//! ```no_run
//! slabheap_build::compile("kernels");
//! ```
//!
//! For a crate named `my-kernels`, the program then embeds the result with
//!
//! ```text
//! static KERNELS: slabheap::Image = include!(concat!(env!("OUT_DIR"), "/my_kernels.rs"));
//! ```
//!
//! The GPU images need a device [`Toolchain`]. Building never downloads one, or anything else.

mod amdgpu;
mod bitcode;
mod cuda_tools;
mod error;
mod features;
mod install;
mod kernel_crate;
mod llvm;
mod messages;
mod nvptx;
mod passes;
mod profile;
mod script;
mod sysroot;
mod target;
mod toolchain;

pub use cuda_tools::{find_nvcc, find_ptxas, set_up_ptxas};
pub use error::{Error, Result};
pub use features::Features;
pub use install::{cache_dir, set_up_hip_runtime, set_up_tool};
pub use kernel_crate::{compile_image, compile_tests};
pub use script::{compile, compile_for, compile_ptx};
pub use target::Target;
pub use toolchain::Toolchain;
