//! Reading an edge list: as SNAP publishes them, as a table, or in the Matrix Market format.

mod fields;
mod header;
mod matrix_market;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use programs::text;
use programs_kernels::graph::Edge;

use self::fields::Separator;
use self::header::Columns;
use self::matrix_market::Matrix;
use crate::edges::EdgeList;

const EXPECTED: &str = "expected two vertex ids, which are whole numbers with commas, semicolons, \
                        tabs or spaces between them, or a comment that starts with # or %";

/// What a spreadsheet writes for a formula that failed. These are bad ids, and no comments.
const CELL_ERRORS: [&str; 8] = [
    "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!",
];

/// A line of a file.
#[derive(Clone, Copy)]
struct Line<'a> {
    path: &'a Path,
    number: usize,
    text: &'a str,
}

impl Line<'_> {
    fn place(&self) -> String {
        format!("{}, line {}", self.path.display(), self.number)
    }

    fn excerpt(&self) -> &str {
        &self.text[..self.text.floor_char_boundary(60)]
    }

    /// False for comments, and for the empty rows that spreadsheets write.
    fn has_content(&self) -> bool {
        let text = self.text.trim_start();
        let is_comment = text.starts_with(['#', '%'])
            && !CELL_ERRORS.iter().any(|error| text.starts_with(error));
        let is_empty = |letter: char| matches!(letter, ',' | ';' | '"') || letter.is_whitespace();
        !is_comment && !self.text.chars().all(is_empty)
    }

    fn ids(&self, columns: Columns) -> Option<[u128; 2]> {
        let separator =
            (columns.separator).unwrap_or_else(|| Separator::after_first_field(self.text));
        let mut fields = separator.split(self.text);
        let (left, right) = (columns.from.min(columns.to), columns.from.max(columns.to));
        let first = id(fields.nth(left)?)?;
        let second = id(fields.nth(right - left - 1)?)?;
        Some(if left == columns.from {
            [first, second]
        } else {
            [second, first]
        })
    }
}

/// Also `7.0`, as pandas writes a column of floats. But not `7.000`, which may be thousands.
fn id(field: &str) -> Option<u128> {
    let whole = field.strip_suffix(".0").unwrap_or(field);
    whole.parse().ok().or_else(|| id_with_exponent(field))
}

/// NumPy writes every digit, and R writes round numbers as `1e+05`. But `1.23457E+11` has lost some.
fn id_with_exponent(field: &str) -> Option<u128> {
    let (mantissa, _) = field.split_once(['e', 'E'])?;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let value: f64 = field.parse().ok()?;
    let has_every_digit = digits <= 2 || value < 10f64.powi(digits);
    let is_exact = (0.0..2f64.powi(53)).contains(&value) && value.fract() == 0.0;
    (has_every_digit && is_exact).then_some(value as u128)
}

/// The edges of a file, and whether it says that they are undirected.
pub fn read(path: &Path) -> Result<(EdgeList, bool)> {
    let text = text::read(path)?;
    let lines = (text.lines().zip(1..)).map(|(text, number)| Line { path, number, text });
    let mut comments = lines.clone().take_while(|line| !line.has_content());
    let mut rows = lines.filter(Line::has_content).peekable();

    let Some(banner) = comments.find(|line| matrix_market::is_banner(line.text)) else {
        let name = path.to_string_lossy().to_lowercase();
        ensure!(
            !name.trim_end_matches(".gz").ends_with(".mtx"),
            "{} has no %%MatrixMarket banner, so its first line may be a size or an edge: add \
             the banner, or rename the file",
            path.display()
        );
        let headings = std::iter::from_fn(|| rows.next_if(|line| header::is_heading(line.text)));
        let columns = columns(headings.collect(), rows.peek())?;
        return Ok((edges(path, rows, columns)?, false));
    };
    let is_symmetric = matrix_market::read_banner(banner.text).with_context(|| banner.place())?;
    let size = rows
        .next()
        .with_context(|| format!("{} has no size line", path.display()))?;
    let matrix = Matrix::from_size_line(size.text).with_context(|| size.place())?;
    let list = edges(path, rows, Columns::FIRST_TWO)?;
    matrix.check(&list).with_context(|| size.place())?;
    Ok((list, is_symmetric))
}

/// What the lines above the first row say. Titles are named, since they may be bad edges.
fn columns(mut headings: Vec<Line>, first_row: Option<&Line>) -> Result<Columns> {
    let mut columns = Columns::FIRST_TWO;
    if let Some(last) = headings.last() {
        let Some(row) = first_row else {
            bail!(
                "{}: {EXPECTED}, but found {:?} and no edges",
                last.place(),
                last.excerpt()
            );
        };
        if let Some(named) = Columns::named_by(last.text, row.text).with_context(|| last.place())? {
            columns = named;
            headings.pop();
        }
    }
    for title in headings {
        _ = writeln!(
            io::stderr(),
            "{}: skipping the title {:?}",
            title.place(),
            title.excerpt()
        );
    }
    Ok(columns)
}

/// Numbers the vertices as they first appear.
fn edges<'a>(
    path: &Path,
    rows: impl Iterator<Item = Line<'a>>,
    columns: Columns,
) -> Result<EdgeList> {
    let (mut edges, mut ids, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
    for row in rows {
        let Some(ends) = row.ids(columns) else {
            bail!("{}: {EXPECTED}, but found {:?}", row.place(), row.excerpt());
        };
        let [from, to] = ends.map(|id| {
            *numbers.entry(id).or_insert_with(|| {
                ids.push(id);
                ids.len() as u32 - 1
            })
        });
        edges.push(Edge { from, to });
        ensure!(
            edges.len() < EdgeList::MAX_EDGES as usize,
            "{} has too many edges",
            path.display()
        );
    }
    ensure!(!edges.is_empty(), "{} has no edges", path.display());
    Ok(EdgeList { edges, ids })
}
