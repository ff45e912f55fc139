//! NVIDIA, sm_70 and later.
//!
//! Atomics are inline PTX, since `core`'s take system scope. Warp
//! operations are LLVM intrinsics, since inline assembly is not marked convergent.

use core::arch::{asm, nvptx};

use super::Dim3;
use super::{Order, Update};

pub type Mask = u32;

/// Unless its mask is a constant, a warp operation first checks that its lanes are together.
pub const CHECKS_MASKS: bool = true;
/// No store or atomic is issued before a result that it depends on has come back from L2.
pub const ORDERS_BY_DEPENDENCE: bool = true;

// SAFETY: the signatures are LLVM's. `Warp` upholds what the warp operations ask of their masks.
unsafe extern "llvm-intrinsic" {
    /// The multiprocessor's cycle count.
    #[link_name = "llvm.nvvm.read.ptx.sreg.clock64"]
    pub safe fn clock() -> u64;
    #[link_name = "llvm.nvvm.activemask"]
    pub safe fn active() -> Mask;
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    pub safe fn sync_warp(lanes: Mask);
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    pub safe fn ballot(lanes: Mask, vote: bool) -> Mask;
    #[link_name = "llvm.nvvm.match.any.sync.i32"]
    pub safe fn peers(lanes: Mask, key: u32) -> Mask;
    #[link_name = "llvm.nvvm.match.any.sync.i64"]
    pub safe fn peers64(lanes: Mask, key: u64) -> Mask;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle_within(lanes: Mask, value: u32, lane: u32, last_lane: u32) -> u32;
    // Not the `aligned` form, which is undefined when a warp reaches it diverged.
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn barrier(id: u32);
    #[link_name = "llvm.nvvm.nanosleep"]
    safe fn nanosleep(nanoseconds: u32);
    #[link_name = "llvm.nvvm.rcp.approx.ftz.f"]
    safe fn reciprocal(value: f32) -> f32;
    #[link_name = "llvm.nvvm.fma.rz.f"]
    safe fn fma_towards_zero(a: f32, b: f32, c: f32) -> f32;
}

/// Read anew at each use. LLVM would read these once and keep them in registers throughout.
macro_rules! special_registers {
    ($($(#[$doc:meta])* $name:ident = $register:literal;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> u32 {
            let value;
            // SAFETY: this only reads a special register.
            unsafe { asm!(concat!("mov.u32 {}, %", $register, ";"), out(reg32) value, options(nomem, nostack)) };
            value
        }
    )*};
}

special_registers! {
    lane = "laneid";
    lanes_below = "lanemask_lt";
    warp_slot = "warpid";
    /// The id of the thread's multiprocessor. Ids may be sparse, and a thread's may change.
    multiprocessor = "smid";
}

macro_rules! dimensions {
    ($($(#[$doc:meta])* $name:ident = $x:ident $y:ident $z:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> Dim3 {
            // SAFETY: these only read special registers.
            unsafe { Dim3 { x: nvptx::$x(), y: nvptx::$y(), z: nvptx::$z() } }
        }
    )*};
}

dimensions! {
    /// The thread's position in its block.
    thread_idx = _thread_idx_x _thread_idx_y _thread_idx_z;
    /// The block's position in the grid.
    block_idx = _block_idx_x _block_idx_y _block_idx_z;
    /// The extent of a block.
    block_dim = _block_dim_x _block_dim_y _block_dim_z;
    /// The extent of the grid, in blocks.
    grid_dim = _grid_dim_x _grid_dim_y _grid_dim_z;
}

#[inline(always)]
pub fn warp_width() -> u32 {
    Mask::BITS
}

#[inline(always)]
pub fn shuffle(lanes: Mask, value: u32, lane: u32) -> u32 {
    shuffle_within(lanes, value, lane, Mask::BITS - 1)
}

#[inline(always)]
pub fn sync_threads() {
    barrier(0);
}

#[inline(always)]
pub fn block_broadcast(sends: bool, value: u64) -> u64 {
    /// One declaration, however often the code that uses it is copied.
    #[inline(never)]
    fn mailbox() -> u32 {
        let address;
        // SAFETY: this only declares a variable and takes its address.
        unsafe {
            asm!(
                "{{ .shared .align 8 .b8 slabheap_mailbox[8]; mov.u32 {}, slabheap_mailbox; }}",
                out(reg32) address
            );
        }
        address
    }

    let mailbox = mailbox();
    let received;
    // SAFETY: the mailbox is this block's own shared memory. The barriers keep the write before
    // the reads, and the reads before the next write.
    unsafe {
        if sends {
            asm!("st.shared.u64 [{}], {};", in(reg32) mailbox, in(reg64) value);
        }
        sync_threads();
        asm!("ld.shared.u64 {}, [{}];", out(reg64) received, in(reg32) mailbox);
    }
    sync_threads();
    received
}

/// One turn of a short wait. The load that it polls with is pause enough.
#[inline(always)]
pub fn spin() {}

#[inline(always)]
pub fn sleep() {
    nanosleep(500);
}

/// Hides `value` from LLVM, but not from `ptxas`, so what is computed from it is computed here.
#[inline(always)]
pub fn opaque(mut value: u32) -> u32 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg32) value, options(nomem, nostack)) };
    value
}

pub use opaque as opaque_mask;

#[inline(always)]
pub fn opaque_pointer<T>(mut pointer: *mut T) -> *mut T {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg64) pointer, options(nostack)) };
    pointer
}

