//! Writes a kernel's signature constant and its entry points.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Type, Visibility};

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
    let cpu_symbol = format!("slabheap_kernel_{symbol}");
    let indices = 0..types.len();
    let arguments: Vec<_> = indices.clone().map(|i| format_ident!("__arg{i}")).collect();

    let carrier_names: Vec<_> = indices.clone().map(|i| format_ident!("__Arg{i}")).collect();
    let carriers = carrier_names.iter().zip(&types).map(amd_carrier);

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
            ::slabheap_device::Signature::new(#symbol).with_references(#references);

        #[allow(unexpected_cfgs, clippy::too_many_arguments)]
        const _: () = {
            #[inline(always)]
            #function

            #[inline(always)]
            #[allow(unused_unsafe)]
            unsafe fn __slabheap_call(#(#arguments: #types),*) {
                // SAFETY: whoever launches the kernel keeps its contract.
                unsafe { #body(#({ let value = #arguments; #conversions }),*) }
            }

            // Naming the body keeps it live on the host.
            let _ = __slabheap_call;
            const fn __slabheap_argument<T: ::core::marker::Copy>() {
                assert!(size_of::<T>() != 0, "a kernel's parameter cannot be zero-sized");
            }
            #(__slabheap_argument::<#types>();)*

            #[cfg(all(slabheap_image, target_arch = "nvptx64"))]
            #[allow(improper_gpu_kernel_arg)]
            #[unsafe(export_name = #symbol)]
            unsafe extern "gpu-kernel" fn __slabheap_entry(#(#arguments: #types),*) {
                // SAFETY: as above.
                unsafe { __slabheap_call(#(#arguments),*) }
            }

            #[cfg(all(slabheap_image, target_arch = "amdgpu"))]
            #[allow(improper_gpu_kernel_arg, dead_code)]
            const _: () = {
                #[repr(simd)]
                struct __Words<const N: usize>([u32; N]);
                #(#carriers)*

                #[unsafe(export_name = #symbol)]
                unsafe extern "gpu-kernel" fn __slabheap_entry(#(#arguments: #carrier_names),*) {
                    // SAFETY: as above, and each carrier starts with its argument.
                    unsafe { __slabheap_call(#(::core::mem::transmute_copy(&#arguments)),*) }
                }
            };

            #[cfg(all(slabheap_image, not(any(target_arch = "nvptx64", target_arch = "amdgpu"))))]
            #[unsafe(export_name = #cpu_symbol)]
            unsafe extern "C" fn __slabheap_entry(__params: *const *const ::core::ffi::c_void) {
                // SAFETY: as above, and the launch passes one pointer to each argument.
                unsafe { __slabheap_call(#(__params.add(#indices).read().cast::<#types>().read_unaligned()),*) }
            }

            #register_marker
        };
    }
}

/// Defines `name` as a type that an AMD kernel receives as one argument, by value.
///
/// There rustc splits a struct of two fields into two arguments and takes other structs by
/// address, whereas a launch passes one value for each parameter. A vector is left whole, but its
/// size is a power of two, and the launch reads that many bytes.
fn amd_carrier((name, parameter): (&Ident, &Type)) -> TokenStream {
    const SCALARS: &str = "bool f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize";
    let is_scalar = match parameter {
        Type::Ptr(_) => true,
        Type::Path(named) => SCALARS.split(' ').any(|scalar| named.path.is_ident(scalar)),
        _ => false,
    };
    if is_scalar {
        return quote! { type #name = #parameter; };
    }
    quote! {
        type #name = __Words<{ size_of::<#parameter>().div_ceil(4).next_power_of_two() }>;
    }
}
