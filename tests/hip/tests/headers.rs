//! Compares the host crate's table with bindings that were generated from the vendors' headers.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;

use cubecl_hip_sys as hip;
use cudarc::driver::sys as cuda;

type Status = c_int;
type Handle = *mut c_void;

/// What matters of a parameter to a call: its size, and that of what it points to.
#[derive(Clone, Copy, Debug)]
struct Shape {
    size: usize,
    target: Option<usize>,
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size && self.target.zip(other.target).is_none_or(|(a, b)| a == b)
    }
}

trait Parameter: Sized {
    const TARGET: Option<usize> = None;
    const SHAPE: Shape = Shape {
        size: size_of::<Self>(),
        target: Self::TARGET,
    };
}

impl<T> Parameter for *mut T {
    // `void` and the opaque types have at most one byte.
    const TARGET: Option<usize> = if size_of::<T>() > 1 {
        Some(size_of::<T>())
    } else {
        None
    };
}

impl<T> Parameter for *const T {
    const TARGET: Option<usize> = <*mut T>::TARGET;
}

macro_rules! values {
    ($($type:ty),*) => { $(impl Parameter for $type {})* };
}
values! {
    u8, i32, u32, u64, usize, cuda::CUresult, cuda::CUdevice_attribute, cuda::CUlimit,
    cuda::CUstreamCaptureMode, cuda::CUfunction_attribute, cuda::CUmemPool_attribute,
    cuda::CUmem_advise, cuda::CUmem_range_attribute
}

/// The shapes of a function's result and parameters.
trait Signature: Sized {
    fn shapes(self) -> Vec<Shape>;
}

macro_rules! signatures {
    ($($R:ident $($P:ident)*)?) => {$(
        impl<$R: Parameter, $($P: Parameter),*> Signature for unsafe fn($($P),*) -> $R {
            fn shapes(self) -> Vec<Shape> { vec![$R::SHAPE, $($P::SHAPE),*] }
        }
        impl<$R: Parameter, $($P: Parameter),*> Signature for unsafe extern "C" fn($($P),*) -> $R {
            fn shapes(self) -> Vec<Shape> { vec![$R::SHAPE, $($P::SHAPE),*] }
        }
        signatures!($($P)*);
    )?};
}
signatures!(A B C D E F G H I J K L);

macro_rules! inferred {
    ($type:ty) => {
        _
    };
}

/// Makes a test of each group of calls.
macro_rules! calls {
    (#[$doc:meta] $Calls:ident: $($field:ident = $($cuda:ident)? | $($hip:ident)? ($($parameter:ty),*);)*) => {
        #[test]
        #[allow(non_snake_case)]
        fn $Calls() {
            use crate::{Parameter, Signature};
            $(
                let ours = [Status::SHAPE, $(<$parameter>::SHAPE),*];
                calls!(@compare ours, [$(crate::cuda::$cuda)?] as unsafe fn($(inferred!($parameter)),*) -> _);
                calls!(@compare ours, [$(crate::hip::$hip)?] as unsafe extern "C" fn($(inferred!($parameter)),*) -> _);
            )*
        }
    };
    (@compare $ours:ident, [$($theirs:path)?] as $pointer:ty) => {
        $(assert_eq!(($theirs as $pointer).shapes(), $ours, stringify!($theirs));)?
    };
}

macro_rules! numbers {
    ($($name:ident: $type:ty = $value:literal, $($cuda:ident)::* | $($hip:ident)?;)*) => {
        #[test]
        fn numbers() {$(
            let ours: $type = $value;
            numbers!(@compare $name, ours, cuda $($cuda)*);
            numbers!(@compare $name, ours, hip $($hip)?);
        )*}
    };
    (@compare $name:ident, $ours:ident, $vendor:ident) => {};
    (@compare $name:ident, $ours:ident, $($path:ident)*) => {
        assert_eq!(crate::$($path)::* as i64, i64::from($ours), stringify!($name));
    };
}

#[allow(dead_code)]
#[path = "../../../host/src/driver/gpu/table.rs"]
mod table;

macro_rules! same_layout {
    ($Ours:ty, $Theirs:ty: $($ours:ident = $($theirs:ident).+),*) => {
        assert_eq!(size_of::<$Ours>(), size_of::<$Theirs>(), stringify!($Theirs));
        assert_eq!(align_of::<$Ours>(), align_of::<$Theirs>(), stringify!($Theirs));
        $(assert_eq!(offset_of!($Ours, $ours), offset_of!($Theirs, $($theirs).+), stringify!($ours));)*
    };
}

#[test]
fn structures() {
    same_layout!(table::PoolProperties, cuda::CUmemPoolProps:
        allocation_type = allocType, handle_types = handleTypes,
        location_type = location.type_, location_id = location.id);
    same_layout!(table::PoolProperties, hip::hipMemPoolProps:
        allocation_type = allocType, handle_types = handleTypes,
        location_type = location.type_, location_id = location.id);
    same_layout!(table::MemoryProperties, cuda::CUmemAllocationProp:
        allocation_type = type_, handle_types = requestedHandleTypes,
        location_type = location.type_, location_id = location.id);
    same_layout!(table::MemoryProperties, hip::hipMemAllocationProp:
        allocation_type = type_, location_type = location.type_, location_id = location.id);
    same_layout!(table::AccessDescription, cuda::CUmemAccessDesc:
        location_type = location.type_, location_id = location.id, flags = flags);
    same_layout!(table::AccessDescription, hip::hipMemAccessDesc:
        location_type = location.type_, location_id = location.id, flags = flags);
    same_layout!(table::HipPointerAttributes, hip::hipPointerAttribute_t:
        memory_type = type_, device = device, on_device = devicePointer, on_host = hostPointer,
        is_managed = isManaged);
    same_layout!(table::HipDeviceProperties, hip::hipDeviceProp_tR0600: architecture = gcnArchName);
}
