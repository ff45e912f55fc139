//! AMD, in waves of 32 or 64 lanes that run in lockstep.
//!
//! Rust has no inline assembly, scopes or local data share for this target. The functions named
//! `slabheap_*` are LLVM IR, which the builder links in.

use core::arch::amdgpu;
use core::sync::atomic::{self, Ordering};

use super::Dim3;
use super::Mask;
use super::{Order, Update};

// SAFETY: the signatures are those of the builder's IR, and LLVM's.
unsafe extern "C" {
    safe fn slabheap_has_chiplets() -> bool;
    pub safe fn slabheap_block_mailbox() -> *mut u64;
    safe fn slabheap_block_acquire();
    safe fn slabheap_block_release();

    // Of agent scope. The accesses are relaxed.
    safe fn slabheap_acquire();
    safe fn slabheap_release();
    fn slabheap_load(word: *mut u64) -> u64;
    fn slabheap_store(word: *mut u64, value: u64);
    fn slabheap_compare_exchange(word: *mut u64, expected: u64, new: u64) -> u64;
    fn slabheap_xchg(word: *mut u64, operand: u64) -> u64;
    fn slabheap_add(word: *mut u64, operand: u64) -> u64;
    fn slabheap_and(word: *mut u64, operand: u64) -> u64;
    fn slabheap_or(word: *mut u64, operand: u64) -> u64;
    fn slabheap_umin(word: *mut u64, operand: u64) -> u64;
    fn slabheap_umax(word: *mut u64, operand: u64) -> u64;

    #[link_name = "llvm.amdgcn.s.getreg"]
    safe fn hardware_register(field: u32) -> u32;
    #[link_name = "llvm.readcyclecounter"]
    safe fn cycles() -> u64;
    #[link_name = "llvm.readsteadycounter"]
    safe fn ticks_at_100_mhz() -> u64;
}

const HW_ID: u32 = 4;
const XCC_ID: u32 = 20;
const HW_ID1: u32 = 23;

/// `BITS` bits of a hardware register, from bit `FIRST` up.
#[inline(always)]
fn field<const REGISTER: u32, const FIRST: u32, const BITS: u32>() -> u32 {
    hardware_register(const { REGISTER | FIRST << 6 | (BITS - 1) << 11 })
}

/// The builder gives RDNA waves of 32 lanes, and all else has 64.
#[inline(always)]
fn is_rdna() -> bool {
    warp_width() == 32
}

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

/// The wave's slot in its SIMD, above the SIMD's number.
#[inline(always)]
pub fn warp_slot() -> u32 {
    if is_rdna() {
        field::<HW_ID1, 0, 5>() << 2 | field::<HW_ID1, 8, 2>()
    } else {
        field::<HW_ID, 0, 4>() << 2 | field::<HW_ID, 4, 2>()
    }
}

/// The id of the compute unit, or of RDNA's pair of them. Ids have gaps.
#[inline(always)]
pub fn multiprocessor() -> u32 {
    // The unit's number in its engine has the most unused values, so it goes on top. The chiplet
    // goes at the bottom, where a heap with few shards still keeps chiplets apart.
    if is_rdna() {
        field::<HW_ID1, 10, 4>() << 4 | field::<HW_ID1, 18, 3>() << 1 | field::<HW_ID1, 16, 1>()
    } else if slabheap_has_chiplets() {
        field::<HW_ID, 8, 4>() << 5 | field::<HW_ID, 13, 2>() << 3 | field::<XCC_ID, 0, 3>()
    } else {
        field::<HW_ID, 8, 4>() << 3 | field::<HW_ID, 13, 3>()
    }
}

/// A count that grows about as fast as the compute unit's clock.
#[inline(always)]
pub fn clock() -> u64 {
    // RDNA 3's own cycle counter has 20 bits.
    if is_rdna() {
        ticks_at_100_mhz().wrapping_mul(25)
    } else {
        cycles()
    }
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
    slabheap_block_release();
    amdgpu::s_barrier();
    slabheap_block_acquire();
}

#[inline(always)]
pub fn block_broadcast(sends: bool, value: u64) -> u64 {
    let mailbox = slabheap_block_mailbox();
    if sends {
        // SAFETY: one thread sends, and the second barrier of the last call ended all reading.
        unsafe { mailbox.write(value) };
    }
    sync_threads();
    // SAFETY: the barriers keep writes away.
    let received = unsafe { mailbox.read() };
    sync_threads();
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

/// Makes a relaxed access between the fences that `order` asks for, as the hardware does anyway.
#[inline(always)]
fn ordered<T>(order: Order, access: impl FnOnce() -> T) -> T {
    if order.releases() {
        slabheap_release();
    }
    let result = access();
    if order.acquires() {
        slabheap_acquire();
    }
    result
}

#[inline(always)]
pub unsafe fn load(address: *mut u64, order: Order) -> u64 {
    // SAFETY: the caller passes a valid word.
    ordered(order, || unsafe { slabheap_load(address) })
}

#[inline(always)]
pub unsafe fn store(address: *mut u64, value: u64, order: Order) {
    // SAFETY: as for `load`.
    ordered(order, || unsafe { slabheap_store(address, value) });
}

#[inline(always)]
pub unsafe fn fetch_update(address: *mut u64, update: Update, operand: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    ordered(
        order,
        #[inline(always)]
        || unsafe {
            match update {
                Update::Swap => slabheap_xchg(address, operand),
                Update::Add => slabheap_add(address, operand),
                Update::And => slabheap_and(address, operand),
                Update::Or => slabheap_or(address, operand),
                Update::Min => slabheap_umin(address, operand),
                Update::Max => slabheap_umax(address, operand),
            }
        },
    )
}

#[inline(always)]
pub unsafe fn compare_exchange(address: *mut u64, expected: u64, new: u64, order: Order) -> u64 {
    // SAFETY: as for `load`.
    ordered(order, || unsafe {
        slabheap_compare_exchange(address, expected, new)
    })
}

#[inline(always)]
pub fn fence() {
    ordered(Order::AcqRel, || ());
}
