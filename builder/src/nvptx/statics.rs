//! Statics that point to each other, to themselves, or before their target.
//!
//! PTX needs a variable declared before an initializer names it, and LLVM prints no declaration of
//! what it defines. So initializers name a stand-in, which becomes that declaration in the text.

use petgraph::algo::kosaraju_scc;
use petgraph::prelude::DiGraphMap;

use crate::llvm::{Kind, Linkage, Module, Value};
use crate::{Error, Result};

const STAND_IN: &str = "$declared";

/// Gives each variable in a cycle a stand-in.
pub fn cut_cycles(module: &Module) {
    let mut references = DiGraphMap::<Value, ()>::new();
    for variable in module.variables() {
        let mut pending = Vec::from_iter(variable.initializer());
        while let Some(constant) = pending.pop() {
            match constant.kind() {
                Kind::Variable => drop(references.add_edge(variable, constant, ())),
                Kind::Function => {}
                _ => pending.extend(constant.operands()),
            }
        }
    }
    let cycles = kosaraju_scc(&references).into_iter();
    let cycles = cycles.filter(|it| it.len() > 1 || references.contains_edge(it[0], it[0]));
    for (variable, number) in cycles.flatten().zip(0..) {
        // An exported name must suit PTX, and LLVM's own need not.
        if !variable.is_exported() {
            variable.set_name(&format!("slabheap_static_{number}"));
            variable.set_linkage(Linkage::External);
        }
        variable.replace_with(module.declare_like(&(variable.name() + STAND_IN), variable));
    }
}

/// Declares each variable that has a stand-in just as it is defined, and spells negative offsets
/// as `ptxas` takes them.
pub fn mend(ptx: &str) -> Result<String> {
    let mut joined = String::with_capacity(ptx.len());
    for line in ptx.split_inclusive('\n') {
        let stand_in = line
            .strip_prefix(".extern ")
            .and_then(|it| it.split_once(STAND_IN));
        let Some((head, _)) = stand_in else {
            let line = line.replace(STAND_IN, "");
            joined += &if line.starts_with('.') {
                line.replace(")-", ")+-")
            } else {
                line
            };
            continue;
        };
        let name = head.rsplit(' ').next().unwrap_or_default();
        let mut definitions = ptx
            .lines()
            .flat_map(|it| it.strip_prefix(".visible ")?.split_once(" = "));
        let (declaration, _) = definitions
            .find(|(head, _)| head.split([' ', '[']).any(|word| word == name))
            .ok_or_else(|| Error::Llvm(format!("the PTX does not define `{name}`")))?;
        joined += &format!(".extern {declaration};\n");
    }
    Ok(joined)
}
