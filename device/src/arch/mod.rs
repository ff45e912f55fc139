//! All that differs between targets. Each file defines the same items.

#[cfg_attr(target_arch = "nvptx64", path = "nvptx.rs")]
#[cfg_attr(target_arch = "amdgpu", path = "amdgpu.rs")]
#[cfg_attr(
    not(any(target_arch = "nvptx64", target_arch = "amdgpu")),
    path = "cpu.rs"
)]
mod target;

#[cfg(not(target_arch = "nvptx64"))]
mod portable;

#[cfg(not(target_arch = "nvptx64"))]
pub use portable::*;
pub use target::*;

/// Does nothing: a GPU needs no stand-in.
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
pub fn slabheap_install(_: &'static crate::machine::Machine) {}
