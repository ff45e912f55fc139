//! The `#[kernel]` attribute. Use it through `slabheap-device`, which re-exports it.

mod expand;
mod parse;

use proc_macro::TokenStream;

/// Makes a function a kernel that the host can launch.
///
/// ```text
/// #[kernel]
/// pub unsafe fn number(out: *mut u64) {
///     unsafe { *out.add(thread::index() as usize) = thread::index() };
/// }
/// ```
///
/// The name becomes a constant, here a `Signature<(*mut u64,)>`, by which the host finds the
/// kernel and checks the arguments of a launch. In the images that `slabheap-build` compiles, the
/// function is also exported under that name, which must therefore be unique across modules.
///
/// A kernel returns nothing, is not generic, and takes `Copy` values and raw pointers. It takes no
/// references: every thread gets the same arguments, so they would alias.
///
/// `#[kernel(max_registers = 32)]` limits the registers of each thread on NVIDIA GPUs, which lets
/// more threads be resident at the risk of spills.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    parse::Kernel::parse(options.into(), function.into())
        .map_or_else(syn::Error::into_compile_error, expand::expand)
        .into()
}
