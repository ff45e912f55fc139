//! Writes a kernel's signature constant and its entry points.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::Visibility;
use syn::ext::IdentExt;

use crate::parse::Kernel;

pub fn expand(kernel: Kernel) -> TokenStream {
    let Kernel {
        mut function,
        parameter_types: types,
        max_registers,
    } = kernel;

    // The constant takes the function's place, so it gets the name, visibility and documentation.
    let body = Ident::new("__slabheap_body", Span::call_site());
    let name = std::mem::replace(&mut function.sig.ident, body.clone());
    let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
    let docs: Vec<_> = function
        .attrs
        .extract_if(.., |attribute| attribute.path().is_ident("doc"))
        .collect();

    let symbol = name.unraw().to_string();
    let cpu_symbol = format!("slabheap_kernel_{symbol}");
    let indices = 0..types.len();
    let arguments: Vec<_> = indices.clone().map(|i| format_ident!("__arg{i}")).collect();

    // Rust cannot put `.maxnreg` on an entry, so the builder does when it finds this symbol.
    let register_marker = max_registers.map(|limit| {
        let marker = format!("slabheap_max_registers_{limit}_{symbol}");
        quote! {
            #[cfg(all(slabheap_image, target_arch = "nvptx64"))]
            #[unsafe(export_name = #marker)]
            static MAX_REGISTERS: u8 = 0;
        }
    });

    quote! {
        #(#docs)*
        #[allow(non_upper_case_globals, clippy::type_complexity)]
        #visibility const #name: ::slabheap_device::Signature<(#(#types,)*)> =
            ::slabheap_device::Signature::new(#symbol);

        #[allow(unexpected_cfgs, clippy::too_many_arguments)]
        const _: () = {
            #[inline(always)]
            #function

            // Every thread gets a copy of the arguments. Naming the body keeps it live on the host.
            const fn __slabheap_argument<T: ::core::marker::Copy>() {}
            #(__slabheap_argument::<#types>();)*
            let _ = #body;

            #[cfg(all(slabheap_image, any(target_arch = "nvptx64", target_arch = "amdgpu")))]
            #[unsafe(export_name = #symbol)]
            unsafe extern "gpu-kernel" fn __slabheap_entry(#(#arguments: #types),*) {
                // SAFETY: whoever launches the kernel keeps its contract.
                unsafe { #body(#(#arguments),*) }
            }

            #[cfg(all(slabheap_image, not(any(target_arch = "nvptx64", target_arch = "amdgpu"))))]
            #[unsafe(export_name = #cpu_symbol)]
            unsafe extern "C" fn __slabheap_entry(__params: *const *const ::core::ffi::c_void) {
                // SAFETY: as above, and the launch passes one pointer to each argument.
                unsafe { #body(#(__params.add(#indices).read().cast::<#types>().read_unaligned()),*) }
            }

            #register_marker
        };
    }
}
