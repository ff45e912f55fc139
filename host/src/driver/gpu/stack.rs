//! Giving threads the stack that a module needs.
//!
//! Neither driver can work out the depth of calls through pointers, which is how Rust formats, and
//! then gives a thread the context's limit: 1 KiB at first. Formatting one float overflows that.

use object::read::elf::ElfFile64;
use object::{Bytes, LittleEndian, Object, ObjectSection, ObjectSymbol, U64};

use super::api::call;
use super::api::table::LIMIT_STACK_SIZE;
use super::{Gpu, call_in_context};
use crate::Result;
use crate::driver::Execution;

/// Frames below this size are left to the default limit, or to the margin.
const LARGE_FRAME: usize = 256;
/// For the small frames and the spills that come with large frames.
const MARGIN: usize = 2048;
/// A crate can have any number of small frames, and few are on the stack at once.
const MOST_FOR_SMALL_FRAMES: usize = 16 * LARGE_FRAME;

/// An estimate that holds without recursion: one kernel's frame, and that of every function.
pub(super) fn for_ptx(ptx: &str) -> usize {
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

/// As [`for_ptx`], from the frames' true sizes, which the builder has LLVM list.
pub(super) fn for_code_object(object: &[u8]) -> Option<usize> {
    let object = ElfFile64::<LittleEndian>::parse(object).ok()?;
    let mut frames = Bytes(object.section_by_name(".stack_sizes")?.data().ok()?);
    let (mut kernel, mut large, mut small) = (0, 0, 0);
    while let Ok(function) = frames.read::<U64<LittleEndian>>() {
        let mut exported = object.dynamic_symbols();
        let is_kernel = exported.any(|symbol| symbol.address() == function.get(LittleEndian));
        match frames.read_uleb128().ok()? as usize {
            size if is_kernel => kernel = size.max(kernel),
            size if size >= LARGE_FRAME => large += size,
            size => small += size,
        }
    }
    // Formatting a nested value enters the same small functions again.
    Some(kernel + large + (2 * small).min(MOST_FOR_SMALL_FRAMES))
}

impl Gpu {
    /// Raises the context's limit to `wanted` bytes. It is never lowered.
    pub(super) fn reserve_stack(&self, wanted: usize) -> Result<()> {
        static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let (mut limit, _turn) = (0, TURN.lock());
        // SAFETY: the output is a local.
        unsafe { call_in_context!(self, context_limit(&mut limit, LIMIT_STACK_SIZE)) }?;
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
    assert_eq!(for_ptx(&ptx), 0, "the driver works out direct calls");
    assert_eq!(for_ptx(&(ptx + ".callprototype")), 6500 + MARGIN);
}
