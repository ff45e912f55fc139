//! Reads a kernel's options and refuses functions that cannot be launched.

use std::num::NonZeroU8;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, Parser};
use syn::{
    Error, FnArg, ItemFn, LitInt, Result, ReturnType, Safety, Signature, Token, Type, TypeSlice,
    parenthesized, parse_quote,
};

/// A function that is fit to be a kernel.
pub struct Kernel {
    pub function: ItemFn,
    pub parameters: Vec<Parameter>,
    pub max_registers: Option<NonZeroU8>,
    /// Those that a generic kernel is compiled for: tuples, if it has several type parameters.
    pub types: Vec<Type>,
    /// Whether any launch that safe code can make is sound.
    pub is_safe: bool,
}

/// A parameter, as a launch passes it.
pub struct Parameter {
    pub passed_as: Type,
    /// Turns a variable named `value` of that type into what the function takes. It may borrow
    /// `__slabheap_scope`.
    pub conversion: TokenStream,
    /// Whether the function takes it as `&T`.
    pub is_reference: bool,
    /// Whether it is a reference that the function may keep after the launch.
    is_static: bool,
}

impl Kernel {
    pub fn parse(options: TokenStream, function: TokenStream) -> Result<Self> {
        let (max_registers, types) = parse_options(options)?;
        let function: ItemFn = syn::parse2(function)?;
        let signature = &function.sig;
        check_generics(signature, &types)?;
        if signature.asyncness.is_some() {
            return refuse(signature.asyncness, "a kernel cannot be async");
        }
        if signature.abi.is_some() {
            return refuse(&signature.abi, "#[kernel] chooses the ABI: remove this");
        }
        if !matches!(signature.output, ReturnType::Default) {
            let message = "a kernel returns nothing: write results to an `Out<T>`";
            return refuse(&signature.output, message);
        }
        if !signature.ident.to_string().is_ascii() {
            return refuse(&signature.ident, "a kernel's name must be ASCII");
        }
        let parameters = signature.inputs.iter().map(parameter);
        let parameters: Vec<_> = parameters.collect::<Result<_>>()?;
        Ok(Self {
            is_safe: !matches!(signature.safety, Safety::Unsafe(_))
                && !parameters.iter().any(|it| it.is_static),
            parameters,
            function,
            max_registers,
            types,
        })
    }
}

fn parse_options(options: TokenStream) -> Result<(Option<NonZeroU8>, Vec<Type>)> {
    let (mut limit, mut types) = (None, Vec::new());
    let parser = syn::meta::parser(|option| {
        if option.path.is_ident("max_registers") {
            let number: LitInt = option.value()?.parse()?;
            let in_range = number.base10_parse();
            limit = Some(in_range.or_else(|_| refuse(number, "a thread has 1 to 255 registers"))?);
        } else if option.path.is_ident("types") {
            let list;
            parenthesized!(list in option.input);
            types.extend(list.parse_terminated(Type::parse, Token![,])?);
        } else {
            return Err(
                option.error("unknown option: there are `max_registers = N` and `types(..)`")
            );
        }
        Ok(())
    });
    parser.parse2(options)?;
    Ok((limit, types))
}

fn check_generics(signature: &Signature, types: &[Type]) -> Result<()> {
    let generics = &signature.generics;
    if generics.type_params().count() != generics.params.len() {
        return refuse(generics, "a kernel can be generic only over types");
    }
    match (generics.params.is_empty(), types) {
        (true, [first, ..]) => refuse(first, "only a generic kernel lists types"),
        (false, []) => refuse(
            generics,
            "a generic kernel must list its types, as in `#[kernel(types(f32, f64))]`",
        ),
        _ => types.iter().try_for_each(|listed| {
            match type_arguments(listed, generics.params.len()).len() == generics.params.len() {
                true => Ok(()),
                false => refuse(listed, "list a tuple with a type for each type parameter"),
            }
        }),
    }
}

/// The types that one entry of the list gives a kernel with so many type parameters.
pub fn type_arguments(listed: &Type, parameters: usize) -> Vec<&Type> {
    match bare(listed) {
        Type::Tuple(tuple) if parameters > 1 => tuple.elems.iter().collect(),
        _ => vec![listed],
    }
}

fn parameter(parameter: &FnArg) -> Result<Parameter> {
    let FnArg::Typed(parameter) = parameter else {
        return refuse(parameter, "a kernel cannot be a method");
    };
    let declared = bare(&parameter.ty);
    let (passed_as, conversion) = match declared {
        Type::Reference(reference) if reference.mutability.is_some() => {
            let message =
                "every thread would hold this `&mut`: take an `Out<T>`, atomics or a raw pointer";
            return refuse(reference, message);
        }
        Type::Reference(reference) => match bare(&reference.elem) {
            Type::Slice(TypeSlice { elem, .. }) => (
                parse_quote!(::slabheap_device::Span<#elem>),
                quote!(value.receive()),
            ),
            target => (parse_quote!(*const #target), quote!(&*value)),
        },
        Type::ImplTrait(bounds) => return refuse(bounds, "name the generic type"),
        // Only such a type can be an output. The others keep their names in the documentation.
        Type::Path(path) if (path.path.segments.iter()).any(|it| !it.arguments.is_none()) => {
            let parameter = quote!(<#path as ::slabheap_device::parameter::Parameter>);
            (
                parse_quote!(#parameter::Passed),
                quote!(#parameter::receive(value, &__slabheap_scope)),
            )
        }
        other => (other.clone(), quote!(value)),
    };
    Ok(Parameter {
        is_reference: matches!((declared, &passed_as), (Type::Reference(_), Type::Ptr(_))),
        is_static: matches!(declared, Type::Reference(it) if it.lifetime.as_ref().is_some_and(|it| it.ident != "_")),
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
    fn a_kernel_that_can_keep_a_reference_is_not_safe() {
        for (function, is_safe) in [
            ("fn k(a: &[u8], b: &'_ u8) {}", true),
            ("unsafe fn k(a: &[u8]) {}", false),
            ("fn k(a: &'static [u8]) {}", false),
        ] {
            assert_eq!(parse("", function).unwrap().is_safe, is_safe, "{function}");
        }
    }

    #[test]
    fn refusals_name_their_cause() {
        for (options, function, cause) in [
            ("", "fn k<T>(a: T) {}", "must list its types"),
            ("types(u8)", "fn k(a: u8) {}", "only a generic kernel"),
            ("types(u8)", "fn k<T, U>(a: T, b: U) {}", "a tuple"),
            ("types(u8)", "fn k<const N: usize>() {}", "only over types"),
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
