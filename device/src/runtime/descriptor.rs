//! What an image records of each kernel, and of its stack, for the builder and the host.
//!
//! A kernel crate is compiled twice: into the image, and into the program for its signatures. Each
//! side describes the parameters as it sees them, and the host compares the two.

use core::ffi::c_void;
use core::fmt;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::atomic::{self, Atomic};
use crate::parameter::upkeep::Element;
use crate::parameter::{ChunkSpan, OutSpan, SharedSpan, VecSpan};
use crate::{Arena, Heap, RawVec, Span, StoredVec};

/// An image exports a kernel's [`Descriptor`] under this, followed by the kernel's name.
pub const DESCRIPTOR_PREFIX: &str = "slabheap_descriptor_";
/// The same for a function that takes the address of each argument, and runs the kernel.
pub const BODY_PREFIX: &str = "slabheap_kernel_";
/// The names of the kernels by which the host keeps a buffer of `Vec`s start with this.
pub const UPKEEP_PREFIX: &str = "slabheap_vecs_";
/// The symbol of a GPU image's [`Stack`].
pub const STACK_SYMBOL: &str = "slabheap_stack";
/// The function that ends a thread whose stack is about to overflow. It takes [`Stack::limit`].
pub const OVERFLOW_SYMBOL: &str = "slabheap_stack_overflow";
/// The most bytes that CUDA and HIP take for a kernel's parameters.
pub const MAX_PARAMETER_BYTES: u32 = 4096;
/// The most that a launch aligns a parameter to. rustc cannot pass more on NVIDIA, nor HIP on AMD.
pub const MAX_ALIGN: u32 = 16;

/// The bytes of stack that each thread of a module needs, and has.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Stack {
    /// What it has, which the host writes. Recursive functions check it.
    pub limit: u32,
    /// What the code outside those checks needs.
    pub least: u32,
    /// That, and room for recursion as deep as `core` and `alloc` go.
    pub wanted: u32,
}

/// One kernel.
#[repr(C)]
pub struct Descriptor<const N: usize> {
    /// What does not depend on `N`.
    pub head: Head,
    /// The parameters in order.
    pub parameters: [Parameter; N],
}

/// The start of a [`Descriptor`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Head {
    /// The [`hash`] of the features of the kernel's crate.
    pub features: u32,
    /// The limit on NVIDIA GPUs, or 0.
    pub max_registers: u32,
    /// The [`safe_id`] of a safe function, or 0.
    pub safe_id: u32,
    /// 1 if it takes a buffer of `Vec`s, for which the image must keep [the host's kernels](crate::parameter::upkeep).
    pub takes_vecs: u32,
    /// How many parameters follow.
    pub parameters: u32,
}

/// How a parameter lies in memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Parameter {
    /// The value that a launch passes.
    pub value: Extent,
    /// What that points to, or zeros.
    pub pointee: Extent,
    /// The numbers that either is made of.
    pub scalar: Scalar,
}

/// A type's size and alignment.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[allow(missing_docs, reason = "in bytes")]
pub struct Extent {
    pub size: u32,
    pub align: u32,
}

/// A kind of number. Signs are left out, since they do not change the bits.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Scalar {
    bits: u16,
    is_float: u16,
}

impl Scalar {
    /// That of a type whose fields cannot be seen.
    pub const UNKNOWN: Self = Self {
        bits: 0,
        is_float: 0,
    };
}

impl Extent {
    const fn of<T>() -> Self {
        Self {
            size: size_of::<T>() as u32,
            align: align_of::<T>() as u32,
        }
    }
}

impl Parameter {
    /// A parameter of type `T`, with the constants of its [`Probe`].
    pub const fn of<T>(pointee: Extent, scalar: Scalar) -> Self {
        Self {
            value: Extent::of::<T>(),
            pointee,
            scalar,
        }
    }

    /// Whether the two lie alike, as far as can be seen.
    pub fn agrees_with(&self, other: &Self) -> bool {
        // AMD aligns `u128` to 8, which moves a field only where there is more than that number.
        let is_aligned_alike = |a: Extent, b: Extent| {
            a.align == b.align || a.size <= 16 || self.scalar != Scalar::UNKNOWN
        };
        let pairs = [(self.value, other.value), (self.pointee, other.pointee)];
        self.scalar == other.scalar
            && (pairs.into_iter()).all(|(a, b)| a.size == b.size && is_aligned_alike(a, b))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Extent { size, align } = match self.pointee.align {
            0 => self.value,
            _ => f.write_str("a pointer to ").map(|()| self.pointee)?,
        };
        match self.scalar {
            Scalar::UNKNOWN => write!(f, "{size} bytes aligned to {align}"),
            Scalar { bits, is_float: 0 } => write!(f, "{size} bytes of {bits}-bit integers"),
            Scalar { bits, .. } => write!(f, "{size} bytes of f{bits}"),
        }
    }
}

