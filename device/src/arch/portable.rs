//! Plain Rust for what only NVIDIA has a special instruction or service for.

use super::{Order, Update};

pub type Mask = u64;

pub const CHECKS_MASKS: bool = false;
pub const ORDERS_BY_DEPENDENCE: bool = false;

#[inline(always)]
pub fn lanes_below() -> Mask {
    (1 << super::lane()) - 1
}

#[inline(always)]
pub fn peers(lanes: Mask, key: u32) -> Mask {
    super::peers64(lanes, key.into())
}

#[inline(always)]
pub fn opaque<T>(value: T) -> T {
    value
}

pub use {opaque as opaque_mask, opaque as opaque_pointer};

#[inline(always)]
pub unsafe fn prefetch(_address: *const u8) {}

#[inline(always)]
pub fn divide_small(dividend: u32, divisor: u32) -> u32 {
    dividend / divisor.max(1)
}

#[inline(always)]
pub unsafe fn update(address: *mut u64, update: Update, operand: u64, order: Order) {
    let order = if order.releases() {
        Order::Release
    } else {
        Order::Relaxed
    };
    // SAFETY: the caller's contract.
    unsafe { super::fetch_update(address, update, operand, order) };
}

/// Gives null: this target has no allocator of its own.
///
/// # Safety
/// None on this target.
pub unsafe fn vendor_malloc(_size: usize) -> *mut u8 {
    core::ptr::null_mut()
}

/// Does nothing.
///
/// # Safety
/// `block` is null or a live block from [`malloc`](crate::vendor::malloc).
pub unsafe fn vendor_free(_block: *mut u8) {}
