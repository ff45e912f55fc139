//! Call stacks, each kept once, so that an access can name its own in four bytes.

use foldhash::HashMap;

/// A return address, below the calls that led to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trace(u32);

#[derive(Default)]
pub struct Traces {
    /// Each one's caller and return address. The default trace, which is empty, has none.
    nodes: Vec<(Trace, usize)>,
    numbers: HashMap<(Trace, usize), Trace>,
    /// The last stack that was looked up, the outermost first. The next has mostly the same calls.
    last: Vec<(usize, Trace)>,
    scratch: Vec<usize>,
}

impl Traces {
    /// The trace of these return addresses, which have the innermost first.
    pub fn of(&mut self, addresses: impl Iterator<Item = usize>) -> Trace {
        self.scratch.clear();
        self.scratch.extend(addresses);
        let mut trace = Trace::default();
        for (depth, &address) in self.scratch.iter().rev().enumerate() {
            if self.last.get(depth).is_none_or(|last| last.0 != address) {
                let below = self.numbers.entry((trace, address)).or_insert_with(|| {
                    self.nodes.push((trace, address));
                    Trace(self.nodes.len() as u32)
                });
                self.last.truncate(depth);
                self.last.push((address, *below));
            }
            trace = self.last[depth].1;
        }
        trace
    }

    /// The innermost first.
    pub fn addresses(&self, trace: Trace) -> Vec<usize> {
        let node = |Trace(number)| Some(self.nodes[number.checked_sub(1)? as usize]);
        let nodes = std::iter::successors(node(trace), |&(caller, _)| node(caller));
        nodes.map(|(_, address)| address).collect()
    }
}