/// The bytes that a launch with these parameters passes.
pub const fn total_bytes(parameters: &[Parameter]) -> u32 {
    let (mut total, mut index) = (0_u32, 0);
    while index < parameters.len() {
        let Extent { size, align } = parameters[index].value;
        total = total.next_multiple_of(if align < MAX_ALIGN { align } else { MAX_ALIGN }) + size;
        index += 1;
    }
    total
}

/// FNV-1a.
pub const fn hash(text: &str) -> u32 {
    let (mut hash, mut index) = (0x811c_9dc5_u32, 0);
    while index < text.len() {
        hash = (hash ^ text.as_bytes()[index] as u32).wrapping_mul(0x0100_0193);
        index += 1;
    }
    hash
}

/// What tells a safe kernel from another function of its name, given its path and its signature.
pub const fn safe_id(declaration: &str) -> u32 {
    hash(declaration) | 1
}

/// Describes a concrete type. Where neither of its own constants applies, [`Opaque`]'s does.
pub struct Probe<T>(PhantomData<T>);

/// What is known of any type.
#[allow(missing_docs, reason = "the fields of `Parameter`")]
pub trait Opaque {
    const POINTEE: Extent = Extent { size: 0, align: 0 };
    const SCALAR: Scalar = Scalar::UNKNOWN;
    const IS_VECS: bool = false;
}

impl<T> Opaque for Probe<T> {}

impl<T> Probe<Span<StoredVec<T>>> {
    /// Whether it is a buffer of `Vec`s.
    pub const IS_VECS: bool = true;
}

impl<T> Probe<VecSpan<T>> {
    /// Whether it is a buffer of `Vec`s.
    pub const IS_VECS: bool = true;
}

/// A type whose layout no feature of a kernel crate can change.
pub trait Plain {
    /// What it is made of.
    const SCALAR: Scalar;
}

impl<T: Plain> Probe<T> {
    /// What it is made of.
    pub const SCALAR: Scalar = T::SCALAR;
}

macro_rules! plain {
    ($($($type:ty),* => $bits:literal $is_float:literal;)*) => {$($(
        impl Plain for $type {
            const SCALAR: Scalar = Scalar { bits: $bits, is_float: $is_float };
        }
    )*)*};
}

plain! {
    bool, i8, u8, c_void => 8 0;
    i16, u16 => 16 0;
    char, i32, u32 => 32 0;
    i64, u64, isize, usize, Arena, Heap, Element => 64 0;
    i128, u128 => 128 0;
    f32 => 32 1;
    f64 => 64 1;
}

impl<T: Plain, const N: usize> Plain for [T; N] {
    const SCALAR: Scalar = T::SCALAR;
}

impl<T: Plain + atomic::Scalar> Plain for Atomic<T> {
    const SCALAR: Scalar = T::SCALAR;
}

impl<T: Plain> Plain for StoredVec<T> {
    const SCALAR: Scalar = T::SCALAR;
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: Plain> Plain for $pointer {
            const SCALAR: Scalar = T::SCALAR;
        }

        impl<T> Probe<$pointer> {
            /// What it points to.
            pub const POINTEE: Extent = Extent::of::<T>();
        }
    )*};
}

pointers!(*const T, *mut T, Span<T>, RawVec<T>);
pointers!(OutSpan<T>, ChunkSpan<T>, VecSpan<T>, SharedSpan<T>);

/// Chooses the type in which a kernel receives a parameter, which has at most [`MAX_ALIGN`].
pub struct Carrier<const IS_OVERALIGNED: bool>;

/// What a [`Carrier`] makes of `T`.
pub trait Carry<T> {
    /// A type with the same bytes.
    type As;
}

/// `T`, aligned to at most 16 bytes.
#[repr(C, packed(16))]
pub struct Packed<T>(T);

impl<T> Carry<T> for Carrier<false> {
    type As = T;
}

impl<T> Carry<T> for Carrier<true> {
    type As = Packed<T>;
}

/// Names a type through a function's parameter, where lifetimes may be left out.
pub trait Takes {
    /// That type.
    type Type;
}

impl<T> Takes for fn(T) {
    type Type = T;
}
