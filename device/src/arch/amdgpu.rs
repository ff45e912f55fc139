//! AMD, in waves of 32 or 64 lanes that run in lockstep.
//!
//! Rust has neither inline assembly nor scoped atomics for this target, so atomics are `core`'s,
//! whose system scope includes the device.

use core::arch::amdgpu;
use core::sync::atomic::{self, AtomicU64, Ordering};

use super::Mask;
use crate::atomic::{Order, Update};
use crate::{Dim3, thread};

/// The start of HSA's `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
struct Dispatch {
    header: [u16; 2],
    block: [u16; 4],
    /// In threads, not blocks.
    grid: [u32; 3],
}

#[inline(always)]
fn dispatch() -> &'static Dispatch {
    // SAFETY: the packet is valid and constant while its kernel runs.
    unsafe { &*core::intrinsics::gpu::amdgpu_dispatch_ptr().cast() }
}

/// The thread's position in its block.
#[inline(always)]
pub fn thread_idx() -> Dim3 {
    (
        amdgpu::workitem_id_x(),
        amdgpu::workitem_id_y(),
        amdgpu::workitem_id_z(),
    )
        .into()
}

/// The block's position in the grid.
#[inline(always)]
pub fn block_idx() -> Dim3 {
    (
        amdgpu::workgroup_id_x(),
        amdgpu::workgroup_id_y(),
        amdgpu::workgroup_id_z(),
    )
        .into()
}

/// The extent of a block.
#[inline(always)]
pub fn block_dim() -> Dim3 {
    let [x, y, z, _] = dispatch().block;
    Dim3 {
        x: x.into(),
        y: y.into(),
        z: z.into(),
    }
}

/// The extent of the grid, in blocks.
#[inline(always)]
pub fn grid_dim() -> Dim3 {
    let ([x, y, z], block) = (dispatch().grid, block_dim());
    Dim3 {
        x: x / block.x.max(1),
        y: y / block.y.max(1),
        z: z / block.z.max(1),
    }
}

#[inline(always)]
pub fn warp_width() -> u32 {
    amdgpu::wavefrontsize()
}

#[inline(always)]
pub fn lane() -> u32 {
    amdgpu::mbcnt_hi(u32::MAX, amdgpu::mbcnt_lo(u32::MAX, 0))
}

#[inline(always)]
pub fn warp_slot() -> u32 {
    thread::index_in_block() / warp_width()
}

/// A number that tells concurrent blocks apart. It stands in for the compute unit's id.
#[inline(always)]
pub fn multiprocessor() -> u32 {
    thread::block_index() as u32 % 256
}

/// The compute unit's cycle count.
#[inline(always)]
pub fn clock() -> u64 {
    // SAFETY: the signature is LLVM's.
    unsafe extern "C" {
        #[link_name = "llvm.readcyclecounter"]
        safe fn cycles() -> u64;
    }
    cycles()
}

#[inline(always)]
pub fn active() -> Mask {
    amdgpu::ballot(true)
}

#[inline(always)]
pub fn sync_warp(_: Mask) {
    atomic::compiler_fence(Ordering::AcqRel);
    amdgpu::wave_barrier();
}

#[inline(always)]
pub fn ballot(lanes: Mask, vote: bool) -> Mask {
    amdgpu::ballot(vote) & lanes
}

#[inline(always)]
pub fn shuffle(_: Mask, value: u32, lane: u32) -> u32 {
    // SAFETY: any lane may be named; an inactive one gives 0.
    unsafe { amdgpu::ds_bpermute(lane.wrapping_mul(4), value) }
}

/// There is no instruction for it, so this takes one turn per distinct key.
#[inline(always)]
pub fn peers64(lanes: Mask, key: u64) -> Mask {
    let (mut left, mut mine) = (active(), 0);
    while left != 0 {
        // SAFETY: `left` is the same in all lanes, and holds only active ones.
        let same = key == unsafe { amdgpu::readlane_u64(key, left.trailing_zeros()) };
        let group = amdgpu::ballot(same);
        if same {
            mine = group;
        }
        left &= !group;
    }
    mine & lanes
}

