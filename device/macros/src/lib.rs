//! The `#[kernel]` and `#[kernel_test]` attributes, which `slabheap-device` re-exports.

mod expand;
mod features;
mod parse;
mod test;

use proc_macro::TokenStream;

/// Makes a function a kernel that the host can launch.
///
/// ```text
/// #[kernel]
/// pub fn number(out: Out<u64>) {
///     for (i, number) in out {
///         *number = i as u64;
///     }
/// }
/// ```
///
/// The name becomes a constant, here a `Signature<(OutSpan<u64>,)>`, by which the host finds the
/// kernel and checks the arguments of a launch. In the images that `slabheap-build` compiles, the
/// function is also exported under that name, which must therefore be unique across modules.
///
/// A kernel returns nothing. It takes `Copy` values, raw pointers, shared references, and the
/// outputs and shared memory of `slabheap_device::parameter`. A launch passes `&T` as `*const T` and
/// `&[T]` as a `Span<T>`. There is no `&mut`, since every thread gets the same arguments. The
/// parameters take at most 4,096 bytes in all.
///
/// A generic kernel lists its types, as in `#[kernel(types(f32, f64))]`, or tuples of them if it has
/// several type parameters. The host names one of them as `kernel.of::<f32>()`.
///
/// `#[kernel(max_registers = 32)]` limits the registers of each thread on NVIDIA GPUs, which lets
/// more threads be resident at the risk of spills.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    parse::Kernel::parse(options.into(), function.into())
        .map_or_else(syn::Error::into_compile_error, expand::expand)
        .into()
}

/// Makes a function a unit test that `cargo test` runs as a kernel, on a checked heap of its own.
///
/// ```text
/// #[kernel_test(blocks = 2, threads = 64)]
/// fn a_vec_grows() {
///     let numbers: Vec<u64> = (0..thread::index()).collect();
///     assert_eq!(numbers.len() as u64, thread::index());
/// }
/// ```
///
/// The options are `blocks` and `threads`, each 1 by default, and the `heap`'s bytes, 16 MiB by
/// default. `#[should_panic]` and `#[ignore]` work as usual.
///
/// The crate needs `slabheap-test` among its dev-dependencies. The test must not be under
/// `#[cfg(test)]`, which is not set when device code is compiled. Other builds leave it out.
#[proc_macro_attribute]
pub fn kernel_test(options: TokenStream, function: TokenStream) -> TokenStream {
    test::expand(options.into(), function.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// The features of the crate that is being compiled, as one string with commas between them.
#[doc(hidden)]
#[proc_macro]
pub fn enabled_features(_: TokenStream) -> TokenStream {
    quote::ToTokens::into_token_stream(features::enabled()).into()
}
