//! A number or a pointer that threads share, in any memory.

use core::cell::UnsafeCell;
use core::sync::atomic as core_atomic;
use core::{fmt, ptr};

use bytemuck::{Pod, Zeroable};

use crate::arch::{self, Bits, Operation, Order};

/// A value that an [`Atomic`] can hold: an integer or a float of 32 or 64 bits, or a pointer.
pub trait Scalar: Copy + Encoded {}

/// Private, so that nobody can add a scalar.
pub trait Encoded {
    /// Of the same size and alignment.
    type Bits: Bits;

    fn encode(self) -> Self::Bits;
    fn decode(bits: Self::Bits) -> Self;
}

/// A [`Scalar`] that threads update together, in global or shared memory.
///
/// It has device scope. Each operation is one instruction where the GPU has one, and otherwise a
/// loop of compare-exchanges. A launch passes `&mut buffer` for a parameter of `&[Atomic<T>]`.
///
/// ```
/// use slabheap_device::prelude::*;
///
/// #[kernel]
/// pub fn histogram(bytes: &[u8], counts: &[Atomic<u32>]) {
///     for i in thread::share(bytes.len()) {
///         counts[usize::from(bytes[i])].fetch_add(1, Order::Relaxed);
///     }
/// }
/// ```
#[repr(transparent)]
#[derive(Default)]
pub struct Atomic<T: Scalar>(UnsafeCell<T>);

// SAFETY: every shared access is atomic, and only unsafe code can follow a pointer.
unsafe impl<T: Scalar> Sync for Atomic<T> {}
// SAFETY: as above.
unsafe impl<T: Scalar> Send for Atomic<T> {}
// SAFETY: zero is a number, and null a pointer.
unsafe impl<T: Scalar> Zeroable for Atomic<T> {}

impl<T: Scalar> Atomic<T> {
    /// One that holds `value`.
    #[inline(always)]
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// The one at `address`.
    ///
    /// # Safety
    /// During `'a` the value there is aligned and initialised, and is accessed atomically or not at
    /// all.
    #[inline(always)]
    pub const unsafe fn from_ptr<'a>(address: *mut T) -> &'a Self {
        // SAFETY: the caller's contract, and the two types lie alike.
        unsafe { &*address.cast() }
    }

    /// Where the value is.
    #[inline(always)]
    pub const fn as_ptr(&self) -> *mut T {
        self.0.get()
    }

    /// The value, which nobody else can reach meanwhile.
    #[inline(always)]
    pub const fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    /// The value.
    #[inline(always)]
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }

    #[inline(always)]
    fn perform(&self, operation: Operation, operands: [T::Bits; 2], order: Order) -> T::Bits {
        // SAFETY: the cell holds aligned bits of this width, and all shared access comes here.
        unsafe { arch::atomic(self.as_ptr().cast(), operation, operands, order) }
    }

    #[inline(always)]
    fn apply(&self, operation: Operation, operand: T, order: Order) -> T {
        T::decode(self.perform(operation, [operand.encode(); 2], order))
    }

    /// Reads it. A read can acquire, but not release.
    #[inline(always)]
    pub fn load(&self, order: Order) -> T {
        T::decode(self.perform(Operation::Load, Zeroable::zeroed(), order))
    }

    /// Writes it. A write can release, but not acquire.
    #[inline(always)]
    pub fn store(&self, value: T, order: Order) {
        self.apply(Operation::Store, value, order);
    }

    /// Writes `value`, and returns what it held.
    #[inline(always)]
    pub fn swap(&self, value: T, order: Order) -> T {
        self.apply(Operation::Swap, value, order)
    }

    /// Writes `new` if it has the bits of `expected`. Returns what it held, as `Ok` if it wrote.
    #[inline(always)]
    pub fn compare_exchange(&self, expected: T, new: T, order: Order) -> Result<T, T> {
        let operands = [new.encode(), expected.encode()];
        match self.perform(Operation::CompareExchange, operands, order) {
            old if old == operands[1] => Ok(expected),
            old => Err(T::decode(old)),
        }
    }

    /// Replaces the value by what `change` makes of it, trying again until no other thread has come
    /// between. Returns the old value, as `Err` if `change` gave `None`.
    #[inline]
    pub fn try_update(&self, order: Order, mut change: impl FnMut(T) -> Option<T>) -> Result<T, T> {
        let mut old = self.load(order);
        while let Some(new) = change(old) {
            match self.compare_exchange(old, new, order) {
                Ok(old) => return Ok(old),
                Err(found) => old = found,
            }
        }
        Err(old)
    }
}

