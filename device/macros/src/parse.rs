//! Reads a kernel's options and refuses functions that cannot be launched.

use std::num::NonZeroU8;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Error, FnArg, ItemFn, LitInt, Result, ReturnType, Type, TypeSlice, parse_quote};

/// A function that is fit to be a kernel.
pub struct Kernel {
    pub function: ItemFn,
    pub parameters: Vec<Parameter>,
    pub max_registers: Option<NonZeroU8>,
}

/// A parameter, as a launch passes it.
pub struct Parameter {
    pub passed_as: Type,
    /// Turns a variable named `value` of that type into what the function takes.
    pub conversion: TokenStream,
    /// Whether the function takes it as `&T`.
    pub is_reference: bool,
}

impl Kernel {
    pub fn parse(options: TokenStream, function: TokenStream) -> Result<Self> {
        let max_registers = max_registers(options)?;
        let function: ItemFn = syn::parse2(function)?;
        let signature = &function.sig;
        if !signature.generics.params.is_empty() {
            return refuse(&signature.generics, "a kernel cannot be generic");
        }
        if signature.asyncness.is_some() {
            return refuse(signature.asyncness, "a kernel cannot be async");
        }
        if signature.abi.is_some() {
            return refuse(&signature.abi, "#[kernel] chooses the ABI: remove this");
        }
        if !matches!(signature.output, ReturnType::Default) {
            let message = "a kernel returns nothing: write results through a pointer";
            return refuse(&signature.output, message);
        }
        if !signature.ident.to_string().is_ascii() {
            return refuse(&signature.ident, "a kernel's name must be ASCII");
        }
        let parameters = signature.inputs.iter().map(parameter);
        Ok(Self {
            parameters: parameters.collect::<Result<_>>()?,
            function,
            max_registers,
        })
    }
}

fn max_registers(options: TokenStream) -> Result<Option<NonZeroU8>> {
    let mut limit = None;
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("max_registers") {
            return Err(option.error("unknown option: the only one is `max_registers = N`"));
        }
        let number: LitInt = option.value()?.parse()?;
        let in_range = number.base10_parse();
        limit = Some(in_range.or_else(|_| refuse(number, "a thread has 1 to 255 registers"))?);
        Ok(())
    });
    parser.parse2(options)?;
    Ok(limit)
}

fn parameter(parameter: &FnArg) -> Result<Parameter> {
    let FnArg::Typed(parameter) = parameter else {
        return refuse(parameter, "a kernel cannot be a method");
    };
    let declared = bare(&parameter.ty);
    let (passed_as, conversion) = match declared {
        Type::Reference(reference) if reference.mutability.is_some() => {
            let message = "every thread would hold this `&mut`: take a raw pointer";
            return refuse(reference, message);
        }
        Type::Reference(reference) => match bare(&reference.elem) {
            Type::Slice(TypeSlice { elem, .. }) => (
                parse_quote!(::slabheap_device::Span<#elem>),
                quote!(value.as_slice()),
            ),
            target => (parse_quote!(*const #target), quote!(&*value)),
        },
        Type::ImplTrait(bounds) => return refuse(bounds, "a kernel cannot be generic"),
        other => (other.clone(), quote!(value)),
    };
    Ok(Parameter {
        is_reference: matches!((declared, &passed_as), (Type::Reference(_), Type::Ptr(_))),
        passed_as,
        conversion,
    })
}

/// Without parentheses, or the invisible ones that a macro's `$type` brings.
fn bare(of: &Type) -> &Type {
    match of {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(group) => bare(&group.elem),
        other => other,
    }
}

pub fn refuse<T>(culprit: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(culprit, message))
}

#[cfg(test)]
mod tests {
    use super::Kernel;

    fn parse(options: &str, function: &str) -> syn::Result<Kernel> {
        Kernel::parse(options.parse().unwrap(), function.parse().unwrap())
    }

    #[test]
    fn reads_parameters_and_the_register_limit() {
        let kernel = parse("max_registers = 40", "fn k(mut a: u32, _: *mut u8) {}").unwrap();
        assert_eq!(kernel.parameters.len(), 2);
        assert_eq!(kernel.max_registers.unwrap().get(), 40);
    }

    #[test]
    fn refusals_name_their_cause() {
        for (options, function, cause) in [
            ("", "fn k<T>(a: T) {}", "generic"),
            ("", "fn k(a: impl Copy) {}", "generic"),
            ("", "async fn k() {}", "async"),
            ("", "extern \"C\" fn k() {}", "ABI"),
            ("", "fn k() -> u32 { 0 }", "returns nothing"),
            ("", "fn größe() {}", "ASCII"),
            ("", "fn k(self) {}", "method"),
            ("", "fn k(a: &mut [u32]) {}", "raw pointer"),
            ("", "struct K;", "expected `fn`"),
            ("registers = 32", "fn k() {}", "unknown option"),
            ("max_registers = 0", "fn k() {}", "1 to 255"),
            ("max_registers = 256", "fn k() {}", "1 to 255"),
        ] {
            let error = parse(options, function).err().expect(function).to_string();
            assert!(error.contains(cause), "{function}: {error}");
        }
    }
}
