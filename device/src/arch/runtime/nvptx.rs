//! What the runtime needs of NVIDIA GPUs.

use core::arch::{asm, global_asm, nvptx};

use crate::runtime::{Binding, Stamp};
use crate::thread;

// SAFETY: the signatures are LLVM's.
unsafe extern "llvm-intrinsic" {
    #[link_name = "llvm.nvvm.exit"]
    pub safe fn exit() -> !;
    #[link_name = "llvm.nvvm.barrier.cta.red.popc.all"]
    safe fn counting_barrier(id: u32, vote: bool) -> u32;
}

// In constant memory, where the heap's handle costs no registers and no acquire evicts it.
global_asm!(
    ".visible .const .align 8 .u64 slabheap_binding[{}] = {{{}, {}, {}}};",
    const size_of::<Binding>() / 8,
    const Stamp::OWN.layout,
    const Stamp::OWN.runtime,
    const Stamp::OWN.is_checked,
);

/// Rust cannot name constant memory, so this loads each word. Those that go unused cost nothing.
#[inline(always)]
pub fn binding() -> Binding {
    // Not a loop, which LLVM would leave rolled, with the binding on the stack.
    macro_rules! words {
        ($($index:literal)*) => { [$([word::<{ $index * 8 }>(), word::<{ $index * 8 + 4 }>()]),*] };
    }
    let words = words!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);
    const { assert!(size_of::<Binding>() <= 24 * 8) };
    // SAFETY: any bits are a binding.
    unsafe { core::mem::transmute_copy(&words) }
}

#[inline(always)]
fn word<const OFFSET: usize>() -> u32 {
    let mut word = 0;
    if OFFSET < size_of::<Binding>() {
        // SAFETY: the word is within the binding, which no kernel sees change.
        unsafe {
            asm!(
                "ld.const.u32 {}, [slabheap_binding+{}];",
                out(reg32) word,
                const OFFSET,
                options(pure, nomem, nostack),
            );
        }
    }
    word
}

#[inline(always)]
pub fn trap() -> ! {
    // SAFETY: a trap ends the launch with an error.
    unsafe { nvptx::trap() }
}

#[inline(always)]
pub fn sync_threads_count(vote: bool) -> u32 {
    counting_barrier(0, vote)
}

#[inline(always)]
pub fn sync_threads_intact() -> bool {
    sync_threads_count(true) == thread::block_size()
}
