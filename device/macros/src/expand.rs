//! Writes a kernel's signature constant, its descriptor and its entry points.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Type, Visibility};

use crate::features;
use crate::parse::{Kernel, type_arguments};

/// One function that the host can launch: a kernel, or a generic one for one of its types.
struct Instance<'a> {
    kernel: &'a Kernel,
    symbol: String,
    /// The path of the function that it calls.
    body: TokenStream,
    /// The kernel's signature as it was written.
    declaration: &'a str,
}

pub fn expand(mut kernel: Kernel) -> TokenStream {
    let declaration = without_spaces(&kernel.function.sig);
    // The constant takes the function's place, so it gets the name, visibility and documentation.
    let body = Ident::new("__slabheap_body", Span::call_site());
    let name = std::mem::replace(&mut kernel.function.sig.ident, body.clone());
    let visibility = std::mem::replace(&mut kernel.function.vis, Visibility::Inherited);
    let docs: Vec<_> = (kernel.function.attrs)
        .extract_if(.., |attribute| attribute.path().is_ident("doc"))
        .collect();
    let (kernel, function) = (&kernel, &kernel.function);
    let instance = |symbol, body| Instance {
        kernel,
        symbol,
        body,
        declaration: &declaration,
    };
    let hidden = |items| {
        quote! {
            #[allow(unexpected_cfgs, clippy::too_many_arguments)]
            const _: () = {
                #[inline(always)]
                #function

                #items
            };
        }
    };

    if kernel.types.is_empty() {
        let instance = instance(name.unraw().to_string(), quote!(#body));
        let (params, signature) = (instance.params(), instance.signature());
        let entries = hidden(instance.entries());
        return quote! {
            #(#docs)*
            #[allow(non_upper_case_globals, clippy::type_complexity)]
            #visibility const #name: ::slabheap_device::Signature<#params> = #signature;

            #entries
        };
    }

    let generics = Vec::from_iter(function.sig.generics.type_params().map(|it| &it.ident));
    let instances = kernel.types.iter().zip(0..).map(|(listed, number)| {
        let arguments = type_arguments(listed, generics.len());
        let symbol = format!("{}_{}_{number}", name.unraw(), as_symbol(listed));
        let instance = instance(symbol, quote!(#body::<#(#generics),*>));
        let (params, signature) = (instance.params(), instance.signature());
        let entries = instance.entries();
        quote! {
            const _: () = {
                // The parameters' types then read as they were written.
                #(type #generics = #arguments;)*

                impl ::slabheap_device::Instance<#listed> for #name {
                    type Params = <fn(#params) as ::slabheap_device::descriptor::Takes>::Type;
                    const SIGNATURE: ::slabheap_device::Signature<Self::Params> = #signature;
                }

                #entries
            };
        }
    });
    let instances = hidden(instances.collect());
    quote! {
        #(#docs)*
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        #visibility struct #name;

        impl #name {
            /// The kernel for one of the types that it lists.
            #visibility const fn of<T>(
                self,
            ) -> ::slabheap_device::Signature<<Self as ::slabheap_device::Instance<T>>::Params>
            where
                Self: ::slabheap_device::Instance<T>,
            {
                <Self as ::slabheap_device::Instance<T>>::SIGNATURE
            }
        }

        #instances
    }
}

fn without_spaces(tokens: &impl ToTokens) -> String {
    (tokens.to_token_stream().to_string()).replace(char::is_whitespace, "")
}

/// The letters and digits of a type, so that reports and profilers show it.
fn as_symbol(of: &Type) -> String {
    let text = without_spaces(of);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

impl Instance<'_> {
    fn types(&self) -> Vec<&Type> {
        Vec::from_iter(self.kernel.parameters.iter().map(|it| &it.passed_as))
    }

    fn params(&self) -> TokenStream {
        let types = self.types();
        quote!((#(#types,)*))
    }

    /// An array of each parameter's descriptor.
    fn layouts(&self) -> TokenStream {
        let (it, types) = (quote!(::slabheap_device::descriptor), self.types());
        quote! {{
            #[allow(unused_imports)]
            use #it::Opaque as _;
            [#(#it::Parameter::of::<#types>(#it::Probe::<#types>::POINTEE, #it::Probe::<#types>::SCALAR)),*]
        }}
    }

    fn safe_id(&self) -> TokenStream {
        let declaration = self.declaration;
        match self.kernel.is_safe {
            true => quote! {
                ::slabheap_device::descriptor::safe_id(::core::concat!(::core::module_path!(), #declaration))
            },
            false => quote!(0),
        }
    }

    /// The value of its `Signature`.
    fn signature(&self) -> TokenStream {
        let references = (self.kernel.parameters.iter().rev()).fold(0_u16, |bits, parameter| {
            bits << 1 | u16::from(parameter.is_reference)
        });
        let (symbol, features) = (&self.symbol, features::enabled());
        let (layouts, safe_id) = (self.layouts(), self.safe_id());
        quote! {{
            let __slabheap_interface = &const {
                ::slabheap_device::Interface { features: #features, parameters: &const #layouts, safe_id: #safe_id }
            };
            // SAFETY: both were read from the function.
            unsafe { ::slabheap_device::Signature::new(#symbol).described(#references, __slabheap_interface) }
        }}
    }

    /// Its descriptor and entry points, and the checks of its parameters.
    fn entries(&self) -> TokenStream {
        let (Self { symbol, body, .. }, types) = (self, self.types());
        let conversions = self.kernel.parameters.iter().map(|it| &it.conversion);
        let body_symbol = format!("slabheap_kernel_{symbol}");
        let descriptor_symbol = format!("slabheap_descriptor_{symbol}");
        let too_large = format!(
            "the parameters of the kernel `{symbol}` take more than 4,096 bytes, which is the most \
             that a GPU takes: pass the large ones in a buffer"
        );
        let (count, features) = (types.len(), features::enabled());
        let (layouts, safe_id) = (self.layouts(), self.safe_id());
        let max_registers = self.kernel.max_registers;
        let max_registers = max_registers.map_or(0, |limit| u32::from(limit.get()));
        let indices = 0..count;
        let arguments: Vec<_> = indices.clone().map(|i| format_ident!("__arg{i}")).collect();

        let it = quote!(::slabheap_device::descriptor);
        let carriers: Vec<_> = (types.iter())
            .map(|of| quote!(<#it::Carrier<{ align_of::<#of>() > #it::MAX_ALIGN as usize }> as #it::Carry<#of>>::As))
            .collect();

        quote! {
            #[inline(always)]
            #[allow(unused_unsafe, unused_variables, clippy::missing_transmute_annotations, clippy::useless_transmute)]
            unsafe fn __slabheap_call(#(#arguments: #carriers),*) {
                let __slabheap_scope = <::slabheap_device::parameter::Scope as ::core::default::Default>::default();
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
                    safe_id: #safe_id,
                    takes_vecs: {
                        #[allow(unused_imports)]
                        use #it::Opaque as _;
                        (false #(| #it::Probe::<#types>::IS_VECS)*) as u32
                    },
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
        }
    }
}