impl<T: Scalar + fmt::Debug> fmt::Debug for Atomic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load(Order::Relaxed).fmt(f)
    }
}

macro_rules! updates {
    ($type:ty: $($(#[$doc:meta])* $name:ident = $operation:ident($operand:expr);)*) => {
        impl Atomic<$type> {$(
            $(#[$doc])*
            /// Returns the old value.
            #[inline(always)]
            pub fn $name(&self, value: $type, order: Order) -> $type {
                self.apply(Operation::$operation, $operand(value), order)
            }
        )*}
    };
}

macro_rules! numbers {
    ($($kind:ident $type:ident in $bits:ident: $min:ident $max:ident;)*) => {$(
        impl Scalar for $type {}

        impl Encoded for $type {
            type Bits = $bits;

            #[inline(always)]
            fn encode(self) -> $bits {
                bytemuck::must_cast(self)
            }

            #[inline(always)]
            fn decode(bits: $bits) -> Self {
                bytemuck::must_cast(bits)
            }
        }

        updates! { $type:
            /// Keeps the lesser of the two, by the type's own `min`.
            fetch_min = $min($type::from);
            /// Keeps the greater of the two, by the type's own `max`.
            fetch_max = $max($type::from);
        }
        numbers!($kind $type);
    )*};
    (integer $type:ident) => {
        updates! { $type:
            /// Adds, wrapping.
            fetch_add = Add($type::from);
            /// Subtracts, wrapping.
            fetch_sub = Add($type::wrapping_neg);
            /// Bitwise and.
            fetch_and = And($type::from);
            /// Bitwise or.
            fetch_or = Or($type::from);
            /// Bitwise exclusive or.
            fetch_xor = Xor($type::from);
        }
    };
    (float $type:ident) => {
        updates! { $type:
            /// Adds. For `f32`, a GPU's instruction may take subnormal numbers as zero.
            fetch_add = FloatAdd($type::from);
            /// Subtracts, as [`fetch_add`](Self::fetch_add) adds.
            fetch_sub = FloatAdd(core::ops::Neg::neg);
        }
    };
}

numbers! {
    integer u32 in u32: Min Max;
    integer u64 in u64: Min Max;
    integer usize in u64: Min Max;
    integer i32 in u32: SignedMin SignedMax;
    integer i64 in u64: SignedMin SignedMax;
    integer isize in u64: SignedMin SignedMax;
    float f32 in u32: FloatMin FloatMax;
    float f64 in u64: FloatMin FloatMax;
}

impl<T> Scalar for *mut T {}

impl<T> Encoded for *mut T {
    type Bits = u64;

    #[inline(always)]
    fn encode(self) -> u64 {
        self.expose_provenance() as u64
    }

    #[inline(always)]
    fn decode(bits: u64) -> Self {
        ptr::with_exposed_provenance_mut(bits as usize)
    }
}

/// A type as which a kernel can share the elements of a buffer, and still change them: an
/// [`Atomic`] number, one of `core`'s atomic integers, or an array of those.
///
/// # Safety
/// It lies in memory as its `Value` does, and holds any bits that the value can.
pub unsafe trait AtomicCell: Sync {
    /// The buffer's element.
    type Value: Pod;
}

// SAFETY: it is a transparent wrapper.
unsafe impl<T: Scalar + Pod> AtomicCell for Atomic<T> {
    type Value = T;
}

// SAFETY: as for each element.
unsafe impl<A: AtomicCell, const N: usize> AtomicCell for [A; N]
where
    [A::Value; N]: Pod,
{
    type Value = [A::Value; N];
}

macro_rules! core_cells {
    ($($cell:ident $value:ident)*) => {$(
        // SAFETY: `core` promises the size, and on 64-bit targets the alignment is the same too.
        unsafe impl AtomicCell for core_atomic::$cell {
            type Value = $value;
        }
    )*};
}

core_cells!(AtomicU32 u32 AtomicI32 i32 AtomicU64 u64 AtomicI64 i64 AtomicUsize usize AtomicIsize isize);
