//! NVIDIA's approximations.

macro_rules! instructions {
    ($($name:ident = $instruction:literal;)*) => {$(
        #[inline(always)]
        pub fn $name(mut value: f32) -> f32 {
            // SAFETY: it only computes.
            unsafe {
                core::arch::asm!(
                    concat!($instruction, ".approx.ftz.f32 {0}, {0};"),
                    inout(reg32) value,
                    options(pure, nomem, nostack),
                );
            }
            value
        }
    )*};
}

instructions! {
    recip = "rcp";
    sqrt = "sqrt";
    rsqrt = "rsqrt";
    exp2 = "ex2";
    log2 = "lg2";
    sin = "sin";
    cos = "cos";
}
