//! Finding what an image uses and nothing defines. A driver would refuse the whole module.

use super::{SHARED_SPACE, source_name};
use crate::llvm::{Kind, Module, Value};
use crate::{Error, Result};

/// Fails on the first undefined symbol that is not among the `provided`.
pub fn check(module: &Module, provided: &[&str]) -> Result<()> {
    let assembly = module.assembly();
    let in_assembly = assembly.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
    let defined = Vec::from_iter(in_assembly.chain(provided.iter().copied()));
    let functions = module.functions().filter(|it| !it.is_intrinsic());
    // Shared memory that is only declared is the launch's.
    let variables = module
        .variables()
        .filter(|it| it.address_space() != SHARED_SPACE);
    for symbol in functions.chain(variables) {
        if symbol.is_declaration()
            && !defined.contains(&symbol.name().as_str())
            && let Some(user) = named_user(symbol)
        {
            return Err(Error::UndefinedSymbol {
                symbol: source_name(symbol),
                user: source_name(user),
            });
        }
    }
    Ok(())
}

/// A function or a variable that refers to `value`.
fn named_user(value: Value) -> Option<Value> {
    value.users().find_map(|user| match user.kind() {
        Kind::Instruction => Some(user.block().function()),
        Kind::Function | Kind::Variable => Some(user),
        _ => named_user(user),
    })
}
