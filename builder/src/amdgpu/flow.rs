//! The basic blocks of functions, in the text that `llvm-dis` prints of a linker's output. There
//! every local value and label is a number.

use std::collections::{BTreeMap, BTreeSet};

/// A basic block.
#[derive(Clone)]
pub struct Block {
    pub label: String,
    /// An instruction a line, the phis first.
    pub body: Vec<String>,
    /// The last instruction. A `switch` has a line for each case.
    pub terminator: String,
}

impl Block {
    pub fn new(label: &str, terminator: &str) -> Self {
        Self {
            label: label.into(),
            body: Vec::new(),
            terminator: terminator.into(),
        }
    }

    pub fn successors(&self) -> impl Iterator<Item = &str> {
        targets(&self.terminator)
    }

    /// The names that the block defines, its label included.
    pub fn definitions(&self) -> impl Iterator<Item = &str> {
        let results = self.body.iter().filter_map(|line| line.strip_prefix('%'));
        results.map(name_at).chain([self.label.as_str()])
    }

    /// Changes the incoming values of each phi, which are pairs of a value and a label.
    pub fn edit_phis(&mut self, edit: impl Fn(&mut Vec<(String, String)>)) {
        for line in &mut self.body {
            let Some((start, rest)) = line.split_once(" [ ").filter(|_| line.contains(" = phi "))
            else {
                return;
            };
            let (list, end) = rest.rsplit_once(" ]").unwrap_or_default();
            let pairs = list
                .split(" ], [ ")
                .flat_map(|pair| pair.rsplit_once(", %"));
            let mut pairs = Vec::from_iter(pairs.map(|(value, from)| (value.into(), from.into())));
            edit(&mut pairs);
            let pairs = Vec::from_iter(pairs.iter().map(|(v, from)| format!("[ {v}, %{from} ]")));
            *line = format!("{start} {}{end}", pairs.join(", "));
        }
    }
}

/// A function's blocks, the entry first.
pub struct Function(pub Vec<Block>);

impl Function {
    /// `text` is what lies between the braces that follow the `header`.
    fn parse(header: &str, text: &str) -> Self {
        // The entry's label is not printed. It has the number after the last parameter's.
        let last = header
            .rsplit_once(" %")
            .filter(|(_, end)| !end.contains('@'));
        let last = last.and_then(|(_, end)| name_at(end).parse::<usize>().ok());
        let entry = last.map_or(0, |last| last + 1).to_string();
        let blocks = text.split("\n\n").map(|block| {
            let mut lines = block.lines().peekable();
            let heading = lines.next_if(|line| !line.starts_with(' '));
            let mut body = Vec::from_iter(lines.map(|line| line.trim().to_owned()));
            let switch = body.iter().rposition(|line| line.starts_with("switch "));
            let terminator = body.split_off(switch.unwrap_or(body.len() - 1)).join("\n");
            Block {
                label: heading.map_or(&*entry, name_at).into(),
                body,
                terminator,
            }
        });
        Self(blocks.collect())
    }

    /// The labels that `starts` lead to, and their own.
    pub fn reached_from<'a>(&'a self, starts: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
        closure(starts, self.edges())
    }

    /// The labels from which one of `ends` is reached, and their own.
    pub fn reaching<'a>(&'a self, ends: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
        closure(ends, self.edges().map(|(from, to)| (to, from)))
    }

    pub fn edges(&self) -> impl Iterator<Item = (&str, &str)> {
        let blocks = self.0.iter();
        blocks.flat_map(|from| from.successors().map(|to| (from.label.as_str(), to)))
    }

    /// Ends block `index` with `terminator`. Its old one becomes the new block `label`, which is
    /// returned.
    pub fn split(&mut self, index: usize, terminator: String, label: &str) -> &mut Block {
        let rest = std::mem::replace(&mut self.0[index].terminator, terminator);
        let (old, rest) = (self.0[index].label.clone(), Block::new(label, &rest));
        let successors = BTreeSet::from_iter(rest.successors());
        for block in &mut self.0 {
            if successors.contains(block.label.as_str()) {
                block.edit_phis(|pairs| {
                    let stale = pairs.iter_mut().filter(|(_, from)| *from == old);
                    stale.for_each(|(_, from)| *from = label.into());
                });
            }
        }
        self.0.push_mut(rest)
    }
}

/// `ir`, with `edit` applied to each function that it defines.
pub fn edit_functions(ir: &str, edit: impl Fn(&mut Function)) -> String {
    let mut pieces = ir.split("\ndefine ");
    let mut edited = String::from_iter(pieces.next());
    for piece in pieces {
        let (header, rest) = piece.split_once('\n').unwrap_or_default();
        let (blocks, after) = rest.split_once("\n}").unwrap_or_default();
        let mut function = Function::parse(header, blocks);
        edit(&mut function);
        edited.extend(["\ndefine ", header, "\n"]);
        for block in &function.0 {
            edited.extend([&block.label, ":\n"]);
            for line in block.body.iter().chain([&block.terminator]) {
                edited.extend([line, "\n"]);
            }
        }
        edited.extend(["}", after]);
    }
    edited
}

/// The labels that `text` branches to.
pub fn targets(text: &str) -> impl Iterator<Item = &str> {
    text.split("label %").skip(1).map(name_at)
}

/// `text`, with the name that follows each `sigil` replaced.
pub fn rename(text: &str, sigil: &str, new_name: impl Fn(&str) -> String) -> String {
    let mut pieces = text.split(sigil);
    let mut renamed = String::from_iter(pieces.next());
    for piece in pieces {
        let name = name_at(piece);
        renamed.extend([sigil, &new_name(name), &piece[name.len()..]]);
    }
    renamed
}

/// The name that `text` starts with.
fn name_at(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    &text[..end.unwrap_or(text.len())]
}

fn closure<'a>(
    starts: impl Iterator<Item = &'a str>,
    edges: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeSet<String> {
    let mut next: BTreeMap<_, Vec<_>> = BTreeMap::new();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(label) = pending.pop() {
        found.insert(label.to_owned());
        pending.extend(next.remove(label).unwrap_or_default());
    }
    found
}
