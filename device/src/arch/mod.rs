//! All that differs between targets. Each target defines the same items.

mod access;
#[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
mod cpu_atomics;
mod dim;
pub mod machine;
mod math;
mod operation;
pub mod sanitizer;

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

#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod gpu;
#[cfg(not(target_arch = "nvptx64"))]
mod portable;
#[cfg(not(target_arch = "nvptx64"))]
#[path = "runtime/variable.rs"]
mod variable;

pub use access::{Order, Update};
pub use dim::Dim3;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
pub use gpu::*;
pub use math::{Exact, approximate};
pub use operation::{Bits, Operation, atomic};
#[cfg(not(target_arch = "nvptx64"))]
pub use portable::*;
pub use runtime::*;
pub use target::*;
#[cfg(not(target_arch = "nvptx64"))]
pub use variable::binding;
