//! Writes a kernel's signature constant, its descriptor and its entry points.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::Visibility;
use syn::ext::IdentExt;

use crate::features;
use crate::parse::Kernel;

pub fn expand(kernel: Kernel) -> TokenStream {
    let Kernel {
        mut function,
        parameters,
        max_registers,
    } = kernel;
    let types: Vec<_> = parameters.iter().map(|p| p.passed_as.clone()).collect();
    let conversions = parameters.iter().map(|parameter| &parameter.conversion);
    let references = (parameters.iter().rev()).fold(0_u16, |bits, parameter| {
        bits << 1 | u16::from(parameter.is_reference)
    });

    // The constant takes the function's place, so it gets the name, visibility and documentation.
    let body = Ident::new("__slabheap_body", Span::call_site());
    let name = std::mem::replace(&mut function.sig.ident, body.clone());
    let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
    let docs: Vec<_> = function
        .attrs
        .extract_if(.., |attribute| attribute.path().is_ident("doc"))
        .collect();

    let symbol = name.unraw().to_string();
    let body_symbol = format!("slabheap_kernel_{symbol}");
    let descriptor_symbol = format!("slabheap_descriptor_{symbol}");
    let too_large = format!(
        "the parameters of the kernel `{symbol}` take more than 4,096 bytes, which is the most that \
         a GPU takes: pass the large ones in a buffer"
    );
    let (count, features) = (types.len(), features::enabled());
    let max_registers = max_registers.map_or(0, |limit| u32::from(limit.get()));
    let indices = 0..count;
    let arguments: Vec<_> = indices.clone().map(|i| format_ident!("__arg{i}")).collect();

    let it = quote!(::slabheap_device::descriptor);
    let carriers: Vec<_> = (types.iter())
        .map(|of| quote!(<#it::Carrier<{ align_of::<#of>() > #it::MAX_ALIGN as usize }> as #it::Carry<#of>>::As))
        .collect();
    let layouts = quote! {{
        #[allow(unused_imports)]
        use #it::Opaque as _;
        [#(#it::Parameter::of::<#types>(#it::Probe::<#types>::POINTEE, #it::Probe::<#types>::SCALAR)),*]
    }};

    quote! {
        #(#docs)*
        #[allow(non_upper_case_globals, clippy::type_complexity)]
        #visibility const #name: ::slabheap_device::Signature<(#(#types,)*)> =
            ::slabheap_device::Signature::new(#symbol).described(
                #references,
                &const { ::slabheap_device::Interface { features: #features, parameters: &const #layouts } },
            );

        #[allow(unexpected_cfgs, clippy::too_many_arguments)]
        const _: () = {
            #[inline(always)]
            #function

            #[inline(always)]
            #[allow(unused_unsafe, clippy::missing_transmute_annotations, clippy::useless_transmute)]
            unsafe fn __slabheap_call(#(#arguments: #carriers),*) {
                // SAFETY: a carrier has its argument's bytes, and whoever launches the kernel keeps
                // its contract.
                unsafe { #body(#({ let value: #types = ::core::mem::transmute(#arguments); #conversions }),*) }
            }

            // Naming the body keeps it live on the host.
            let _ = __slabheap_call;
            const fn __slabheap_argument<T: ::core::marker::Copy>() {
                assert!(size_of::<T>() != 0, "a kernel's parameter cannot be zero-sized");
            }
            #(__slabheap_argument::<#types>();)*
            assert!(#it::total_bytes(&#layouts) <= #it::MAX_PARAMETER_BYTES, #too_large);

            #[cfg(slabheap_image)]
            #[unsafe(export_name = #descriptor_symbol)]
            static __SLABHEAP_DESCRIPTOR: #it::Descriptor<#count> = #it::Descriptor {
                head: #it::Head {
                    features: #it::hash(#features),
                    max_registers: #max_registers,
                    parameters: #count as u32,
                },
                parameters: #layouts,
            };

            #[cfg(all(slabheap_image, target_arch = "nvptx64"))]
            #[allow(improper_gpu_kernel_arg)]
            #[unsafe(export_name = #symbol)]
            unsafe extern "gpu-kernel" fn __slabheap_entry(#(#arguments: #carriers),*) {
                // SAFETY: as above.
                unsafe { __slabheap_call(#(#arguments),*) }
            }

            // The CPU back end calls this. For AMD the builder wraps it in a kernel, since rustc
            // would split some structs into two arguments there and take others by address.
            #[cfg(all(slabheap_image, not(target_arch = "nvptx64")))]
            #[unsafe(export_name = #body_symbol)]
            unsafe extern "C" fn __slabheap_entry(__params: *const *const ::core::ffi::c_void) {
                // SAFETY: as above, and the launch passes an aligned pointer to each argument.
                unsafe { __slabheap_call(#(__params.add(#indices).read().cast::<#carriers>().read()),*) }
            }
        };
    }
}
