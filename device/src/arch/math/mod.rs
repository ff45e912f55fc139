//! The float operations that GPUs have instructions for.

#[cfg_attr(target_arch = "nvptx64", path = "nvptx.rs")]
#[cfg_attr(target_arch = "amdgpu", path = "amdgpu.rs")]
#[cfg_attr(
    not(any(target_arch = "nvptx64", target_arch = "amdgpu")),
    path = "cpu.rs"
)]
pub mod approximate;

/// Each operation has LLVM's intrinsics for the two widths, and `libm`'s function for the CPU.
macro_rules! exact {
    ($($name:ident($($arg:ident),*) = $single:ident $double:ident | $library:ident;)*) => {
        /// Operations that IEEE 754 defines to the last bit.
        pub trait Exact: Sized {$(
            fn $name(self, $($arg: Self),*) -> Self;
        )*}

        exact!(@for f32: $($name($($arg),*) = $single | $library;)*);
        exact!(@for f64: $($name($($arg),*) = $double | $library;)*);
    };
    (@for $float:ident: $($name:ident($($arg:ident),*) = $intrinsic:ident | $library:ident;)*) => {
        impl Exact for $float {$(
            #[inline(always)]
            fn $name(self, $($arg: Self),*) -> Self {
                cfg_select! {
                    any(target_arch = "nvptx64", target_arch = "amdgpu") => {
                        core::intrinsics::$intrinsic(self, $($arg),*)
                    }
                    _ => libm::Libm::<$float>::$library(self, $($arg),*),
                }
            }
        )*}
    };
}

exact! {
    exact_sqrt() = sqrtf32 sqrtf64 | sqrt;
    exact_fma(factor, addend) = fmaf32 fmaf64 | fma;
    exact_floor() = floorf32 floorf64 | floor;
    exact_ceil() = ceilf32 ceilf64 | ceil;
    exact_trunc() = truncf32 truncf64 | trunc;
    exact_round_ties_even() = round_ties_even_f32 round_ties_even_f64 | rint;
}
