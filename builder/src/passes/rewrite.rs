//! Replacing instructions by pieces of IR that are written as text.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::llvm::{Module, Value};

/// What takes an instruction's place.
#[derive(Default)]
pub struct Snippet {
    /// The body of a function that takes the instruction's arguments as `%a0`, `%a1` and so on, and
    /// returns its result.
    pub body: String,
    /// A declaration or a variable that the body needs. Snippets with the same one share it.
    pub item: String,
}

impl From<String> for Snippet {
    fn from(body: String) -> Self {
        Self {
            body,
            ..Self::default()
        }
    }
}

/// Replaces each instruction for which `rule` has a snippet.
pub fn rewrite(module: &mut Module, rule: impl Fn(Value) -> Option<Snippet>) -> Result<()> {
    let (mut items, mut functions) = (BTreeSet::new(), BTreeMap::new());
    // Before any edit, so that the rule sees only what rustc wrote.
    let matches = Vec::from_iter(
        module
            .instructions()
            .filter_map(|old| Some((old, rule(old)?))),
    );
    if matches.is_empty() {
        return Ok(());
    }
    for (old, Snippet { body, item }) in matches {
        let (arguments, result) = (old.arguments(), old.type_of());
        let types = Vec::from_iter(arguments.iter().map(|it| it.type_of()));
        let parameters = types.iter().zip(0..).map(|(of, n)| format!("{of} %a{n}"));
        let parameters = Vec::from_iter(parameters).join(", ");
        let fresh = format!("slabheap.snippet.{}", functions.len());
        let name = (functions.entry((result.to_string(), parameters, body))).or_insert(fresh);
        old.replace_with(old.call_before(module.declare(name, result, &types), &arguments));
        old.erase();
        items.insert(item + "\n");
    }
    let definitions = functions.iter().map(|((result, parameters, body), name)| {
        format!("define linkonce_odr {result} @{name}({parameters}) alwaysinline {{\n{body}\n}}\n")
    });
    module.link_text(&String::from_iter(items.into_iter().chain(definitions)))?;
    module.inline()
}

/// Turns the `wanted` operations on vectors into ones on their elements, for which rules are written.
pub fn split_vectors(module: &Module, wanted: impl Fn(Value) -> bool) -> Result<()> {
    let is_split = |it: Value| wanted(it) && it.type_of().is_vector();
    let mut functions = module
        .functions()
        .filter(|it| it.instructions().any(is_split));
    functions.try_for_each(|function| function.run("scalarizer"))
}
