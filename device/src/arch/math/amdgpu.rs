//! AMD's approximations.

use core::f32::consts::TAU;

// SAFETY: the signatures are LLVM's.
unsafe extern "C" {
    #[link_name = "llvm.amdgcn.rcp.f32"]
    pub safe fn recip(value: f32) -> f32;
    #[link_name = "llvm.amdgcn.sqrt.f32"]
    pub safe fn sqrt(value: f32) -> f32;
    #[link_name = "llvm.amdgcn.rsq.f32"]
    pub safe fn rsqrt(value: f32) -> f32;
    #[link_name = "llvm.amdgcn.exp2.f32"]
    pub safe fn exp2(value: f32) -> f32;
    #[link_name = "llvm.amdgcn.log.f32"]
    pub safe fn log2(value: f32) -> f32;
    #[link_name = "llvm.amdgcn.sin.f32"]
    safe fn sin_of_turns(value: f32) -> f32;
    #[link_name = "llvm.amdgcn.cos.f32"]
    safe fn cos_of_turns(value: f32) -> f32;
}

#[inline(always)]
pub fn sin(radians: f32) -> f32 {
    sin_of_turns(radians * TAU.recip())
}

#[inline(always)]
pub fn cos(radians: f32) -> f32 {
    cos_of_turns(radians * TAU.recip())
}