/// Exact for a dividend below 2^21, in a quarter of the instructions of integer division.
#[inline(always)]
pub fn divide_small(dividend: u32, divisor: u32) -> u32 {
    // Adding 2^23 leaves the whole part in the mantissa, and saves a slow conversion.
    const BIAS: f32 = (1 << 23) as f32;
    let inverse = reciprocal(opaque(divisor) as f32);
    fma_towards_zero(opaque(dividend) as f32 + 0.5, inverse, BIAS).to_bits() - BIAS.to_bits()
}

/// One instruction on a generic address of global memory, which it knows as `global`.
macro_rules! on_global {
    ($address:expr, [$($text:expr),*], $($operands:tt)*) => {
        asm!(
            concat!("{{ .reg .u64 global; cvta.to.global.u64 global, {address}; ", $($text,)* "; }}"),
            $($operands)*,
            address = in(reg64) $address,
            options(nostack),
        )
    };
}

/// `on_global` for an `atom` instruction with the semantics of `$order`.
macro_rules! atom {
    ($address:expr, $order:expr, $text:expr, $($operands:tt)*) => {
        match $order {
            Order::Relaxed => on_global!($address, ["atom.relaxed.gpu.global.", $text], $($operands)*),
            Order::Acquire => on_global!($address, ["atom.acquire.gpu.global.", $text], $($operands)*),
            Order::Release => on_global!($address, ["atom.release.gpu.global.", $text], $($operands)*),
            Order::AcqRel => on_global!($address, ["atom.acq_rel.gpu.global.", $text], $($operands)*),
        }
    };
}

/// Expands `$emit` with the PTX name of `$update`.
macro_rules! by_update {
    ($update:expr, $emit:ident, swap => $swap:expr) => {
        match $update {
            Update::Swap => $swap,
            Update::Add => $emit!("add.u64"),
            Update::And => $emit!("and.b64"),
            Update::Or => $emit!("or.b64"),
            Update::Min => $emit!("min.u64"),
            Update::Max => $emit!("max.u64"),
        }
    };
}

#[inline(always)]
pub unsafe fn prefetch(address: *const u8) {
    // SAFETY: the caller passes a valid address of global memory.
    unsafe {
        asm!("prefetch.L2 [{}];", in(reg64) address, options(nostack, readonly));
    }
}

#[inline(always)]
pub unsafe fn load(address: *mut u64, order: Order) -> u64 {
    let value;
    // SAFETY: the caller passes a valid word of global memory.
    unsafe {
        if order.acquires() {
            on_global!(address, ["ld.acquire.gpu.global.u64 {}, [global]"], out(reg64) value);
        } else {
            on_global!(address, ["ld.relaxed.gpu.global.u64 {}, [global]"], out(reg64) value);
        }
    }
    value
}

#[inline(always)]
pub unsafe fn store(address: *mut u64, value: u64, order: Order) {
    // SAFETY: as for `load`.
    unsafe {
        if order.releases() {
            on_global!(address, ["st.release.gpu.global.u64 [global], {}"], in(reg64) value);
        } else {
            on_global!(address, ["st.relaxed.gpu.global.u64 [global], {}"], in(reg64) value);
        }
    }
}

#[inline(always)]
pub unsafe fn fetch_update(address: *mut u64, update: Update, operand: u64, order: Order) -> u64 {
    let old;
    macro_rules! emit {
        ($name:literal) => {
            atom!(address, order, concat!($name, " {}, [global], {}"), out(reg64) old, in(reg64) operand)
        };
    }
    // SAFETY: as for `load`.
    unsafe { by_update!(update, emit, swap => emit!("exch.b64")) };
    old
}

#[inline(always)]
pub unsafe fn update(address: *mut u64, update: Update, operand: u64, order: Order) {
    macro_rules! emit {
        ($name:literal) => {
            if order.releases() {
                on_global!(address, ["red.release.gpu.global.", $name, " [global], {}"], in(reg64) operand)
            } else {
                on_global!(address, ["red.relaxed.gpu.global.", $name, " [global], {}"], in(reg64) operand)
            }
        };
    }
    // SAFETY: as for `load`.
    unsafe { by_update!(update, emit, swap => store(address, operand, order)) };
}

#[inline(always)]
pub unsafe fn compare_exchange(address: *mut u64, expected: u64, new: u64, order: Order) -> u64 {
    let old;
    // SAFETY: as for `load`.
    unsafe {
        atom!(address, order, "cas.b64 {}, [global], {}, {}", out(reg64) old, in(reg64) expected, in(reg64) new);
    }
    old
}

#[inline(always)]
pub fn fence() {
    // SAFETY: a fence has no preconditions.
    unsafe { asm!("fence.acq_rel.gpu;", options(nostack)) };
}

/// CUDA's `malloc`.
///
/// # Safety
/// None on this target.
#[inline(always)]
pub unsafe fn vendor_malloc(size: usize) -> *mut u8 {
    // SAFETY: any size may be asked for.
    unsafe { nvptx::malloc(size).cast() }
}

/// CUDA's `free`.
///
/// # Safety
/// `block` is null or a live block from [`malloc`](crate::vendor::malloc).
#[inline(always)]
pub unsafe fn vendor_free(block: *mut u8) {
    // SAFETY: the caller's contract.
    unsafe { nvptx::free(block.cast()) }
}
