//! All that differs between targets. Each file defines the same items.

#[cfg_attr(target_arch = "nvptx64", path = "nvptx.rs")]
#[cfg_attr(target_arch = "amdgpu", path = "amdgpu.rs")]
#[cfg_attr(
    not(any(target_arch = "nvptx64", target_arch = "amdgpu")),
    path = "cpu.rs"
)]
mod target;

#[cfg_attr(target_arch = "nvptx64", path = "runtime/nvptx.rs")]
#[cfg_attr(target_arch = "amdgpu", path = "runtime/amdgpu.rs")]
#[cfg_attr(
    not(any(target_arch = "nvptx64", target_arch = "amdgpu")),
    path = "runtime/cpu.rs"
)]
mod runtime;

#[cfg(not(target_arch = "nvptx64"))]
mod portable;
#[cfg(not(target_arch = "nvptx64"))]
#[path = "runtime/variable.rs"]
mod variable;

#[cfg(not(target_arch = "nvptx64"))]
pub use portable::*;
pub use runtime::*;
pub use target::*;
#[cfg(not(target_arch = "nvptx64"))]
pub use variable::binding;

/// Does nothing: a GPU needs no stand-in.
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
pub fn slabheap_install(_: &'static crate::machine::Machine) {}
