//! Cutting PTX down to some of its kernels.
//!
//! The driver compiles each kernel that can panic together with every function in the module whose
//! address is taken, which includes all formatting code. So a module of many tests, each with its
//! own `assert_eq!`, would take time quadratic in their number.

use std::collections::{HashMap, HashSet};

use slabheap_device::descriptor::DESCRIPTOR_PREFIX;

/// How the lines start that declare or define a function or a variable.
const ITEM_STARTS: [&str; 7] = [
    ".const", ".extern", ".func", ".global", ".shared", ".visible", ".weak",
];

/// `ptx` with only the `wanted` kernels, the variables that the host reads, and what those refer to.
pub fn keep_kernels(ptx: &str, wanted: impl Fn(&str) -> bool) -> String {
    let mut items = vec![String::new()];
    for line in ptx.split_inclusive('\n') {
        match items.last_mut() {
            Some(item) if !ITEM_STARTS.iter().any(|start| line.starts_with(start)) => *item += line,
            _ => items.push(line.into()),
        }
    }
    let (header, items) = (&items[0], &items[1..]);

    // A function may have a declaration and a definition.
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    let mut pending = Vec::new();
    for item in items {
        by_name.entry(name(item)).or_default().push(item);
        if item.starts_with(".visible .const")
            || item.starts_with(".visible .global") && name(item).starts_with(DESCRIPTOR_PREFIX)
            || item.starts_with(".visible .entry") && wanted(name(item))
        {
            pending.push(name(item));
        }
    }
    let mut reached: HashSet<_> = pending.iter().copied().collect();
    while let Some(next) = pending.pop() {
        let mentions = by_name[next].iter().flat_map(|item| identifiers(item));
        pending.extend(mentions.filter(|word| by_name.contains_key(word) && reached.insert(word)));
    }
    let kept = items.iter().filter(|item| reached.contains(name(item)));
    [header]
        .into_iter()
        .chain(kept)
        .map(String::as_str)
        .collect()
}

/// The words that are neither directives, registers, numbers nor comments.
fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    let words =
        code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_$.%".contains(c)));
    words.filter(|word| word.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c)))
}

fn name(item: &str) -> &str {
    let name = identifiers(item).find(|word| *word != "func_retval0");
    name.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernel_keeps_what_it_reaches_through_tables_and_no_more() {
        let kept = [
            ".version 7.0\n",
            ".visible .const .align 8 .u64 binding[2] = {1, 2};\n",
            ".func  (.param .b32 func_retval0) near\n()\n;\n",
            ".global .align 8 .u64 anon_$_1[1] = {near};\n",
            ".func  (.param .b32 func_retval0) near(\n)\n{\n\tret;\n}\n\t// .globl\tother\n",
            ".visible .entry mine()\n{\n\tmov.b64 %rd1, anon_$_1;\n}\n",
        ];
        let others = ".func far()\n{\n}\n.visible .entry other()\n{\n\tcall far, ();\n}\n";
        let ptx = kept.concat() + others;
        assert_eq!(
            super::keep_kernels(&ptx, |name| name == "mine"),
            kept.concat()
        );
    }
}