#[inline(always)]
pub fn sync_threads() {
    atomic::fence(Ordering::Release);
    amdgpu::s_barrier();
    atomic::fence(Ordering::Acquire);
}

/// Rust cannot declare local data share memory, so a block borrows a mailbox in global memory.
/// There are more of them than resident blocks.
#[inline(always)]
pub fn block_broadcast(sends: bool, value: u64) -> u64 {
    struct Mailbox {
        launch: AtomicU64,
        /// The block's index plus one.
        block: AtomicU64,
        value: AtomicU64,
    }
    const COUNT: usize = 1 << 14;
    static MAILBOXES: [Mailbox; COUNT] = [const {
        Mailbox {
            launch: AtomicU64::new(0),
            block: AtomicU64::new(0),
            value: AtomicU64::new(0),
        }
    }; COUNT];

    use Ordering::{Acquire, Relaxed, Release};
    let (launch, block) = (
        core::ptr::from_ref(dispatch()) as u64,
        thread::block_index() + 1,
    );
    let probe = |accept: &mut dyn FnMut(&Mailbox) -> bool| {
        let mut index = block as usize;
        while !accept(&MAILBOXES[index % COUNT]) {
            index += 1;
        }
        &MAILBOXES[index % COUNT]
    };
    if sends {
        let mailbox = probe(&mut |m| {
            m.launch
                .compare_exchange(0, launch, Acquire, Relaxed)
                .is_ok()
        });
        mailbox.value.store(value, Relaxed);
        mailbox.block.store(block, Relaxed);
    }
    sync_threads();
    // Of two readings of `launch`, one would miss a change of owner between them.
    let mailbox = probe(&mut |m| {
        let ours = || m.launch.load(Acquire) == launch;
        ours() && m.block.load(Acquire) == block && ours()
    });
    let received = mailbox.value.load(Relaxed);
    sync_threads();
    if sends {
        mailbox.block.store(0, Relaxed);
        mailbox.launch.store(0, Release);
    }
    received
}

#[inline(always)]
pub fn spin() {
    amdgpu::s_sleep::<1>();
}

#[inline(always)]
pub fn sleep() {
    amdgpu::s_sleep::<16>();
}

#[inline(always)]
const fn ordering(acquires: bool, releases: bool) -> Ordering {
    match (acquires, releases) {
        (false, false) => Ordering::Relaxed,
        (true, false) => Ordering::Acquire,
        (false, true) => Ordering::Release,
        (true, true) => Ordering::AcqRel,
    }
}

#[inline(always)]
pub unsafe fn load(address: *mut u64, order: Order) -> u64 {
    // SAFETY: the caller passes a valid word.
    unsafe { AtomicU64::from_ptr(address) }.load(ordering(order.acquires(), false))
}

#[inline(always)]
pub unsafe fn store(address: *mut u64, value: u64, order: Order) {
    // SAFETY: as for `load`.
    unsafe { AtomicU64::from_ptr(address) }.store(value, ordering(false, order.releases()));
}

#[inline(always)]
pub unsafe fn fetch_update(address: *mut u64, update: Update, operand: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    let word = unsafe { AtomicU64::from_ptr(address) };
    let order = ordering(order.acquires(), order.releases());
    match update {
        Update::Swap => word.swap(operand, order),
        Update::Add => word.fetch_add(operand, order),
        Update::And => word.fetch_and(operand, order),
        Update::Or => word.fetch_or(operand, order),
        Update::Min => word.fetch_min(operand, order),
        Update::Max => word.fetch_max(operand, order),
    }
}

#[inline(always)]
pub unsafe fn compare_exchange(address: *mut u64, expected: u64, new: u64, order: Order) -> u64 {
    let success = ordering(order.acquires(), order.releases());
    let failure = ordering(order.acquires(), false);
    // SAFETY: as for `load`.
    let word = unsafe { AtomicU64::from_ptr(address) };
    word.compare_exchange(expected, new, success, failure)
        .unwrap_or_else(|found| found)
}

#[inline(always)]
pub fn fence() {
    atomic::fence(Ordering::AcqRel);
}

#[cfg(slabheap_image)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::intrinsics::abort()
}
