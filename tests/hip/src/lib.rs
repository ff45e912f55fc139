//! For tests: a stand-in for `libamdhip64`, with two devices that interpret real code objects.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `STAND_IN_OBJDUMP` | The `llvm-objdump` that decodes instructions |
//! | `STAND_IN_PROCESSOR` | What the devices are; by default `gfx942` |
//! | `STAND_IN_VERSION` | What `hipRuntimeGetVersion` gives; by default that of ROCm 7.0 |
//! | `STAND_IN_HMM` | `false` for a Linux kernel that cannot migrate memory |
//! | `STAND_IN_FAULT` | `old=>new` replaces that text in every instruction, to plant a fault |
//! | `STAND_IN_BUDGET` | The most instructions that a launch may run; by default any number |
//! | `SLABHEAP_SEED` | Decides how waves interleave |

mod interpreter;
mod runtime;

pub use interpreter::object::{Argument, KernelMetadata, disassemble, kernels};
