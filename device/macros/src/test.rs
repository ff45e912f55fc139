//! Writes a kernel test's kernel, and the host's test that launches it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::Parser;
use syn::{Expr, ItemFn, Result, ReturnType};

use crate::parse::refuse;

pub fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let mut settings = TokenStream::new();
    let parser = syn::meta::parser(|option| {
        let known = ["blocks", "threads", "heap", "seeds", "sanitize"];
        if !known.iter().any(|name| option.path.is_ident(name)) {
            return Err(option.error(format!(
                "unknown option: there are `{}`",
                known.join("`, `")
            )));
        }
        let (name, value) = (&option.path, option.value()?.parse::<Expr>()?);
        settings.extend(quote!(.#name(#value)));
        Ok(())
    });
    parser.parse2(options)?;

    let mut function: ItemFn = syn::parse2(function)?;
    let signature = &function.sig;
    if !signature.inputs.is_empty() || !matches!(signature.output, ReturnType::Default) {
        return refuse(signature, "a kernel test takes and returns nothing");
    }
    let name = signature.ident.clone();
    // A kernel's name is global, and tests in two modules may share theirs.
    let kernel = format_ident!("slabheap_test_{}_{}", name, name.span().unwrap().line());
    let symbol = kernel.to_string();
    let verdicts: Vec<_> = (function.attrs)
        .extract_if(.., |attribute| {
            attribute.path().is_ident("should_panic") || attribute.path().is_ident("ignore")
        })
        .collect();

    Ok(quote! {
        #[allow(unexpected_cfgs)]
        const _: () = {
            #function
            // Checked in every build, so that what only tests import is never unused.
            let _ = #name;

            #[cfg(slabheap_test)]
            #[::slabheap_device::kernel]
            fn #kernel() {
                #name()
            }
        };

        #[cfg(test)]
        #[test]
        #(#verdicts)*
        fn #name() {
            let test = ::slabheap_test::Test::new(::slabheap_test::kernels!(), #symbol) #settings;
            // SAFETY: the kernel calls a safe function.
            unsafe { test.run() }
        }
    })
}
