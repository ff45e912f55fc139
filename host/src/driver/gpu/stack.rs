//! Giving threads the stack that a PTX module needs.
//!
//! The driver cannot work out the depth of calls through pointers, which is how Rust formats, and
//! then gives a thread the context's limit: 1 KiB at first. Formatting one float overflows that,
//! and loses the context.

use super::Gpu;
use super::api::Vendor;
use super::api::table::LIMIT_STACK_SIZE;
use crate::Result;
use crate::driver::Execution;

/// Frames below this size are left to the default limit, or to the margin.
const LARGE_FRAME: usize = 256;
/// For the small frames and the spills that come with large frames.
const MARGIN: usize = 2048;

/// An estimate that holds without recursion: one kernel's frame, and that of every function.
fn stack_for(ptx: &str) -> usize {
    let (mut kernel, mut functions, mut is_kernel) = (0, 0, false);
    for line in ptx.lines() {
        if line.starts_with(".visible") || line.starts_with(".func") {
            is_kernel = line.contains(".entry");
        }
        let size = line.split_once("__local_depot").and_then(|(_, rest)| {
            let size = rest.split_once('[')?.1.strip_suffix("];")?;
            size.parse().ok().filter(|&size| size >= LARGE_FRAME)
        });
        match size {
            Some(size) if is_kernel => kernel = usize::max(kernel, size),
            Some(size) => functions += size,
            None => {}
        }
    }
    match kernel + functions {
        large if large > 0 && ptx.contains(".callprototype") => large + MARGIN,
        _ => 0,
    }
}

impl Gpu {
    /// Raises the context's limit if `ptx` needs more. It is never lowered.
    pub(super) fn reserve_stack_for(&self, ptx: &str) -> Result<()> {
        static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let Vendor::Cuda(cuda) = &self.api.vendor else {
            return Ok(());
        };
        let (wanted, mut limit, _turn) = (stack_for(ptx), 0, TURN.lock());
        self.in_context(|api| {
            // SAFETY: the output is a local.
            let status = unsafe { (cuda.context_limit.function)(&mut limit, LIMIT_STACK_SIZE) };
            api.check(cuda.context_limit.name, status)
        })?;
        if wanted > limit {
            self.set_stack_size(wanted)?;
        }
        Ok(())
    }
}

#[test]
fn functions_add_up_and_kernels_do_not() {
    let (kernel, function) = (".visible .entry", ".func");
    let frames = [
        (kernel, 4000),
        (function, 96),
        (function, 2000),
        (kernel, 300),
        (function, 500),
    ];
    let item = |(kind, size)| format!("{kind} f()\n.local .b8 __local_depot3[{size}];\n");
    let ptx = frames.map(item).concat();
    assert_eq!(stack_for(&ptx), 0, "the driver works out direct calls");
    assert_eq!(stack_for(&(ptx + ".callprototype")), 6500 + MARGIN);
}
