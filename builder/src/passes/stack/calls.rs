//! Which function may call which.

use std::collections::HashMap;

use petgraph::prelude::DiGraphMap;

use crate::llvm::{Kind, Module, Type, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Direct,
    Indirect,
}

/// A call through a pointer may reach any function of its signature whose address is taken.
pub fn graph(module: &Module) -> DiGraphMap<Value, Call> {
    let defined = Vec::from_iter(module.functions().filter(|it| !it.is_declaration()));
    let mut by_signature: HashMap<Type, Vec<Value>> = HashMap::new();
    for &function in &defined {
        let is_called =
            |user: Value| user.callee().is_some() && !user.arguments().contains(&function);
        if !function.users().all(is_called) {
            by_signature
                .entry(function.content_type())
                .or_default()
                .push(function);
        }
    }
    let mut calls = DiGraphMap::new();
    for caller in defined {
        calls.add_node(caller);
        for (call, callee) in caller
            .instructions()
            .filter_map(|it| Some((it, it.callee()?)))
        {
            let (targets, kind) = match callee.kind() {
                Kind::Function if !callee.is_declaration() => (&[callee][..], Call::Direct),
                Kind::Function | Kind::Assembly => continue,
                _ => {
                    let targets = by_signature.get(&call.called_type());
                    (targets.map_or(&[][..], Vec::as_slice), Call::Indirect)
                }
            };
            for &target in targets {
                if calls.edge_weight(caller, target) != Some(&Call::Indirect) {
                    calls.add_edge(caller, target, kind);
                }
            }
        }
    }
    calls
}
