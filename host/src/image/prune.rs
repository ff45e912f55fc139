//! Cutting PTX down to some of its kernels.
//!
//! The driver compiles each kernel that can panic together with every function in the module whose
//! address is taken, which includes all formatting code. So leaving a kernel out also makes the
//! others quicker to compile.

use std::collections::{HashMap, HashSet};

use bytemuck::Zeroable;
use slabheap_device::descriptor::{DESCRIPTOR_PREFIX, Head, UPKEEP_PREFIX};

/// How the lines start that declare or define a function or a variable.
const ITEM_STARTS: [&str; 7] = [
    ".const", ".extern", ".func", ".global", ".shared", ".visible", ".weak",
];

/// How the line tables start, which come last.
pub const LINE_TABLES: &str = "\n\t.file";
/// How the label of an inlined function's name starts.
const NAME_LABEL: &str = "$L__info_string";

/// `ptx` with only the `wanted` kernels, the variables that the host reads, and what those refer to.
pub fn keep_kernels(ptx: &str, wanted: impl Fn(&str) -> bool) -> String {
    let (code, tables) = ptx.split_at(ptx.find(LINE_TABLES).map_or(ptx.len(), |at| at + 1));
    let mut items = vec![String::new()];
    for line in code.split_inclusive('\n') {
        match items.last_mut() {
            Some(item) if !ITEM_STARTS.iter().any(|start| line.starts_with(start)) => *item += line,
            _ => items.push(line.into()),
        }
    }
    let (header, items) = (&items[0], &items[1..]);

    let needs_upkeep = items.iter().any(|item| {
        let kernel = name(item).strip_prefix(DESCRIPTOR_PREFIX);
        kernel.is_some_and(&wanted) && head(item).takes_vecs != 0
    });
    let wanted = |kernel: &str| match kernel.starts_with(UPKEEP_PREFIX) {
        true => needs_upkeep,
        false => wanted(kernel),
    };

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
    let code = String::from_iter([header].into_iter().chain(kept).map(String::as_str));
    let tables = keep_names(tables, &code);
    code + &tables
}

/// The line `tables`, less the names that `code` does not use. Those are most of their text.
fn keep_names(tables: &str, code: &str) -> String {
    let used = HashSet::<_>::from_iter(identifiers(code).filter(|it| it.starts_with(NAME_LABEL)));
    let mut is_kept = true;
    let lines = tables.split_inclusive('\n').filter(|line| {
        if !line.starts_with(".b8") {
            is_kept =
                !line.starts_with(NAME_LABEL) || used.contains(line.trim_end_matches([':', '\n']));
        }
        is_kept
    });
    lines.collect()
}

/// The start of a descriptor, whose initializer lists its bytes up to the last that is not 0.
fn head(descriptor: &str) -> Head {
    let (mut head, list) = (Head::zeroed(), descriptor.split(['{', '}']).nth(1));
    let bytes = list.into_iter().flat_map(|list| list.split(','));
    for (byte, text) in bytemuck::bytes_of_mut(&mut head).iter_mut().zip(bytes) {
        *byte = text.trim().parse().unwrap_or_default();
    }
    head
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

    #[test]
    fn line_tables_stay_without_the_names_that_are_not_used() {
        let mine = ".version 7.3\n.visible .entry mine()\n{\n\t.loc\t1 2 3, function_name $L__info_string1\n}\n";
        let other =
            ".visible .entry other()\n{\n\t.loc\t1 2 3, function_name $L__info_string0\n}\n";
        let files = "\t.file\t1 \"lib.rs\"\n\t.section\t.debug_str\n\t{\n";
        let (unused, end) = (
            "$L__info_string0:\n.b8 7\n.b8 0\n",
            "$L__info_string1:\n.b8 0\n\t}\n",
        );
        let ptx = [mine, other, files, unused, end].concat();
        assert_eq!(
            super::keep_kernels(&ptx, |name| name == "mine"),
            [mine, files, end].concat()
        );
    }

    #[test]
    fn the_hosts_own_kernels_stay_with_one_that_takes_vectors() {
        let ptx = ".version 7.0
.visible .global .align 4 .b8 slabheap_descriptor_plain[20] = {9};
.visible .global .align 4 .b8 slabheap_descriptor_rows[40] = {9, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1};
.visible .entry plain()\n{\n}
.visible .entry rows()\n{\n}
.visible .entry slabheap_vecs_free()\n{\n}\n";
        let has_them = |wanted| super::keep_kernels(ptx, |it| it == wanted).contains("vecs_free");
        assert!(has_them("rows") && !has_them("plain"));
    }
}
