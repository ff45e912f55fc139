//! Titles and header rows, and which columns hold an edge's ends.

use anyhow::{Result, bail, ensure};

use super::fields::Separator;

const SOURCES: [&str; 4] = ["source", "src", "from", "start"];
const TARGETS: [&str; 6] = ["target", "dst", "dest", "destination", "to", "end"];
/// Names of a first column that may number the rows. Programs also leave its name empty.
const ROW_NUMBERS: [&str; 6] = ["id", "index", "edge", "row", "no", "unnamed0"];

/// How to find an edge in a line.
#[derive(Clone, Copy)]
pub struct Columns {
    /// That of the header. Without one, each line has its own.
    pub separator: Option<Separator>,
    pub from: usize,
    pub to: usize,
}

/// Whether `line`, which comes before any edge, is a title or a header and no mistyped edge.
pub fn is_heading(line: &str) -> bool {
    let is_number = |field: &str| field.parse::<f64>().is_ok();
    let own = Separator::after_first_field(line);
    let cells = [',', ';', '\t']
        .into_iter()
        .filter(|&mark| line.contains(mark));
    let mut cells = cells
        .flat_map(|mark| Separator::Each(mark).split(line))
        .peekable();
    // A name may hold a number, as in `node 1,node 2`.
    let leading = if cells.peek().is_some() { 1 } else { 2 };
    !own.split(line).take(leading).chain(cells).any(is_number)
}

impl Columns {
    pub const FIRST_TWO: Self = Self {
        separator: None,
        from: 0,
        to: 1,
    };

    /// What `heading` says of the `row` below it, unless it is a mere title.
    pub fn named_by(heading: &str, row: &str) -> Result<Option<Self>> {
        let separator = match Separator::after_first_field(row) {
            // Between tabs, a name may have spaces and a cell may be empty.
            Separator::Blanks if heading.contains('\t') && row.contains('\t') => {
                Separator::Each('\t')
            }
            own => own,
        };
        let names: Vec<_> = separator.split(heading).map(plain).collect();
        let named = names.iter().filter(|name| !name.is_empty()).count();
        if named < 2 {
            return Ok(None);
        }
        let filled = separator
            .split(row)
            .filter(|field| !field.is_empty())
            .count();
        ensure!(
            filled != names.len() + 1,
            "the rows have one column more than this header, which may be their numbers: name \
             every column, or start this line with #"
        );
        let find = |known: &[&str]| names.iter().position(|name| known.contains(&name.as_str()));
        let first = usize::from(names[0].is_empty());
        let is_numbered = named > 2 && ROW_NUMBERS.contains(&names[0].as_str());
        let (from, to) = match (find(&SOURCES), find(&TARGETS)) {
            (Some(from), Some(to)) => (from, to),
            (from, to)
                if !is_numbered
                    && from.is_none_or(|at| at == first)
                    && to.is_none_or(|at| at == first + 1) =>
            {
                (first, first + 1)
            }
            _ => {
                bail!("cannot tell which columns hold the vertex ids: name them source and target")
            }
        };
        Ok(Some(Self {
            separator: Some(separator),
            from,
            to,
        }))
    }
}

/// `FromNodeId` and `from_vertex` both give `from`.
fn plain(name: &str) -> String {
    let mut name = name.to_lowercase();
    name.retain(char::is_alphanumeric);
    for suffix in ["id", "node", "vertex"] {
        if name.len() > suffix.len() && name.ends_with(suffix) {
            name.truncate(name.len() - suffix.len());
        }
    }
    name
}
